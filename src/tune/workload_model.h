/* The model that is being tuned, and the inputs that it runs on. The inputs do not make its sizes
 * constant: with --shape ids=1x61, the graph keeps `ids: i64[batch, seq]`, as a session's would,
 * and only the timed runs have seq = 61. */
#ifndef FR_TUNE_WORKLOAD_MODEL_H
#define FR_TUNE_WORKLOAD_MODEL_H

#include "base/clock.h"
#include "driver/request.h"
#include "ferrule/tune.h"

/* Inputs, and the outputs that they should give. */
typedef struct fr_test_data {
    fr_arrays inputs, outputs;
} fr_test_data;

typedef struct fr_workload_model {
    fr_arena *arena;
    fr_request request; /* without tuning records, and with a definite thread count */
    fr_warner warner;
    const char *cpu;  /* the processor's model, as records name it */
    fr_graph *graph;  /* as imported, until fr_collect_spaces lowers it */
    fr_arrays inputs; /* in the graph's order */
    unsigned short random_state[3];
} fr_workload_model;

/* Checks a caller's options, which may be NULL or of an earlier release. */
fr_status fr_read_tune_options(const fr_tune_options *given, fr_tune_options *options,
                               fr_error *err);

/* Imports the model, and makes up the inputs that `tune_options` does not give. */
fr_status fr_open_workload_model(fr_arena *arena, const char *path, const fr_options *options,
                                 const fr_tune_options *tune_options, fr_workload_model *model,
                                 fr_error *err);

void fr_tune_warn(const fr_workload_model *model, const char *message);

/* The value of one of the graph's sizes for the model's inputs; a guess if it depends on data. */
int64_t fr_size_in_run(const fr_workload_model *model, fr_dim size);

/* Gives the array random data, by the rule FR_BYTES_OR_ONES (ir/random_data.h). */
void fr_invent_operand(fr_arena *arena, fr_workload_model *model, fr_array *array);

/* Sets the outputs to what the reference evaluator gives for the inputs. */
fr_status fr_evaluate_outputs(fr_arena *arena, const fr_graph *g, fr_test_data *data,
                              fr_error *err);

#endif
