"""Vector arithmetic as LLVM instructions, shared by generated and by compiled functions."""

import math
from collections.abc import Callable, Sequence

from llvmlite import ir

from simest.kernels.simd.memory import WIDTH

FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
TRUTHS = ir.VectorType(ir.IntType(1), WIDTH)
FUSE = ("contract",)  # allow fused multiply-add, and no other change of rounding
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
PI_PARTS = (
    3.1415926218032837,
    3.1786509424591713e-08,
    1.2246467991473532e-16,
)  # whole multiples of the first are exact


def floats(value: float) -> ir.Constant:
    return ir.Constant(FLOATS, [float(value)] * WIDTH)


def _integers(value: int) -> ir.Constant:
    return ir.Constant(INTEGERS, [value] * WIDTH)


def _intrinsic(name: str) -> Callable[[ir.IRBuilder, ir.Value], ir.Value]:
    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        symbol = f"llvm.{name}.v{WIDTH}f64"
        known = builder.module.globals.get(symbol)
        return builder.call(known or ir.Function(builder.module, ir.FunctionType(FLOATS, [FLOATS]), symbol), [x])

    return emit


def _add_product(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return builder.fadd(builder.fmul(a, b, flags=FUSE), c, flags=FUSE)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Horner's rule on the even and the odd powers, which the processor runs side by side."""
    square, halves = builder.fmul(x, x), []
    for half in (coefficients[1::2], coefficients[::2]):
        value = floats(half[-1])
        for coefficient in reversed(half[:-1]):
            value = _add_product(builder, value, square, floats(coefficient))
        halves.append(value)
    return _add_product(builder, halves[0], x, halves[1])


def _exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """exp(x) = 2^n exp(r), with |r| <= ln(2) / 2. Adding `rounder` leaves the exponent of 2^(n-1) in the low bits."""
    rounder = floats(1.5 * 2**52 + 1022)
    shifted = _add_product(builder, x, floats(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    r = _add_product(builder, n, floats(-LN2_LOW), _add_product(builder, n, floats(-LN2_HIGH), x))
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, INTEGERS), _integers(52)), FLOATS)
    result = builder.fmul(_polynomial(builder, r, [2 / math.factorial(k) for k in range(13)]), power)
    result = builder.select(builder.fcmp_ordered("<", x, floats(-707.5)), floats(0), result)
    return builder.select(builder.fcmp_ordered(">", x, floats(709.782712893384)), floats(math.inf), result)


def _split(builder: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Return m and n with x = 2^n m and m between sqrt(1/2) and sqrt(2), for a positive normal x."""
    bits = builder.bitcast(x, INTEGERS)
    biased = builder.lshr(builder.add(bits, _integers(0x3FF0000000000000 - 0x3FE6A09E667F3BCD)), _integers(52))
    m = builder.bitcast(builder.sub(bits, builder.shl(builder.sub(biased, _integers(1023)), _integers(52))), FLOATS)
    n = builder.bitcast(builder.or_(biased, _integers(0x4330000000000000)), FLOATS)
    return m, builder.fsub(n, floats(2**52 + 1023))


def _log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """log(2^n m) = n ln(2) + 2 atanh((m - 1) / (m + 1))."""
    is_subnormal = builder.fcmp_ordered("<", x, floats(2.0**-1022))
    m, n = _split(builder, builder.select(is_subnormal, builder.fmul(x, floats(2.0**54)), x))
    n = builder.select(is_subnormal, builder.fsub(n, floats(54)), n)
    s = builder.fdiv(builder.fsub(m, floats(1)), builder.fadd(m, floats(1)))
    series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(10)]))
    result = _add_product(builder, n, floats(math.log(2)), series)
    result = builder.select(builder.fcmp_ordered("==", x, floats(0)), floats(-math.inf), result)
    result = builder.select(builder.fcmp_ordered("<", x, floats(0)), floats(math.nan), result)
    return builder.select(builder.fcmp_ordered("<", x, floats(math.inf)), result, x)


def _sine(builder: ir.IRBuilder, x: ir.Value, lead: float) -> ir.Value:
    """sin(x + lead pi) = (-1)^n sin(r), with r = x - (n - lead) pi and |r| <= pi / 2. `shifted` ends in n."""
    rounder = floats(1.5 * 2**52)
    shifted = builder.fadd(_add_product(builder, x, floats(1 / math.pi), floats(lead)), rounder)
    turns, r = builder.fsub(builder.fsub(shifted, rounder), floats(lead)), x
    for part in PI_PARTS:
        r = _add_product(builder, turns, floats(-part), r)
    series = _polynomial(builder, builder.fmul(r, r), [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)])
    sign = builder.shl(builder.bitcast(shifted, INTEGERS), _integers(63))
    return builder.bitcast(builder.xor(builder.bitcast(builder.fmul(r, series), INTEGERS), sign), FLOATS)


def rough_power(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Return x^y within a tenth, for |y| < 1. A positive float's bits, read as an integer, are nearly its log."""
    halves, one = ir.VectorType(ir.IntType(32), WIDTH), floats(0x3FF00000)
    high = builder.trunc(builder.lshr(builder.bitcast(x, INTEGERS), _integers(32)), halves)
    scaled = _add_product(builder, builder.fsub(builder.sitofp(high, FLOATS), one), y, one)
    return builder.bitcast(builder.shl(builder.zext(builder.fptosi(scaled, halves), INTEGERS), _integers(32)), FLOATS)


ARITHMETIC: dict[str, Callable[..., ir.Value]] = {
    "add": lambda builder, a, b: builder.fadd(a, b, flags=FUSE),
    "sub": lambda builder, a, b: builder.fsub(a, b, flags=FUSE),
    "mul": lambda builder, a, b: builder.fmul(a, b, flags=FUSE),
    "div": lambda builder, a, b: builder.fdiv(a, b),
    "neg": lambda builder, a: builder.fneg(a),
    "exp": _exp,
    "log": _log,
    "sin": lambda builder, a: _sine(builder, a, 0.0),
    "cos": lambda builder, a: _sine(builder, a, 0.5),
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "abs": _intrinsic("fabs"),
    "mantissa": lambda builder, a: _split(builder, a)[0],
    "exponent": lambda builder, a: _split(builder, a)[1],
}
