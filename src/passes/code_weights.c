/* Joins products and lookups with weights that are stored narrow, or that the user wants narrow, so
 * that the weights stay so in the artifact and in memory.
 *
 *   w = decode codes, scales, _
 *   y = matmul x, (transpose w)       =>      y = coded_matmul x, codes, scales, _, _
 *
 * float32 weights become coded too where the coded kernels' layout saves a copy: a table that is
 * both looked up and multiplied by, and a matrix that a run chooses from a stack, as of experts.
 * A device's products find the narrow form themselves, so for one the weights are only given the
 * values that they would have. */
#include "base/integer.h"
#include "oplib/linear_algebra.h"
#include "ops/compose.h"
#include "ops/matmul.h"
#include "passes/encode_weights.h"
#include "passes/rewrite.h"
#include "passes/stored_weights.h"
#include "passes/transposes.h"
#include "passes/weight_survey.h"

/* Smaller weights save too little to be worth decoding. Small tables, such as those of positions,
 * are also added to every token, so that their errors count for more. */
enum { MIN_WEIGHTS = 1 << 10, MIN_DEPTH = 32, MIN_TABLE = 1 << 20 };

typedef struct guide {
    fr_precision precision;
    bool has_device;
    bool multiplies_bytes; /* the CPU has a dot product of them */
    const fr_weight_use *uses;
} guide;

typedef struct wish {
    bool may_narrow;    /* to the user's format */
    bool even_float32;  /* code them although they are not narrow */
    bool leaves_halves; /* do not code them just because the file has them in 16 bits */
    bool is_product;    /* one that the CPU could compute in bfloat16 */
    bool is_tied;       /* so the errors reach the logits directly */
} wish;

static int bits_of(fr_weight_format format) { return fr_weight_formats[format].bits; }

static bool narrow_to_users_format(fr_builder *b, fr_val rows, const guide *g, bool is_tied,
                                   fr_coded *w) {
    fr_weight_format format = g->precision.weights;
    if (is_tied && format == FR_WEIGHTS_INT4 && !g->precision.narrows_tied)
        format = FR_WEIGHTS_INT8;
    return bits_of(format) < bits_of(w->coding.format) &&
           fr_static_elements(&rows->type.shape) >= MIN_WEIGHTS &&
           fr_dim_value(fr_extent(rows, -1)) >= MIN_DEPTH && fr_encode_weights(b, rows, format, w);
}

/* Chooses the coded form of `rows`, whose depth is their last axis; false if they get none. */
static bool choose_coding(fr_builder *b, fr_val rows, const guide *g, wish wanted, fr_coded *w) {
    int64_t count = fr_static_elements(&rows->type.shape);
    if (count == 0 || fr_failed(b)) return false;
    bool stored = fr_find_stored_weights(b, rows, w);
    if (!stored) *w = (fr_coded){{FR_WEIGHTS_FLOAT32}, rows};
    bool narrowed = wanted.may_narrow && narrow_to_users_format(b, rows, g, wanted.is_tied, w);
    w->coding.may_round = w->scales && fr_may_round(g->precision, w->coding.may_round);
    /* Such a product stores its weights in 16 bits anyway, and is faster than a coded one. */
    if (wanted.is_product && !w->scales && !g->has_device &&
        g->precision.products == FR_IN_BFLOAT16)
        return false;
    if (narrowed || g->has_device) return narrowed;
    if (w->scales) return true;
    return count >= MIN_WEIGHTS && (wanted.even_float32 || (stored && !wanted.leaves_halves));
}

/* ---- Products. */

/* Whether the user wants 8 bits for a CPU's speed, so that a layer which they would slow down stays
 * in float32. */
static bool wants_fast_bytes(const guide *g) {
    return !g->has_device && g->precision.products == FR_IN_INT8 &&
           g->precision.weights == FR_WEIGHTS_INT8;
}

/* Whether rounding the input of a product with `rows` of weights takes longer than it saves: it has
 * many inputs, and each gives few results, or fills its blocks poorly. */
static bool is_too_small_to_round(fr_val x, fr_val rows) {
    enum { MANY_INPUTS = 256, MIN_SIZE = 64 };
    int64_t depth = fr_dim_value(fr_extent(rows, -1));
    fr_dim inputs =
        fr_shape_product(fr_algebra_of(fr_extent(x, -1)), &x->type.shape, 0, fr_rank(x) - 1);
    return fr_dim_guess(inputs) >= MANY_INPUTS &&
           (fr_min_int(fr_dim_value(fr_extent(rows, -2)), depth) < MIN_SIZE ||
            fr_round_up_int(depth, FR_ENCODED_BLOCK) > depth + depth / 4);
}

/* A matrix that a run chooses from a constant stack. */
typedef struct choice {
    fr_val rows;    /* the stack, as [matrices, columns, depth] */
    fr_val indices; /* int64, in range */
} choice;

static bool keeps_matrices(const fr_node *n) {
    fr_val from = n->in[0], to = n->out[0];
    return fr_rank(from) >= 2 && fr_extent(from, -1) == fr_extent(to, -1) &&
           fr_extent(from, -2) == fr_extent(to, -2);
}

static bool swaps_last_axes(const fr_node *n) {
    fr_ints perm = fr_perm_of(n);
    for (int axis = 0; axis < perm.count - 2; axis++)
        if (perm.at[axis] != axis) return false;
    return perm.at[perm.count - 1] == perm.count - 2;
}

static fr_val chosen_indices(fr_builder *b, const fr_node *n) {
    if (n->op == &fr_op_gather && ((const fr_axis_attrs *)n->attrs)->axis == 0)
        return fr_wrap_index(b, n->in[1], fr_extent(n->in[0], 0));
    const fr_slice_attrs *slice = n->op == &fr_op_slice ? n->attrs : NULL;
    bool picks_one = slice && slice->axis == 0 && fr_dim_is(slice->count, 1);
    return picks_one ? fr_from_size(b, slice->start) : NULL;
}

static bool find_choice(fr_builder *b, fr_val y, choice *found) {
    bool transposed = false;
    for (const fr_node *n; (n = y->node) && n->n_in > 0 && n->in[0] && !n->in[0]->constant;) {
        if (n->op == &fr_op_transpose && swaps_last_axes(n))
            transposed = !transposed;
        else if (n->op == &fr_op_reshape
                     ? !keeps_matrices(n)
                     : n->op != &fr_op_cast || !fr_is_half(fr_dtype_of(n->in[0])))
            return false;
        y = n->in[0];
    }
    fr_val stack = y->node && y->node->n_in > 0 ? y->node->in[0] : NULL;
    if (!stack || fr_rank(stack) != 3 || !(found->indices = chosen_indices(b, y->node)))
        return false;
    stack = fr_widen(b, stack);
    found->rows = transposed ? stack : fr_transpose_matrices(b, stack);
    found->indices = fr_flattened(b, found->indices);
    return true;
}

static bool has_all_batch_axes(fr_val y, fr_val result) {
    for (int axis = -3; axis >= -fr_rank(result); axis--)
        if (axis < -fr_rank(y) ? !fr_dim_is(fr_extent(result, axis), 1)
                               : fr_extent(y, axis) != fr_extent(result, axis))
            return false;
    return true;
}

/* matmul(x, stack[indices]) => coded_matmul(x, stack, indices) */
static fr_val code_chosen_matmul(fr_builder *b, const fr_node *n, const guide *g) {
    fr_val x = n->in[0], result = n->out[0];
    choice chosen;
    fr_coded w;
    if (!find_choice(b, n->in[1], &chosen)) return NULL;
    bool is_single = fr_dim_is(fr_extent(chosen.indices, 0), 1);
    if ((!is_single && !has_all_batch_axes(n->in[1], result)) ||
        !choose_coding(b, chosen.rows, g, (wish){.may_narrow = true, .even_float32 = true}, &w))
        return NULL;
    fr_shape shape = result->type.shape;
    shape.at[shape.rank - 1] = fr_extent(x, -1);
    x = fr_merge_axes(b, fr_broadcast(b, x, shape), 0, shape.rank - (is_single ? 1 : 2));
    return fr_coded_matmul(b, fr_with_rank(b, x, 3), w, chosen.indices);
}

static bool is_one_matrix(fr_builder *b, fr_val v) {
    return fr_dim_is(fr_shape_product(b->algebra, &v->type.shape, 0, fr_rank(v) - 2), 1);
}

/* matmul(w, x) => transpose(coded_matmul(transpose(x), w)), for weights that the file has narrow. A
 * float32 constant on the left is as likely the matrix of a transform, so it is never narrowed. */
static fr_val code_left_matmul(fr_builder *b, const fr_node *n, const guide *g) {
    fr_val left = n->in[0];
    fr_coded w;
    if (!fr_is_stored_narrow(left) || !is_one_matrix(b, left) ||
        !choose_coding(b, fr_merge_axes(b, left, 0, fr_rank(left) - 1), g, (wish){0}, &w))
        return NULL;
    return fr_transpose_matrices(b,
                                 fr_coded_matmul(b, fr_transpose_matrices(b, n->in[1]), w, NULL));
}

/* matmul(x, w) => coded_matmul(x, w) */
static fr_val code_matmul(fr_builder *b, const fr_node *n, const guide *g) {
    fr_val y = n->in[1];
    if (!y->constant) {
        fr_val chosen = code_chosen_matmul(b, n, g);
        return chosen || !n->in[0]->constant ? chosen : code_left_matmul(b, n, g);
    }
    if (!is_one_matrix(b, y)) return NULL;
    fr_val rows = fr_transpose_matrices(b, fr_merge_axes(b, y, 0, fr_rank(y) - 1));
    bool tied = g->uses[n->out[0]->id].tied;
    bool narrows = tied || !wants_fast_bytes(g) || !is_too_small_to_round(n->in[0], rows);
    wish wanted = {narrows, .even_float32 = tied, .is_product = !tied, .is_tied = tied};
    fr_coded w;
    return choose_coding(b, rows, g, wanted, &w) ? fr_coded_matmul(b, n->in[0], w, NULL) : NULL;
}

/* To beat Winograd's method, a wider filter needs a dot product of bytes, and pixels of whole
 * blocks. */
static bool is_faster_in_float32(const fr_node *conv, fr_val rows, const guide *g) {
    if (fr_is_pointwise(conv)) return is_too_small_to_round(conv->in[0], rows);
    int64_t channels = fr_dim_value(fr_extent(conv->in[1], -2));
    return g->precision.allows_transforms &&
           (!g->multiplies_bytes || channels % FR_ENCODED_BLOCK != 0);
}

/* conv(x, w) => coded_conv(x, w). A wider filter of 16-bit floats is widened instead, unless the
 * user asks for less: Winograd's method, which needs float32, is several times as fast. */
static fr_val code_conv(fr_builder *b, const fr_node *n, const guide *g) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_val filter = n->in[1];
    if (!filter->constant || attrs->groups != 1 || fr_rank(filter) > 5) return NULL;
    fr_ints taps = fr_conv_taps(n);
    bool pointwise = fr_is_pointwise(n);
    fr_val rows = fr_transpose_matrices(b, fr_merge_axes(b, filter, 0, fr_rank(filter) - 1));
    bool narrows = g->precision.weights != FR_WEIGHTS_FLOAT32 &&
                   !(wants_fast_bytes(g) && is_faster_in_float32(n, rows, g));
    wish wanted = {.may_narrow = narrows,
                   .is_product = pointwise,
                   .leaves_halves = !pointwise && !narrows && g->precision.allows_transforms};
    fr_coded w;
    if (!choose_coding(b, rows, g, wanted, &w)) return NULL;
    return pointwise ? fr_coded_matmul(b, n->in[0], w, NULL)
                     : fr_coded_conv(b, n->in[0], w, taps, attrs->window);
}

/* gather(w, indices) => coded_gather(indices, w). A plain gather already reads 16-bit floats as
 * they are stored. */
static fr_val code_lookup(fr_builder *b, const fr_node *n, const guide *g) {
    fr_val table = n->in[0];
    fr_weight_use use = g->uses[n->out[0]->id];
    bool is_embedding = fr_static_elements(&table->type.shape) >= MIN_TABLE && !use.scales_data;
    wish wanted = {use.tied || is_embedding, .even_float32 = use.tied,
                   .leaves_halves = fr_is_half(fr_dtype_of(table)), .is_tied = use.tied};
    fr_coded w;
    if (!choose_coding(b, fr_widen(b, table), g, wanted, &w)) return NULL;
    return fr_cast(b, fr_coded_gather(b, n->in[1], w), fr_dtype_of(table));
}

static fr_val coded_form(fr_builder *b, const fr_node *n, const guide *g) {
    if (fr_is_table_lookup(n)) return code_lookup(b, n, g);
    if (fr_dtype_of(n->out[0]) != FR_F32 || n->out[0]->constant) return NULL;
    if (n->op == &fr_op_matmul) return code_matmul(b, n, g);
    return n->op == &fr_op_conv ? code_conv(b, n, g) : NULL;
}

static fr_val code_weights(fr_builder *b, const fr_node *n, const void *context) {
    guide g = *(const guide *)context;
    g.precision = fr_precision_at(g.precision, n);
    fr_val coded = coded_form(b, n, &g);
    if (coded && g.has_device && coded->node && coded->node->op->expand)
        coded->node->op->expand(b, coded->node, &coded);
    return coded;
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    const fr_target *target = context->target;
    guide known = {context->precision, target && target->device,
                   target && target->dot.left != FR_I16, fr_survey_weights(g, scratch)};
    fr_status status =
        fr_apply_guided_rule(g, FR_GUIDED_RULE(code_weights, &known, FR_MAY_ROUND), context, err);
    fr_arena_release(scratch);
    return status;
}

const fr_pass fr_pass_code_weights = {"code_weights", run};
