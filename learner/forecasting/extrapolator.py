"""Forecasts from a stream's own labels and drivers, with what a rolling-origin backtest of the whole fleet taught."""

import math
from dataclasses import dataclass

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.candidates import Candidate, Questions, Table, candidates
from livegraft.learner.forecasting.drivers import Drivers, Moments
from livegraft.learner.forecasting.panel import CONTEXT, Panel
from livegraft.learner.forecasting.smoothers import Bank
from livegraft.learner.forecasting.stack import Cases, Outlook, Stack, Truths, fit_stack
from livegraft.learner.forecasting.trust import Trust, trust_for_numbers

# The backtest's budget, about a CPU-second: rows read times drivers, and questions asked.
_WORK, _QUESTIONS = 10_000_000, 60_000
# Origins lie in the second half of a stream, or past this many rows. The newer ones are the likelier.
_SETTLED_ROWS, _FEWEST_ROWS, _RECENT_SHARE = 500, 3, 0.25
# A long horizon is asked about at this many distances from each origin.
_DISTANCES = 48
# To ask about a label from more origins than this adds little.
_OVERLAP, _FEW_ORIGINS = 5, 16
_STREAMS_SCORED = 256


@dataclass(frozen=True)
class Extrapolator:
    drivers: Drivers
    bank: Bank
    stack: Stack
    # In each kind of analogue. Where a process repeats itself exactly, one must be able to take over altogether.
    trusts: tuple[Trust, ...]

    @classmethod
    def fit(cls, panel: Panel, drivers: Drivers, horizon: int) -> "Extrapolator":
        table, bank = drivers.table(panel.labels, Moments.of(panel)), Bank.of(horizon)
        if len(panel.starts) > 1:
            ends = panel.ends[:: len(panel.ends) // _STREAMS_SCORED + 1]
            scores = candidates(bank, table, questions(panel, ends, ends[:0], ends[:0], ends[:0]))[1]
            relative = scores - scores.mean(axis=(1, 2), keepdims=True)
            bank = bank._replace(fleet_scores=relative.clip(-1, 1).mean(axis=0))
        asked = _backtest(panel, horizon, len(drivers))
        blocks = asked.rows.astype(np.intp) // horizon
        truths = Truths(
            panel.labels[asked.rows], 1 / np.bincount(asked.rows)[asked.rows], blocks, asked.rows.astype(np.intp)
        )
        cases = _cases(bank, table, asked)
        stack, trusts = fit_stack(cases, truths, horizon), []
        outlook = stack.outlook(cases)
        for sequels in _sequels(cases):
            trusts.append(trust_for_numbers(outlook, sequels, truths.labels, cases.distances, blocks))
            outlook = trusts[-1].blend(outlook, sequels, cases.distances)
        return cls(drivers, bank, stack, tuple(trusts))

    def outlook(self, labels: Numbers, rows: Moments, asked: Questions) -> tuple[Outlook, Numbers]:
        """Also the usual effect of the inputs that each question lacks."""
        cases = _cases(self.bank, self.drivers.table(labels, rows), asked)
        outlook = self.stack.outlook(cases)
        for trust, sequels in zip(self.trusts, _sequels(cases), strict=True):
            outlook = trust.blend(outlook, sequels, cases.distances)
        return outlook, cases.found[:, Candidate.UNKNOWN]


def _sequels(cases: Cases) -> Numbers:
    return cases.found[:, Candidate.ANALOGUES : Candidate.DRIFT].T


def questions(panel: Panel, ends: Rows, origins: Rows, rows: Rows, distances: Rows | Numbers) -> Questions:
    """Each origin knows its stream's rows before its end. The others are by question, in the order of the origins."""
    starts = np.maximum(panel.starts[panel.owners[ends - 1]], ends - CONTEXT)
    bounds = origins.searchsorted(np.arange(len(ends) + 1))
    return Questions(*(np.asarray(part, np.int32) for part in (starts, ends, bounds, rows, distances)))


def _cases(bank: Bank, table: Table, asked: Questions) -> Cases:
    return Cases(candidates(bank, table, asked)[0], asked.distances.astype(float))


def _backtest(panel: Panel, horizon: int, drivers: int) -> Questions:
    rows, random = np.arange(len(panel)), np.random.default_rng(0)
    known, length = rows - panel.starts[panel.owners], (panel.ends - panel.starts)[panel.owners]
    ends = np.flatnonzero(known >= np.clip(length // 2, _FEWEST_ROWS, _SETTLED_ROWS))
    width = min(horizon, _DISTANCES)
    work = np.minimum(known[ends], CONTEXT).sum() / max(len(ends), 1) * (drivers + 2)
    ages = (length - known)[ends] / (_RECENT_SHARE * length[ends] + horizon)
    count = math.ceil(min(_WORK / (work + 1), _QUESTIONS / width, _FEW_ORIGINS + len(ends) * _OVERLAP / horizon))
    ends = np.sort(ends[np.argsort(ages - random.gumbel(size=len(ends)))[:count]])
    offsets = ((np.arange(width) + random.random((len(ends), width))) * horizon / width).astype(np.intp)
    origins, places = np.nonzero(ends[:, None] + offsets < panel.ends[panel.owners[ends], None])
    return questions(panel, ends, origins, ends[origins] + offsets[origins, places], offsets[origins, places] + 1)
