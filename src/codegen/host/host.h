/* The host program while it is written: size arithmetic, kernel calls, branches and loops. */
#ifndef FR_CODEGEN_HOST_HOST_H
#define FR_CODEGEN_HOST_HOST_H

#include "codegen/loops/printer.h"
#include "codegen/program.h"
#include "codegen/schedule/memory.h"

/* Buffers and weights on a device start on a whole line of its cache. */
enum { FR_DEVICE_ALIGNMENT = 128 };

/* Where a value is. */
typedef struct fr_home {
    const char *address; /* a C expression: a char *, or on a device an fr_address */
    fr_buffer *buffer;   /* NULL outside the memory plan */
    fr_buffer *twin;     /* a loop's value alternates between two buffers */
} fr_home;

typedef FR_LIST(fr_home) fr_homes;

/* Slots are chosen last, so a line that takes one is finished then. */
typedef struct fr_host_line {
    const char *text; /* with a buffer: the variable that gets its address */
    const fr_buffer *buffer;
    const char *bytes, *keep;
} fr_host_line;

typedef struct fr_host {
    fr_graph *graph;
    const fr_target *target;
    const fr_fusion *fusion;
    fr_program *program;
    fr_arena *arena;
    fr_error *err;
    fr_status status; /* the first failure */
    int symbol_count; /* the graph's own; the counters of kernels come after them */

    FR_LIST(fr_host_line) lines; /* their count is the memory plan's clock */
    fr_text entry_sizes;         /* definitions of the sizes that are known on entry */
    fr_text late_sizes;          /* functions for the others */
    fr_text measure;             /* the body of fr_measure */
    int measure_depth;
    fr_map size_names, kernel_numbers;
    fr_memory_plan memory;
    fr_dim reached; /* false if the sizes on entry rule out the branch being written; or NULL */
    fr_home *homes; /* by value id */
    int *outputs;   /* by value id: 1 + the output that it is stored in, or 0 */

    fr_home *device_weights; /* by value id; `homes` has the host's copy */
    fr_text device_source;
    fr_map limited; /* the counts of elements that are known to fit the device */
} fr_host;

/* ---- host_text.c */

void fr_host_line_of(fr_host *h, const char *format, ...) FR_PRINTF(2);
const char *fr_host_size(fr_host *h, fr_dim size);
const char *fr_host_sizes(fr_host *h, const char *c_type, int count, const fr_dim *sizes);
const char *fr_host_string(fr_host *h, const char *text);
const char *fr_host_check(fr_host *h, const fr_check *check); /* a statement */

/* Gives the program its `host` and its `measure`. */
void fr_finish_host(fr_host *h);

/* ---- host_measure.c */

void fr_measure_step(fr_host *h, const fr_call *call, int kernel);
void fr_measure_check(fr_host *h, const fr_check *check);
void fr_measure_outputs(fr_host *h);

/* Around a block that runs only if the condition is as wanted. */
void fr_measure_open(fr_host *h, fr_val condition, bool wanted);
void fr_measure_close(fr_host *h);

/* ---- host_buffers.c */

/* Starts the life of a buffer. It has no address until it is opened. */
fr_home fr_new_home(fr_host *h, fr_dim bytes, bool on_device);

/* Points `variable` at a buffer, which then has room for `bytes` and still holds its first `keep`.
 */
void fr_open_buffer(fr_host *h, const char *variable, fr_buffer *buffer, const char *bytes,
                    const char *keep);

fr_home fr_open_output(fr_host *h, int index);
fr_home fr_open_home(fr_host *h, fr_val v); /* gives a stored value its place */

/* The side matters for constants and sizes, which can be on either. It may add lines. */
fr_home fr_home_of(fr_host *h, fr_val v, bool on_device);

fr_home fr_home_at(fr_host *h, fr_home home, fr_dim elements, fr_dtype dtype);
const char *fr_use_home(fr_host *h, fr_home home);            /* its address, for the next line */
const char *fr_use_homes(fr_host *h, fr_homes homes);         /* with commas between */
const char *fr_host_element(fr_host *h, fr_val v, int64_t i); /* of an integer or bool tensor */

/* ---- host_steps.c */

void fr_host_nodes(fr_host *h, const fr_block *block);
void fr_host_deliver(fr_host *h, const fr_val *use, fr_home place);

/* ---- host_device.c */

/* `fault` is an expression for the message, as in fr_launch. */
void fr_host_launch(fr_host *h, const fr_call *call, int kernel, fr_homes buffers,
                    const char *fault);
void fr_host_transfer(fr_host *h, const fr_node *n);
fr_home fr_upload_sizes(fr_host *h, fr_dtype dtype, int count, const fr_dim *sizes);

/* Fails the run if a node's result is too large for a device's indices. */
void fr_host_limit_elements(fr_host *h, const fr_node *n);

/* ---- host_control.c */

void fr_host_branch(fr_host *h, const fr_node *n);
void fr_host_loop(fr_host *h, const fr_node *n);

#endif
