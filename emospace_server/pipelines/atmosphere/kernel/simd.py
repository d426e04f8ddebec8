"""An explicit SIMD type for numba, so that a kernel reads like a shader and keeps its values in registers.

A `Vector` holds one float32, or one RGB color, for each of LANE_COUNT adjacent pixels. Its operators and
functions broadcast a number, a one-channel vector, or a tuple or array of three as a color. LLVM maps it
to the CPU's registers. Its auto-vectorizer needs many short loops over scratch memory, which are slower.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
CACHE_LINE_BYTES = 64
PREFETCH_DISTANCE = 6  # vectors
FLOATS, INTEGERS = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.VectorType(ir.IntType(32), LANE_COUNT)
BYTES = ir.VectorType(ir.IntType(8), LANE_COUNT)

# No reassociation: it would undo the order that keeps a frame's constants out of the loop over pixels.
ARITHMETIC_FLAGS = ["nnan", "ninf", "nsz", "contract"]

Vector: TypeAlias = Any  # it exists only in compiled code
Emitter = Callable[..., Any]  # (builder, *operands) -> value, for one channel

# The decorated function's first parameter is numba's typing context, which callers do not pass.
define_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class VectorType(types.Type):
    def __init__(self, channel_count: int) -> None:
        self.channel_count = channel_count
        super().__init__(f"Vector{channel_count}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(FLOATS, numba_type.channel_count))  # type: ignore[no-untyped-call]


SCALAR, COLOR = VectorType(1), VectorType(3)
COLOR_CLASSES = types.UniTuple, types.Array


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANE_COUNT)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, INTEGERS(None))


def _get_channels(context: Any, builder: Any, numba_type: Any, value: Any) -> list[Any]:
    if isinstance(numba_type, VectorType):
        return list(cgutils.unpack_tuple(builder, value, numba_type.channel_count))
    if isinstance(numba_type, types.UniTuple):
        numbers = cgutils.unpack_tuple(builder, value)
        return [_get_channels(context, builder, numba_type.dtype, number)[0] for number in numbers]
    if isinstance(numba_type, types.Array):
        data = context.make_array(numba_type)(context, builder, value).data
        return [_splat(builder, builder.load(cgutils.gep(builder, data, index))) for index in range(3)]
    return [_splat(builder, context.cast(builder, value, numba_type, types.float32))]


def _infer_result(*operands: Any) -> VectorType | None:
    if not any(isinstance(operand, VectorType) for operand in operands):
        return None
    is_color = any(operand == COLOR or isinstance(operand, COLOR_CLASSES) for operand in operands)
    return COLOR if is_color else SCALAR


def _define_elementwise(function: Callable[..., Any], emit: Emitter, arity: int = 2) -> None:
    """Make `function` accept vectors in compiled code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [
            _get_channels(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)
        ]
        channels = [
            emit(builder, *(operand[index % len(operand)] for operand in operands))
            for index in range(signature.return_type.channel_count)
        ]
        return cgutils.pack_array(builder, channels)

    if arity == 1:
        type_callable(function)(lambda _: lambda value: _infer_result(value))
        lower_builtin(function, VectorType)(generate)
        return
    type_callable(function)(lambda _: lambda left, right: _infer_result(left, right))
    lower_builtin(function, VectorType, VectorType)(generate)
    for other in (types.Number, *COLOR_CLASSES):
        lower_builtin(function, VectorType, other)(generate)
        lower_builtin(function, other, VectorType)(generate)


def _call_intrinsic(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)


def _emit_instruction(name: str) -> Emitter:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=ARITHMETIC_FLAGS)


def _emit_selection(comparison: str) -> Emitter:
    return lambda builder, left, right: builder.select(
        builder.fcmp_ordered(comparison, left, right, flags=["fast"]), left, right, flags=["fast"]
    )


def _emit_unary(name: str) -> Emitter:
    return lambda builder, value: _call_intrinsic(builder, f"llvm.{name}.v{LANE_COUNT}f32", FLOATS, value)


def minimum(left: Vector, right: Vector) -> Vector:
    """Return the lesser operand in each lane, in compiled code."""


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the greater operand in each lane, in compiled code."""


def sqrt(value: Vector) -> Vector:
    """Return the square root of each lane, in compiled code."""


def floor(value: Vector) -> Vector:
    """Round each lane down, in compiled code."""


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_elementwise(getattr(operator, _name), _emit_instruction(_instruction))
    _define_elementwise(getattr(operator, f"i{_name}"), _emit_instruction(_instruction))
_define_elementwise(minimum, _emit_selection("<"))
_define_elementwise(maximum, _emit_selection(">"))
for _function, _name in ((abs, "fabs"), (sqrt, "sqrt"), (floor, "floor")):
    _define_elementwise(_function, _emit_unary(_name), arity=1)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to the lanes of the array `arguments[0]` that start at the index `arguments[1]`."""
    array_type, index_type = signature.args[:2]
    indices = [
        context.cast(builder, index, numba_type, types.intp)
        for index, numba_type in zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    ]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(
        pointer, ir.VectorType(context.get_data_type(array_type.dtype), LANE_COUNT).as_pointer()
    )


def _mark_modified(builder: Any, pointer: Any) -> None:
    """Pass `pointer` to an empty assembly statement, so that LLVM keeps its target in memory."""
    builder.asm(ir.FunctionType(ir.VoidType(), [pointer.type]), "", "r", [pointer], side_effect=True)


def _load_lanes(builder: Any, pointer: Any) -> Any:
    """Load a vector, and prefetch a later one: a kernel reads more arrays than a CPU's prefetcher tracks."""
    address = builder.bitcast(builder.gep(pointer, [INTEGERS.element(PREFETCH_DISTANCE)]), cgutils.voidptr_t)
    is_write, locality, is_data = map(INTEGERS.element, (0, 3, 1))
    _call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, is_write, locality, is_data)
    return builder.load(pointer, align=1)


def _load_bytes(builder: Any, pointer: Any) -> Any:
    return cgutils.pack_array(builder, [builder.uitofp(_load_lanes(builder, pointer), FLOATS)])


@define_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load adjacent float32 or uint8 values from `index` on, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_pointer(context, builder, signature, arguments)
        if array.dtype == types.uint8:
            return _load_bytes(builder, pointer)
        return cgutils.pack_array(builder, [_load_lanes(builder, pointer)])

    return SCALAR(array, index), generate


@define_intrinsic
def load_address(_: Any, address: Any) -> Any:
    """Load adjacent bytes from an integer `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_bytes(builder, builder.inttoptr(arguments[0], BYTES.as_pointer()))

    return SCALAR(address), generate


@define_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store one channel as float32, or a color's integer parts as bit fields of 8 (RGBX) or 10 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, *others = _get_channels(context, builder, value, arguments[2])
        if others:
            lanes, bits = builder.fptosi(lanes, INTEGERS), 10 if array.dtype.signed else 8
            for channel_index, channel in enumerate(others, 1):
                shift = INTEGERS([bits * channel_index] * LANE_COUNT)
                lanes = builder.or_(lanes, builder.shl(builder.fptosi(channel, INTEGERS), shift))
        builder.store(lanes, _get_pointer(context, builder, signature, arguments), align=1)

    return types.void(array, index, value), generate


@define_intrinsic
def gather_color(_: Any, array: Any, index: Any, rows: Any) -> Any:
    """Load a 10-bit color for each lane from an int32 array (height, width), `rows` below its `index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = builder.extract_value(context.make_array(array)(context, builder, arguments[0]).shape, 1)
        row_indices = builder.fptosi(builder.extract_value(arguments[2], 0), INTEGERS)
        offsets = builder.mul(row_indices, _splat(builder, builder.trunc(width, INTEGERS.element)))
        start = builder.bitcast(
            _get_pointer(context, builder, signature, arguments), INTEGERS.element.as_pointer()
        )
        # Reading the offsets back from memory is faster than extracting them from a register.
        slot = cgutils.alloca_once(builder, INTEGERS.element, LANE_COUNT)
        slot.align = CACHE_LINE_BYTES
        builder.store(offsets, builder.bitcast(slot, INTEGERS.as_pointer()))
        _mark_modified(builder, slot)
        packed = INTEGERS(None)
        for lane in range(LANE_COUNT):
            offset = builder.zext(builder.load(cgutils.gep(builder, slot, lane)), cgutils.intp_t)
            color = builder.load(builder.gep(start, [builder.add(offset, offset.type(lane))]))
            packed = builder.insert_element(packed, color, INTEGERS.element(lane))
        fields = [builder.lshr(packed, INTEGERS([shift] * LANE_COUNT)) for shift in (0, 10, 20)]
        mask = INTEGERS([1023] * LANE_COUNT)
        return cgutils.pack_array(
            builder, [builder.sitofp(builder.and_(field, mask), FLOATS) for field in fields]
        )

    return COLOR(array, index, rows), generate


@define_intrinsic
def combine(_: Any, red: Any, green: Any, blue: Any) -> Any:
    """Make a color of three numbers or one-channel vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return cgutils.pack_array(builder, [_get_channels(context, builder, *pair)[0] for pair in pairs])

    return COLOR(red, green, blue), generate


@define_intrinsic
def split(_: Any, color: Any) -> Any:
    """Return the red, green and blue of `color`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        channels = [
            cgutils.pack_array(builder, [lanes])
            for lanes in _get_channels(context, builder, color, *arguments)
        ]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(SCALAR, 3)(color), generate


@define_intrinsic
def is_any_above(_: Any, value: Any, threshold: Any) -> Any:
    """Return whether any lane of a one-channel `value` exceeds `threshold`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [
            _get_channels(context, builder, *pair)[0] for pair in zip(signature.args, arguments, strict=True)
        ]
        mask = builder.bitcast(builder.fcmp_ordered(">", *operands), ir.IntType(LANE_COUNT))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(value, threshold), generate


@define_intrinsic
def align_stack(_: Any) -> Any:
    """Align the calling function's stack frame to a cache line, so that no spilled vector crosses one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        slot.align = CACHE_LINE_BYTES
        _mark_modified(builder, slot)

    return types.void(), generate
