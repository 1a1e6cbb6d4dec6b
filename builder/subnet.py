"""A subnet: one spec, and what can be said of it without running it."""

import functools
import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

from livegraft.builder.scales import Scales
from livegraft.builder.sources import DAY, SOURCES, WEEK, YEAR
from livegraft.builder.spec import Argument, Token, parse, print_spec
from livegraft.builder.weights import Weights, weights_in

_LISTED = 7
_MAX_WORDS = 300
_PERIODS: dict[Argument, str] = {DAY: "daily", WEEK: "weekly", YEAR: "yearly"}
_AT_A_LEVEL, _IN_THE_SAME_UNITS = {"threshold", "hinge", "cap", "floor"}, {"lag", "ema", "latch", "cap", "floor"}

# What a signal of 0 stands for, and how much more a signal of 1 does.
_Units = tuple[float, float]


@dataclass(frozen=True)
class Subnet:
    # As it prints.
    spec: str
    # "base", "evolved" or "manual".
    origin: str = "evolved"
    # The stored weights that its spec names. They are filled in if this process has them.
    weights: tuple[bytes, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if held := [*map(Weights, self.weights)] or weights_in(self.spec):
            vars(self).update(weights=tuple(each.data for each in held), _held=held)

    def __getstate__(self) -> dict[str, Any]:
        """Its tokens would be a second copy of stored weights."""
        return {name: value for name, value in vars(self).items() if name != "tokens" or not self.weights}

    @classmethod
    def typed(cls, text: str, origin: str) -> "Subnet":
        return cls(print_spec(parse(text)), origin)

    @functools.cached_property
    def id(self) -> str:
        return hashlib.blake2b(self.spec.encode(), digest_size=6).hexdigest()

    @functools.cached_property
    def tokens(self) -> list[Token]:
        return parse(self.spec)

    @functools.cached_property
    def fitted_kind(self) -> str | None:
        """The kind of its last module, if that was fitted to rows."""
        last = self.tokens[-1]
        return last.name if last.kind and last.kind.is_fitted else None

    @functools.cached_property
    def reads(self) -> list[str]:
        sources = (token for token in self.tokens if token.kind is None and token.args)
        return list(dict.fromkeys(token.args[0] for token in sources if isinstance(token.args[0], str)))

    def asks(self, scales: Scales) -> str:
        """In plain words, with levels in their columns' own units."""
        stack: list[tuple[str, bool, _Units | None]] = []
        for token in self.tokens:
            split = len(stack) - token.shape.inputs
            inputs = [
                f"({words.removeprefix('whether ')})" if is_nested else words for words, is_nested, _ in stack[split:]
            ]
            units = stack[split][2] if inputs else _units_of(token, scales)
            args = (_level(float(token.args[0]), *units),) if units and token.name in _AT_A_LEVEL else token.args
            words = _words(token, args, inputs)
            words = words if len(words) <= _MAX_WORDS else words[:_MAX_WORDS] + "..."
            units = units if not inputs or token.name in _IN_THE_SAME_UNITS else None
            stack[split:] = [(words, bool(inputs), units)] * token.shape.outputs
        return _listed([words for words, *_ in stack])

    def contains(self, other: "Subnet") -> bool:
        """Whether it was built from the other. They then share those modules, and their state."""
        return other.spec != self.spec and f" {other.spec} " in f" {self.spec} "


def _units_of(source: Token, scales: Scales) -> _Units | None:
    target = scales.target
    if source.name == "raw":
        return 0.0, float(source.args[1])
    if source.name in ("y", "last") and target.spread and not target.classes and not target.variation:
        return target.centre, target.spread
    return scales.inputs.get(str(source.args[0])) if source.name == "x" else None


def _level(signal: float, centre: float, spread: float) -> Argument:
    """To a hundredth of a spread."""
    if not 0 < spread < math.inf:
        return f"{centre:.15g}"
    return f"{round(centre + signal * spread, 2 - math.floor(math.log10(spread))) + 0.0:.15g}"


def _words(token: Token, args: tuple[Argument, ...], inputs: list[str]) -> str:
    if token.name == "wave" and token.args[0] in _PERIODS:
        return f"a {_PERIODS[token.args[0]]} wave"
    if token.kind is None:
        return SOURCES[token.name].words.format(*token.args)
    cited = [inputs[at] for at in token.kind.cited(*token.args)] if token.kind.cited else inputs
    phrases = {"inputs": inputs, "all": _listed(cited), "rest": _listed(inputs[1:])}
    return token.kind.words.format(args=args, **phrases).removesuffix(" given nothing")


def _listed(phrases: list[str]) -> str:
    phrases = list(dict.fromkeys(phrases))
    if len(phrases) > _LISTED + 1:
        phrases[_LISTED:] = [f"{len(phrases) - _LISTED} more"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])) or "nothing"
