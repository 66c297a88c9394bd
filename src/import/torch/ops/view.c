/* Views. After an in-place write, alias.c runs a view's function again on another first operand. So
 * each function here must depend only on that operand's type, and must use only view primitives. */
#include "import/torch/importer.h"
#include "oplib/slicing.h"
#include "ops/fold_sizes.h"

static fr_val same(fr_torch_node *n) { return n->in[0]; }

/* ---- Reshaping. */

static int open_axis(const fr_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (fr_dim_is(shape->at[axis], -1)) return axis;
    return -1;
}

static fr_shape as_extents(fr_builder *b, fr_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (!fr_dim_is(shape.at[axis], -1)) shape.at[axis] = fr_as_extent(b, shape.at[axis]);
    return shape;
}

static fr_val reshape(fr_torch_node *n) {
    fr_shape shape = fr_torch_shape(n, fr_torch_find(n, "shape") ? "shape" : "size");
    return fr_reshape_open(n->b, n->in[0], as_extents(n->b, shape), open_axis(&shape));
}

static fr_val reshape_as(fr_torch_node *n) {
    return fr_reshape(n->b, n->in[0], n->in[1]->type.shape);
}

static fr_val view_as_type(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int from = fr_dtype_bits(fr_dtype_of(x)), to = fr_dtype_bits(n->dtype);
    if (from == to) return fr_bitcast(b, x, n->dtype);
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK)) return NULL;
    fr_type type = {n->dtype, x->type.shape};
    type.shape.at[fr_rank(x) - 1] = fr_divide_evenly(b, fr_dim_muli(fr_extent(x, -1), from),
                                                     fr_int(b, to), "the bits of the last axis");
    return fr_reinterpret(b, x, type);
}

static fr_val flatten(fr_torch_node *n) {
    if (fr_rank(n->in[0]) == 0) return fr_flattened(n->b, n->in[0]);
    int first = fr_torch_input_axis(n, "start_dim", 0),
        last = fr_torch_input_axis(n, "end_dim", -1);
    if (!fr_expect(n->b, first <= last, "start_dim comes after end_dim")) return NULL;
    return fr_merge_axes(n->b, n->in[0], first, last + 1);
}

static fr_val unflatten(fr_torch_node *n) {
    fr_builder *b = n->b;
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_shape parts = as_extents(b, fr_torch_shape(n, "sizes"));
    int open = open_axis(&parts);
    if (open >= 0) {
        parts.at[open] = fr_int(b, 1);
        parts.at[open] =
            fr_dim_div(fr_extent(n->in[0], axis), fr_shape_elements(b->algebra, &parts));
    }
    return fr_split_axis(b, n->in[0], axis, parts);
}

static fr_val unsqueeze(fr_torch_node *n) {
    int axis = fr_torch_axis(n, "dim", 0, fr_rank(n->in[0]) + 1);
    return fr_unsqueeze(n->b, n->in[0], FR_AXIS(axis));
}

/* atleast_1d to atleast_3d. The third axis is added at the end, and the others at the front. */
static fr_val at_least(fr_torch_node *n) {
    fr_val x = n->in[0];
    if (fr_rank(x) >= n->variant) return x;
    return n->variant < 3 ? fr_with_rank(n->b, x, n->variant)
                          : fr_unsqueeze(n->b, fr_with_rank(n->b, x, 2), FR_AXIS(2));
}

/* The export has fixed the result's rank, so an axis is removed exactly if its size was 1 in the
 * export's example. */
static fr_val squeeze(fr_torch_node *n) {
    fr_val x = n->in[0];
    const fr_torch_value *listed = fr_torch_find(n, "dim");
    if (fr_rank(x) == 0 || (listed && listed->kind == FR_TORCH_LIST && !listed->items.count))
        return x;
    const json_t *sizes = fr_json_at(fr_torch_at(n, 0)->json, "sizes");
    fr_axes axes = fr_torch_axes(n, "dim", fr_rank(x));
    for (int axis = 0; axis < fr_rank(x); axis++) {
        if (!(axes & FR_AXIS(axis)) || fr_torch_example(json_array_get(sizes, (size_t)axis)) == 1)
            continue;
        axes &= ~FR_AXIS(axis);
        fr_require(n->b, fr_dim_not(fr_dim_eqi(fr_extent(x, axis), 1)),
                   "it would drop an axis of size 1 that it kept in the export", (fr_shape){0});
    }
    return fr_squeeze(n->b, x, axes);
}

static fr_val expand(fr_torch_node *n) {
    fr_val x = n->in[0];
    if (n->row->operands == 2) return fr_broadcast(n->b, x, n->in[1]->type.shape);
    fr_shape shape = as_extents(n->b, fr_torch_shape(n, "size"));
    for (int back = 1; back <= shape.rank && back <= fr_rank(x); back++)
        if (fr_dim_is(shape.at[shape.rank - back], -1))
            shape.at[shape.rank - back] = fr_extent(x, -back);
    return fr_broadcast(n->b, x, shape);
}

/* ---- The order of axes. */

static fr_ints axis_list(fr_torch_node *n, const char *name) {
    fr_ints axes = fr_torch_ints(n, name);
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = fr_torch_wrap_axis(n->b, axes.at[i], fr_rank(n->in[0]));
    return axes;
}

static fr_val permute(fr_torch_node *n) {
    return fr_transpose(n->b, n->in[0], axis_list(n, "dims"));
}

static fr_val swap_axes(fr_torch_node *n, const char *first, const char *second) {
    int rank = fr_rank(n->in[0]);
    if (rank < 2) return n->in[0];
    fr_ints perm = fr_perm_identity(rank);
    int i = fr_torch_input_axis(n, first, -2), j = fr_torch_input_axis(n, second, -1);
    perm.at[i] = j;
    perm.at[j] = i;
    return fr_transpose(n->b, n->in[0], perm);
}

static fr_val transpose(fr_torch_node *n) {
    return n->variant ? swap_axes(n, "axis0", "axis1") : swap_axes(n, "dim0", "dim1");
}

static fr_val reverse_axes(fr_torch_node *n) {
    fr_ints perm = {fr_rank(n->in[0])};
    for (int i = 0; i < perm.count; i++) perm.at[i] = perm.count - 1 - i;
    return fr_transpose(n->b, n->in[0], perm);
}

static fr_val move_axes(fr_torch_node *n) {
    fr_ints from = axis_list(n, "source"), to = axis_list(n, "destination");
    fr_ints perm = {fr_rank(n->in[0])};
    fr_axes moved = 0, filled = 0;
    for (int i = 0; i < from.count; i++) {
        perm.at[to.at[i]] = from.at[i];
        moved |= FR_AXIS(from.at[i]);
        filled |= FR_AXIS(to.at[i]);
    }
    for (int place = 0, axis = 0; place < perm.count; place++) {
        if (filled & FR_AXIS(place)) continue;
        while (moved & FR_AXIS(axis)) axis++;
        perm.at[place] = axis++;
    }
    return fr_transpose(n->b, n->in[0], perm);
}

/* ---- Parts. */

static fr_dim from_front(fr_dim index, fr_dim size) {
    return fr_dim_select(fr_dim_gei(index, 0), index, fr_dim_add(index, size));
}

static fr_val slice(fr_torch_node *n) {
    return fr_slice_clamped(n->b, n->in[0], fr_torch_input_axis(n, "dim", 0),
                            fr_torch_size(n, "start", 0), fr_torch_size(n, "end", INT64_MAX),
                            fr_torch_size(n, "step", 1));
}

static fr_val pick(fr_torch_node *n) {
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_dim index = fr_wrap_size(n->b, fr_torch_size(n, "index", 0), fr_extent(n->in[0], axis));
    return fr_pick(n->b, n->in[0], axis, index);
}

static fr_val narrow(fr_torch_node *n) {
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_dim size = fr_extent(n->in[0], axis), start = from_front(fr_torch_size(n, "start", 0), size);
    fr_dim length = fr_as_extent(n->b, fr_torch_size(n, "length", 0));
    fr_require(n->b, fr_dim_and(fr_dim_gei(start, 0), fr_dim_le(fr_dim_add(start, length), size)),
               "{} elements from {} on do not fit in an axis of {}", FR_SHAPE(length, start, size));
    return fr_narrow(n->b, n->in[0], axis, start, length);
}

/* In this function and those below, the number of pieces is fixed by the export. */
static fr_val split_by_lengths(fr_torch_node *n, int axis, const fr_dim *lengths, int count) {
    if (!fr_expect(n->b, count == n->n_out, "there must be a length for each piece")) return NULL;
    fr_split(n->b, n->in[0], axis, count, lengths, n->out);
    return n->out[0];
}

static fr_val split_evenly(fr_torch_node *n, int axis, fr_dim length) {
    fr_dim *lengths = FR_NEW(n->importer->scratch, fr_dim, n->n_out + 1);
    fr_dim size = fr_extent(n->in[0], axis), rest = size;
    for (int i = 0; i < n->n_out; i++) {
        lengths[i] = i + 1 < n->n_out ? length : rest;
        rest = fr_dim_sub(rest, length);
    }
    fr_dim last_fits = fr_dim_and(fr_dim_le(rest, fr_int(n->b, 0)),
                                  fr_dim_gei(fr_dim_add(rest, length), n->n_out > 1));
    fr_require(n->b, fr_dim_or(last_fits, fr_dim_eqi(length, 0)),
               "an axis of {} does not split into the {} pieces of the export",
               FR_SHAPE(size, fr_int(n->b, n->n_out)));
    return split_by_lengths(n, axis, lengths, n->n_out);
}

static fr_val split(fr_torch_node *n) {
    const char *name = fr_torch_find(n, "split_sizes") ? "split_sizes" : "split_size";
    const fr_torch_value *given = fr_torch_find(n, name);
    int axis = fr_torch_input_axis(n, "dim", 0);
    if (!given || given->kind != FR_TORCH_LIST)
        return split_evenly(n, axis, fr_torch_size(n, name, 1));
    fr_dims lengths = fr_torch_sizes(n, name);
    return split_by_lengths(n, axis, lengths.at, lengths.count);
}

static fr_val chunk(fr_torch_node *n) {
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_dim chunks = fr_dim_maxi(fr_torch_size(n, "chunks", 1), 1);
    return split_evenly(n, axis, fr_dim_ceil_div(fr_extent(n->in[0], axis), chunks));
}

static fr_val unbind(fr_torch_node *n) {
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_require_equal(n->b, fr_extent(n->in[0], axis), fr_int(n->b, n->n_out),
                     "the axis and the export's number of pieces");
    for (int i = 0; i < n->n_out; i++) n->out[i] = fr_pick(n->b, n->in[0], axis, fr_int(n->b, i));
    return n->out[0];
}

/* tensor_split: at the given indices, or into equal sections, of which the first ones get an extra
 * element if the axis does not divide. */
static fr_val split_at(fr_torch_node *n) {
    fr_builder *b = n->b;
    int axis = fr_torch_input_axis(n, "dim", 0);
    fr_dims cuts = fr_torch_sizes(n, "indices");
    fr_dim size = fr_extent(n->in[0], axis), sections = fr_torch_size(n, "sections", 1);
    fr_dim start = fr_int(b, 0);
    for (int i = 0; i < n->n_out; i++) {
        fr_dim even = fr_dim_add(fr_dim_muli(fr_dim_div(size, sections), i + 1),
                                 fr_dim_mini(fr_dim_mod(size, sections), i + 1));
        fr_dim end = i + 1 == n->n_out ? size : i < cuts.count ? cuts.at[i] : even;
        n->out[i] = fr_slice_clamped(b, n->in[0], axis, start, end, fr_int(b, 1));
        start = end;
    }
    return n->out[0];
}

static fr_val replace_slice(fr_torch_node *n) { return fr_torch_replace_view(n, slice); }
static fr_val replace_pick(fr_torch_node *n) { return fr_torch_replace_view(n, pick); }

/* clang-format off */
#define VIEW(names, function, ...) {names, function, __VA_ARGS__, .flags = FR_TORCH_VIEW}
FR_TORCH_ROWS(view, "Views",
    VIEW("alias detach lift_fresh positive resolve_conj resolve_neg", same, 1),
    VIEW("view _unsafe_view", reshape, 1),
    {"reshape", reshape, 1, .flags = FR_TORCH_MAYBE_VIEW},
    {"view_as reshape_as", reshape_as, 2, .flags = FR_TORCH_MAYBE_VIEW},
    VIEW("view.dtype", view_as_type, 1),
    {"flatten ravel", flatten, 1, .flags = FR_TORCH_MAYBE_VIEW},
    VIEW("unflatten", unflatten, 1, 1),
    VIEW("unsqueeze", unsqueeze, 1),
    VIEW("atleast_1d.default", at_least, 1, .variant = 1),
    VIEW("atleast_2d.default", at_least, 1, .variant = 2),
    VIEW("atleast_3d.default", at_least, 1, .variant = 3),
    VIEW("squeeze", squeeze, 1),
    VIEW("expand broadcast_to", expand, 1, .ignored = "implicit"),
    VIEW("expand_as", expand, 2),
    VIEW("permute", permute, 1),
    VIEW("transpose swapdims t mT", transpose, 1, .ignored = "dim0 dim1"),
    VIEW("swapaxes", transpose, 1, .variant = 1, .ignored = "axis0 axis1"),
    VIEW("numpy_T", reverse_axes, 1),
    VIEW("movedim moveaxis", move_axes, 1, 1),
    VIEW("slice", slice, 1, 1),
    VIEW("select", pick, 1, 1),
    VIEW("narrow", narrow, 1, 1),
    VIEW("split split_with_sizes unsafe_split", split, 1, 1),
    VIEW("chunk unsafe_chunk", chunk, 1, 1),
    VIEW("unbind", unbind, 1, 1),
    VIEW("tensor_split", split_at, 1, 1),
    {"view_copy", reshape, 1}, {"expand_copy", expand, 1, .ignored = "implicit"},
    {"permute_copy", permute, 1}, {"slice_copy", slice, 1, 1}, {"select_copy", pick, 1, 1},
    {"slice_scatter", replace_slice, 2, 1},
    {"select_scatter", replace_pick, 2, 1});
/* clang-format on */
