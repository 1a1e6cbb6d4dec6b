"""A subnet: one spec, and what can be said of it without running it."""

import functools
import hashlib
from dataclasses import dataclass, field
from typing import Any

from livegraft.builder.sources import DAY, SOURCES, WEEK, YEAR
from livegraft.builder.spec import Argument, Token, parse, print_spec
from livegraft.builder.weights import Weights, weights_in

_LISTED = 7
_MAX_WORDS = 300
_PERIODS: dict[Argument, str] = {DAY: "daily", WEEK: "weekly", YEAR: "yearly"}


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

    @functools.cached_property
    def asks(self) -> str:
        """In plain words."""
        stack: list[tuple[str, bool]] = []
        for token in self.tokens:
            split = len(stack) - token.shape.inputs
            inputs = [
                f"({words.removeprefix('whether ')})" if is_nested else words for words, is_nested in stack[split:]
            ]
            words = _words(token, inputs)
            words = words if len(words) <= _MAX_WORDS else words[:_MAX_WORDS] + "..."
            stack[split:] = [(words, bool(inputs))] * token.shape.outputs
        return _listed([words for words, _ in stack])

    def contains(self, other: "Subnet") -> bool:
        """Whether it was built from the other. They then share those modules, and their state."""
        return other.spec != self.spec and f" {other.spec} " in f" {self.spec} "


def _words(token: Token, inputs: list[str]) -> str:
    if token.name == "wave" and token.args[0] in _PERIODS:
        return f"a {_PERIODS[token.args[0]]} wave"
    if token.kind is None:
        return SOURCES[token.name].words.format(*token.args)
    cited = [inputs[at] for at in token.kind.cited(*token.args)] if token.kind.cited else inputs
    phrases = {"inputs": inputs, "all": _listed(cited), "rest": _listed(inputs[1:])}
    return token.kind.words.format(args=token.args, **phrases).removesuffix(" given nothing")


def _listed(phrases: list[str]) -> str:
    phrases = list(dict.fromkeys(phrases))
    if len(phrases) > _LISTED + 1:
        phrases[_LISTED:] = [f"{len(phrases) - _LISTED} more"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])) or "nothing"
