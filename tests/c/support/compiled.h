/* Graphs as native code, beside the reference evaluator. */
#ifndef FR_TESTS_COMPILED_H
#define FR_TESTS_COMPILED_H

#include "ferrule/runtime.h"
#include "graphs.h"

/* Files, models and contexts last as long as the arena. Compiling uses up the graph. */
const char *temporary_path(fr_arena *arena);
const char *write_artifact(fr_arena *arena, fr_graph *g, const char *target);
fr_model *load_artifact(fr_arena *arena, const char *path);
fr_context *new_context(fr_arena *arena, fr_model *model);
fr_context *open_artifact(fr_arena *arena, const char *path);
fr_context *compile_graph(fr_arena *arena, fr_graph *g, const char *target);

/* Runs both on the same inputs, and compares their outputs as assert_tensors_close does. */
void assert_runs_as(fr_arena *arena, fr_context *compiled, const fr_graph *reference,
                    const fr_tensor *inputs, double tolerance);

#endif
