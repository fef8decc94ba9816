"""A matrix product for kernels. numba's `np.dot` calls the same BLAS, but takes up to 0.3 s to compile at each use."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_PREFIXES = {types.float32: "s", types.float64: "d"}

# Kernels find BLAS by these names. An address would differ from run to run, and they could not be kept on disk.
for _routine in ("sgemm", "sgemv", "dgemm", "dgemv"):
    binding.add_symbol(f"populace_{_routine}", get_cython_function_address("scipy.linalg.cython_blas", _routine))


def _typed_product(_: Any, left: Any, right: Any, out: Any) -> Any:
    alike = all(each.ndim == 2 and each.dtype == out.dtype and each.layout in "CF" for each in (left, right, out))
    return (types.void(left, right, out), _write_product) if alike and out.layout == "C" else None


multiply: Any = intrinsic(_typed_product)
"""`multiply(left, right, out)`, for contiguous matrices of one float type. The factors may be transposed ones."""


def _write_product(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """BLAS goes by columns, so it is asked for the transpose: right^T left^T."""
    kinds = signature.args
    left, right, out = (
        context.make_array(kind)(context, builder, each) for kind, each in zip(kinds, arguments, strict=True)
    )
    (rows, inner), (right_rows, columns), (out_rows, out_columns) = (
        cgutils.unpack_tuple(builder, each.shape) for each in (left, right, out)
    )
    for size, other in ((inner, right_rows), (rows, out_rows), (columns, out_columns)):
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", size, other)):
            context.call_conv.return_user_exc(builder, ValueError, ("the matrices do not fit together",))

    def call(routine: str, *values: Any) -> None:
        pointers = [each if each.type.is_pointer else cgutils.alloca_once_value(builder, each) for each in values]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"populace_{_PREFIXES[dtype]}{routine}")
        builder.call(function, [builder.bitcast(each, cgutils.voidptr_t) for each in pointers])

    def stride(length: Any) -> Any:
        return builder.select(builder.icmp_signed(">", length, step), length, step)

    dtype, step = kinds[2].dtype, cgutils.intp_t(1)
    one, zero = context.get_constant(dtype, 1.0), context.get_constant(dtype, 0.0)
    plain, turned = cgutils.int8_t(ord("N")), cgutils.int8_t(ord("T"))
    left_turn, left_stride = (plain, inner) if kinds[0].layout == "C" else (turned, rows)
    right_turn, right_shape = (plain, (columns, inner)) if kinds[1].layout == "C" else (turned, (inner, columns))
    scaled_right = one, right.data, stride(right_shape[0])
    # For one row, gemm would spend its time on packing. With nothing to sum, gemv would leave `out` as it was.
    is_vector = builder.and_(builder.icmp_signed("==", rows, step), cgutils.is_not_null(builder, inner))
    with builder.if_else(is_vector) as (vector, matrix):
        with vector:
            call("gemv", right_turn, *right_shape, *scaled_right, left.data, step, zero, out.data, step)
        with matrix:
            rest = left.data, stride(left_stride), zero, out.data, stride(columns)
            call("gemm", right_turn, left_turn, columns, rows, inner, *scaled_right, *rest)
