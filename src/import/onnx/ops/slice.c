/* Operators that cut or pad a tensor. */
#include "import/onnx/importer.h"
#include "oplib/slicing.h"

/* The listed axes, in order; without a list, the first `count`. */
static fr_ints chosen_axes(fr_onnx_node *n, fr_onnx_integers listed, int count) {
    int rank = fr_rank(n->in[0]);
    fr_onnx_axes(n, listed, rank);
    bool fits = count <= rank && (listed.count == 0 || listed.count == count);
    if (!fr_expect(n->b, fits, "its lists do not have an entry for each axis")) return (fr_ints){0};
    fr_ints axes = fr_perm_identity(count);
    for (int i = 0; i < listed.count; i++) axes.at[i] = fr_onnx_axis(n, listed.at[i], rank);
    return axes;
}

static fr_shape zeros(fr_builder *b, int rank) {
    fr_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++) shape.at[axis] = fr_int(b, 0);
    return shape;
}

static void slice(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int since = n->variant; /* the opset from which the lists are operands */
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 3, since);
    fr_onnx_sizes starts = fr_onnx_moved_sizes(n, "starts", 1, since);
    fr_onnx_sizes ends = fr_onnx_moved_sizes(n, "ends", 2, since);
    fr_onnx_sizes steps = fr_onnx_moved_sizes(n, "steps", 4, since);
    fr_expect(b, ends.count == starts.count && (steps.count == 0 || steps.count == starts.count),
              "its starts, ends and steps differ in number");
    fr_ints axes = chosen_axes(n, listed, starts.count);
    n->out[0] = n->in[0];
    for (int i = 0; i < axes.count; i++)
        n->out[0] = fr_slice_clamped(b, n->out[0], (int)axes.at[i], starts.at[i], ends.at[i],
                                     steps.count ? steps.at[i] : fr_int(b, 1));
}

/* The lengths of equal pieces, for a Split that gives none. From opset 18 the last may be
 * shorter. */
static fr_onnx_sizes even_lengths(fr_onnx_node *n, fr_dim size) {
    fr_dim *lengths = FR_NEW(n->b->arena, fr_dim, n->n_out);
    fr_dim each = n->opset >= 18 ? fr_dim_ceil_divi(size, n->n_out)
                                 : fr_divide_evenly(n->b, size, fr_int(n->b, n->n_out), "the axis");
    for (int i = 0; i < n->n_out; i++) lengths[i] = each;
    if (n->opset >= 18) lengths[n->n_out - 1] = fr_dim_sub(size, fr_dim_muli(each, n->n_out - 1));
    return (fr_onnx_sizes){n->n_out, lengths};
}

static void split(fr_onnx_node *n) {
    fr_val x = n->in[0];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_rank(x));
    fr_onnx_sizes lengths = fr_onnx_moved_sizes(n, "split", 1, 13);
    if (fr_failed(n->b)) return;
    if (lengths.count == 0) lengths = even_lengths(n, fr_extent(x, axis));
    bool agree = lengths.count == n->n_out && fr_onnx_int(n, "num_outputs", n->n_out) == n->n_out;
    if (fr_expect(n->b, agree, "its pieces and results differ in number"))
        fr_split(n->b, x, axis, lengths.count, lengths.at, n->out);
}

static fr_val pad_value(fr_onnx_node *n) {
    fr_val x = n->in[0];
    if (n->opset < 11) return fr_scalar_like(n->b, x, fr_onnx_float(n, "value", 0));
    if (n->in[2] && fr_static_elements(&n->in[2]->type.shape) != 0)
        return fr_onnx_scalar(n, n->in[2]);
    static const int64_t zero_bits = 0;
    return fr_literal(n->b, (fr_type){fr_dtype_of(x)}, &zero_bits);
}

static void pad(fr_onnx_node *n) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 3, 18);
    fr_onnx_sizes amounts = fr_onnx_moved_sizes(n, n->opset < 2 ? "paddings" : "pads", 1, 11);
    fr_ints axes = chosen_axes(n, listed, listed.count ? listed.count : fr_rank(x));
    if (!fr_expect(b, amounts.count == 2 * axes.count, "it needs two amounts for each axis"))
        return;
    fr_shape before = zeros(b, fr_rank(x)), after = before;
    for (int i = 0; i < axes.count; i++) {
        before.at[axes.at[i]] = amounts.at[i];
        after.at[axes.at[i]] = amounts.at[axes.count + i];
    }
    fr_padding mode = (fr_padding)fr_onnx_choice(n, "mode", modes);
    n->out[0] = fr_pad_mode(b, x, mode, pad_value(n), before, after);
}

static void center_crop_pad(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_shape target = fr_onnx_shape_of(n, n->in[1]);
    fr_ints axes = chosen_axes(n, fr_onnx_int_list(n, "axes"), target.rank);
    fr_shape before = zeros(b, fr_rank(x)), after = before;
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.at[i];
        fr_dim growth = fr_dim_sub(target.at[i], fr_extent(x, axis));
        before.at[axis] = fr_dim_select(fr_dim_gei(growth, 0), fr_dim_divi(growth, 2),
                                        fr_dim_ceil_divi(growth, 2));
        after.at[axis] = fr_dim_sub(growth, before.at[axis]);
    }
    n->out[0] = fr_pad_mode(b, x, FR_PAD_CONSTANT, fr_scalar_like(b, x, 0), before, after);
}

static void trilu(fr_onnx_node *n) {
    fr_val k = n->in[1] ? fr_onnx_scalar(n, n->in[1]) : fr_scalar_int(n->b, FR_I64, 0);
    n->out[0] = fr_triangle(n->b, n->in[0], k, fr_onnx_flag(n, "upper", true));
}

/* clang-format off */
FR_ONNX_ROWS(slice, "",
    {"CenterCropPad", 18, center_crop_pad, 2, 2},
    {"DynamicSlice", 1, slice, 3, 5},
    {"Pad", 1, pad, 1, 1, "reflecting an axis of open size by a constant that is not less than it"},
    {"Pad", 11, pad, 2, 3},
    {"Pad", 18, pad, 2, 4, "types narrower than a byte"},
    {"Slice", 1, slice, 1, 1, .variant = 10},
    {"Slice", 10, slice, 3, 5},
    {"Split", 2, split, 1, 1},
    {"Split", 13, split, 1, 2},
    {"Trilu", 14, trilu, 1, 2});
/* clang-format on */
