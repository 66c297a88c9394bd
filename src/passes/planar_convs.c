/* A convolution with fewer terms than outputs, whose result is wanted channels-first, becomes the
 * product of its weights and its patches (im2col). Copying the patches moves less than transposing
 * the result would.
 *
 *   c = conv x, w                            p = (the patches of x, as [batch, terms, pixels])
 *   s = add c, bias                    =>    c = matmul w', p
 *   y = transpose s perm=[0, 3, 1, 2]        y = add (reshape c), bias'
 */
#include "ops/compose.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "passes/rewrite.h"
#include "passes/stored_weights.h"

static bool moves_channels_first(const fr_node *transpose) {
    const fr_ints *perm = &((const fr_transpose_attrs *)transpose->attrs)->perm;
    for (int axis = 2; axis < perm->count; axis++)
        if (perm->at[axis] != axis - 1) return false;
    return perm->count > 2 && perm->at[0] == 0;
}

/* Beside many terms a transpose does not count, and few outputs or pixels do not fill a tile. Over
 * several axes the patches must be stored, so they must be far smaller than the result. */
static bool suits_planes(const fr_node *conv) {
    enum { MAX_TERMS = 64, MIN_OUTPUTS = 8, MIN_PIXELS = 128, STORING = 4 };
    fr_val w = conv->in[1], y = conv->out[0];
    int64_t outputs = fr_dim_value(fr_extent(w, -1));
    if (((const fr_conv_attrs *)conv->attrs)->groups != 1 || fr_dtype_of(w) != FR_F32 ||
        !w->constant || fr_is_stored_narrow(w) || 2 * fr_rank(y) - 2 > FR_MAX_RANK ||
        outputs < MIN_OUTPUTS)
        return false;
    int64_t terms = fr_static_elements(&w->type.shape) / outputs;
    fr_dim pixels =
        fr_shape_product(fr_algebra_of(fr_extent(y, 0)), &y->type.shape, 1, fr_rank(y) - 1);
    bool is_stored = fr_rank(y) > 3 && !fr_is_pointwise(conv);
    return terms > 0 && terms <= MAX_TERMS && terms * (is_stored ? STORING : 1) <= outputs &&
           fr_dim_guess(pixels) >= MIN_PIXELS;
}

/* Whether `v` is such a convolution's result, after a few operators with constants. */
static bool follows_conv(fr_val v, int depth) {
    enum { MAX_DEPTH = 4 };
    const fr_node *n = v->node;
    if (!n || v->uses > 1 || depth > MAX_DEPTH) return false;
    if (n->op == &fr_op_conv) return suits_planes(n);
    if (!(n->op->flags & FR_ELEMENTWISE) || fr_rank(n->in[0]) != fr_rank(v)) return false;
    for (int i = 1; i < n->n_in; i++)
        if (!n->in[i]->constant) return false;
    return follows_conv(n->in[0], depth + 1);
}

static fr_val multiply_patches(fr_builder *b, const fr_node *conv) {
    fr_val x = conv->in[0], w = conv->in[1];
    fr_ints taps = fr_conv_taps(conv);
    fr_val patches = fr_windows(b, x, fr_scalar(b, FR_F32, 0), taps,
                                &((const fr_conv_attrs *)conv->attrs)->window);
    for (int axis = 0; axis < taps.count; axis++)
        patches = fr_move_axis(b, patches, 1, 2 * taps.count + 1);
    patches = fr_merge_axes(b, fr_merge_axes(b, patches, 1, taps.count + 2), 2, taps.count + 2);
    fr_val rows = fr_move_axis(b, fr_merge_axes(b, w, 0, fr_rank(w) - 1), 1, 0);
    fr_shape planes = conv->out[0]->type.shape;
    for (int axis = 1; axis < planes.rank; axis++)
        planes.at[axis] = fr_extent(conv->out[0], axis == 1 ? -1 : axis - 1);
    return fr_reshape(b, fr_matmul(b, rows, patches), planes);
}

static fr_val in_planes(fr_builder *b, const fr_node *n) {
    b->origin = n->origin;
    if (n->op == &fr_op_conv) return multiply_patches(b, n);
    fr_val *in = FR_NEW(b->arena, fr_val, n->n_in);
    in[0] = in_planes(b, n->in[0]->node);
    b->origin = n->origin;
    for (int i = 1; i < n->n_in; i++)
        in[i] = fr_rank(n->in[i]) == 0
                    ? n->in[i]
                    : fr_channels_first(b, fr_with_rank(b, n->in[i], fr_rank(n->out[0])));
    return fr_result(b, fr_rebuild(b, n, in), 0);
}

/* transpose(f(conv(x, w))) => f(w' patches(x)) */
static fr_val planar_conv(fr_builder *b, const fr_node *n) {
    return moves_channels_first(n) && follows_conv(n->in[0], 0) ? in_planes(b, n->in[0]->node)
                                                                : NULL;
}

/* A product's left operand is never narrowed, and a device transposes fast. */
static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {FR_RULE(&fr_op_transpose, planar_conv, FR_MAY_ROUND), {0}};
    if (fr_asks_for_narrow(context->precision) ||
        (context->target && (context->target->device || context->target->saves_memory)))
        return FR_OK;
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_planar_convs = {"planar_convs", run};
