/* A convolution with fewer terms than outputs, whose result is wanted channels-first, becomes the
 * product of its weights and its patches (im2col). Copying the patches moves less than transposing
 * the result would.
 *
 *                             p = (the patches of x, as [batch, terms, pixels])
 *   y = conv x, w      =>     c = matmul w', p
 *                             y = transpose (reshape c) perm=[0, 2, 3, 1]
 *
 * sink_transposes later brings that transpose to the one that undoes it. */
#include "ops/compose.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "passes/planes.h"
#include "passes/rewrite.h"
#include "passes/stored_weights.h"

/* Beside many terms a transpose does not count, and few outputs or pixels do not fill a tile. Over
 * several axes the patches must be stored, so they must be far smaller than the result. So must
 * those of more terms, where there is less to gain. */
static bool suits_planes(const fr_node *conv) {
    enum { FEW_TERMS = 64, MAX_TERMS = 128, MIN_OUTPUTS = 8, MIN_PIXELS = 128, STORING = 4 };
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
    int64_t min_ratio = is_stored ? STORING : terms > FEW_TERMS ? 2 : 1;
    return terms > 0 && terms <= MAX_TERMS && terms * min_ratio <= outputs &&
           fr_dim_guess(pixels) >= MIN_PIXELS;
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
    return fr_reshape(b, fr_matmul(b, rows, patches), fr_in_planes(conv->out[0]->type).shape);
}

/* conv(x, w) => to_last(w' patches(x)) */
static fr_val planar_conv(fr_builder *b, const fr_node *n, const void *survey) {
    if (!fr_is_wanted_in_planes(survey, n) || !suits_planes(n)) return NULL;
    return fr_channels_last(b, multiply_patches(b, n));
}

/* A product's left operand is never narrowed, and a device transposes fast. */
static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    if (fr_asks_for_narrow(context->precision) ||
        (context->target && (context->target->device || context->target->saves_memory)))
        return FR_OK;
    fr_plane_survey survey = fr_survey_planes(g);
    return fr_apply_guided_rule(g, FR_GUIDED_RULE(planar_conv, &survey, FR_MAY_ROUND), context,
                                err);
}

const fr_pass fr_pass_planar_convs = {"planar_convs", run};
