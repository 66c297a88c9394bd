#include "driver/pipeline.h"

#include "passes/passes.h"

static const fr_pass *const pipeline[] = {
    /* First, so that no rule merges a node that is kept on the CPU with a neighbour that is not. */
    &fr_pass_fence,

    /* The later passes match one spelling of each pattern: constants second, and no chains of
     * reshapes or transposes. */
    &fr_pass_tidy,

    /* Early, because the recognisers look through views but not through gathers. The tidy removes
     * what it leaves: views that move nothing, and masks that are always true. */
    &fr_pass_affine_gather,
    &fr_pass_tidy,

    /* Before merge_projections and fold_weights, after which a weight is no longer a view of a
     * dequantize. */
    &fr_pass_find_quantized,

    /* Before layout, which would put transposes into these patterns and move their reductions off
     * the last axes. The tidy merges the views that the new nodes are wrapped in with the model's.
     */
    &fr_pass_find_gelu,
    &fr_pass_find_norms,
    &fr_pass_find_log_softmax,
    &fr_pass_find_attention,
    &fr_pass_tidy,

    /* Their rules start from an attention node, so they follow find_attention. The second also
     * merges biases, and the third takes what it leaves. */
    &fr_pass_find_causal,
    &fr_pass_merge_projections,
    &fr_pass_merge_siblings,

    /* No more layers are recognised, and a fence would split a layout region and keep transposes
     * from cancelling. */
    &fr_pass_unfence,

    /* Once the norms are recognised, whose divisions would make every bias before them count, and
     * before a tiny scale is folded into weights. */
    &fr_pass_find_denormals,

    /* layout only adds transposes, and tidy cancels them. Twice, because a region's choice can
     * uncover a transpose at the next region's border. */
    &fr_pass_layout,
    &fr_pass_tidy,
    &fr_pass_layout,
    &fr_pass_tidy,

    /* Neither looks through a transpose, and until layout is done there is one between each
     * convolution and its batch norm or quantize. fold_scales also removes dequantize nodes, which
     * find_quantized needed. */
    &fr_pass_fold_weights,
    &fr_pass_fold_scales,

    /* After fold_weights, since a pool would part a convolution from its batch norm. */
    &fr_pass_swap_pools,

    /* After layout, which leaves a transpose only where channels are really wanted first. */
    &fr_pass_planar_convs,

    /* After layout, which must see the concats to choose their axis. */
    &fr_pass_grow_concats,

    /* After every pass that changes weights, so that it narrows their final values. */
    &fr_pass_code_weights,

    /* After every pass that matches a product or a layer or changes weights: a kernel node is
     * opaque, and its weights are packed. */
    &fr_pass_lower,

    /* After lower, which decides what works in planes. The last tidy cancels the transposes. */
    &fr_pass_sink_transposes,

    /* After lower, because the expansions of composites contain reductions too. */
    &fr_pass_split_reductions,

    /* Simplifies the views and arithmetic that strategies and expansions have added. */
    &fr_pass_tidy,

    /* Last, because it gives each value a location, which a node made later would lack. */
    &fr_pass_place,
};

static bool is_needed(const fr_pass *pass, const fr_pass_context *context) {
    return !pass->needs_device || context->target->device ||
           (pass->serves_kept && context->precision.kept_count > 0);
}

fr_status fr_run_pipeline(fr_graph *g, const fr_pass_context *context, fr_pass_hook hook,
                          fr_error *err) {
    if (g->lowered) return FR_OK;
    for (int i = 0; i < FR_COUNT(pipeline); i++) {
        if (!is_needed(pipeline[i], context)) continue;
        FR_TRY(fr_pass_run(pipeline[i], g, context, err));
        if (hook.after) FR_TRY(hook.after(hook.context, pipeline[i]->name, g, err));
    }
    g->lowered = true;
    return FR_OK;
}
