"""Random payloads, drawn from what a window offers, and small changes to their weights."""

import functools
import math
from collections.abc import Callable
from random import Random
from typing import TypeVar

from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.layers import BUMP, RELU, TANH
from livegraft.builder.spec import parse, word
from livegraft.evolver.funge import Payload
from livegraft.evolver.profile import LIFELONG, Profile

Choice = TypeVar("Choice")

# For each token with arguments that may change, where those start.
_TUNABLE = {"y": 0, "cycle": 0, "threshold": 0, "hinge": 0, "bin": 0, "lag": 0, "ema": 0, "resonator": 0}
_TUNABLE |= {"latch": 0, "drawers": 1, "changes": 1, "dense": 3, "leaky": 2, "gated": 2, "tree": 2}
_word = functools.lru_cache(1 << 12)(word)


class Vocabulary:
    def __init__(self, profile: Profile, live: list[str], random: Random) -> None:
        """`live` has the specs of live subnets that others may be built from."""
        self._profile, self._random = profile, random.random
        self._gauss = random.gauss
        labels = profile.labels()
        near = labels[:1] * 4 + labels[1:3] * 2 + labels
        groups = [(profile.numbers, 8), (near, 8 if profile.has_momentum else 1), (live, 4)]
        groups += [(profile.flags, 2), (profile.waves, 1), (["gap"] * profile.is_irregular, 1)]
        self._signals = [group for group, weight in groups if group for _ in range(weight)] or [["drawers[0,100]"]]
        cycles = [word("cycle", season) for season in profile.seasons] if not profile.calendar else []
        streams = ["stream", "stream", "moment"] * profile.has_streams
        repeats = ["last", "last streak", *labels[1:3]] if profile.is_ordered and not profile.family.is_number else []
        groups = [(profile.keys, 3), (profile.calendar + cycles, 3), (streams, 2), (repeats, 2)]
        self._keys = [group for group, weight in groups if group for _ in range(weight)]
        self._memories = [LIFELONG, 100, 30, 10, 4] if profile.is_ordered else [LIFELONG]
        makers = self._stateless_makers() + (self._recurrent_makers() if profile.is_ordered else [])
        self._makers = [maker for weight, maker in makers for _ in range(weight)]

    def pick(self, choices: list[Choice]) -> Choice:
        return choices[int(self._random() * len(choices))]

    def payload(self) -> Payload:
        return self.pick(self._makers)()

    def signal(self) -> str:
        return self.pick(self.pick(self._signals))

    def key(self) -> str:
        if self._keys and self._random() < 0.7:
            return self.pick(self.pick(self._keys))
        return f"{self.signal()} {_word('bin', self.pick([0.125, 0.25, 0.5, 1]))}"

    def with_other_default(self, payload: Payload) -> Payload:
        defaults = list(payload.defaults)
        index = int(self._random() * len(defaults))
        name = payload.text.partition("[")[0]
        is_key = name in ("drawers", "rivals") or (name == "changes" and index > 0)
        defaults[index] = self.key() if is_key else self.signal()
        return Payload(payload.text, tuple(defaults))

    def tuned(self, payload: Payload) -> Payload:
        """With one argument changed a little, in the payload itself or in one of its defaults."""
        phrases = [payload.text, *payload.defaults]
        index = int(self._random() * len(phrases)) if self._random() < 0.5 else 0
        tokens = parse(phrases[index])
        place = int(self._random() * len(tokens))
        name, args = tokens[place].name, list(tokens[place].args)
        if name not in _TUNABLE:
            return self.with_other_default(payload) if payload.defaults else payload
        chosen = _TUNABLE[name] + int(self._random() * (len(args) - _TUNABLE[name]))
        value = float(args[chosen])
        if name in ("y", "lag", "cycle", "drawers", "changes"):
            least = self._profile.delay + 1 if name == "y" else 1
            args[chosen] = max(least, round(value * math.exp(self._gauss(0, 0.2)) + self.pick([-1, 1])))
        else:
            args[chosen] = float(f"{value + self._gauss(0, 0.3) * (abs(value) + 0.05):.3g}")
        words = [token.text for token in tokens]
        words[place] = word(name, *args)
        try:
            parse(words[place])
        except SpecError:
            return payload
        phrases[index] = " ".join(words)
        return Payload(phrases[0], tuple(phrases[1:]))

    def _stateless_makers(self) -> list[tuple[int, Callable[[], Payload]]]:
        return [
            (5, lambda: Payload(self.signal())),
            (7, lambda: self._over("mul", 2)),
            (3, lambda: self._over("sub", 2)),
            (2, lambda: self._over(self.pick(["sum", "min", "max"]), 2)),
            (1, lambda: self._over("abs", 1)),
            (3, lambda: self._over(_word(self.pick(["hinge", "hinge", "threshold"]), self._level()), 1)),
            (1, lambda: Payload("same", (self.key(), self.key()))),
            (1, self._dense),
            (
                1,
                lambda: self.pick([self._relation, self._relation, self._rivals, self._tree, self._pattern])(),
            ),
            (3 if self._profile.family.takes_scalars else 8, self._drawers),
        ]

    def _recurrent_makers(self) -> list[tuple[int, Callable[[], Payload]]]:
        rates = [0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003]
        periods = [*self._profile.seasons, 3, 5, 8, 13, 21, 34]
        return [
            (3, lambda: self._over(_word("lag", self.pick([1, 1, 1, 2, 2, 3, 4, 6, 9, 14])), 1)),
            (2, lambda: self._over("diff", 1)),
            (3, lambda: self._over(_word("ema", self.pick(rates)), 1)),
            (1, lambda: self._over(_word("resonator", self.pick(periods), self.pick(rates)), 1)),
            (1, self._latch),
            (1, self._recurrent),
            (2 if self._profile.family.takes_scalars else 8, self._changes),
        ]

    def _over(self, text: str, inputs: int) -> Payload:
        return Payload(text, (self.signal(),) if inputs == 1 else tuple([self.signal() for _ in range(inputs)]))

    def _level(self) -> float:
        return round(self._gauss(0, 1), 1)

    def _weights(self, count: int) -> list[float]:
        return [round(self._gauss(0, 0.8), 2) for _ in range(count)]

    def _dense(self) -> Payload:
        inputs = self.pick([1, 2, 3])
        return self._over(word("dense", inputs, 1, self.pick([TANH, RELU, BUMP]), *self._weights(inputs + 1)), inputs)

    def _relation(self) -> Payload:
        name, size = self.pick(["all", "any", "parity", "count"]), self.pick([2, 2, 3])
        flags = self._profile.flags
        return Payload(_word(name, size), tuple([self.pick([*flags[:64], self.signal()]) for _ in range(size)]))

    def _rivals(self) -> Payload:
        return Payload("rivals[2]", (self.key(), self.key()))

    def _tree(self) -> Payload:
        return self._over(word("tree", 2, 3, *[each for _ in range(3) for each in (0, *self._weights(3))]), 2)

    def _pattern(self) -> Payload:
        if not (grid := self._profile.grid):
            return self._relation()
        sizes = 1, len(grid), len(grid[0])
        places = [int(self._random() * min(size, 3)) for _ in range(3) for size in sizes]
        cells = [cell for row in grid for cell in row]
        return Payload(" ".join([*cells, word("pattern", *sizes[1:], 1, 3, *places)]))

    def _latch(self) -> Payload:
        value = self.signal()
        return Payload(_word("latch", self.pick([0.25, 0.5, 1, 2])), (value, self.pick([value, self.signal()])))

    def _recurrent(self) -> Payload:
        choice = self._random()
        if choice < 0.5:
            return self._over(word("leaky", 1, 1, self.pick([1, 0.5, 0.1]), *self._weights(3)), 1)
        if choice < 0.85:
            return self._over(word("gated", 2, 1, *self._weights(8)), 2)
        return Payload(word("dense", 2, 1, TANH, *self._weights(3)), (self.signal(), "back[1]"))

    def _drawers(self) -> Payload:
        keys = tuple([self.key() for _ in range(self.pick([1, 2, 2, 3]))])
        return Payload(_word("drawers", len(keys), self.pick(self._memories)), keys)

    def _changes(self) -> Payload:
        keys = [self.key() for _ in range(self.pick([1, 1, 2]))]
        return Payload(_word("changes", len(keys), self.pick(self._memories)), (self._profile.newest, *keys))
