/* A model's steps, as inspect, bench and verify all show them. */
#ifndef FR_CLI_STEPS_H
#define FR_CLI_STEPS_H

#include "ferrule/analyze.h"
#include "terminal.h"

/* Has the arena free a result of ferrule/analyze.h. */
void free_analysis_with(fr_arena *arena, const void *result);

/* `Conv "conv1", Relu "relu1"` */
const char *nodes_text(fr_arena *arena, const fr_node_name *nodes, int count);

bool is_on_device(const fr_step_info *step);

/* A step's implementation, after its device if that is not the CPU: "opencl matmul". */
const char *implementation_text(fr_arena *arena, const fr_step_info *step);

/* A step's result type and layout, its operators and its source nodes. */
const char *step_text(fr_arena *arena, const fr_step_report *step);

/* Prints a step's line: its number, implementation_text and step_text. */
void print_step(fr_arena *arena, const fr_report *report, int index);

json_t *step_report_json(fr_arena *arena, const fr_step_report *step);
json_t *arrays_json(fr_arena *arena, const fr_array *arrays, int count);

#endif
