#include "driver/pipeline.h"

#include "passes/passes.h"

static const fr_pass *const pipeline[] = {
    &fr_pass_fence,
    &fr_pass_tidy,
    &fr_pass_affine_gather,
    &fr_pass_tidy,
    &fr_pass_find_quantized,
    &fr_pass_find_gelu,
    &fr_pass_find_norms,
    &fr_pass_find_attention,
    &fr_pass_tidy,
    &fr_pass_merge_projections,
    &fr_pass_unfence,
    /* Twice, because a region's choice can uncover a transpose at the next one's border. */
    &fr_pass_layout,
    &fr_pass_tidy,
    &fr_pass_layout,
    &fr_pass_tidy,
    &fr_pass_fold_weights,
    &fr_pass_fold_scales,
    &fr_pass_lower,
    &fr_pass_split_reductions,
    &fr_pass_tidy,
    &fr_pass_place,
};

fr_status fr_run_pipeline(fr_graph *g, const fr_pass_context *context, fr_pass_hook hook,
                          fr_error *err) {
    if (g->lowered) return FR_OK;
    for (int i = 0; i < FR_COUNT(pipeline); i++) {
        if (pipeline[i]->needs_device && !context->target->device) continue;
        FR_TRY(fr_pass_run(pipeline[i], g, context, err));
        if (hook.after) FR_TRY(hook.after(hook.context, pipeline[i]->name, g, err));
    }
    g->lowered = true;
    return FR_OK;
}
