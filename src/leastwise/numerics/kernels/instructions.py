"""The LLVM instructions behind the functions of `lanes`. A kernel calls each without the leading `builder`."""

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from . import lanes
from .lanes import LANES


class _RegisterType(types.Type):
    """A register, as Numba sees it."""


_register = _RegisterType("leastwise.Register")
_integer = types.int64
_address = types.int64

_DOUBLE = ir.DoubleType()
_INDEX = ir.IntType(32)
_POINTER = ir.PointerType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)

Build = Callable[..., ir.Value | None]


@register_model(_RegisterType)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: types.Type) -> None:
        super().__init__(manager, kind, _VECTOR)


def _lowering(build: Build) -> Build:
    def lower(_: object, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
        return build(builder, *values)

    return lower


def _define_operator(function: Callable[..., object], build: Build, arity: int) -> None:
    @type_callable(function)
    def _(context: Any) -> Callable[..., types.Type | None]:
        if arity == 1:
            return lambda a: _register if a == _register else None
        return lambda a, b: _register if a == b == _register else None

    lower_builtin(function, *[_RegisterType] * arity)(_lowering(build))


_define_operator(operator.add, ir.IRBuilder.fadd, arity=2)
_define_operator(operator.sub, ir.IRBuilder.fsub, arity=2)
_define_operator(operator.mul, ir.IRBuilder.fmul, arity=2)
_define_operator(operator.truediv, ir.IRBuilder.fdiv, arity=2)
_define_operator(operator.neg, ir.IRBuilder.fneg, arity=1)


def _intrinsic(*signatures: Signature) -> Callable[[Build], None]:
    """Define the function of `lanes` that has the same name. Arguments that fit no signature are cast to the first."""

    def define(build: Build) -> None:
        def choose(*arguments: types.Type) -> Signature:
            return next((signature for signature in signatures if signature.args == arguments), signatures[0])

        _, *parameters = inspect.signature(build).parameters.values()
        choose.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        function = getattr(lanes, build.__name__)
        type_callable(function)(lambda context: choose)
        for signature in signatures:
            lower_builtin(function, *signature.args)(_lowering(build))

    return define


def _read(builder: ir.IRBuilder, address: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.inttoptr(address, _POINTER), align=1, typ=kind)


def _write(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.inttoptr(address, _POINTER), align=1)


def _advanced(builder: ir.IRBuilder, address: ir.Value, count: ir.Value, stride: ir.Value) -> ir.Value:
    return builder.add(address, builder.mul(count, stride))


def _pack(builder: ir.IRBuilder, values: Iterable[ir.Value]) -> ir.Value:
    vector = ir.Constant(_VECTOR, None)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(index))
    return vector


def _shuffled(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, chosen: Iterable[int]) -> ir.Value:
    mask = list(chosen)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(mask)), mask))


def _interleaved(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, bit: int, side: int) -> ir.Value:
    """The lanes of a and of b whose index has `side` for this bit; that bit then says which they came from."""
    return _shuffled(builder, a, b, ((LANES if k & bit else 0) + (k & ~bit | side) for k in range(LANES)))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), values)


@_intrinsic(types.float64(_address))
def peek(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The double at an address."""
    return _read(builder, address, _DOUBLE)


@_intrinsic(_integer(_address))
def byte(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The byte at an address, from 0 to 255."""
    return builder.zext(_read(builder, address, ir.IntType(8)), address.type)


@_intrinsic(_register(_address))
def load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return _read(builder, address, _VECTOR)


@_intrinsic(types.void(_address, _register))
def store(builder: ir.IRBuilder, address: ir.Value, register: ir.Value) -> None:
    _write(builder, address, register)


@_intrinsic(_register(_address, _integer, _integer))
def gather(builder: ir.IRBuilder, address: ir.Value, stride: ir.Value, last: ir.Value) -> ir.Value:
    """Lane i is the double `min(i, last) * stride` bytes on, so nothing past `last` is read."""
    values = []
    for i in map(last.type, range(LANES)):
        index = builder.select(builder.icmp_signed("<", last, i), last, i)
        values.append(_read(builder, _advanced(builder, address, index, stride), _DOUBLE))
    return _pack(builder, values)


@_intrinsic(types.void(_address, _integer, _address, _integer))
def transpose(builder: ir.IRBuilder, source: ir.Value, stride: ir.Value, target: ir.Value, pitch: ir.Value) -> None:
    """Copy a square of doubles whose rows are `stride` bytes apart, to columns `pitch` bytes apart."""
    _write_square(builder, _transposed(builder, _read_square(builder, source, stride)), target, pitch)


@_intrinsic(types.void(_address, _integer, _register, _register, _address, _integer))
def transpose_shifted(
    builder: ir.IRBuilder,
    source: ir.Value,
    stride: ir.Value,
    shift: ir.Value,
    factors: ir.Value,
    target: ir.Value,
    pitch: ir.Value,
) -> None:
    """As `transpose`. Each column loses its lane of `shift`, and then each row is times its lane of `factors`."""
    rows = [builder.fsub(row, shift) for row in _read_square(builder, source, stride)]
    _write_square(builder, [builder.fmul(column, factors) for column in _transposed(builder, rows)], target, pitch)


@_intrinsic(types.void(_address, _integer, _address, _address, _integer))
def transpose_picked(
    builder: ir.IRBuilder, source: ir.Value, stride: ir.Value, picked: ir.Value, target: ir.Value, pitch: ir.Value
) -> None:
    """As `transpose`, for the rows whose numbers are the 64-bit integers at the address `picked`."""
    numbers = [_read(builder, builder.add(picked, picked.type(8 * i)), stride.type) for i in range(LANES)]
    rows = [_read(builder, _advanced(builder, source, number, stride), _VECTOR) for number in numbers]
    _write_square(builder, _transposed(builder, rows), target, pitch)


def _read_square(builder: ir.IRBuilder, source: ir.Value, stride: ir.Value) -> list[ir.Value]:
    return [_read(builder, _advanced(builder, source, stride.type(i), stride), _VECTOR) for i in range(LANES)]


def _write_square(builder: ir.IRBuilder, registers: list[ir.Value], target: ir.Value, pitch: ir.Value) -> None:
    for i, register in enumerate(registers):
        _write(builder, _advanced(builder, target, pitch.type(i), pitch), register)


def _transposed(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    bit = 1
    while bit < LANES:
        rows = [_interleaved(builder, rows[i & ~bit], rows[i | bit], bit, i & bit) for i in range(LANES)]
        bit *= 2
    return rows


@_intrinsic(types.void(_address))
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Ask for a cache line, into the second level. Any address is safe."""
    pointer = builder.inttoptr(address, _POINTER)
    for_reading = _INDEX(0)
    second_level = _INDEX(2)
    data_cache = _INDEX(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, second_level, data_cache)


@_intrinsic(_register(types.float64))
def splat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """One number in every lane."""
    return _pack(builder, [number] * LANES)


@_intrinsic(types.float64(_register, _integer))
def lane(builder: ir.IRBuilder, register: ir.Value, index: ir.Value) -> ir.Value:
    return builder.extract_element(register, index)


@_intrinsic(types.float64(_register))
def total(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
    """The sum of the lanes: the upper half is added to the lower, until one is left."""
    half = LANES // 2
    while half:
        lower = _shuffled(builder, register, register, range(half))
        upper = _shuffled(builder, register, register, range(half, 2 * half))
        register = builder.fadd(lower, upper)
        half //= 2
    return builder.extract_element(register, _INDEX(0))


@_intrinsic(types.void(_address, _register, _register, _register, _register))
def add_totals(builder: ir.IRBuilder, address: ir.Value, a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> None:
    """Add the totals of four registers to four doubles in memory, sharing the shuffles."""

    def paired(u: ir.Value, v: ir.Value, bit: int) -> ir.Value:
        return builder.fadd(_interleaved(builder, u, v, bit, 0), _interleaved(builder, u, v, bit, bit))

    sums = paired(paired(a, b, 1), paired(c, d, 1), 2)
    totals = _read(builder, address, ir.VectorType(_DOUBLE, 4))
    for first in range(0, LANES, 4):
        totals = builder.fadd(totals, _shuffled(builder, sums, sums, range(first, first + 4)))
    _write(builder, address, totals)


@_intrinsic(_register(_register, _register))
def lesser(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The minimum, lane by lane; b where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_intrinsic(_register(_register, _register, _register, _register))
def if_less(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    """Lane by lane, `then` where a < b and `otherwise` elsewhere."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_intrinsic(_register(_register))
def magnitude(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.fabs.v{LANES}f64", _VECTOR, register)


@_intrinsic(_register(_register))
def square_root(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.sqrt.v{LANES}f64", _VECTOR, register)


@_intrinsic(types.float64(types.float64, types.float64, types.float64), _register(_register, _register, _register))
def fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """a·b + c with one rounding, for doubles or registers."""
    name = f"llvm.fma.v{LANES}f64" if a.type == _VECTOR else "llvm.fma.f64"
    return _call(builder, name, a.type, a, b, c)
