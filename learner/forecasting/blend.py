"""For each band of horizons: how to mix the rollout with the direct forecast, and how wide the interval is.

Both are learned from rehearsals. For classes, how often each has come takes the direct forecast's place.
"""

from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import FLOOR, Label, Step
from livegraft.builder.scales import Target
from livegraft.evolver.window import Rows
from livegraft.intake.limits import MAX_FORECAST_STEPS
from livegraft.learner.answers import USUAL
from livegraft.learner.forecasting.direct import Column, direct, fitted_weights, predictors
from livegraft.learner.forecasting.rehearsal import Past, Rehearsed, rehearse
from livegraft.learner.forecasting.series import Series, seasons_of
from livegraft.learner.scoring import Scoring, with_bounds
from livegraft.learner.support import Seen, Support
from livegraft.learner.track import Track

# The edges of the bands. Each row is a range that is learned when a forecast first reaches into it.
RANGES = (1, 2, 4, 8, 12, 17, 24, 32), (32, 48, 72, 128, 256), (256, 512, 1024, MAX_FORECAST_STEPS)
# For each range: origins of the direct forecast, origins of rollouts, and the share of the window replayed.
_EFFORTS = (640, 64, 5 / 16), (512, 48, 5 / 8), (384, 24, 1.0)
_FEWEST_ORIGINS, _LEAST_REPLAYED = 12, 2048
# In ranges of a stream's labels.
_WORST_MISS = 4.0
_TARGETS_A_BAND = 2
_SHARES, _LEVELS = np.linspace(0, 1, 21), np.linspace(0, 1, 201)


class DirectFit(NamedTuple):
    seasons: tuple[int, int]
    # [band, predictor]: from the labels that a rehearsal may know, and from all.
    earlier: Numbers
    weights: Numbers


class Blend(NamedTuple):
    """Its arrays have a row for each band. It has those bands of a range that the log was long enough for."""

    # The furthest slot ahead in each band, and in the range.
    tops: Rows
    furthest: int
    seasons: tuple[int, int]
    # Of the predictors; for classes, the chance of each.
    weights: Numbers
    # The rollout's share of the forecast.
    shares: Numbers
    # At each of `_LEVELS`, the error over the margin that a prediction of one step would have.
    ratios: Numbers
    # How many forecasts they rest on.
    origins: int

    def bands(self, aheads: Rows) -> Rows:
        return np.minimum(self.tops.searchsorted(aheads), len(self.tops) - 1)

    def widths(self, aheads: Rows, coverage: float) -> Numbers:
        """In margins of one step. Past the last band, errors are taken to add up as a random walk's do."""
        # As if one more error lay beyond all that were seen. Further out, their tail is taken as exponential.
        level = coverage * (1 + 1 / self.origins)
        tail = max(np.log1p(-coverage) / -np.log1p(self.origins), 1)
        ratios = np.array([np.interp(level, _LEVELS, band) for band in self.ratios]) * tail
        return np.asarray(ratios[self.bands(aheads)] * np.sqrt(np.maximum(aheads / self.tops[-1], 1)))


_ANY = Support(np.ones(Seen.WIDTH), np.nan, np.nan)


def margins(scoring: Scoring, steps: Numbers, values: Numbers) -> Numbers:
    """How far the usual interval of one step would reach to each side of these values."""
    table = with_bounds(scoring._replace(support=_ANY), steps, values.reshape(-1, 1), USUAL.coverage, np.empty(0))
    return np.asarray(table[:, 2] - table[:, 1]) / 2


def tethered(rollouts: Numbers, steps: Numbers, series: Series, streams: Rows, aheads: Rows, target: Target) -> Numbers:
    """A network that is fed its own predictions can run away. This leaves room for twice a steady trend."""
    newest, slots = steps[:, Step.LAST], series.values.shape[1] - series.firsts[streams]
    least = 4 * (target.variation * np.abs(newest) if target.variation else target.spread)
    room = 2 * np.maximum(series.ranges[streams], least) * (1 + aheads / np.maximum(slots, 1))
    return np.where(np.isnan(room + newest), rollouts, np.clip(rollouts, newest - room, newest + room))


class _Exam(NamedTuple):
    """Rehearsed forecasts; and for all their steps in a row, the origin, the window's step and the band."""

    rehearsed: list[Rehearsed]
    origins: Rows
    targets: Rows
    # -1 without a label.
    bands: Rows
    tops: Rows
    # No origin is before this step.
    split: int


def learn_blend(past: Past, track: Track, which: int, held: tuple[int, ...], fit: DirectFit | None) -> Blend | None:
    """For one of the `RANGES`. None if the window is too short for its first band. Classes have no `fit`."""
    edges, (_, rollouts, replayed) = np.array(RANGES[which]), _EFFORTS[which]
    start, split = _replay_bounds(past, replayed)
    origins = past.origins(split, rollouts, edges[0])
    runs = past.following(origins[:, None], np.arange(edges[-1]))
    origins, targets = origins[(runs >= 0).nonzero()[0]], runs[runs >= 0]
    bands = np.where(np.isnan(past.truths[targets]), -1, edges.searchsorted(past.aheads(origins, targets)) - 1)
    counts = [len(np.unique(origins[bands == band])) for band in range(len(edges) - 1)]
    tops = edges[1 : 1 + np.argmin(np.array([*counts, 0]) >= _FEWEST_ORIGINS)]
    if not len(tops):
        return None
    exam = _Exam(
        rehearse(past, track, start, [run[run >= 0] for run in runs], held),
        origins,
        targets,
        bands,
        tops,
        split,
    )
    return _for_classes(past, exam, edges) if fit is None else _for_numbers(past, track, exam, edges, fit)


def _replay_bounds(past: Past, replayed: float) -> tuple[int, int]:
    """The steps at which the replay starts, and its origins do: by then it has had labels to learn from."""
    count = int(past.labels[:, Label.ARRIVAL].searchsorted(len(past.steps)))
    first = max(count - max(int(count * replayed), _LEAST_REPLAYED), 0)
    learned = max(first + (count - first) // 3, count // 2)
    return int(past.labels[first:, Label.POSITION].min()), int(past.labels[learned, Label.ARRIVAL])


def _for_classes(past: Past, exam: _Exam, edges: Rows) -> Blend:
    answers = np.nan_to_num(np.concatenate([each.answers for each in exam.rehearsed]))
    recent, labels = past.truths[exam.split :], np.nan_to_num(past.truths[exam.targets]).astype(int)
    counts = np.bincount(recent[~np.isnan(recent)].astype(int), minlength=answers.shape[1])
    chances = counts / counts.sum()
    given = _mixes(answers[np.arange(len(labels)), labels], chances[labels])
    shares = _likely_shares(exam, _by_band(exam, np.log(np.maximum(given, FLOOR))))
    weights = np.tile(chances, (len(exam.tops), 1))
    return Blend(exam.tops, edges[-1], (0, 0), weights, shares, np.empty(0), len(exam.rehearsed))


def _for_numbers(past: Past, track: Track, exam: _Exam, edges: Rows, fit: DirectFit) -> Blend:
    series, asked = past.series(track), past.questions(exam.origins, exam.targets)
    seasons, earlier, weights = fit
    bands, truths = exam.bands.clip(0, len(exam.tops) - 1), past.truths[exam.targets]
    steps, answers, _ = zip(*exam.rehearsed, strict=True)
    rolled = np.concatenate(answers)[:, 0]
    rolled = tethered(rolled, np.concatenate(steps), series, asked.streams, asked.aheads, track.scales.target)
    straight = direct(predictors(series, asked, seasons, edges[-1]), earlier[bands])
    straight = np.where(np.isnan(straight), rolled, straight)

    # Each stream counts alike, whatever its size. The likelihood is that of Laplace errors.
    misses = np.abs(_mixes(rolled, straight) - truths) / (series.ranges[asked.streams] + 1e-150)
    shares = _likely_shares(exam, -np.log(_by_band(exam, np.fmin(misses, _WORST_MISS)) + 1e-12))
    values = straight + shares[bands] * (rolled - straight)
    parts = zip(exam.rehearsed, np.split(values, np.cumsum([len(each) for each in steps])), strict=False)
    usual = np.concatenate([margins(each.scoring, each.steps, part) for each, part in parts])
    ratios = np.minimum(np.abs(values - truths), 1e6 * usual) / (usual + 1e-300)
    quantiles = [_quantiles(ratios[(exam.bands == band) & (usual > 0)]) for band in range(len(exam.tops))]
    return Blend(exam.tops, edges[-1], seasons, weights, shares, np.array(quantiles), len(exam.rehearsed))


def fit_direct(past: Past, track: Track, which: int) -> DirectFit:
    """For one of the `RANGES`."""
    edges, (count, _, replayed) = np.array(RANGES[which]), _EFFORTS[which]
    series, (_, split) = past.series(track), _replay_bounds(past, replayed)
    seasons = seasons_of(series, track.scales.step if track.schema.has_calendar else 0)
    origins, random = past.origins(0, count, edges[0]), np.random.default_rng(0)
    shape = len(origins), len(edges) - 1, _TARGETS_A_BAND
    places = (np.arange(_TARGETS_A_BAND) + random.random(shape)) / _TARGETS_A_BAND
    offsets = edges[:-1, None] + (places * np.diff(edges)[:, None]).astype(np.intp)
    targets = past.following(origins[:, None, None], offsets)
    asked = past.questions(origins.repeat(shape[1] * shape[2]), targets.ravel())
    by_origin = predictors(series, asked, seasons, edges[-1]).reshape(*shape, Column.WIDTH)
    table = by_origin.swapaxes(0, 1).reshape(shape[1], -1, Column.WIDTH)
    is_inside = (targets >= 0) & (asked.aheads.reshape(shape) <= edges[-1])
    targets = np.where(is_inside, targets, len(past.steps)).swapaxes(0, 1).reshape(shape[1], -1)
    truths = past.truths.take(targets, mode="clip")
    early = _TARGETS_A_BAND * int(origins.searchsorted(split))
    return DirectFit(
        seasons,
        fitted_weights(table[:, :early], truths[:, :early], (targets[:, :early] < split) / _TARGETS_A_BAND),
        fitted_weights(table, truths, (targets < len(past.steps)) / _TARGETS_A_BAND),
    )


def _mixes(rolled: Numbers, straight: Numbers) -> Numbers:
    """[share, forecast]"""
    return np.asarray(straight + _SHARES[:, None] * (rolled - straight))


def _by_band(exam: _Exam, scores: Numbers) -> Numbers:
    """The means [band, share] of scores [share, forecast]."""
    return np.array([scores[:, exam.bands == band].mean(axis=1) for band in range(len(exam.tops))])


def _likely_shares(exam: _Exam, likelihoods: Numbers) -> Numbers:
    """Posterior means, from the log-likelihood [band, share] of one forecast. Neighbours count half."""
    scores = np.pad(likelihoods, ((1, 1), (0, 0)), mode="edge")
    scores = len(exam.rehearsed) * (scores[:-2] + 2 * scores[1:-1] + scores[2:]) / 4
    beliefs = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(beliefs @ _SHARES / beliefs.sum(axis=1))


def _quantiles(ratios: Numbers) -> Numbers:
    ordered = np.sort(ratios) if len(ratios) else np.ones(1)
    return np.asarray(np.interp(_LEVELS * (len(ordered) - 1), np.arange(len(ordered)), ordered))
