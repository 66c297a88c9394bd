/* A small ONNX model for tests of the public API: y = (x + z) * w. The inputs and the output are
 * float32[rows, width], and element k of the weight w is factor + k. */
#ifndef FR_TESTS_SAMPLE_H
#define FR_TESTS_SAMPLE_H

#include "base/file.h"
#include "ferrule/compile.h"

typedef struct sample {
    int width;
    float factor;
} sample;

fr_bytes sample_onnx(fr_arena *arena, sample s);

/* A path in a new folder that goes with the arena. That folder also becomes the cache. */
const char *scratch_path(fr_arena *arena, const char *name);

void compile_sample(fr_arena *arena, sample s, const char *artifact);

/* x and z. Element i of x is i % 7, and z is all ones. */
fr_array *sample_inputs(fr_arena *arena, sample s, int rows);

void assert_sample_output(const fr_context *context, sample s, int rows);

/* Runs the model in a context of its own, and checks the result. */
void assert_runs_as_sample(fr_arena *arena, const fr_model *model, sample s);

#endif
