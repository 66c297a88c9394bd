/* A strategy is one way to run a heavy operator, such as Winograd's for a convolution. It estimates
 * its cost for a node, and lowers the node to kernels. */
#ifndef FR_STRATEGY_STRATEGY_H
#define FR_STRATEGY_STRATEGY_H

#include "strategy/precision.h"
#include "strategy/target.h"

typedef struct fr_knobs fr_knobs; /* strategy/knob.h */

/* What makes the rounding of a convolution matter (passes/conv_risks.h). */
typedef struct fr_conv_risks {
    /* The most convolutions on a path from the node to an output. Each magnifies the node's
     * rounding error. */
    int convs_after;
    /* No learnt filter has mixed its input, which may hold holes, or marks such as -9999 or NaN. */
    bool raw_input;
    /* Its weights count or mask, so a result that should be whole, or 0, must be so exactly. */
    bool counts;
} fr_conv_risks;

/* The context in which one node is lowered. */
typedef struct fr_lowering {
    const fr_target *target;
    fr_precision precision;
    const fr_device_target *device; /* the target's device if the node runs there, or else NULL */
    fr_conv_risks risks;
    fr_knobs *knobs;          /* NULL gives every knob its default */
    bool is_wanted_in_planes; /* the node is a convolution, whose users take it channels-first */
} fr_lowering;

#define FR_DOES_NOT_APPLY (-1.0)

struct fr_strategy {
    const char *name;
    const fr_op *op;
    /* An estimate in cycles, or FR_DOES_NOT_APPLY. */
    double (*cost)(const fr_lowering *l, const fr_node *n);
    /* Builds the node's results from kernel nodes (strategy/kernel.h) and ordinary ones. NULL
     * leaves the node to the loop generator, and is only for an operator's sole strategy. */
    void (*lower)(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out);
    /* Left out of a workload's `among`. A strategy that joins an operator of an earlier release
     * must be, or the records that users have for that operator would no longer match. */
    bool is_unlisted;
};

/* The strategy with the lowest cost for the node, or NULL if none applies. */
const fr_strategy *fr_choose_strategy(const fr_lowering *l, const fr_node *n);

#endif
