/* The model that is being tuned, and the data that it runs on. */
#ifndef FR_TUNE_WORKLOAD_MODEL_H
#define FR_TUNE_WORKLOAD_MODEL_H

#include "base/clock.h"
#include "driver/request.h"
#include "ferrule/tune.h"

/* Inputs, and the outputs that they should give. */
typedef struct fr_sample {
    fr_arrays inputs, outputs;
} fr_sample;

typedef struct fr_workload_model {
    fr_arena *arena;
    fr_request request; /* it follows no records, and its `threads` is not 0 */
    fr_warner warner;
    const char *cpu;
    fr_graph *graph;  /* as imported, until the survey lowers it */
    fr_arrays inputs; /* in the graph's order */
    unsigned short random_state[3];
} fr_workload_model;

/* Checks a caller's options, which may be NULL or of an earlier release. */
fr_status fr_read_tune_options(const fr_tune_options *given, fr_tune_options *options,
                               fr_error *err);

fr_status fr_open_workload_model(fr_arena *arena, const char *path, const fr_options *options,
                                 const fr_tune_options *tune_options, fr_workload_model *s,
                                 fr_error *err);

void fr_warn(const fr_workload_model *s, const char *message);

/* What one of the graph's sizes is with the subject's inputs; a guess, if it depends on data. */
int64_t fr_size_in_run(const fr_workload_model *s, fr_dim size);

/* Floats from -1 to 1, any bytes, and otherwise ones, which are valid as indices and as masks. */
void fr_invent_operand(fr_arena *arena, fr_workload_model *s, fr_array *array);

/* Has the reference evaluator give the sample its outputs. */
fr_status fr_evaluate_sample(fr_arena *arena, const fr_graph *g, fr_sample *sample, fr_error *err);

#endif
