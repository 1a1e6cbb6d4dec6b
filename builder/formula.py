"""A spec as a formula in the columns' own units.

Each signal is kept as a factor times an expression. Factors move outward for as long as they can, so the units of
the spec and of the network vanish into a few constants.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from livegraft.builder.scales import Scales
from livegraft.builder.spec import Token

# How tightly an expression binds.
_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_MAX_TOKENS = 200


class Expression(NamedTuple):
    factor: float
    text: str
    binding: int = _ATOM
    # Then it needs no `abs` under a power or a logarithm.
    is_positive: bool = False

    def within(self, binding: int) -> str:
        """Without its factor, and in brackets unless it binds this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def times(self, factor: float) -> str:
        """As a term of a sum, with its sign."""
        size = _number(abs(self.factor * factor))
        return f"{'-' if self.factor * factor < 0 else '+'} {f'{size}*' * (size != '1')}{self.within(_PRODUCT)}"

    def whole(self, factor: float = 1.0, constant: float = 0.0) -> str:
        if _number(self.factor * factor) == "1":
            return self.text + _signed(constant)
        return _leading(self.times(factor)) + _signed(constant)

    @property
    def size(self) -> "Expression":
        text, binding = (self.text, self.binding) if self.is_positive else (f"abs({self.text})", _ATOM)
        return Expression(abs(self.factor), text, binding, True)


def formula(
    tokens: list[Token], scales: Scales, weights: Sequence[float] | None = None, constant: float = 0
) -> str | None:
    """The weighted sum of the outputs, or else a list of them. None if a token has no formula."""
    if len(tokens) > _MAX_TOKENS or not all(token.name in _RULES or token.name in _LEAVES for token in tokens):
        return None
    try:
        outputs, states = _expressions(tokens, scales)
    except (ArithmeticError, LookupError, ValueError):
        return None
    if weights is None:
        text = ", ".join(output.whole() for output in outputs)
    else:
        terms = (output.times(weight) for output, weight in zip(outputs, weights, strict=True))
        text = _leading(" ".join(terms)) + _signed(constant)
    return f"{text}, where {' and '.join(states)}" if states else text


def _expressions(tokens: list[Token], scales: Scales) -> tuple[list[Expression], list[str]]:
    """Those of the outputs, and an equation for each signal that feeds back."""
    targets = sorted({at + int(token.args[0]) for at, token in enumerate(tokens) if token.name == "back"})
    names = {target: "state" + (str(number + 1) if len(targets) > 1 else "") for number, target in enumerate(targets)}
    stack: list[Expression] = []
    states = []
    for at, token in enumerate(tokens):
        if token.name == "back":
            stack.append(Expression(1.0, f"lag({names[at + int(token.args[0])]}, 1)"))
        elif token.kind is None:
            stack.append(_column(token, scales))
        else:
            inputs = [stack.pop() for _ in range(token.shape.inputs)][::-1]
            stack.append(_RULES[token.name](*inputs, *token.args))
        if at in names:
            states.append(f"{names[at]} = {stack[-1].whole()}")
            stack[-1] = Expression(1.0, names[at])
    return stack, states


def _column(token: Token, scales: Scales) -> Expression:
    column = str(token.args[0])
    name = column if column.isidentifier() and not column.startswith("state") else f"`{column}`"
    centre, spread = scales.inputs[column]
    if token.name == "raw":
        return Expression(1 / float(token.args[1]), name, _ATOM, centre > 1.7 * spread)
    if token.name == "x":
        return _plus(Expression(1 / spread, name), -centre / spread)
    return Expression(1.0, f"[{name} is {'missing' if token.name == 'missing' else token.args[1]}]", _ATOM, True)


def _number(value: float) -> str:
    return f"{value:.4g}"


def _signed(constant: float) -> str:
    return f" {'-' if constant < 0 else '+'} {_number(abs(constant))}" if constant else ""


def _leading(terms: str) -> str:
    return terms[2:] if terms[0] == "+" else "-" + terms[2:]


def _add(a: Expression, b: Expression, weight: float) -> Expression:
    ratio = weight / a.factor
    return Expression(
        a.factor, f"{a.text} {b.times(ratio)}", _SUM, a.is_positive and b.is_positive and b.factor * ratio > 0
    )


def _plus(a: Expression, amount: float) -> Expression:
    shifted = Expression(a.factor, a.text + _signed(amount / a.factor), _SUM, a.is_positive and amount / a.factor > 0)
    return shifted if amount else a


def _mul(a: Expression, b: Expression) -> Expression:
    text = f"{a.within(_PRODUCT)}*{b.within(_PRODUCT)}"
    return Expression(a.factor * b.factor, text, _PRODUCT, a.is_positive and b.is_positive)


def _div(a: Expression, b: Expression) -> Expression:
    text = f"{a.within(_PRODUCT)}/{b.within(_POWER)}"
    return Expression(a.factor / b.factor, text, _PRODUCT, a.is_positive and b.is_positive)


def _pow(a: Expression, power: float) -> Expression:
    base, factor = a if power % 2 == 0 else a.size, abs(a.factor) ** power
    if power == 0.5:
        return Expression(factor, f"sqrt({base.text})", _ATOM, True)
    return Expression(factor, f"{base.within(_ATOM)}^{_number(power)}", _POWER, True)


def _extreme(is_greater: bool, a: Expression, other: str, is_positive: bool = False) -> Expression:
    """`other` is in the units of `a`'s text, so a negative factor turns the lesser into the greater."""
    is_greater = is_greater == (a.factor > 0)
    is_positive = (a.is_positive or is_positive) if is_greater else (a.is_positive and is_positive)
    return Expression(a.factor, f"{'max' if is_greater else 'min'}({a.text}, {other})", _ATOM, is_positive)


def _clamp(is_greater: bool, a: Expression, level: float) -> Expression:
    return _extreme(is_greater, a, _number(level / a.factor + 0.0), level / a.factor >= 0)


def _linear(name: str, a: Expression, *args: float) -> Expression:
    return Expression(
        a.factor, f"{name}({', '.join([a.text, *map(_number, args)])})", _ATOM, a.is_positive and bool(args)
    )


_LEAVES = {"raw", "x", "is", "missing", "back"}
_RULES: dict[str, Callable[..., Expression]] = {
    "sum": lambda a, b: _add(a, b, 1),
    "sub": lambda a, b: _add(a, b, -1),
    "add": _add,
    "plus": _plus,
    "times": lambda a, factor: a._replace(factor=a.factor * factor),
    "mul": _mul,
    "div": _div,
    "pow": _pow,
    "abs": lambda a: a.size,
    "exp": lambda a, rate: Expression(1.0, f"exp({a.whole(rate)})", _ATOM, True),
    "log": lambda a: Expression(1.0, f"log({a.size.whole()})"),
    "logistic": lambda a, slope, middle: Expression(1.0, f"logistic({a.whole(slope, -slope * middle)})", _ATOM, True),
    "cos": lambda a, frequency, phase: Expression(1.0, f"cos({a.whole(frequency, math.remainder(phase, math.tau))})"),
    "min": lambda a, b: _extreme(False, a, b.whole(1 / a.factor)),
    "max": lambda a, b: _extreme(True, a, b.whole(1 / a.factor)),
    "cap": lambda a, level: _clamp(False, a, level),
    "floor": lambda a, level: _clamp(True, a, level),
    "hinge": lambda a, level: _clamp(True, _plus(a, -level), 0),
    "ema": lambda a, rate: _linear("ema", a, rate),
    "lag": lambda a, rows: _linear("lag", a, rows),
    "diff": lambda a: _linear("diff", a),
}
