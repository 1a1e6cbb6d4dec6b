"""Arithmetic on WIDTH signals at once, for compiled code. LLVM maps it onto the vector registers that the CPU has.

The compiler vectorises a plain loop too, but it keeps the sums in memory, and a short loop is mostly overhead.
Arrays are flat and contiguous, and nothing checks an index.
"""

from collections.abc import Callable
from typing import Any, NewType, SupportsFloat, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from livegraft.builder.compiled import Signals

WIDTH = 32

Vector = NewType("Vector", object)
_FLOATS, _INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)
_SIGNALS = numba.float32[::1]


class _VectorType(numba.types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("vector")
register_model(_VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, _FLOATS))


def _address(context: Any, builder: Any, array: Any, start: Any) -> Any:
    return builder.gep(context.make_array(_SIGNALS)(context, builder, array).data, [start])


def _load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *args), _FLOATS.as_pointer()), align=4)

    return _VECTOR(_SIGNALS, numba.intp), emit


def _store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], builder.bitcast(_address(context, builder, *args[:2]), _FLOATS.as_pointer()), align=4)

    return numba.void(_SIGNALS, numba.intp, _VECTOR), emit


def _repeat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return _VECTOR(numba.float32), emit


def _add_product(_: Any, total: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        fused = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{WIDTH}f32")
        return builder.call(fused, [*args[1:], args[0]])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


def _where_above(_: Any, values: Any, limits: Any, above: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, _VECTOR), emit


load = cast(Callable[[Signals, int], Vector], intrinsic(_load))
store = cast(Callable[[Signals, int, Vector], None], intrinsic(_store))
repeat = cast(Callable[[SupportsFloat], Vector], intrinsic(_repeat))
add_product = cast(Callable[[Vector, Vector, Vector], Vector], intrinsic(_add_product))
where_above = cast(Callable[[Vector, Vector, Vector, Vector], Vector], intrinsic(_where_above))
