"""From candidate forecasts to a distribution, by regressions on their errors in a rolling-origin backtest.

All streams share the weights, in units of each one's usual error. Every regression is drawn towards leaving the
smoothers' mixture and its usual error as they are, so a short history gets just those.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, Signals
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.candidates import Candidate

# In labels' worth: how firmly the weights of the median, the mean and the two sides are held to their priors.
_MEDIAN_RIDGE, _MEAN_RIDGE, _SIDE_RIDGE = 100.0, 4.0, 20.0
# In usual errors. A candidate that leads the mixture by much more has missed a special day or a change of level.
_FADING_LEAD = 6.0
# In usual errors: the most that a miss of the median, and of the mean, counts for.
_MAX_MISS, _MAX_SKEW = 8.0, 100.0
# The mean leaves the median only by what is this many standard errors from nothing, over runs of so many labels.
_SURE_SKEW, _SKEW_ROWS = 3.0, 6
# The smoothers were weighed on the errors that they report, which makes those too small by about this over the
# root of the number of forecasts that did not overlap.
_OPTIMISM = 2.0
# The shape of the errors is kept at these log-odds. A level needs this many labels beyond it to count half.
_LOG_ODDS, _TAIL_LABELS = np.linspace(-6, 6, 49), 8.0
# With fewer labels than this, a stream has no errors of its own.
_FEWEST_LABELS = 4
_FEWEST_TAIL_BLOCKS = 4


class Cases(NamedTuple):
    """Questions with their candidates."""

    found: Numbers
    distances: Numbers


class Truths(NamedTuple):
    labels: Numbers
    # A label that is asked about from several origins still counts once in all.
    weights: Numbers
    # Cases that err together have one number.
    blocks: Rows
    # Of each case's label, in its table.
    rows: Rows


class Outlook(NamedTuple):
    """A distribution for each case, in the labels' units."""

    medians: Numbers
    means: Numbers
    # [case, below or above]: twice the mean distance of the labels on that side from the median.
    sides: Numbers
    # The usual error that the regressions measure in.
    units: Numbers


@dataclass(frozen=True)
class Stack:
    horizon: int
    # The usual error of one step as a share of a label's size, for a stream that has none yet.
    relative_error: float
    # [low or high, lead]: a candidate's lead counts only over the range on which it was judged.
    limits: Numbers
    median_weights: Numbers
    mean_weights: Numbers
    usual_traits: Numbers
    side_weights: Numbers
    # At each of `_LOG_ODDS`, in units of that side.
    shape: Numbers

    def outlook(self, cases: Cases) -> Outlook:
        units = _units(cases, self.relative_error)
        leads = _leads(cases, units).clip(*self.limits)
        # Summed row by row, so that no answer depends on its neighbours' count as a matrix product's would.
        by_distance = (_bands(cases.distances, self.horizon)[:, :, None] * self.median_weights).sum(axis=1)
        moves = (leads * by_distance).sum(axis=1)
        skews = (_skew_terms(leads, moves) * self.mean_weights).sum(axis=1)
        traits = _traits(cases, units, self.horizon) - self.usual_traits
        # The traits of so few labels are mostly zeros, which would pass for calm.
        traits[cases.found[:, Candidate.LABELS] < _FEWEST_LABELS, 1:] = 0
        sides = np.exp((traits[:, None] * self.side_weights).sum(axis=2).clip(-8, 4))
        medians = cases.found[:, Candidate.MIXTURE] + units * moves
        return Outlook(medians, medians + units * skews, sides * units[:, None], units)

    def quantiles(self, outlook: Outlook, chances: Numbers) -> Numbers:
        """[case, chance]. Past the last log-odds that are kept, the tails are exponential."""
        odds = np.log(chances / (1 - chances))
        reach = np.interp(odds, _LOG_ODDS, self.shape) * np.maximum(np.abs(odds) / _LOG_ODDS[-1], 1)
        return np.asarray(outlook.medians[:, None] + outlook.sides[:, (odds > 0).astype(int)] * reach)


def fit_stack(cases: Cases, truths: Truths, horizon: int) -> Stack:
    found, weights = cases.found, truths.weights
    shares = (found[:, Candidate.ERROR] / (found[:, Candidate.SIZE] + 1e-300))[cases.distances == 1]
    relative_error = float(np.median(shares)) if len(shares) > 2 else 0.25
    units = _units(cases, relative_error)
    leads = _leads(cases, units)
    limits = np.quantile(leads[:: len(leads) // 4096 + 1], [0.002, 0.998], axis=0) if len(leads) else np.zeros((2, 1))
    leads, bands = leads.clip(*limits), _bands(cases.distances, horizon)
    misses = np.clip((truths.labels - found[:, Candidate.MIXTURE]) / (units + 1e-300), -_MAX_SKEW, _MAX_SKEW)
    weights = weights * ~_is_break(misses, truths.blocks)
    truths = truths._replace(weights=weights)
    design = np.hstack([np.multiply(band[:, None], leads, dtype=np.float32) for band in bands.T])
    median_weights = _least_absolute(design, misses.clip(-_MAX_MISS, _MAX_MISS), weights)
    moves = design @ median_weights.astype(np.float32)
    misses -= moves
    weights = weights * _independence(misses, cases.distances)
    traits = _traits(cases, units, horizon)
    usual_traits = np.append(0, weights @ traits[:, 1:] / (weights.sum() + 1e-300))
    traits -= usual_traits
    side_weights = np.array([_log_linear(traits, 2 * np.maximum(side * misses, 0), weights) for side in (-1, 1)])
    sides = np.exp((traits @ side_weights.T).clip(-8, 4))
    return Stack(
        horizon,
        relative_error,
        limits,
        median_weights.reshape(bands.shape[1], -1),
        _mean_weights(_skew_terms(leads, moves), misses, units, truths),
        usual_traits,
        side_weights,
        _shape(misses / np.where(misses > 0, sides[:, 1], sides[:, 0]), weights),
    )


def _is_break(misses: Numbers, blocks: Rows) -> NDArray[np.bool_]:
    """The blocks with misses far out, if they are few. That is a change, which the usual error takes up, not a tail."""
    far = np.unique(blocks[np.abs(misses) > _MAX_MISS])
    return np.isin(blocks, far) & (len(far) < _FEWEST_TAIL_BLOCKS)


def _independence(misses: Numbers, distances: Numbers) -> float:
    """What one label says about the size of errors, where each step of a forecast errs much as the one before."""
    follows, misses = np.diff(distances) > 0, misses.clip(-_MAX_MISS, _MAX_MISS)
    before, after = misses[:-1][follows], misses[1:][follows]
    square = (before @ after) ** 2 / ((before @ before) * (after @ after) + 1e-300)
    return max(float((1 - square) / (1 + square)), 0.02)


def _optimism(cases: Cases) -> Numbers:
    return np.asarray(1 + _OPTIMISM * np.sqrt(np.minimum(cases.distances / cases.found[:, Candidate.LABELS], 1)))


def _units(cases: Cases, relative_error: float) -> Numbers:
    found = cases.found
    own = found[:, Candidate.ERROR] * _optimism(cases)
    borrowed = relative_error * found[:, Candidate.SIZE] * np.sqrt(cases.distances)
    return np.where(found[:, Candidate.LABELS] < _FEWEST_LABELS, np.maximum(borrowed, own), own)


def _leads(cases: Cases, units: Numbers) -> Numbers:
    """[case, lead]: a constant, how far each candidate is from the mixture, and how far zero is."""
    found = cases.found
    leads = np.column_stack([found[:, Candidate.LABELS :], -found[:, Candidate.MIXTURE]])
    leads[:, 1 : Candidate.DRIFT - Candidate.LABELS] -= found[:, [Candidate.MIXTURE]]
    with np.errstate(over="ignore"):
        leads = (leads / (units[:, None] + 1e-300)).clip(-1e6, 1e6)
    leads[:, 0] = 1
    return np.asarray(leads / (1 + np.square(np.square(leads / _FADING_LEAD))))


def _bands(distances: Numbers, horizon: int) -> Numbers:
    """[case, band]: all distances; and the near, middle and far ones, which blend into each other."""
    place = 2 * np.log(np.minimum(distances, horizon)) / math.log(max(horizon, 2))
    return np.column_stack([np.ones(len(place)), 0.7 * np.maximum(1 - np.abs(place[:, None] - np.arange(3)), 0)])


def _skew_terms(leads: Numbers, moves: Numbers | Signals) -> Numbers:
    """The mean may lie a share of the error from the median, undo the median's move, and lean on the mean label.

    Where sales are rare, the first and the last say the same. The last is the steadier, so the first is made small.
    """
    return np.column_stack([leads[:, 0] / 8, moves / 8, leads[:, Candidate.MEAN - Candidate.LABELS] - moves])


def _traits(cases: Cases, units: Numbers, horizon: int) -> Numbers:
    """[case, trait]: a constant, and logarithms of what may make an error larger than usual."""
    found, units = cases.found, units + 1e-300
    size = found[:, Candidate.SIZE] + 1e-3 * units
    latest, usual = (found[:, Candidate.SEASONS + at : Candidate.SHIFTED : 2] for at in (0, 1))
    with np.errstate(over="ignore"):
        ratios = [
            found[:, Candidate.RECENT] / units + 0.2,
            np.abs(found[:, Candidate.MIXTURE]) / size + 0.03,
            found[:, Candidate.DISAGREEMENT] / units + 0.2,
            np.minimum(cases.distances, horizon),
            _optimism(cases) ** 3,
            found[:, Candidate.SCATTER] / units + 0.2,
            np.abs(latest - usual).sum(axis=1) / units + 0.5,
        ]
    return np.column_stack([np.ones(len(units)), np.log(ratios).T.clip(-4, 6)])


def _least_absolute(design: Signals, misses: Numbers, weights: Numbers) -> Numbers:
    """Ridge regression on the absolute error, by reweighted least squares."""
    left, ridge = misses, _MEDIAN_RIDGE * np.eye(design.shape[1])
    for _ in range(4):
        weighed = (design * (weights / np.maximum(np.abs(left), 0.15)).astype(np.float32)[:, None]).T
        solved = np.linalg.solve(weighed @ design + ridge, weighed @ misses.astype(np.float32))
        left = misses - design @ solved.astype(np.float32)
    return np.asarray(solved)


def _mean_weights(terms: Numbers, misses: Numbers, units: Numbers, truths: Truths) -> Numbers:
    """Least squares, shrunk by how sure it is."""
    # A stream that wakes from nothing misses by very many of its usual errors, and adds little to any sum.
    weights = truths.weights * np.minimum(units * len(units) / (units.sum() + 1e-300), 1)
    weighed = terms.T * weights
    solved = np.linalg.solve(weighed @ terms + _MEAN_RIDGE * np.eye(len(weighed)), weighed @ misses)
    pulls = np.bincount(truths.rows // _SKEW_ROWS, weights * misses * (terms @ solved))
    certainty = pulls.sum() ** 2 / (pulls @ pulls + 1e-300)
    return np.asarray(solved / (1 + (_SURE_SKEW**2 / (certainty + 1e-9)) ** 4))


def _log_linear(traits: Numbers, sizes: Numbers, weights: Numbers) -> Numbers:
    """A gamma regression with a logarithmic link, by Fisher scoring."""
    weighed, solved = traits.T * weights, np.zeros(traits.shape[1])
    step = 0.8 * np.linalg.inv(weighed @ traits + _SIDE_RIDGE * np.eye(len(solved)))
    for _ in range(8):
        ratios = np.minimum(sizes * np.exp(-(traits @ solved).clip(-8, 4)), _MAX_MISS)
        solved += step @ (weighed @ (ratios - 1) - _SIDE_RIDGE * solved)
    return solved


def _shape(misses: Numbers, weights: Numbers) -> Numbers:
    """Their quantiles, drawn towards those of a logistic distribution whose mean size is one."""
    chances, prior = 1 / (1 + np.exp(-_LOG_ODDS)), _LOG_ODDS / math.log(4)
    if not len(misses):
        return prior
    order = np.argsort(misses)
    seen = np.interp(chances * weights.sum(), weights[order].cumsum(), misses[order])
    beyond = weights.sum() * np.minimum(chances, 1 - chances)
    shape = prior + (seen - prior) * beyond / (beyond + _TAIL_LABELS)
    below, above = np.minimum(shape[_LOG_ODDS < 0], 0), np.maximum(shape[_LOG_ODDS > 0], 0)
    return np.concatenate([np.minimum.accumulate(below[::-1])[::-1], [0], np.maximum.accumulate(above)])
