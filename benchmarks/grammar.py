"""Random laws of a few inputs, with and without memory, and noisy rows that follow them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

ROWS, INPUTS = 6000, 8
# Rows in which a state settles.
RUN_IN = 200


@dataclass(frozen=True)
class Law:
    text: str
    truth: np.ndarray
    inputs: np.ndarray

    @property
    def noise(self) -> float:
        return float(self.truth[RUN_IN:].std() / 20)

    def frame(self, seed=0):
        labels = self.truth + np.random.default_rng(seed).normal(0, self.noise, len(self.truth))
        return pd.DataFrame(self.inputs.T).add_prefix("x").assign(y=labels)

    def excess(self, predicted):
        """The error of the last predictions against the noiseless label, in units of the noise."""
        return float(np.sqrt(np.mean((predicted - self.truth[-len(predicted) :]) ** 2)) / self.noise)


def scan(step: Callable[..., float], *inputs):
    return np.array(list(accumulate(zip(*inputs, strict=True), lambda s, row: step(s, *row), initial=1.0))[1:])


class Grammar:
    """Each rule gives a formula and its values. Columns are used up, though one may come twice."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self.inputs = self._random.uniform(1, 3, (INPUTS, ROWS))
        self._unused, self._used = list(self._random.permutation(INPUTS)), []

    def pick(self, *choices):
        return choices[self._random.integers(len(choices))]

    def column(self):
        is_again = self._used and (not self._unused or self._random.random() < 0.12)
        self._used.append(self.pick(*self._used) if is_again else self._unused.pop())
        return f"x{self._used[-1]}", self.inputs[self._used[-1]]

    def static(self, leaves, bends):
        """With so many columns, and so many functions of one argument."""
        if bends and self._random.random() < (1 if leaves == 1 else 0.4):
            return self.bent(*self.static(leaves, bends - 1))
        if leaves == 1:
            return self.column()
        left, share = self._random.integers(1, leaves), self._random.binomial(bends, 0.5)
        return self.joined(self.static(left, share), self.static(leaves - left, bends - share))

    def joined(self, first, second):
        (s, a), (t, b) = first, second
        if s == t:
            return f"{s}^2", a * a
        weight = float(f"{a[RUN_IN:].std() / b[RUN_IN:].std() * self._random.uniform(0.5, 1.5):.2g}")
        rules = [(f"({s} * {t})", a * b)] * 3
        rules += [(f"({s} + {weight} * {t})", a + weight * b), (f"({s} - {weight} * {t})", a - weight * b)]
        return self.pick(*rules, *([(f"({s} / {t})", a / b)] * 2 if b.min() > 0.1 * b.mean() > 0 else []))

    def bent(self, s, a):
        k = float(f"{self._random.uniform(0.5, 1.2) / a.std():.2g}")
        level = float(f"{np.quantile(a, self._random.uniform(0.3, 0.8)):.2g}")
        rules = [
            (f"{s}^2", a * a),
            (f"exp(-{k} * {s})", np.exp(-k * a)),
            (f"sin({2 * k} * {s})", np.sin(2 * k * a)),
            (f"tanh({k} * ({s} - {level}))", np.tanh(k * (a - level))),
            (f"min({s}, {level})", np.minimum(a, level)),
            (f"max({s} - {level}, 0)", np.maximum(a - level, 0)),
        ]
        if a.min() > 0:
            rules += [(f"sqrt({s})", a**0.5), (f"log({s})", np.log(a)), (f"{s}^1.5", a**1.5)]
            rules += [(f"({s} / ({level} + {s}))", a / (level + a))]
        return self.pick(*rules)

    def remembered(self, s, a):
        r, rows = self.pick(0.05, 0.1, 0.2, 0.3), int(self._random.integers(1, 13))
        rule = self.pick("ema", "ema", "lag", "lag", "relax", "drain", "store", "peak", "grow")
        if rule == "lag":
            return f"lag({s}, {rows})", pd.Series(a).shift(rows).bfill().to_numpy()
        if rule == "ema" or a.min() < 0:
            return f"ema({s}, {r})", scan(lambda h, u: h + r * (u - h), a)
        if rule == "peak":
            return f"[h = max({s}, {1 - r / 2} h)]", scan(lambda h, u: max(u, (1 - r / 2) * h), a)
        (t, b), a = self.column(), a / a.mean() * 2
        if rule == "relax":
            return f"[h += {r} {t} ({s} - h)]", scan(lambda h, u, v: h + r * v * (u - h), a, b)
        if rule == "drain":
            return f"[h += {r} ({s} - {t} h^1.5 / 2)]", scan(lambda h, u, v: abs(h + r * (u - v * h**1.5 / 2)), a, b)
        if rule == "grow":
            return f"[h += {r} {t} h (1 - h / (1 + {s})) / 2]", scan(
                lambda h, u, v: abs(h + r * v * h * (1 - h / (1 + u)) / 2), a, b
            )
        return f"[h += {r} ({s} - {t}), 0 to 1]", scan(lambda h, u, v: min(max(h + r * (u - v), 0), 1), a, b)

    def with_memory(self):
        state = self.remembered(*self.static(self.pick(1, 2), self.pick(0, 0, 1)))
        other = self.static(1, self.pick(0, 0, 1))
        return self.joined(state, self.remembered(*other) if self._random.random() < 0.35 else other)

    def sum_of_laws(self, count):
        parts = [self.static(2, 1) for _ in range(count)]
        return " + ".join(text for text, _ in parts), sum(values / values.std() for _, values in parts)


def random_law(family, seed):
    """`family` is "static", "memory" or "sums"."""
    grammar = Grammar([seed, *family.encode()])
    makers = {
        "static": lambda: grammar.static(grammar.pick(3, 4, 4), grammar.pick(1, 1, 2)),
        "memory": grammar.with_memory,
        "sums": lambda: grammar.sum_of_laws(3),
    }
    return Law(*makers[family](), grammar.inputs)
