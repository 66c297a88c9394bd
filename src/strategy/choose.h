/* Chooses the strategy and the knob settings for a heavy node: an adviser's choice if there is one,
 * then a tuning record's, and otherwise the strategy with the lowest estimated cost.
 *
 * Where several strategies apply, their names are appended to the workload's text. Nodes with the
 * same text thus have the same options, even though Winograd's limits depend on a node's depth in
 * its model.
 *
 * Some strategies only rewrite their node into one that needs a choice of its own: `pointwise` and
 * `recurrent` each make a matmul, which is a separate workload. */
#ifndef FR_STRATEGY_CHOOSE_H
#define FR_STRATEGY_CHOOSE_H

#include "strategy/knob.h"
#include "strategy/workload.h"

typedef struct fr_tuning fr_tuning; /* strategy/tuning.h */

/* A way to run a workload. Zeroed, it is the default. */
typedef struct fr_choice {
    const char *strategy; /* NULL: the cheapest */
    fr_settings settings; /* knobs that are not listed keep their defaults */
} fr_choice;

typedef struct fr_option {
    const fr_strategy *strategy;
    double cost;
} fr_option;

/* A node that is about to be lowered, with the options for it. All but `builder` lasts as long as
 * the graph and the target. */
typedef struct fr_question {
    fr_lowering lowering;
    fr_builder *builder; /* valid only during the call that gets the question */
    const fr_node *node;
    const char *target_key; /* from fr_target_key */
    fr_workload workload;
    FR_LIST(fr_option) options; /* the strategies that apply, cheapest first; at least one */
} fr_question;

/* How a node was lowered. */
typedef struct fr_answer {
    const fr_strategy *strategy;
    fr_knobs knobs;
    bool advised; /* the choice was an adviser's or a record's */
} fr_answer;

/* Called before a strategy lowers a node. Returns the choice to take, or NULL to make none. */
typedef struct fr_adviser {
    const fr_choice *(*advise)(void *context, const fr_question *q);
    void *context;
} fr_adviser;

/* Called after a strategy has lowered a node. */
typedef struct fr_observer {
    void (*observe)(void *context, const fr_question *q, const fr_answer *answer);
    void *context;
} fr_observer;

/* What may override or watch the choices of one compile. Any member may be zero. */
typedef struct fr_choice_hooks {
    fr_adviser adviser;
    fr_tuning *tuning;
    fr_observer observer;
} fr_choice_hooks;

/* The strategy that a choice names, or NULL if that does not apply. */
const fr_strategy *fr_chosen_strategy(const fr_question *q, const fr_choice *choice);

/* Lowers the node by a strategy, or else expands it. A choice that names a strategy which does not
 * apply is ignored, so no hook can overrule the precision policy. */
void fr_lower_node(const fr_lowering *l, const fr_choice_hooks *hooks, fr_builder *b,
                   const fr_node *n, fr_val *out);

/* A dry run: lowers the question's node with this choice and discards the nodes that result, to
 * learn which knobs the strategy asks for. `g` is the node's graph. */
fr_status fr_dry_run(const fr_question *q, fr_graph *g, const fr_choice *choice, fr_answer *answer,
                     fr_error *err);

#endif
