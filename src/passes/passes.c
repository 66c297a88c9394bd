#include "passes/passes.h"

#include <string.h>

#include "ir/verify.h"

static const fr_pass *const passes[] = {
#define FR_PASS(name) &fr_pass_##name,
#include "passes/passes.def"
#undef FR_PASS
};

const fr_pass *fr_pass_named(const char *name) {
    for (int i = 0; i < FR_COUNT(passes); i++)
        if (strcmp(passes[i]->name, name) == 0) return passes[i];
    return NULL;
}

fr_status fr_pass_run(const fr_pass *pass, fr_graph *g, const fr_pass_context *context,
                      fr_error *err) {
    fr_pass_context logged = *context;
    if (!logged.log) logged.log = fr_rewrite_log_new(g->arena, 0);
    fr_log_pass(logged.log, pass->name);
    FR_TRY(pass->run(g, &logged, err));
    fr_status status = fr_verify(g, err);
    if (status == FR_OK || !err) return status;
    return fr_fail(err, status, "after the pass %s: %s", pass->name, err->message);
}
