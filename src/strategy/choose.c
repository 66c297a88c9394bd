#include "strategy/choose.h"

#include <string.h>

static double cost_of(const fr_target *t, const fr_strategy *s, const fr_node *n) {
    return s->op == n->op ? s->cost(t, n) : FR_DOES_NOT_APPLY;
}

const fr_strategy *fr_choose_strategy(const fr_target *t, const fr_node *n) {
    const fr_strategy *best = NULL;
    double least = 0;
    for (const fr_strategy *const *s = t->strategies; *s; s++) {
        double cost = cost_of(t, *s, n);
        if (cost < 0 || (best && cost >= least)) continue;
        best = *s;
        least = cost;
    }
    return best;
}

static fr_question pose(fr_arena *arena, const fr_target *t, const fr_node *n) {
    fr_question q = {t, n, fr_workload_of(arena, n)};
    for (const fr_strategy *const *s = t->strategies; *s; s++) {
        fr_option option = {*s, cost_of(t, *s, n)};
        if (option.cost < 0) continue;
        FR_PUSH(arena, q.options, option);
        fr_option *place = &q.options.at[q.options.count - 1];
        for (; place > q.options.at && place[-1].cost > option.cost; place--) *place = place[-1];
        *place = option;
    }
    return q;
}

const fr_strategy *fr_chosen_strategy(const fr_question *q, const fr_choice *choice) {
    FR_EACH (option, q->options)
        if (!choice->strategy || strcmp(option->strategy->name, choice->strategy) == 0)
            return option->strategy;
    return NULL;
}

static void lower_as_advised(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_question q = pose(b->arena, t, n);
    const fr_choice *choice = t->adviser.advise ? t->adviser.advise(t->adviser.context, &q) : NULL;
    const fr_strategy *advised = choice ? fr_chosen_strategy(&q, choice) : NULL;
    fr_answer answer = {advised ? advised : q.options.at[0].strategy, {b->arena}, advised != NULL};
    if (advised) answer.knobs.wanted = choice->settings;
    fr_target with_knobs = *t;
    with_knobs.knobs = &answer.knobs;
    answer.strategy->lower(&with_knobs, b, n, out);
    if (t->observer.observe && !fr_failed(b)) t->observer.observe(t->observer.context, &q, &answer);
}

void fr_lower_node(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_strategy *cheapest = fr_choose_strategy(t, n);
    if (!cheapest && n->op->expand) n->op->expand(b, n, out);
    if (!cheapest || !cheapest->lower) return;
    if (t->adviser.advise || t->observer.observe)
        lower_as_advised(t, b, n, out);
    else
        cheapest->lower(t, b, n, out);
}
