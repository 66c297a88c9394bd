#include <stdio.h>
#include <stdlib.h>

#include "codegen/program.h"
#include "driver/pipeline.h"
#include "fuzz.h"
#include "ir/verify.h"
#include "ops/eval/evaluate.h"
#include "passes/carry_halves.h"
#include "target/cpu/cpu.h"

static fr_status compile_graph(fr_arena *arena, fr_graph *g, fr_error *err) {
    fr_target target;
    fr_program program;
    FR_TRY(fr_verify(g, err));
    FR_TRY(fr_cpu_target(arena, "x86-64-v3", &target, err));
    FR_TRY(fr_run_pipeline(g, &(fr_pass_context){&target, fr_precision_of(NULL)}, (fr_pass_hook){0},
                           err));
    FR_TRY(fr_generate(g, &target, &program, err));
    FR_EACH (weight, program.schedule.host.weights) {
        fr_tensor folded;
        FR_TRY(fr_evaluate_constant(weight->value, arena, &folded, err));
    }
    return FR_OK;
}

fr_status compile_model(fr_arena *arena, fr_bytes model,
                        fr_status (*importer)(fr_import *, fr_graph *, fr_error *), fr_error *err) {
    fr_graph *g = fr_graph_new(arena);
    g->carries_halves = true;
    fr_status status = importer(&(fr_import){.model = model}, g, err);
    if (status == FR_OK) status = fr_carry_halves(g, err);
    if (status == FR_OK) status = compile_graph(arena, g, err);
    if (status != FR_E_INTERNAL) return status;
    (void)fprintf(stderr, "an internal error: %s\n", err->message);
    abort();
}
