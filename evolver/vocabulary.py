"""Random modules for a genome, drawn from what a window offers.

A phrase is the tokens of one signal. A step is the tokens that take a signal and give another.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.layers import BUMP, RELU, TANH
from livegraft.builder.spec import Token, parse, word
from livegraft.evolver.funge import token_of
from livegraft.evolver.profile import LIFELONG, Profile
from livegraft.evolver.training import CONSTANTS, Range

Choice = TypeVar("Choice")
Words = list[str]
Step = Callable[[Range], Words]

# For each token with arguments that may change, where those start.
_TUNABLE = {"y": 0, "cycle": 0, "threshold": 0, "bin": 0, "lag": 0, "resonator": 0, "latch": 0}
_TUNABLE |= {"drawers": 1, "changes": 1, "tree": 2} | {name: first for name, (first, _) in CONSTANTS.items()}
_WHOLE = {"y", "lag", "cycle", "drawers", "changes"}
_RATES = 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003
_LONGEST_LAG = 48
_PROBES = 400
_HINTED = 0.4


class Operand(NamedTuple):
    words: Words
    range: Range = Range()


@functools.lru_cache(1 << 12)
def _word(name: str, *args: float) -> str:
    return word(name, *args)


def _rough(name: str, *args: float) -> str:
    """Training will move these constants, so few digits will do, and few tokens have to be parsed."""
    return _word(name, *[float(f"{min(max(arg, -1e4), 1e4):.3g}") for arg in args])


def _weighted(choices: Sequence[tuple[int, Choice]]) -> list[Choice]:
    return [choice for weight, choice in choices if choice for _ in range(weight)]


class Vocabulary(ABC):
    """The modules that any search can use. A subclass says what they read, and how often each is drawn."""

    max_paths: int
    _signals: list[list[Operand]]
    _steps: list[Step]
    _joins: list[str]
    # The share of steps that join a second signal.
    _JOINED = 0.5

    def __init__(self, profile: Profile, random: Random) -> None:
        self.profile, self._random, self._gauss = profile, random.random, random.gauss
        # Signals that parents' errors are compared with, and those of them that the current parent lacks.
        self.probes: list[Operand] = []
        self.hints: list[int] = []

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self._random() * len(choices))]

    def signal(self) -> Operand:
        if self.hints and self._random() < _HINTED:
            return self.probes[self.hints[int(self._random() ** 2 * len(self.hints))]]
        return self.pick(self.pick(self._signals))

    @abstractmethod
    def operand(self) -> Operand:
        """A second input for a module."""

    def phrase(self) -> Words:
        words, size = self.signal()
        words = words + self.step(size) if self._random() < 0.7 else words
        while self._random() < 0.35 and token_of(words[-1]).shape.outputs == 1:
            words = words + self.step(size._replace(spread=2 * size.spread))
        return words

    def key(self) -> Words:
        return [*self.signal().words, self._bin()]

    def step(self, size: Range) -> Words:
        if self._random() < self._JOINED:
            words, other = self.operand()
            return words + self.join(size, other)
        return self.lone_step(size)

    def lone_step(self, size: Range) -> Words:
        return self.pick(self._steps)(size)

    def join(self, size: Range, other: Range) -> Words:
        """Follows two signals."""
        name = self.pick(self._joins)
        if name == "add":
            return [_rough("add", self._sign() * self._between(0.1, 1.5) * size.spread / other.spread)]
        if name == "factor":
            # A power near 0 changes nothing, so training can tell whether, and how, the second signal matters.
            return [_rough("pow", self._sign() * self._between(0.05, 0.5)), "mul"]
        return [name]

    def feedback(self, size: Range, rate: float | None = None) -> Words:
        """State that follows a signal, with its cycle spelled out so that later changes can reach into it."""
        rate, choice = rate or self._between(0.03, 0.5), self._random()
        if choice < 0.5:
            return ["back[4]", "sub", _rough("times", rate), "back[1]", "sum"]
        kept = 1 - rate
        if choice < 0.65:
            return ["back[2]", _rough("times", kept), "max"]
        level, spread = size.mean / rate, size.spread / math.sqrt(1 - kept**2)
        clamps = [_rough("floor", level - spread * self._between(0.3, 1.5)), _rough("cap", level + spread)]
        clamps = self.pick([clamps, clamps, clamps[:1], clamps[1:]])
        return [_word("back", 1 + len(clamps)), _rough("add", kept), *clamps]

    def tuned(self, token: Token) -> str | None:
        """With one argument changed, by more than training would."""
        name, args = token.name, list(token.args)
        if name not in _TUNABLE:
            return None
        chosen = _TUNABLE[name] + int(self._random() * (len(args) - _TUNABLE[name]))
        value = float(args[chosen])
        if name in _WHOLE:
            least = self.profile.delay + 1 if name == "y" else 1
            args[chosen] = max(least, round(value * math.exp(self._gauss(0, 0.2)) + self._sign()))
        else:
            args[chosen] = float(f"{value + self._gauss(0, 0.5) * (abs(value) + 0.05):.3g}")
        try:
            return token_of(word(name, *args)).text
        except SpecError:
            return None

    def _sign(self) -> int:
        return 1 if self._random() < 0.5 else -1

    def _between(self, low: float, high: float) -> float:
        """Evenly on a logarithmic scale."""
        return low * math.pow(high / low, self._random())

    def _level(self, size: Range) -> float:
        return size.mean + size.spread * self._gauss(0, 0.9)

    def _weights(self, count: int) -> list[float]:
        return [round(self._gauss(0, 0.8), 2) for _ in range(count)]

    def _bin(self) -> str:
        return _word("bin", self.pick([0.125, 0.25, 0.5, 1]))

    def _at_level(self, *names: str) -> Step:
        return lambda size: [_rough(self.pick(names), self._level(size))]

    def _power(self, size: Range) -> Words:
        return [_word("pow", self.pick([-1, 0.5, 0.5, 0.9, 1.1, 2, 2, 3] if size.low >= 0 else [2, 2, 1]))]

    def _exponential(self, size: Range) -> Words:
        return [_rough("exp", self._sign() * self._between(0.1, 1.5) / size.spread)]

    def _wave(self, size: Range) -> Words:
        frequency = self._between(0.5, 6) / size.spread
        return [_rough("cos", frequency, round(self._random() * math.pi, 1))]

    def _logistic(self, size: Range) -> Words:
        return [_rough("logistic", self._between(0.5, 4) / size.spread, self._level(size))]

    def _lag(self, _: Range) -> Words:
        return [_word("lag", int(self._between(1, _LONGEST_LAG / 3)))]


class LawVocabulary(Vocabulary):
    """For a formula that gives the label from the inputs, in their own units."""

    max_paths = 5

    def __init__(self, profile: Profile, random: Random) -> None:
        super().__init__(profile, random)
        raw = [_in_own_units(profile, number) for number in profile.numbers]
        self._signals = _weighted([(8, raw), (1, [Operand([flag]) for flag in profile.flags])])
        self._joins = _weighted([(5, "factor"), (3, "mul"), (2, "div"), (4, "add"), (1, "min"), (1, "max")])
        self._joins += ["sub"]
        steps: list[tuple[int, Step]] = [
            (8, self._power),
            (3, self._exponential),
            (3, self._wave),
            (2, self._logistic),
            (1, lambda _: ["log"]),
            (1, lambda _: ["abs"]),
            (4, self._at_level("cap", "floor", "hinge")),
            (2, lambda size: [_rough("plus", self._sign() * self._between(0.1, 1.5) * size.spread)]),
            (2, lambda size: [_rough("plus", self._between(0.3, 4) * size.spread - size.low), *self._power(Range())]),
        ]
        memory: list[tuple[int, Step]] = [
            (3, self._lag),
            (5, lambda _: [_rough("ema", self._between(0.03, 0.8))]),
            (1, self.feedback),
        ]
        self._steps = _weighted(steps + memory * profile.is_ordered)
        echoes = [[_word("ema", rate)] for rate in (0.3, 0.05)] + [[_word("lag", 1 + at)] for at in range(_LONGEST_LAG)]
        echoes = [[], *echoes * profile.is_ordered]
        self.probes = [Operand(words + echo, size) for echo in echoes for words, size in raw][:_PROBES]

    def operand(self) -> Operand:
        operand = self.signal()
        if self._random() < 0.65:
            return operand
        return Operand(operand.words + self.step(operand.range), operand.range)


class FeatureVocabulary(Vocabulary):
    """For what the live network misses: lags, seasons, interactions, groups and relations."""

    max_paths = 2

    def __init__(self, profile: Profile, live: list[str], random: Random) -> None:
        """`live` has the specs of live subnets that others may be built from."""
        super().__init__(profile, random)
        labels = profile.labels()
        near = labels[:1] * 4 + labels[1:3] * 2 + labels
        groups = [(8, profile.numbers), (8 if profile.has_momentum else 1, near), (4, live), (2, profile.flags)]
        groups += [(1, profile.waves), (1, ["gap"] * profile.is_irregular)]
        signals = [(weight, [Operand(_words(spec), Range(0, 1, -2)) for spec in specs]) for weight, specs in groups]
        self._signals = _weighted(signals) or [[Operand(["drawers[0,100]"])]]
        cycles = [word("cycle", season) for season in profile.seasons] if not profile.calendar else []
        streams = ["stream"] * profile.has_streams
        repeats = ["last", "last streak", *labels[1:3]] if profile.is_ordered and not profile.family.is_number else []
        self._keys = _weighted(
            [(3, profile.keys), (3, profile.calendar + cycles), (1, profile.dates), (2, streams), (2, repeats)]
        )
        self._memories = [LIFELONG, 100, 30, 10, 4] if profile.is_ordered else [LIFELONG]
        self._joins = _weighted([(8, "mul"), (2, "sub"), (1, "add"), (1, "min"), (1, "max")])
        self._steps = _weighted(self._stateless_steps() + self._recurrent_steps() * profile.is_ordered)
        # The share of phrases that sort the rows into groups.
        self._grouped = 0.2 if profile.family.takes_scalars else 0.6

    def operand(self) -> Operand:
        return self.signal()

    def phrase(self) -> Words:
        if self._random() > self._grouped:
            return super().phrase()
        keys = [self.key() for _ in range(self.pick([1, 1, 2, 2, 2, 3]))]
        words, choice = [text for key in keys for text in key], self._random()
        if choice < 0.15 and len(keys) == 2:
            return [*words, self.pick(["same", "rivals[2]"])]
        if choice < 0.5 and self.profile.is_ordered:
            return [self.profile.newest, *words, _word("changes", len(keys), self.pick(self._memories))]
        return [*words, _word("drawers", len(keys), self.pick(self._memories))]

    def key(self) -> Words:
        return _words(self.pick(self.pick(self._keys))) if self._keys and self._random() < 0.7 else super().key()

    def _stateless_steps(self) -> list[tuple[int, Step]]:
        return [
            (2, lambda _: ["abs"]),
            (6, self._at_level("hinge", "hinge", "threshold")),
            (2, lambda size: self.pick([self._power, self._exponential, self._logistic])(size)),
            (2, self._dense),
            (2, self._relation),
            (2, self._drawers),
        ]

    def _recurrent_steps(self) -> list[tuple[int, Step]]:
        periods = [*self.profile.seasons, 3, 5, 8, 13, 21, 34]
        return [
            (5, lambda _: [_word("lag", self.pick([1, 1, 1, 2, 2, 3, 4, 6, 9, 14]))]),
            (3, lambda _: ["diff"]),
            (5, lambda _: [_word("ema", self.pick(_RATES))]),
            (1, lambda _: [_word("trend", self.pick(_RATES), self.pick(_RATES), 0.95)]),
            (2, lambda _: [_word("resonator", self.pick(periods), self.pick(_RATES))]),
            (2, lambda _: [*self.signal().words, _word("latch", self.pick([0.25, 0.5, 1, 2]))]),
            (1, self._recurrent),
        ]

    def _dense(self, _: Range) -> Words:
        others = [self.signal().words for _ in range(self.pick([0, 1, 2]))]
        layer = word("dense", len(others) + 1, 1, self.pick([TANH, RELU, BUMP]), *self._weights(len(others) + 2))
        return [*(text for words in others for text in words), layer]

    def _relation(self, _: Range) -> Words:
        name, flags = self.pick(["all", "any", "parity", "count"]), self.profile.flags[:64]
        others = [self.pick([*map(_words, flags), self.signal().words]) for _ in range(self.pick([1, 1, 2]))]
        return [*(text for words in others for text in words), _word(name, len(others) + 1)]

    def _drawers(self, _: Range) -> Words:
        return [self._bin(), *self.key(), _word("drawers", 2, self.pick(self._memories))]

    def _recurrent(self, size: Range) -> Words:
        choice = self._random()
        if choice < 0.4:
            return [word("leaky", 1, 1, self.pick([1, 0.5, 0.1]), *self._weights(3))]
        return [*self.signal().words, word("gated", 2, 1, *self._weights(8))] if choice < 0.7 else self.feedback(size)


@functools.lru_cache(1 << 12)
def _words(spec: str) -> Words:
    return [token.text for token in parse(spec)]


def _in_own_units(profile: Profile, number: str) -> Operand:
    """Its unit is the nearest power of ten, so that signals stay of about unit size and formulas read well."""
    column = str(token_of(number).args[0])
    centre, spread = profile.scales.inputs[column]
    unit = 10.0 ** min(max(round(math.log10(math.hypot(centre, spread) or 1)), -300), 300)
    size = Range(centre / unit, spread / unit + 1e-6, (centre - 1.7 * spread) / unit)
    return Operand([word("raw", column, unit)], size)
