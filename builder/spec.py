"""The spec language: postfix tokens between spaces, each a name with perhaps a JSON array of arguments."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds import KINDS
from livegraft.builder.kinds.contract import Kind, Shape, whole, within
from livegraft.builder.sources import SOURCES
from livegraft.builder.weights import numbers_named

FORMAT = 2
MAX_SPEC_LENGTH = 1 << 20
MAX_TOKENS = 4096
MAX_LABEL_LAG = 100_000
# Weights stay far enough below the range of float32 that no sum of products overflows.
_MAX_NUMBER = 1e12
_LEAST = {"seconds": 1e-6, "unit": 1e-300}
_SHORT, _MAX_KNOWN = 256, 1 << 14

Argument = float | str
_WORD = re.compile(r'(?:[^\s\["]++|\[(?:[^\]"]++|"(?:[^"\\]++|\\.)*+")*+\]|\S.*)++', re.DOTALL)
_decode_arguments = msgspec.json.Decoder(tuple[int | float | str, ...]).decode


@dataclass(frozen=True, slots=True)
class Token:
    """Only `parse` makes these, so each has been checked."""

    text: str
    name: str = field(compare=False)
    args: tuple[Argument, ...] = field(compare=False)
    shape: Shape = field(compare=False)
    # None for a source.
    kind: Kind | None = field(compare=False)
    numbers: Signals = field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker's tokens reach the server as they are. Parsing a fit again would keep requests waiting."""
        return _unpickled, (self.text, self.name, self.args, self.shape, self.numbers)


def _unpickled(text: str, name: str, args: tuple[Argument, ...], shape: Shape, numbers: Signals) -> Token:
    return Token(text, name, args, shape, KINDS.get(name), numbers)


def word(name: str, *args: Argument) -> str:
    """A token as it is printed. Whole numbers have no decimal point."""
    if not args:
        return name
    plain = [int(arg) if isinstance(arg, float) and arg.is_integer() and abs(arg) < 1e15 else arg for arg in args]
    return name + msgspec.json.encode(plain).decode()


def rounded(values: "np.typing.ArrayLike", digits: int = 4) -> list[float]:
    """Weights with a few significant digits, so that they print short."""
    numbers = np.ravel(values).astype(np.float64)
    places = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(np.abs(numbers) + 1e-30)), 0, 12)
    return (np.round(numbers * places) / places).tolist()  # type: ignore[no-any-return]


def parse(spec: str) -> list[Token]:
    if len(spec) > MAX_SPEC_LENGTH:
        raise SpecError(f"a spec may have at most {MAX_SPEC_LENGTH:,} characters")
    if len(spec) < MAX_TOKENS:
        # The search parses the same few tokens over and over. Half a token is never a known one.
        tokens = list(map(_known.get, spec.split(" ")))
        if all(tokens):
            return tokens  # type: ignore[return-value]
    words = _WORD.findall(spec)
    if not 0 < len(words) <= MAX_TOKENS:
        raise SpecError(f"a spec must have from 1 to {MAX_TOKENS:,} tokens")
    return [_short_token(text) if len(text) < _SHORT else _long_token(text) for text in words]


def print_spec(tokens: list[Token]) -> str:
    return " ".join([token.text for token in tokens])


def _token(text: str) -> Token:
    name, bracket, rest = text.partition("[")
    try:
        args = _decode_arguments(bracket + rest) if bracket else ()
        if name in SOURCES:
            _check_source(name, args)
            return Token(word(name, *args), name, args, Shape(0), None, np.zeros(0, np.float32))
        if name not in KINDS:
            raise SpecError("no such source or kind")
        kind = KINDS[name]
        stored = [numbers_named(str(args[-1]))] if kind.is_stored and args else []
        printed = args[: len(args) - len(stored)]
        numbers = np.array(printed)
        if numbers.dtype.kind not in "if" or not (np.abs(numbers) <= _MAX_NUMBER).all():
            raise SpecError(f"arguments must be numbers no larger than {_MAX_NUMBER:g}")
        numbers = np.concatenate([numbers, *stored], dtype=np.float32)
        return Token(word(name, *args), name, args, kind.shape(*printed, *stored), kind, numbers)
    except TypeError:
        raise SpecError(f"{_shown(text)}: wrong number of arguments") from None
    except (ValueError, OverflowError, msgspec.MsgspecError) as error:
        raise SpecError(f"{_shown(text)}: {error}") from None


_known: dict[str, Token] = {}
_long_token = functools.lru_cache(24)(_token)


def _short_token(text: str) -> Token:
    if len(_known) > _MAX_KNOWN:
        _known.clear()
    token = _known.get(text) or _token(text)
    # Stored weights are large, and are to go with the last subnet that has them.
    return token if token.kind and token.kind.is_stored else _known.setdefault(text, token)


def _check_source(name: str, args: tuple[Argument, ...]) -> None:
    parameters = SOURCES[name].parameters
    if len(args) != len(parameters):
        raise SpecError(f"expected {name}[{', '.join(parameters)}]" if parameters else "it takes no arguments")
    for parameter, arg in zip(parameters, args, strict=True):
        if parameter != "value" and isinstance(arg, str) != (parameter == "column"):
            raise SpecError(f"the {parameter} must be {'in quotes' if parameter == 'column' else 'a number'}")
        if isinstance(arg, str):
            continue
        if parameter == "steps":
            whole(arg, "the steps", 1, MAX_LABEL_LAG)
        else:
            within(arg, f"the {parameter}", _LEAST.get(parameter, -1e300), 1e300)


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")
