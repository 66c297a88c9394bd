/* What a target offers: a description of the machine, and a table of ways to run heavy operators.
 */
#ifndef FR_STRATEGY_TARGET_H
#define FR_STRATEGY_TARGET_H

#include "ir/builder.h"

typedef struct fr_target fr_target;
typedef struct fr_device_target fr_device_target;
typedef struct fr_knobs fr_knobs;       /* strategy/knob.h */
typedef struct fr_tuning fr_tuning;     /* strategy/tuning.h */
typedef struct fr_choice fr_choice;     /* strategy/choose.h */
typedef struct fr_question fr_question; /* likewise */
typedef struct fr_answer fr_answer;     /* likewise */

#define FR_DOES_NOT_APPLY (-1.0)

/* One way to run an operator. */
typedef struct fr_strategy {
    const char *name;
    const fr_op *op;
    /* An estimate in cycles, or FR_DOES_NOT_APPLY. */
    double (*cost)(const fr_target *t, const fr_node *n);
    /* Builds the node's results from kernel nodes (strategy/kernel.h) and ordinary ones. NULL
     * leaves the node to the loop generator, and is only for an operator's sole strategy. */
    void (*lower)(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out);
} fr_strategy;

/* Asked about each node that a strategy will lower. NULL leaves it to the records, and then
 * to the estimates. */
typedef struct fr_adviser {
    const fr_choice *(*advise)(void *context, const fr_question *q);
    void *context;
} fr_adviser;

/* Told of each such node afterwards. */
typedef struct fr_observer {
    void (*observe)(void *context, const fr_question *q, const fr_answer *answer);
    void *context;
} fr_observer;

struct fr_target {
    const char *name;         /* "x86-64-v3"; for `native`, the name that it resolved to */
    const char *architecture; /* "x86_64", "aarch64", or "" for whatever the compiler builds for */
    const char *features;     /* what the CPU must have, as in runtime/os/cpu.h: "avx2 fma f16c" */
    const char *flags;        /* for the C compiler, separated by spaces */
    const char *prelude;      /* the start of every generated source */
    int lanes;                /* of float32 in a vector */
    int registers;            /* vector registers */
    int tile_vectors;         /* if not 0, the most vectors in a row of a register tile */
    int cache_bytes;          /* what one core can count on, at its second level */
    bool winograd;            /* whether strategies may use Winograd's convolution */
    int layers_after; /* the convolutions that follow the node at hand, and magnify its error */
    const fr_strategy *const *strategies; /* ends with NULL */
    const fr_device_target *device;       /* NULL if all runs on the CPU */
    fr_tuning *tuning;                    /* NULL without records */
    fr_adviser adviser;                   /* may be empty */
    fr_observer observer;                 /* likewise */
    fr_knobs *knobs;                      /* of the lowering at hand; NULL gives the defaults */
};

/* The cheapest of the target's ways to run the node, or NULL if it has none. */
const fr_strategy *fr_choose_strategy(const fr_target *t, const fr_node *n);

#endif
