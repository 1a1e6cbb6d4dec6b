"""The yes-or-no questions that relations are made of, each with what it costs to name it."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from livegraft.builder.columns import Column, category_code
from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Step
from livegraft.builder.spec import word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.proposers.relations.bits import Bits, Case, pack
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Rows

_MAX_VALUES = 12
_MAX_PLAIN, _MAX_PAIRS = 128, 16
_MAX_SPEC = 4000
# So that of two ways to say the same, the one without "not" is found.
_NEGATION = 0.4


class Question(NamedTuple):
    spec: str
    bits: Bits
    # In nats: the logarithm of how many like it there are.
    cost: float
    # The relation that it asks about, unless it asks about one column.
    part: str | None = None


class Relation(NamedTuple):
    spec: str
    # Its evidence over one drawer for all rows, and the cost of the search for it.
    gain: float
    cost: float
    parts: tuple[str, ...] = ()

    @property
    def profit(self) -> float:
        return self.gain - self.cost


def joined(name: str, questions: list[Question]) -> str:
    return " ".join([*(question.spec for question in questions), word(name, len(questions))])


def parts_of(questions: Iterable[Question]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(question.part for question in questions if question.part))


def order_cost(size: int) -> float:
    """Added to its members' costs, that of a set: its size has to be said, but its order does not."""
    return size * math.log(2) - math.lgamma(size + 1)


def with_opposites(questions: list[Question], case: Case) -> list[Question]:
    """Each question and its negation, once."""
    negations = [
        Question(f"{spec} not", case.rows & ~bits, cost + _NEGATION, part) for spec, bits, cost, part in questions
    ]
    return distinct([*questions, *negations], case)


def distinct(questions: list[Question], case: Case) -> list[Question]:
    """The first of those that hold for the same rows, and none that holds always or never."""
    seen = {case.rows.tobytes(), bytes(case.rows.nbytes)}
    kept = []
    for question in questions:
        if (name := question.bits.tobytes()) not in seen:
            seen.add(name)
            kept.append(question)
    return kept


def cells(trial: Trial, columns: list[Column], labels: Rows) -> Numbers:
    """[column, label]: the raw values, so that a relation outlives a change of scales."""
    replay = trial.replay
    fields = [Step.VALUES + replay.scales.indexes[column.name] for column in columns]
    values: Numbers = replay.window.steps[replay.rows[replay.labelled[labels]], np.array(fields, int)[:, None]]
    return values


def common_values(columns: list[Column], values: Numbers, most: int) -> dict[float, float | str]:
    """Each code with its name in a spec, the commonest first."""
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    common = codes[np.argsort(-counts, kind="stable")[:most]].tolist()
    if not columns[0].is_category:
        return {code: code for code in common}
    names = {category_code(value): value for column in columns for value in column.values}
    return {code: names[code] for code in common if code in names}


def plain_questions(columns: list[Column], values: Numbers) -> list[Question]:
    """Whether a column has some value, or is above some whole number. Columns of few values come first."""
    groups = []
    for column, own in zip(columns, values, strict=True):
        known = sorted(common_values([column], own, _MAX_VALUES).items(), reverse=True)
        groups.append([(word("is", column.name, name), own == code) for code, name in known])
        if not column.is_category:
            key = word("key", column.name)
            levels = [code for code, _ in known[2:-1] if code.is_integer() and 0 <= code < 1e6]
            groups[-1] += [(f"{key} {word('threshold', level)}", own > level) for level in levels]
    asked = list(itertools.chain(*sorted(groups, key=len)))[:_MAX_PLAIN]
    if not asked:
        return []
    specs, flags = zip(*asked, strict=True)
    # Each has an opposite, which is among them already if its column has two values.
    cost = math.log(sum(len(group) * (1 if len(group) == 2 else 2) for group in groups))
    return [Question(spec, bits, cost) for spec, bits in zip(specs, pack(np.array(flags)), strict=True)]


def same_questions(columns: list[Column], values: Numbers, case: Case) -> list[Question]:
    """Whether two columns agree, for the pairs that say most on their own."""
    keys = np.nan_to_num(values, nan=-0.5).astype(np.float32)
    pairs = list(itertools.combinations(range(len(columns)), 2))
    bits = np.concatenate([pack(keys[first] == keys[first + 1 :]) for first in range(len(columns))])
    questions = []
    for index in np.sort(np.argsort(-case.gain_of(bits), kind="stable")[:_MAX_PAIRS]):
        spec = " ".join([*(word("key", columns[each].name) for each in pairs[index]), "same"])
        questions.append(Question(spec, bits[index], math.log(4 * len(pairs)), spec))
    return questions


def live_questions(trial: Trial, labels: Rows, cost: float) -> list[Question]:
    """The subnets that answer yes or no. Each costs as if it were written afresh, at `cost` a source:
    otherwise patching an early mistake would be cheaper than finding the rule."""
    questions = []
    for subnet, outputs in zip(trial.subnets, trial.network.outputs, strict=True):
        if len(outputs) == 1 and len(subnet.spec) < _MAX_SPEC and not subnet.tokens[-1].shape.slots:
            ((scalars, _),) = trial.replay.outputs([subnet.spec])
            answers = scalars[:, trial.replay.labelled[labels]].ravel()
            if len(answers) and ((answers == 0) | (answers == 1)).all():
                questions.append(Question(subnet.spec, pack(answers > 0), cost * _sources(subnet), subnet.spec))
    return questions


def _sources(subnet: Subnet) -> int:
    count = 0
    for token in subnet.tokens:
        if token.kind is None:
            count += 1
        elif token.kind.cited:
            count += len(token.kind.cited(*token.args)) - token.shape.inputs
    return count
