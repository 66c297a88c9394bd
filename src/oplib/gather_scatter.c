#include "oplib/gather_scatter.h"

#include "oplib/math.h"
#include "ops/control.h"

/* ---- gather_elements and scatter_elements: an index for each element. */

/* offset * size + index, where `offset` is NULL for 0. */
static fr_val flat_index(fr_builder *b, fr_val offset, fr_dim size, fr_val index) {
    return offset ? fr_add(b, fr_mul(b, offset, fr_from_size(b, size)), index) : index;
}

static fr_val element_positions(fr_builder *b, fr_val x, fr_val indices, int axis) {
    int rank = fr_rank(x);
    if (!fr_expect_rank(b, indices, "the indices", rank)) return b->placeholder;
    fr_val position = NULL;
    for (int i = 0; i < rank; i++) {
        fr_dim size = fr_extent(x, i), used = fr_extent(indices, i);
        if (i != axis)
            fr_require(b, fr_dim_le(used, size), "the indices have a size of {}, the data only {}",
                       FR_SHAPE(used, size));
        fr_val index = i == axis ? fr_wrap_index(b, indices, size) : fr_positions(b, used, i, rank);
        position = flat_index(b, position, size, index);
    }
    return position;
}

fr_val fr_gather_elements(fr_builder *b, fr_val x, fr_val indices, int axis) {
    return fr_gather(b, fr_flattened(b, x), element_positions(b, x, indices, axis), 0);
}

/* Scatters into x as a matrix, whose rows are its first `axes` axes merged. */
static fr_val scatter_rows(fr_builder *b, fr_val x, int axes, fr_val rows, fr_val updates,
                           fr_reduction kind) {
    if (fr_failed(b)) return b->placeholder;
    fr_shape shape = x->type.shape;
    fr_dim height = fr_shape_product(b->algebra, &shape, 0, axes);
    fr_dim width = fr_shape_product(b->algebra, &shape, axes, shape.rank);
    updates = fr_reshape(b, updates, FR_SHAPE(fr_elements(b, rows), width));
    x = fr_reshape(b, x, FR_SHAPE(height, width));
    return fr_reshape(b, fr_scatter(b, x, fr_flattened(b, rows), updates, kind), shape);
}

fr_val fr_scatter_elements(fr_builder *b, fr_val x, fr_val indices, fr_val updates, int axis,
                           fr_reduction kind) {
    fr_expect_shape(b, updates, "the updates", indices->type.shape);
    return scatter_rows(b, x, fr_rank(x), element_positions(b, x, indices, axis), updates, kind);
}

/* ---- gather_nd and scatter_nd: a tuple of indices for each slice. */

/* The number of axes of x that are indexed, batch axes included; -1 if the build fails. */
static int indexed_axes(fr_builder *b, fr_val x, fr_val indices, int batch_axes) {
    if (!fr_expect(b, batch_axes >= 0 && batch_axes < fr_rank(indices),
                   "the indices have too few axes"))
        return -1;
    fr_dim length = fr_dim_refresh(fr_extent(indices, -1));
    bool fits = fr_dim_is_const(length) && fr_dim_value(length) <= fr_rank(x) - batch_axes;
    if (!fr_expect(b, fits, "the indices name more axes than the data has")) return -1;
    return batch_axes + (int)fr_dim_value(length);
}

static fr_val row_numbers(fr_builder *b, fr_val x, fr_val indices, int batch_axes, int axes) {
    int rank = fr_rank(indices) - 1;
    fr_val row = NULL;
    for (int axis = 0; axis < axes; axis++) {
        fr_dim size = fr_extent(x, axis);
        fr_val index;
        if (axis < batch_axes) {
            size = fr_require_equal(b, size, fr_extent(indices, axis), "the batch sizes");
            index = fr_positions(b, size, axis, rank);
        } else {
            index = fr_wrap_index(b, fr_pick(b, indices, rank, fr_int(b, axis - batch_axes)), size);
        }
        row = flat_index(b, row, size, index);
    }
    fr_shape shape = indices->type.shape;
    shape.rank = rank;
    return fr_broadcast(b, row ? row : fr_scalar_int(b, FR_I64, 0), shape);
}

fr_val fr_gather_nd(fr_builder *b, fr_val x, fr_val indices, int batch_axes) {
    int axes = indexed_axes(b, x, indices, batch_axes);
    if (axes < 0) return b->placeholder;
    fr_val rows = row_numbers(b, x, indices, batch_axes, axes);
    return fr_gather(b, fr_merge_axes(b, x, 0, axes), rows, 0);
}

fr_val fr_scatter_nd(fr_builder *b, fr_val x, fr_val indices, fr_val updates, fr_reduction kind) {
    int axes = indexed_axes(b, x, indices, 0);
    if (axes < 0) return b->placeholder;
    return scatter_rows(b, x, axes, row_numbers(b, x, indices, 0, axes), updates, kind);
}

/* ---- Scatters that average. */

/* The mean of integers in x[rows, width]. Their sum could overflow, so the quotients and the
 * remainders by each row's count are summed apart. */
static fr_val integer_mean(fr_builder *b, fr_val x, fr_val rows, fr_val updates, fr_val counts) {
    fr_val shared = fr_gather(b, counts, rows, 0);
    fr_val quotients =
        fr_scatter(b, fr_div(b, x, counts), rows, fr_div(b, updates, shared), FR_SUM);
    fr_val remainders = fr_scatter(b, fr_binary(b, &fr_op_rem, x, counts), rows,
                                   fr_binary(b, &fr_op_rem, updates, shared), FR_SUM);
    return fr_add(b, quotients, fr_floor_div(b, remainders, counts));
}

static fr_val average_rows(fr_builder *b, fr_val x, int axes, fr_val rows, fr_val updates) {
    fr_dtype dtype = fr_dtype_of(x);
    if (!fr_expect(b, fr_is_float(dtype) || fr_is_integer(dtype), "only numbers have a mean") ||
        !fr_expect_dtype(b, updates, "the updates", dtype))
        return b->placeholder;
    fr_dtype wide = fr_is_float(dtype) ? FR_F64 : dtype == FR_U64 ? FR_U64 : FR_I64;
    fr_val matrix = fr_merge_axes(b, fr_merge_axes(b, x, axes, fr_rank(x)), 0, axes);
    fr_dim count = fr_elements(b, rows), one = fr_int(b, 1);
    matrix = fr_cast(b, matrix, wide);
    rows = fr_flattened(b, rows);
    updates = fr_cast(b, fr_reshape(b, updates, FR_SHAPE(count, fr_extent(matrix, 1))), wide);
    fr_val counts = fr_scatter(b, fr_full(b, wide, FR_SHAPE(fr_extent(matrix, 0), one), 1), rows,
                               fr_full(b, wide, FR_SHAPE(count, one), 1), FR_SUM);
    fr_val mean = fr_is_float(dtype)
                      ? fr_div(b, fr_scatter(b, matrix, rows, updates, FR_SUM), counts)
                      : integer_mean(b, matrix, rows, updates, counts);
    return fr_reshape(b, fr_cast(b, mean, dtype), x->type.shape);
}

fr_val fr_scatter_elements_mean(fr_builder *b, fr_val x, fr_val indices, fr_val updates, int axis) {
    fr_expect_shape(b, updates, "the updates", indices->type.shape);
    return average_rows(b, x, fr_rank(x), element_positions(b, x, indices, axis), updates);
}

fr_val fr_scatter_nd_mean(fr_builder *b, fr_val x, fr_val indices, fr_val updates) {
    int axes = indexed_axes(b, x, indices, 0);
    if (axes < 0) return b->placeholder;
    return average_rows(b, x, axes, row_numbers(b, x, indices, 0, axes), updates);
}

/* ---- Operators that give positions. */

fr_val fr_nonzero_coordinates(fr_builder *b, fr_val x) {
    fr_val rest = fr_nonzero(b, fr_flattened(b, fr_cast(b, x, FR_BOOL)));
    if (fr_rank(x) == 0) return fr_full(b, FR_I64, FR_SHAPE(fr_int(b, 0), fr_extent(rest, 0)), 0);
    rest = fr_unsqueeze(b, rest, FR_AXIS(0));
    fr_val rows[FR_MAX_RANK];
    for (int axis = fr_rank(x) - 1; axis > 0; axis--) {
        fr_val size = fr_from_size(b, fr_extent(x, axis));
        rows[axis] = fr_binary(b, &fr_op_rem, rest, size);
        rest = fr_div(b, rest, size);
    }
    rows[0] = rest;
    return fr_concat(b, fr_rank(x), rows, 0);
}

fr_val fr_one_hot(fr_builder *b, fr_val indices, fr_dim depth, int axis) {
    indices = fr_unsqueeze(b, fr_cast(b, indices, FR_I64), FR_AXIS(axis));
    if (fr_failed(b)) return b->placeholder;
    return fr_eq(b, indices, fr_positions(b, depth, axis, fr_rank(indices)));
}

fr_val fr_top_k_along(fr_builder *b, fr_val x, int axis, fr_dim k, bool largest) {
    int last = fr_rank(x) - 1;
    return fr_move_axis(b, fr_top_k(b, fr_move_axis(b, x, axis, last), k, largest), last, axis);
}

/* ---- Distinct values. */

static fr_val sort_order(fr_builder *b, fr_val keys) {
    return fr_top_k(b, keys, fr_extent(keys, 0), false);
}

/* The order that sorts a matrix's rows lexicographically: a stable sort by each column in turn,
 * from the last. */
static fr_val order_rows(fr_builder *b, fr_val rows) {
    fr_dim width = fr_extent(rows, 1);
    if (fr_dim_is(width, 1)) return sort_order(b, fr_flattened(b, rows));
    fr_val unsorted = fr_iota(b, fr_extent(rows, 0));
    fr_loop loop = fr_loop_begin(b, width);
    fr_val order = fr_loop_carry(b, &loop, unsorted, 0);
    fr_val column = fr_pick(b, rows, 1, fr_dim_sub(fr_dim_addi(width, -1), loop.attrs.index));
    order = fr_gather(b, order, sort_order(b, fr_gather(b, column, order, 0)), 0);
    return fr_result(b, fr_loop_end(b, &loop, NULL, NULL, 1, &order), 0);
}

/* result[at[i]] = values[i] */
static fr_val place_values(fr_builder *b, fr_dim count, fr_val at, fr_val values,
                           fr_reduction kind) {
    return scatter_rows(b, fr_full(b, FR_I64, FR_SHAPE(count), 0), 1, at, values, kind);
}

fr_val fr_segment_numbers(fr_builder *b, fr_val cuts, fr_dim length) {
    fr_dim places = fr_dim_addi(length, 1);
    fr_val marks = place_values(b, places, fr_checked_index(b, cuts, places),
                                fr_full(b, FR_I64, cuts->type.shape, 1), FR_SUM);
    return fr_narrow(b, fr_scan(b, FR_SUM, marks, 0), 0, fr_int(b, 0), length);
}

/* Whether each row differs from the one before. */
static fr_val starts_of_runs(fr_builder *b, fr_val rows) {
    fr_val at = fr_iota(b, fr_extent(rows, 0)), zero = fr_scalar_like(b, at, 0);
    fr_val previous = fr_gather(b, rows, fr_max(b, fr_add_scalar(b, at, -1), zero), 0);
    fr_val same = fr_reduce(b, FR_MIN, fr_eq(b, rows, previous), FR_AXIS(1));
    return fr_or(b, fr_eq(b, at, zero), fr_not(b, fr_flattened(b, same)));
}

static fr_val slices_as_rows(fr_builder *b, fr_val x, int axis) {
    fr_val rows = fr_merge_axes(b, fr_move_axis(b, x, axis, 0), 1, fr_rank(x));
    return fr_dtype_of(rows) == FR_BOOL ? fr_cast(b, rows, FR_U8) : rows;
}

/* Merges the slices that are equal neighbours when taken in `order`. The runs stay in that order if
 * `sorted`, and otherwise go by their first occurrence. */
static fr_distinct merge_runs(fr_builder *b, fr_val x, int axis, fr_val order, bool sorted) {
    fr_dim length = fr_extent(x, axis);
    fr_val rows = slices_as_rows(b, x, axis);
    fr_val starts = starts_of_runs(b, fr_gather(b, rows, order, 0));
    fr_val first = fr_gather(b, order, fr_nonzero(b, starts), 0);
    fr_val numbers = fr_add_scalar(b, fr_scan(b, FR_SUM, fr_cast(b, starts, FR_I64), 0), -1);
    fr_dim count = fr_extent(first, 0);
    if (!sorted) {
        fr_val by_place = sort_order(b, first);
        first = fr_gather(b, first, by_place, 0);
        fr_val renumbering = place_values(b, count, by_place, fr_iota(b, count), FR_LAST);
        numbers = fr_gather(b, renumbering, numbers, 0);
    }
    return (fr_distinct){
        .values = fr_gather(b, x, first, axis),
        .first = first,
        .inverse = place_values(b, length, order, numbers, FR_LAST),
        .counts = place_values(b, count, numbers, fr_full(b, FR_I64, FR_SHAPE(length), 1), FR_SUM),
    };
}

fr_distinct fr_unique(fr_builder *b, fr_val x, int axis, bool sorted) {
    return merge_runs(b, x, axis, order_rows(b, slices_as_rows(b, x, axis)), sorted);
}

fr_distinct fr_unique_consecutive(fr_builder *b, fr_val x, int axis) {
    return merge_runs(b, x, axis, fr_iota(b, fr_extent(x, axis)), true);
}
