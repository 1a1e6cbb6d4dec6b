import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.learner.forecasting.effects import effects_of


def moving_average(values, sizes, window):
    half, count = window // 2, len(values)
    kernel = np.ones(2 * half + 1)
    kernel[[0, -1]] = 1 if window % 2 else 0.5
    inner = np.convolve(values, kernel, "valid") / np.convolve(sizes, kernel, "valid")
    span = min(window, len(inner) - 1)
    early, late = (inner[span] - inner[0]) / window, (inner[-1] - inner[-1 - span]) / window
    assert len(inner) + 2 * half == count
    return np.r_[inner[0] - early * np.arange(half, 0, -1), inner, inner[-1] + late * np.arange(1, half + 1)]


def departures(labels, total, window, is_multiple):
    if not is_multiple:
        return labels - total - moving_average(labels - total, np.ones(len(labels)), window), np.ones(len(labels))
    level = moving_average(labels, total, window)
    return labels / level / total - 1, np.clip(3 * level * total.sum() / labels.sum(), 0, 1) * total


def estimates(others, earlier, noise):
    """Each is a list of an occurrence's mean and weight."""
    if not others:
        return np.zeros(4)
    means, weights = np.array(others).T
    mean, prior = np.average(means, weights=weights), weights.mean() / 2
    recent = []
    for keeps in (0.9, 0.55):
        faded = [(own, weight * keeps**age) for age, (own, weight) in enumerate(reversed(earlier))]
        recent.append(np.average([mean, *(own for own, _ in faded)], weights=[prior, *(each for _, each in faded)]))
    variance = (noise + weights @ (means - mean) ** 2) / len(others) / weights.sum()
    odds = (mean**2 / (8 * variance)) ** 2
    return np.array([mean, *recent, mean * odds / (1 + odds)])


def key_effects(keys, departure, weights):
    count = len(departure)
    runs = np.split(np.arange(count), np.flatnonzero(np.diff(keys[:count])) + 1)
    seen = [(np.average(departure[run], weights=weights[run]), weights[run].sum()) for run in runs]
    of_key = {key: [at for at, run in enumerate(runs) if keys[run[0]] == key] for key in keys}
    squares = 0
    for places in filter(None, of_key.values()):
        means, sizes = np.array([seen[at] for at in places]).T
        squares += sizes @ (means - np.average(means, weights=sizes)) ** 2
    noise = squares / (len(runs) - len(set(keys[:count])))

    def without(key, own):
        return estimates(
            [seen[at] for at in of_key[key] if at != own], [seen[at] for at in of_key[key] if at < own], noise
        )

    table = np.array([without(keys[run[0]], at) for at, run in enumerate(runs)])
    means, sizes = np.array(seen).T
    sizes = sizes * (0.3 + 0.7 * (np.array([run[-1] for run in runs]) / count) ** 2)
    plain = table[:, :3].mean(axis=1)
    slope = np.clip(sizes @ (plain * means) / (sizes @ plain**2), 0, 1)
    ridge = sizes @ (means - slope * plain) ** 2 / len(runs) * np.array([15, 15, 15, 4])
    shares = np.array([slope / 3] * 3 + [0])
    system, right = (table.T * sizes) @ table + np.diag(ridge), (table.T * sizes) @ means + ridge * shares
    for one in list(range(4)) * 60:
        shares[one] = max(shares[one] + (right[one] - system[one] @ shares) / system[one, one], 0)
    rows = [*table.repeat(list(map(len, runs)), axis=0), *(without(key, len(runs)) for key in keys[count:])]
    return np.array(rows) @ shares / max(shares.sum(), 1)


def input_effects(values, departure, weights, window):
    count = len(departure)
    centred = np.nan_to_num(values - np.nanmean(values[:count]))
    moved = centred[:count] - moving_average(centred[:count], np.ones(count), window)
    slope = weights @ (moved * departure) / (weights @ moved**2)
    explained = slope**2 * (weights @ moved**2)
    return centred * slope * explained / (explained + 2 * (weights @ departure**2 - explained) / count)


def slow_effects(labels, keys, inputs, windows, is_multiple):
    count, effects = len(labels), np.zeros((len(windows), keys.shape[1]))
    trust = np.ones(count)

    def total():
        return ((1 + effects).prod(axis=0) if is_multiple else effects.sum(axis=0))[:count]

    for _ in range(2):
        for driver, window in enumerate(windows):
            effects[driver] = 0
            departure, weights = departures(labels, total(), window, is_multiple)
            if driver < len(keys):
                effects[driver] = key_effects(keys[driver], departure, weights * trust)
            else:
                effects[driver] = input_effects(inputs[driver - len(keys)], departure, weights * trust, window)
        departure, weights = departures(labels, total(), min(windows), is_multiple)
        misses = np.abs(departure) * weights**0.5
        trust = np.minimum(2 * misses.mean() / misses, 1)
    return effects


def effects(labels, keys, inputs, windows, is_multiple):
    keys, windows = np.array(keys, np.int32), np.array(windows, np.int32)
    inputs, order = np.reshape(inputs, (-1, keys.shape[1])), np.arange(len(windows), dtype=np.int32)
    return effects_of(np.array(labels, float), keys, inputs, windows, order, int(keys.max()) + 1, is_multiple)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([4, 7]), st.integers(40, 90), st.booleans())
def test_effects_equal_their_slow_twin(seed, season, count, is_multiple):
    random, rows = np.random.default_rng(seed), np.arange(count + 9)
    keys, inputs = np.array([rows % season, rows // 3 % 5]), random.random((1, len(rows)))
    labels = 10 + rows / 20 + random.normal(size=season)[keys[0]] + keys[1] / 2 + inputs[0] + random.random(len(rows))
    inputs[0, ::11] = np.nan
    arguments = labels[:count], keys, inputs, [season, 15, 13], is_multiple
    assert effects(*arguments) == pytest.approx(slow_effects(*arguments), abs=1e-6)


def test_two_seasons_on_a_slope_give_the_season():
    shape, rows = np.array([5, -3, 0, -6, 1, 3]), np.arange(18)
    found = effects(100 + shape[rows[:12] % 6] + 2 * rows[:12], [rows % 6], [], [6], False)
    assert found[0, 12:] == pytest.approx(shape, abs=0.7)


def test_a_rare_day_stands_out_and_the_others_get_no_noise():
    days = np.arange(5 * 365) % 365
    labels = np.where(days == 100, 10, 200) + np.random.default_rng(0).normal(0, 10, len(days))
    found = effects(labels[:-365], [days], [], [28], False)[0, -365:]
    assert found[100] == pytest.approx(-190, rel=0.1)
    assert np.abs(np.delete(found, range(85, 116))).mean() < 1
