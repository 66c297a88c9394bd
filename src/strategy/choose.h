/* Choosing how a heavy node is run: by the estimates, unless an adviser or a record knows better.
 *
 * Where several strategies apply, their names end the workload's text. So nodes with one text have
 * the same to choose from, although the accuracy rule goes by a node's depth in its model.
 *
 * Some strategies only rewrite their node, and leave another to be chosen for: `pointwise` and
 * `recurrent` each make a matmul, which is a workload of its own. */
#ifndef FR_STRATEGY_CHOOSE_H
#define FR_STRATEGY_CHOOSE_H

#include "strategy/knob.h"
#include "strategy/workload.h"

/* A way to run a workload. Zeroed, it is the default. */
struct fr_choice {
    const char *strategy; /* NULL: the one of least cost */
    fr_settings settings; /* the other knobs keep what they prefer */
};

typedef struct fr_option {
    const fr_strategy *strategy;
    double cost;
} fr_option;

/* A node that is about to be lowered. It all lasts as long as the graph. */
struct fr_question {
    const fr_target *target; /* for this call only */
    fr_builder *builder;     /* likewise */
    const fr_node *node;
    fr_workload workload;
    FR_LIST(fr_option) options; /* the strategies that apply, cheapest first; at least one */
};

/* What was done with it. */
struct fr_answer {
    const fr_strategy *strategy;
    fr_knobs knobs;
    bool advised; /* the adviser's choice was taken, or a record's */
};

/* The strategy that a choice means, or NULL if that does not apply. */
const fr_strategy *fr_chosen_strategy(const fr_question *q, const fr_choice *choice);

/* Lowers the node by one of the target's strategies, or else expands it. A choice that names a
 * strategy which does not apply is ignored, so advice cannot overrule `winograd` or accuracy. */
void fr_lower_node(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out);

/* What lowering the node with this choice would give, without changing what the graph computes.
 * `t` is the target of the node's question, or a copy; its adviser and observer are not called. */
fr_status fr_rehearse(const fr_target *t, fr_graph *g, const fr_node *n, const fr_choice *choice,
                      fr_answer *answer, fr_error *err);

#endif
