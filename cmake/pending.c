/* Lets the programs link until the code generator is in the tree. */
#include "codegen/program.h"
#include "driver/pipeline.h"
#include "target/cpu/cpu.h"

#define WEAK __attribute__((weak))
#define MISSING return fr_fail(err, FR_E_INTERNAL, "%s is not built yet", __func__)

WEAK fr_status fr_cpu_target(fr_arena *a, const char *n, fr_target *t, fr_error *err) { MISSING; }
WEAK fr_status fr_run_pipeline(fr_graph *g, const fr_target *t, fr_pass_hook h, fr_error *err) {
    MISSING;
}
WEAK fr_status fr_generate(fr_graph *g, const fr_target *t, fr_program *p, fr_error *err) {
    MISSING;
}
