"""The features that a data scientist would try first."""

from itertools import combinations

from livegraft.builder.kinds.memory import MAX_LAG
from livegraft.builder.spec import word
from livegraft.evolver.profile import LIFELONG, Profile, drawers

_FEW_COLUMNS, _MAX_COLUMNS = 8, 24
# Of the level, the trend, its damping and the season: for noisy, ordinary and smooth series.
_SEASON_RATES = (0.08, 0, 0, 0.05), (0.3, 0.02, 0.95, 0.2), (0.8, 0.1, 0.95, 0.5)


def changes(reference: str, *keys: str, memory: int = LIFELONG) -> str:
    return " ".join([reference, *keys, word("changes", len(keys), memory)])


def seasonal_specs(profile: Profile) -> list[str]:
    specs = [spec for keys in _seasonal_keys(profile) for spec in _by_keys(profile, *keys)[::2]]
    if profile.family.takes_scalars and 0 < len(profile.numbers) <= _FEW_COLUMNS:
        # An earlier season's label says most together with the inputs of that time, and little without them.
        specs += [
            " ".join([f"y[{lag}]", *(f"{number} lag[{lag}]" for number in profile.numbers)])
            for lag in _seasonal_lags(profile, profile.seasons)
        ]
    return specs + smoothers(profile) + special_days(profile)


def smoothers(profile: Profile) -> list[str]:
    """A few of each kind, quick and slow. They read the label before, so it has to be known."""
    if not (profile.is_ordered and profile.family.is_number) or profile.delay:
        return []
    specs = [f"y[1] {word('level', rate)}" for rate in (0.03, 0.2)]
    specs += [f"y[1] {word('trend', *rates)}" for rates in ((0.2, 0.05, 0.98), (0.7, 0.15, 0.9))]
    for period in [period for period in profile.seasons if 1 < period <= MAX_LAG][:2]:
        specs += [f"y[1] cycle[{period}] {word('season', period, *rates)}" for rates in _SEASON_RATES]
        # The changes of a series that wanders far have a steadier season than its labels.
        specs += [f"y[1] y[2] sub cycle[{period}] {word('season', period, rate, 0, 0, 0.2)}" for rate in (0.03, 0.2)]
    return specs


def special_days(profile: Profile) -> list[str]:
    """What each date or holiday adds to the usual label, and to the labels a step and a season before."""
    specs = [drawers(key) for key in profile.dates]
    if profile.is_ordered and profile.family.takes_scalars:
        lags = _seasonal_lags(profile, profile.calendar_seasons[:1])
        references = [profile.newest, *(word("y", lag) for lag in lags)]
        specs += [changes(reference, key) for key in profile.dates for reference in references]
    return specs


def earlier_seasons(profile: Profile) -> str:
    """One spec: each earlier season's label, shifted and scaled by how the inputs have moved since."""
    specs = []
    for lag in _seasonal_lags(profile, profile.calendar_seasons):
        moves = [f"{number} {number} lag[{lag}] sub" for number in profile.numbers[:_FEW_COLUMNS]]
        specs += [f"y[{lag}]", *moves, *(f"{move} y[{lag}] mul" for move in moves)]
        # Its neighbours average some of its noise away.
        specs += [f"y[{lag - 1}] y[{lag + 1}] sum"]
    return " ".join(specs)


def _seasonal_lags(profile: Profile, seasons: list[int]) -> list[int]:
    lags = {season * (profile.delay // season + 1) for season in seasons[:2]}
    return sorted(lag for lag in lags if 1 < lag <= MAX_LAG // 4)


def usual_specs(profile: Profile, numbers: list[str]) -> list[str]:
    """`numbers` are the profile's, in the order in which they are to be tried."""
    groups = _seasonal_keys(profile)
    groups += [(*first, key) for first in groups[:1] for key in profile.keys[:8]]
    specs = [spec for keys in groups for spec in _by_keys(profile, *keys)]
    specs += [drawers(key) for key in profile.keys[:_MAX_COLUMNS]]
    if profile.family.takes_scalars:
        specs += numbers[:_MAX_COLUMNS] + profile.waves + profile.flags[: 2 * _MAX_COLUMNS]
        specs += _history(profile, numbers[:_MAX_COLUMNS]) if profile.is_ordered else []
    return specs + (_repeats(profile) if profile.is_ordered and not profile.family.is_number else [])


def _seasonal_keys(profile: Profile) -> list[tuple[str, ...]]:
    keys = profile.calendar or [word("cycle", season) for season in profile.seasons]
    keys = keys + ["stream"] * profile.has_streams
    return [*combinations(keys, 1), *combinations(keys, 2)]


def _by_keys(profile: Profile, *keys: str) -> list[str]:
    if not profile.is_ordered or not profile.family.takes_scalars:
        return [drawers(*keys)]
    recent = drawers(*keys, memory=6), changes(profile.newest, *keys, memory=8)
    return [drawers(*keys), recent[0], changes(profile.newest, *keys), recent[1]]


def _history(profile: Profile, numbers: list[str]) -> list[str]:
    specs = smoothers(profile) + profile.labels() + [f"{profile.newest} ema[{rate}]" for rate in (0.3, 0.1, 0.03, 0.01)]
    specs += [f"y[{lag}] y[{lag + 1}] sub" for lag in profile.lags if lag + 1 in profile.lags]
    for season in profile.seasons if profile.delay else ():
        # How far the newest known label was from its own earlier season, which may carry over to this row.
        lag = season * (profile.delay // season + 1)
        surprise = f"last y[{lag + profile.delay + 1}] sub"
        specs += [f"{surprise} {then}".strip() for then in ("", "ema[0.2]", "ema[0.05]", f"ema[0.1] y[{lag}] mul")]
    for number in numbers:
        specs += [f"{number} diff", f"{number} ema[0.2]"]
        if len(numbers) <= _FEW_COLUMNS:
            # What the input was when the labels that can be read were made.
            newest = [profile.delay + 1] * (0 < profile.delay < MAX_LAG // 4)
            specs += [f"{number} lag[{lag}]" for lag in newest + _seasonal_lags(profile, profile.seasons)]
        if len(numbers) <= 3:
            specs += [f"{number} lag[{lag}]" for lag in range(2, 11)] + [f"{number} ema[0.03]"]
    if profile.has_streams and profile.scales.step:
        # How far the whole fleet was from its expectations at the last timestamp or so.
        room, seasons = profile.scales.stream_room, [season for season in profile.seasons if season > profile.delay]
        expected = [profile.newest] + [f"{profile.newest} y[{lag}] y[{lag + 1}] sub sum" for lag in seasons]
        specs += [changes(reference, memory=memory) for reference in expected for memory in (room // 2, 2 * room)]
    return specs


def _repeats(profile: Profile) -> list[str]:
    specs = [drawers("last"), drawers(memory=20), changes("last", "last"), changes("last", "last streak")]
    specs += [drawers(label) for label in profile.labels()[1:8]] + [changes(label) for label in profile.labels()[1:8]]
    specs += [drawers("last", label) for label in profile.labels()[1:3]]
    if profile.numbers:
        moved = " ".join([*profile.numbers, word("moved", len(profile.numbers))])
        specs += [changes("last", f"{moved} bin[0.4]"), changes("last", f"{moved} diff bin[0.4]")]
    return specs
