"""The product of small float32 matrices, for use in kernels.

BLAS first copies both matrices into a layout of its own, which at 32 columns takes a third of its time. This reads
them where they lie, a transposed one too.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import njit

# A tile of sums fills 12 of AVX2's 16 registers. Numba's own vectoriser would keep it in memory.
TILE_ROWS = 6
TILE_COLUMNS = 16


@njit
def whole_tiles(columns: int) -> int:
    """The next multiple of `TILE_COLUMNS`."""
    return -(-columns // TILE_COLUMNS) * TILE_COLUMNS


def _generate_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    left, right, out = (context.make_array(signature.args[k])(context, builder, arguments[k]) for k in range(3))
    first_row, column, add = arguments[3:]
    vector = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
    zeros = ir.Constant(vector, None)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), TILE_COLUMNS), None)

    def address(matrix: Any, row: Any, column: Any, of: Any) -> Any:
        row_bytes, column_bytes = cgutils.unpack_tuple(builder, matrix.strides)
        offset = builder.add(builder.mul(row, row_bytes), builder.mul(column, column_bytes))
        return builder.bitcast(builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [offset]), of.as_pointer())

    row_count, depth = cgutils.unpack_tuple(builder, left.shape)
    last_row = builder.sub(row_count, row_count.type(1))
    # A tile that passes the last row repeats that row, and so writes the same sum again.
    rows = [builder.add(first_row, first_row.type(k)) for k in range(TILE_ROWS)]
    rows = [builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows]
    targets = [address(out, row, column, vector) for row in rows]
    starts = [builder.select(add, builder.load(target, align=4), zeros) for target in targets]
    sums = [cgutils.alloca_once_value(builder, start) for start in starts]
    with cgutils.for_range(builder, depth) as loop:
        values = builder.load(address(right, loop.index, column, vector), align=4)
        for row, total in zip(rows, sums, strict=True):
            factor = builder.load(address(left, row, loop.index, ir.FloatType()))
            in_one_lane = builder.insert_element(zeros, factor, cgutils.int32_t(0))
            factors = builder.shuffle_vector(in_one_lane, zeros, first_lane)
            product = builder.fmul(factors, values, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for target, total in zip(targets, sums, strict=True):
        builder.store(builder.load(total), target, align=4)


@intrinsic
def _tile(typing_context: Any, left: Any, right: Any, out: Any, row: Any, column: Any, add: Any) -> Any:
    return types.void(left, right, out, types.intp, types.intp, types.boolean), _generate_tile


@njit
def multiply(left: Array, right: Array, out: Array, add: bool) -> None:
    """Write `left @ right` to `out`, or add it. The rows of `right` and `out` are contiguous, and whole tiles long."""
    if out.shape != (len(left), right.shape[1]) or left.shape[1] != len(right) or out.shape[1] % TILE_COLUMNS:
        raise ValueError("These shapes cannot be multiplied.")
    for row in range(0, len(out), TILE_ROWS):
        for column in range(0, out.shape[1], TILE_COLUMNS):
            _tile(left, right, out, row, column, add)  # type: ignore[call-arg]
