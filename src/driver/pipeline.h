/* The passes, in order. */
#ifndef FR_DRIVER_PIPELINE_H
#define FR_DRIVER_PIPELINE_H

#include "passes/passes.h"

/* Called with the graph after each pass. Any status but FR_OK stops the pipeline. */
typedef struct fr_pass_hook {
    fr_status (*after)(void *context, const char *pass, const fr_graph *g, fr_error *err);
    void *context;
} fr_pass_hook;

/* Turns an imported graph into one that fr_generate accepts. `hook.after` may be NULL. A graph that
 * is lowered already is left alone. */
fr_status fr_run_pipeline(fr_graph *g, const fr_pass_context *context, fr_pass_hook hook,
                          fr_error *err);

#endif
