#include "strategy/choose.h"

#include <string.h>

#include "strategy/tuning.h"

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

static void add_option(fr_question *q, fr_option option) {
    FR_PUSH(q->builder->arena, q->options, option);
    fr_option *place = &q->options.at[q->options.count - 1];
    for (; place > q->options.at && place[-1].cost > option.cost; place--) *place = place[-1];
    *place = option;
}

static fr_question pose(const fr_target *t, fr_builder *b, const fr_node *n) {
    fr_question q = {t, b, n, fr_workload_of(b->arena, n)};
    fr_text names = fr_text_in(b->arena);
    for (const fr_strategy *const *s = t->strategies; *s; s++) {
        double cost = cost_of(t, *s, n);
        if (cost < 0) continue;
        add_option(&q, (fr_option){*s, cost});
        fr_printf(&names, " %s", (*s)->name);
    }
    if (q.options.count > 1)
        q.workload.text = fr_format(b->arena, "%s among%s", q.workload.text, names.data);
    return q;
}

const fr_strategy *fr_chosen_strategy(const fr_question *q, const fr_choice *choice) {
    FR_EACH (option, q->options)
        if (!choice->strategy || strcmp(option->strategy->name, choice->strategy) == 0)
            return option->strategy;
    return NULL;
}

static fr_answer answer_with(const fr_question *q, const fr_strategy *cheapest,
                             const fr_choice *choice, fr_val *out) {
    const fr_strategy *advised = choice ? fr_chosen_strategy(q, choice) : NULL;
    fr_answer answer = {advised ? advised : cheapest, {q->builder->arena}, advised != NULL};
    if (advised) answer.knobs.wanted = choice->settings;
    fr_target with_knobs = *q->target;
    with_knobs.knobs = &answer.knobs;
    answer.strategy->lower(&with_knobs, q->builder, q->node, out);
    return answer;
}

static const fr_choice *advice_on(const fr_question *q) {
    const fr_target *t = q->target;
    const fr_choice *choice = t->adviser.advise ? t->adviser.advise(t->adviser.context, q) : NULL;
    return !choice && t->tuning ? fr_tuned_choice(t->tuning, q) : choice;
}

void fr_lower_node(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_strategy *cheapest = fr_choose_strategy(t, n);
    if (!cheapest && n->op->expand) n->op->expand(b, n, out);
    if (!cheapest || !cheapest->lower) return;
    if (!t->tuning && !t->adviser.advise && !t->observer.observe) {
        cheapest->lower(t, b, n, out); /* which spares describing the workload */
        return;
    }
    fr_question q = pose(t, b, n);
    fr_answer answer = answer_with(&q, cheapest, advice_on(&q), out);
    if (t->observer.observe && !fr_failed(b)) t->observer.observe(t->observer.context, &q, &answer);
}

fr_status fr_rehearse(const fr_target *t, fr_graph *g, const fr_node *n, const fr_choice *choice,
                      fr_answer *answer, fr_error *err) {
    const fr_strategy *cheapest = fr_choose_strategy(t, n);
    if (!cheapest || !cheapest->lower)
        return fr_fail(err, FR_E_INTERNAL, "no strategy lowers this %s", n->op->name);
    fr_arena *scratch = fr_arena_child(g->arena);
    fr_builder *b = fr_builder_new(g, scratch, err);
    fr_open_block(b); /* which no node takes */
    fr_question q = pose(t, b, n);
    *answer = answer_with(&q, cheapest, choice, FR_NEW(scratch, fr_val, n->n_out));
    fr_close_block(b);
    fr_status status = b->status;
    fr_arena_release(scratch);
    return status;
}
