/* Models for study, made past the cache. All are freed with the arena. */
#ifndef FR_MEASURE_BUILD_H
#define FR_MEASURE_BUILD_H

#include "driver/target_build.h"

/* The request for one of its targets, or for any other, and without dumps. */
fr_request fr_request_for(fr_arena *arena, const fr_request *request, const char *target);

/* Lowers the graph for the first target. The model has steps and no code. */
fr_status fr_plan_graph(fr_arena *arena, const fr_request *request, const fr_imported *imported,
                        fr_target_build *part, fr_model **model, fr_error *err);

/* Compiles the graph, which may have been lowered already. */
fr_status fr_build_graph(fr_arena *arena, const fr_request *request, const fr_imported *imported,
                         fr_model **model, fr_error *err);

/* A run of the reference evaluator. */
typedef struct fr_reference_run {
    fr_context *context;
    fr_request request; /* for the variant that served: with its pins, and the caller's targets */
    fr_array *inputs;   /* in the order of that variant's graph */
    int input_count;
} fr_reference_run;

/* The request needs only its model, path and options. */
fr_status fr_run_reference(fr_arena *arena, const fr_request *request, const fr_array *inputs,
                           int count, uint64_t seed, fr_reference_run *run, fr_error *err);

#endif
