/* The schedule: what a run does, in order, as typed steps over buffers. It is made from a fused
 * graph. Memory is planned on it, and the host program is printed from it.
 *
 *   %a = kernel matmul(%x, %w)          b0 = allocate 64*n in slot 0
 *   %r = max %a, 0                      call 0: k0(input0, weight0) -> b0
 *   %s = kernel matmul(%r, %v)    =>    output0 = allocate [n, 16]
 *   %y = add %s, %r                     call 1: k1(b0, weight1, b0) -> output0
 *
 * Sizes and offsets are those of ir/dim.h, so one schedule serves inputs of every size. */
#ifndef FR_CODEGEN_SCHEDULE_SCHEDULE_H
#define FR_CODEGEN_SCHEDULE_SCHEDULE_H

#include "codegen/loops/kernel_source.h"
#include "codegen/schedule/facts.h"
#include "strategy/target.h"

/* Buffers and weights on a device start on a whole line of its cache. */
enum { FR_DEVICE_ALIGNMENT = 128 };

/* ---- Memory. */

/* Memory that temporaries use one after another. It is as large as the largest of them. */
typedef struct fr_slot {
    int number;    /* among the workspace's slots, or among the growing ones */
    bool grows;    /* it lies outside the workspace, and gets memory when a run reaches it */
    fr_dims sizes; /* in bytes: those of its buffers that may be the largest */
} fr_slot;

typedef enum fr_buffer_kind {
    FR_BUFFER_INPUT,
    FR_BUFFER_OUTPUT,
    FR_BUFFER_WEIGHT,
    FR_BUFFER_TEMPORARY,
    FR_BUFFER_SIZES, /* a small integer tensor, which the host computes where it is used */
    FR_BUFFER_SEED   /* the run's seed for random numbers */
} fr_buffer_kind;

typedef struct fr_buffer {
    fr_buffer_kind kind;
    int number; /* among the inputs, the outputs, the temporaries or its processor's weights */
    bool on_device;

    fr_dims
        sizes; /* an output's shape as runtime/abi.h has it, or the elements of FR_BUFFER_SIZES */
    fr_dtype dtype; /* of those elements */

    /* The dying operand that a temporary overwrites; or the input whose memory the caller may give
     * an output, if their sizes are equal. Otherwise NULL. */
    const struct fr_buffer *takes_over;

    /* The rest is for a temporary. */
    fr_dim bytes;
    bool on_demand;         /* its size, or whether a run needs it at all, is not known on entry */
    struct fr_buffer *twin; /* a loop's body reads one of a pair while it writes the other */
    const fr_slot *slot;
} fr_buffer;

typedef FR_LIST(fr_buffer *) fr_buffers;

typedef struct fr_location {
    fr_buffer *buffer; /* NULL for an operand that is absent */
    fr_dim offset;     /* in bytes; NULL for 0 */
} fr_location;

typedef FR_LIST(fr_location) fr_locations;

/* An integer that the host needs: a size or, if that is NULL, an element in its memory. */
typedef struct fr_host_integer {
    fr_dim size;
    fr_location element;
    fr_dtype dtype;
} fr_host_integer;

/* ---- Steps. */

typedef enum fr_step_kind {
    FR_STEP_ALLOCATE,
    FR_STEP_CALL,
    FR_STEP_CUSTOM,
    FR_STEP_COPY,
    FR_STEP_CHECK,
    FR_STEP_ASSIGN,
    FR_STEP_BRANCH,
    FR_STEP_LOOP
} fr_step_kind;

typedef FR_LIST(struct fr_step *) fr_steps;

/* Gives an output or a temporary its address. Its contents are undefined, but for `kept_rows`. */
typedef struct fr_allocate_step {
    fr_buffer *buffer;
    fr_dim bytes; /* NULL for an output, which has its shape */
    /* If not NULL, `bytes` is one row's. The buffer keeps this many, and has room for one more. */
    fr_dim kept_rows;
    /* If not NULL, a loop's counter. While that is odd, the buffer gets the memory of its twin. */
    fr_dim iteration;
} fr_allocate_step;

/* Runs a kernel on the host, or queues one on the device. */
typedef struct fr_call_step {
    int number; /* of its facts */
    int kernel; /* among its processor's */
    bool on_device;
    fr_locations arguments;
    int destination; /* the argument that gets the result of its group, or -1 */
    fr_dims sizes;
    fr_dim groups;     /* on a device: the work-groups in its grid */
    const char *fault; /* the message for an index out of range; NULL if there can be none */
    /* Operands whose memory the destination could share, if nothing reads them later. */
    fr_buffers overwritable;
} fr_call_step;

/* Calls the function of a custom node (ops/custom.h). A result that has a size of the node's own is
 * not allocated before: the call binds that size, and grows the result's slot. */
typedef struct fr_function_step {
    int number; /* of its facts */
    const fr_node *node;
    fr_locations operands, results;
} fr_function_step;

/* Copies between the host and the device. If `to` is an input or an output on the device, the
 * runtime does so only unless the caller has it there; and `from` may be that very output. */
typedef struct fr_copy_step {
    int number; /* of its facts; -1 for an upload of sizes, which profiles leave out */
    fr_location to, from;
    fr_dim bytes;
} fr_copy_step;

/* Ends the run with the status, unless the condition holds. */
typedef struct fr_check_step {
    fr_check condition;
    fr_status status;
} fr_check_step;

typedef struct fr_assignment {
    fr_dim symbol;
    fr_host_integer value;
} fr_assignment;

/* Late symbols take their values all at once, since a new value may be in terms of the old ones. */
typedef FR_LIST(fr_assignment) fr_assignments;

typedef struct fr_branch_step {
    fr_host_integer condition;
    fr_steps arms[2]; /* for true, and for false */
} fr_branch_step;

/* Counts `index` up from 0. The body runs if `first`, and again while `again`, up to the limit. */
typedef struct fr_loop_step {
    fr_dim index, limit; /* the limit may be NULL */
    fr_host_integer first, again;
    fr_steps body;
    /* After the body, and after `again` is read: the carried values get their new sizes, and each
     * of their buffers takes the address of its twin. */
    fr_assignments updates;
    fr_buffers carried;
} fr_loop_step;

typedef struct fr_step {
    fr_step_kind kind;
    union {
        fr_allocate_step allocate;
        fr_call_step call;
        fr_function_step custom;
        fr_copy_step copy;
        fr_check_step check;
        fr_assignments assign;
        fr_branch_step branch;
        fr_loop_step loop;
    };
} fr_step;

/* ---- The whole. */

/* A constant, and where the program expects it. Offsets rise, in multiples of FR_ALIGNMENT. */
typedef struct fr_weight {
    fr_val value;
    int64_t offset;
} fr_weight;

typedef FR_LIST(fr_weight) fr_weights;
typedef FR_LIST(fr_slot *) fr_slots;

/* What the schedule needs of the host, or of the device. */
typedef struct fr_processor {
    fr_kernel_sources kernels; /* no two are equal; the parts that they share come last */
    fr_weights weights;        /* a constant that both use is among those of both */
    int64_t weight_bytes;
    fr_slots workspace, growing;
} fr_processor;

typedef struct fr_schedule {
    const fr_graph *graph; /* for its inputs, and the checks that come before any step */
    int symbol_count;      /* the graph's own; the counters of kernels' loops come after them */
    fr_steps steps;
    fr_buffers temporaries, outputs;
    fr_buffers device_inputs;     /* those that the host does not read */
    FR_LIST(fr_step_facts) facts; /* of the calls and copies, numbered as a profile sees them */
    fr_processor host, device;
} fr_schedule;

/* Fuses a graph that has been through the pipeline, orders the work and plans its memory. The
 * schedule lives in the graph's arena. */
fr_status fr_make_schedule(fr_graph *g, const fr_target *target, fr_schedule *schedule,
                           fr_error *err);

/* Whether the sizes follow from those of the inputs. */
bool fr_known_on_entry(int count, const fr_dim *sizes);

#endif
