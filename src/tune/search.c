#include "tune/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    STARTS = 3,              /* the best candidates of a space, from which new ones are sought */
    CLIMBS = 2,              /* the most knobs that are turned from one of those */
    TRIALS_TO_WIN = 2,       /* since the best of many single trials is mostly the luckiest */
    MOST_TRIALS = 16,        /* of one candidate */
    KERNELS_IN_OVERHEAD = 12 /* what a trial costs in itself, for its weights and its timing */
};

static const double least_gain = 0.003;

/* The surrogate takes gains to be as likely as losses, but near a good default most of what it does
 * not know is loss. So only this share of its doubt counts as hope. */
static const double optimism = 0.8;

/* ---- Judging by the trials. */

/* The candidate whose change, with that many deviations added, is least and is a gain. */
static fr_candidate *best_at(const fr_space *space, double deviations, int fewest, int most) {
    fr_candidate *best = NULL;
    double least = -least_gain;
    FR_EACH (c, space->candidates) {
        fr_belief belief = fr_measured(*c);
        double bound = belief.mean + deviations * belief.deviation;
        if ((*c)->fault || (*c)->trials < fewest || (*c)->trials > most || bound >= least) continue;
        best = *c;
        least = bound;
    }
    return best;
}

/* A winner from other sizes or another model stands until it has had its trials here. */
fr_candidate *fr_winner(const fr_space *space) {
    fr_candidate *winner = best_at(space, 1, TRIALS_TO_WIN, INT32_MAX), *old = space->recorded;
    return !winner && old && !old->fault && old->trials < TRIALS_TO_WIN ? old : winner;
}

/* The candidate that may well be the best, and is not yet known to be. */
static fr_candidate *contender(const fr_space *space) {
    fr_candidate *old = space->recorded, *leader = best_at(space, 1, 1, INT32_MAX);
    if (old && !old->fault && old->trials < TRIALS_TO_WIN) return old;
    if (leader && leader->trials < TRIALS_TO_WIN) return leader;
    fr_candidate *hope = best_at(space, -1.5, 1, MOST_TRIALS - 1);
    if (!hope || !leader) return hope;
    fr_belief belief = fr_measured(hope);
    return belief.mean - belief.deviation < fr_measured(leader).mean ? hope : NULL;
}

/* ---- Finding new candidates, by their expected improvement. */

typedef struct scout {
    fr_arena *arena;
    const fr_surrogate *surrogate;
    const fr_space *space;
    double to_beat;
    fr_choice best; /* of those that are new */
    double improvement;
} scout;

static double expected_improvement(const scout *s, const fr_candidate *c) {
    fr_belief belief = fr_surrogate_predict(s->surrogate, s->space, c);
    belief.deviation *= optimism;
    if (belief.deviation <= 0) return 0;
    double z = (s->to_beat - belief.mean) / belief.deviation;
    return belief.deviation * (z * erfc(-z / M_SQRT2) / 2 + exp(-z * z / 2) / sqrt(2 * M_PI));
}

static double consider(scout *s, const fr_candidate *c) {
    double improvement = expected_improvement(s, c);
    if (improvement <= s->improvement) return improvement;
    fr_choice choice = {c->option->strategy->name, fr_changed_settings(s->arena, &c->knobs)};
    const fr_candidate *known =
        fr_map_find(&s->space->by_name, fr_choice_name(s->arena, choice.strategy, choice.settings));
    if (known && known->proposed) return improvement;
    s->best = choice;
    s->improvement = improvement;
    return improvement;
}

/* Tries every turn of one knob, and makes the best. */
static void climb(scout *s, fr_candidate *c) {
    fr_asked_knob *turned = NULL;
    int64_t best = 0;
    double most = -1;
    FR_EACH (knob, c->knobs.asked) {
        int64_t before = knob->value;
        FR_EACH (value, knob->choices) {
            knob->value = *value;
            double improvement = *value == before ? -1 : consider(s, c);
            if (improvement <= most) continue;
            turned = knob;
            best = *value;
            most = improvement;
        }
        knob->value = before;
    }
    if (turned) turned->value = best;
}

static void search_from(scout *s, const fr_candidate *start) {
    fr_candidate c = *start;
    size_t bytes = (size_t)c.knobs.asked.count * sizeof *c.knobs.asked.at;
    if (bytes) c.knobs.asked.at = fr_copy(s->arena, c.knobs.asked.at, bytes);
    consider(s, &c);
    for (int i = 0; i < CLIMBS; i++) climb(s, &c);
}

typedef struct ranked {
    double rank;
    fr_space *space;
    fr_candidate *candidate;
} ranked;

typedef FR_LIST(ranked) ranking;

static int by_rank(const void *a, const void *b) {
    double x = ((const ranked *)a)->rank, y = ((const ranked *)b)->rank;
    return (x < y) - (x > y);
}

static void sort(ranking list) {
    if (list.count) qsort(list.at, (size_t)list.count, sizeof *list.at, by_rank);
}

/* From each strategy's own default, and from the best that have been tried. */
static void survey_space(scout *s) {
    ranking tried = {0};
    FR_EACH (c, s->space->candidates) {
        if (!(*c)->trials || (*c)->fault) continue;
        double change = fr_surrogate_predict(s->surrogate, s->space, *c).mean;
        s->to_beat = fmin(s->to_beat, change);
        FR_PUSH(s->arena, tried, (ranked){-change, NULL, *c});
    }
    sort(tried);
    for (int i = 0; i < tried.count && i < STARTS; i++) search_from(s, tried.at[i].candidate);
    FR_EACH (c, s->space->candidates)
        if ((*c)->choice.settings.count == 0) search_from(s, *c);
}

/* Turning one knob can change what later ones offer, so a choice may come to an old candidate. */
static ranked novelty(fr_arena *arena, const fr_spaces *spaces, const fr_surrogate *surrogate,
                      fr_space *space) {
    enum { ATTEMPTS = 8 };
    for (int attempt = 0; attempt < ATTEMPTS && space->tunable && space->seconds > 0; attempt++) {
        scout s = {arena, surrogate, space};
        survey_space(&s);
        fr_candidate *c = s.best.strategy ? fr_candidate_for(spaces, space, &s.best) : NULL;
        if (!c) break;
        if (!c->proposed) return (ranked){s.improvement * space->seconds, space, c};
    }
    return (ranked){0};
}

/* ---- Plans. */

static bool is_free(fr_plan plan, const fr_space *space) {
    FR_EACH (relative, space->relatives)
        if (plan[(*relative)->number]) return false;
    return !plan[space->number];
}

static void add_contenders(fr_arena *arena, const fr_spaces *spaces, fr_plan plan) {
    ranking doubts = {0};
    FR_EACH (space, spaces->all) {
        fr_candidate *c = (*space)->seconds > 0 ? contender(*space) : NULL;
        if (!c) continue;
        FR_PUSH(arena, doubts, (ranked){fr_measured(c).deviation * (*space)->seconds, *space, c});
    }
    sort(doubts);
    FR_EACH (doubt, doubts)
        if (is_free(plan, doubt->space)) plan[doubt->space->number] = doubt->candidate;
}

fr_plan fr_plan_confirming(fr_arena *arena, const fr_spaces *spaces) {
    fr_plan plan = fr_new_plan(arena, spaces);
    add_contenders(arena, spaces, plan);
    return fr_plan_size(spaces, plan) ? plan : NULL;
}

/* A new kernel is built only if it raises what the trial promises for each second that it takes. */
fr_plan fr_plan_exploring(fr_arena *arena, const fr_spaces *spaces, fr_surrogate *surrogate) {
    fr_surrogate_fit(surrogate);
    ranking news = {0};
    FR_EACH (space, spaces->all) {
        ranked next = novelty(arena, spaces, surrogate, *space);
        if (next.candidate) FR_PUSH(arena, news, next);
    }
    if (news.count == 0) return NULL;
    sort(news);
    fr_plan plan = fr_new_plan(arena, spaces);
    double promise = 0;
    int kernels = KERNELS_IN_OVERHEAD;
    FR_EACH (next, news) {
        if (next->rank * kernels < promise || !is_free(plan, next->space)) continue;
        plan[next->space->number] = next->candidate;
        next->candidate->proposed = true;
        promise += next->rank;
        kernels++;
    }
    add_contenders(arena, spaces, plan);
    return plan;
}
