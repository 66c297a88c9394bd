#include "strategy/target.h"

const fr_strategy *fr_choose_strategy(const fr_target *t, const fr_node *n) {
    const fr_strategy *best = NULL;
    double least = 0;
    for (const fr_strategy *const *s = t->strategies; *s; s++) {
        double cost = (*s)->op == n->op ? (*s)->cost(t, n) : FR_DOES_NOT_APPLY;
        if (cost < 0 || (best && cost >= least)) continue;
        best = *s;
        least = cost;
    }
    return best;
}
