/* A graph as C: the kernels, the host program that calls them, and the weights that they read. */
#ifndef FR_CODEGEN_PROGRAM_H
#define FR_CODEGEN_PROGRAM_H

#include "codegen/loops/kernel_source.h"
#include "strategy/target.h"

/* A constant, and where the program expects it. Offsets rise, in multiples of FR_ALIGNMENT. */
typedef struct fr_weight {
    fr_val value;
    int64_t offset;
} fr_weight;

typedef FR_LIST(fr_weight) fr_weights;

/* One call of a kernel or one copy, numbered as the profile hook sees it. */
typedef struct fr_step {
    int kernel; /* a device's are counted after the host's; -1 for a copy between the two */
    const char *implementation; /* a strategy's name, or "loop" */
    const char *operators;      /* what is fused in it: "conv add max" */
    const fr_origin *origin;    /* of its main node, or NULL */
    const char *result;         /* its type */
    double flops, bytes;        /* with guesses for dynamic sizes */
    const char *device;         /* where it runs: "cpu", or the device's name */

    fr_val value;                   /* that it computes or copies */
    fr_vals operands;               /* the buffers that it is given, besides its destination */
    FR_LIST(const fr_node *) nodes; /* all that is fused in it */
    const char *details;            /* as in fr_step_info; NULL until the driver adds them */
} fr_step;

/* An entry of the device's source. Its parameters are as in runtime/abi.h. */
typedef struct fr_device_kernel {
    const char *name;
    int threads; /* in a work-group, exactly */
} fr_device_kernel;

/* What a program has for its device. All is zero if the target has none. */
typedef struct fr_device_program {
    const fr_device_target *target;
    const char *source;                /* whole, with its prelude */
    FR_LIST(fr_device_kernel) kernels; /* as the host program numbers them; there may be none */
    fr_weights weights;                /* a constant that both sides use is among those of both */
    int64_t weight_bytes;
} fr_device_program;

/* A translation unit is the prelude followed by the host program or by any of the kernels. */
typedef struct fr_program {
    const char *prelude, *host;
    FR_LIST(fr_kernel_source) kernels;
    fr_weights weights;
    int64_t weight_bytes;
    const char *workspace; /* its size in bytes, as an expression */
    FR_LIST(fr_step) steps;

    const char *measure; /* the text of fr_measure: see host_measure.c */
    bool has_late_sizes; /* whether a run may ask for memory that fr_measure does not */
    int growing_buffers; /* how many it asks for besides the workspace */

    fr_device_program device;
} fr_program;

/* The host program with the offsets that its weights have now, which the caller may have moved. */
const char *fr_host_source(fr_arena *arena, const fr_program *program);

/* Whether the sizes follow from those of the inputs. */
bool fr_known_on_entry(int count, const fr_dim *sizes);

/* For a graph that has been through the pipeline. The program lives in the graph's arena. */
fr_status fr_generate(fr_graph *g, const fr_target *target, fr_program *program, fr_error *err);

#endif
