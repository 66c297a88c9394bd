#include "strategy/choose.h"

#include <string.h>

#include "strategy/device.h"
#include "strategy/tuning.h"

static const fr_strategy *const *strategies_of(const fr_lowering *l) {
    return l->device ? l->device->strategies : l->target->strategies;
}

static double cost_of(const fr_lowering *l, const fr_strategy *s, const fr_node *n) {
    return s->op == n->op ? s->cost(l, n) : FR_DOES_NOT_APPLY;
}

const fr_strategy *fr_choose_strategy(const fr_lowering *l, const fr_node *n) {
    const fr_strategy *best = NULL;
    double best_cost = 0;
    for (const fr_strategy *const *s = strategies_of(l); *s; s++) {
        double cost = cost_of(l, *s, n);
        if (cost < 0 || (best && cost >= best_cost)) continue;
        best = *s;
        best_cost = cost;
    }
    return best;
}

/* Keeps the options sorted by cost, and equal costs in the table's order. */
static void add_option(fr_question *q, fr_option option) {
    FR_PUSH(q->builder->arena, q->options, option);
    fr_option *place = &q->options.at[q->options.count - 1];
    for (; place > q->options.at && place[-1].cost > option.cost; place--) *place = place[-1];
    *place = option;
}

static fr_question question_about(const fr_lowering *l, fr_builder *b, const fr_node *n) {
    fr_question q = {*l, b, n, fr_target_key(b->arena, l->target, l->device != NULL),
                     fr_workload_of(b->arena, n)};
    fr_text names = fr_text_in(b->arena);
    int listed = 0;
    for (const fr_strategy *const *s = strategies_of(l); *s; s++) {
        double cost = cost_of(l, *s, n);
        if (cost < 0) continue;
        add_option(&q, (fr_option){*s, cost});
        if ((*s)->is_unlisted) continue;
        fr_printf(&names, " %s", (*s)->name);
        listed++;
    }
    if (listed > 1)
        q.workload.text = fr_format(b->arena, "%s among%s", q.workload.text, names.data);
    return q;
}

const fr_strategy *fr_chosen_strategy(const fr_question *q, const fr_choice *choice) {
    FR_EACH (option, q->options)
        if (!choice->strategy || strcmp(option->strategy->name, choice->strategy) == 0)
            return option->strategy;
    return NULL;
}

/* `choice` may be NULL. */
static fr_answer lower_by_choice(const fr_question *q, fr_builder *b, const fr_choice *choice,
                                 fr_val *out) {
    const fr_strategy *advised = choice ? fr_chosen_strategy(q, choice) : NULL;
    const fr_strategy *cheapest = q->options.at[0].strategy;
    fr_answer answer = {advised ? advised : cheapest, {b->arena}, advised != NULL};
    if (advised) answer.knobs.wanted = choice->settings;
    fr_lowering l = q->lowering;
    l.knobs = &answer.knobs;
    answer.strategy->lower(&l, b, q->node, out);
    return answer;
}

static const fr_choice *advice_on(const fr_choice_hooks *hooks, const fr_question *q) {
    fr_adviser adviser = hooks->adviser;
    const fr_choice *choice = adviser.advise ? adviser.advise(adviser.context, q) : NULL;
    return !choice && hooks->tuning ? fr_tuned_choice(hooks->tuning, q) : choice;
}

void fr_lower_node(const fr_lowering *l, const fr_choice_hooks *hooks, fr_builder *b,
                   const fr_node *n, fr_val *out) {
    const fr_strategy *cheapest = fr_choose_strategy(l, n);
    if (!cheapest && n->op->expand) n->op->expand(b, n, out);
    if (!cheapest || !cheapest->lower) return;
    fr_observer observer = hooks->observer;
    if (!hooks->tuning && !hooks->adviser.advise && !observer.observe) {
        cheapest->lower(l, b, n, out); /* no one needs the workload's text, so skip printing it */
        return;
    }
    fr_question q = question_about(l, b, n);
    if (q.options.count == 0) return;
    fr_answer answer = lower_by_choice(&q, b, advice_on(hooks, &q), out);
    if (observer.observe && !fr_failed(b)) observer.observe(observer.context, &q, &answer);
}

fr_status fr_dry_run(const fr_question *q, fr_graph *g, const fr_choice *choice, fr_answer *answer,
                     fr_error *err) {
    const fr_node *n = q->node;
    fr_arena *scratch = fr_arena_child(g->arena);
    fr_builder *b = fr_builder_new(g, scratch, err);
    fr_open_block(b); /* no node owns this block, so its contents never join the graph */
    /* Later passes may have rewritten the node's operands, and so changed its options. */
    fr_question current = question_about(&q->lowering, b, n);
    bool has_options = current.options.count > 0;
    if (has_options)
        *answer = lower_by_choice(&current, b, choice, FR_NEW(scratch, fr_val, n->n_out));
    fr_close_block(b);
    fr_status status = has_options
                           ? b->status
                           : fr_fail(err, FR_E_INTERNAL, "no strategy lowers this %s", n->op->name);
    fr_arena_release(scratch);
    return status;
}
