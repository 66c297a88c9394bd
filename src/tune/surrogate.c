/* Bayesian linear regression on hashed features.
 *
 * A feature is one way in which a candidate differs from its default ("rows is 4", "block is at
 * least two steps up") within one scope: all spaces of the operator, those of the strategy, those
 * with a size in common, or this space alone. The default has no features, so its change is 0.
 *
 * The first member of an ensemble is the posterior's mean. The others start from random weights and
 * fit timings with noise added, which makes them samples of the posterior (Osband, Aslanides and
 * Cassirer's randomised priors): their spread is the uncertainty. All are fitted at once, by
 * coordinate ascent on the dual problem. */
#include "tune/surrogate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MEMBERS = 16, SLOTS = 1 << 17, MOST_FEATURES = 256, SWEEPS = 60, FARTHEST_STEP = 3 };

/* Two stand-ins for the defaults being good, until the trials say how good. */
static const double cost_of_a_change = 0.01, trust_in_estimates = 0.5;

/* Weights start with a deviation of 1, so a feature's value is the change that it may well make. */
static const float shared_effect = 0.011f, own_effect = 0.014f;

typedef struct ensemble {
    float of[MEMBERS];
} ensemble;

typedef struct feature {
    uint32_t slot;
    float value;
} feature;

typedef struct description {
    double prior;
    int count;
    feature at[MOST_FEATURES];
} description;

typedef struct example {
    const fr_candidate *candidate;
    description features;
    ensemble jitter, dual;
} example;

/* The binary logarithms of a product's sizes, or of what is nearest to them in another kernel. */
typedef struct profile {
    int64_t rows, columns, depth;
} profile;

struct fr_surrogate {
    fr_arena *arena;
    const fr_spaces *spaces;
    profile *profiles; /* by space */
    ensemble *weights; /* by slot */
    FR_LIST(example *) examples;
    fr_map known; /* the candidates that are examples */
};

/* ---- Features. */

static uint64_t mix(uint64_t hash, int64_t value) {
    hash = (hash ^ (uint64_t)value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    while (*text) hash = mix(hash, *text++);
    return mix(hash, -1);
}

static void add(description *d, uint64_t hash, float value) {
    if (d->count < MOST_FEATURES) d->at[d->count++] = (feature){mix(hash, 0) % SLOTS, value};
}

static int steps_from_preferred(const fr_asked_knob *knob) {
    int steps = 0;
    FR_EACH (choice, knob->choices) steps += (*choice < knob->value) - (*choice < knob->preferred);
    return steps;
}

static uint64_t setting_hash(uint64_t scope, const fr_asked_knob *knob) {
    return mix(mix_text(scope, knob->name), knob->value);
}

/* Neighbouring values share the features of their distance, and so are expected to be alike. */
static void add_knobs(description *d, uint64_t scope, const fr_knobs *knobs, float effect) {
    FR_EACH (knob, knobs->asked) {
        int steps = steps_from_preferred(knob);
        if (steps) add(d, setting_hash(scope, knob), effect);
        uint64_t way = mix_text(mix_text(scope, knob->name), steps > 0 ? "up" : "down");
        for (int step = 1; step <= abs(steps) && step <= FARTHEST_STEP; step++)
            add(d, mix(way, step), effect);
    }
}

static void add_pairs(description *d, uint64_t scope, const fr_knobs *knobs, float effect) {
    FR_EACH (a, knobs->asked)
        for (const fr_asked_knob *b = knobs->asked.at; a->value != a->preferred && b < a; b++)
            if (b->value != b->preferred) add(d, setting_hash(setting_hash(scope, a), b), effect);
}

static void add_priors(description *d, const fr_option *usual, const fr_candidate *c) {
    double estimate = usual->cost > 0 ? log(c->option->cost / usual->cost) : 0;
    int changes = 0;
    FR_EACH (knob, c->knobs.asked) {
        int steps = abs(steps_from_preferred(knob));
        changes += steps ? 1 + (steps < FARTHEST_STEP ? steps : FARTHEST_STEP) : 0;
    }
    d->prior = trust_in_estimates * estimate + cost_of_a_change * changes / 2;
    add(d, mix_text(0, "estimate"), (float)(trust_in_estimates * estimate / 2));
    add(d, mix_text(0, "changes"), (float)(cost_of_a_change * changes / 4));
}

static void describe(const fr_surrogate *m, const fr_space *space, const fr_candidate *c,
                     description *d) {
    const fr_option *usual = space->question.options.at;
    const profile *p = &m->profiles[space->number];
    uint64_t op = mix_text(0, usual->strategy->op->name);
    uint64_t strategy = mix_text(op, c->option->strategy->name);
    uint64_t own = mix(mix_text(strategy, "space"), space->number);
    const uint64_t shared[] = {op, strategy, mix(mix_text(strategy, "rows"), p->rows / 2),
                               mix(mix_text(strategy, "columns"), p->columns),
                               mix(mix_text(strategy, "depth"), p->depth)};
    d->count = 0;
    add_priors(d, usual, c);
    add_knobs(d, own, &c->knobs, own_effect);
    add_pairs(d, own, &c->knobs, own_effect);
    add_pairs(d, strategy, &c->knobs, own_effect);
    for (int i = 0; i < FR_COUNT(shared); i++) add_knobs(d, shared[i], &c->knobs, shared_effect);
    if (c->option == usual) return;
    add(d, own, 4 * own_effect);
    for (int i = 1; i < FR_COUNT(shared); i++)
        add(d, mix_text(shared[i], usual->strategy->name), 3 * shared_effect);
}

static int64_t log_size(const fr_workload_model *s, fr_val v, int begin, int end) {
    double product = 1;
    for (int axis = begin < 0 ? 0 : begin; axis < end; axis++)
        product *= fmax((double)fr_size_in_run(s, fr_extent(v, axis)), 1);
    return lround(log2(product));
}

static profile profile_of(const fr_workload_model *s, const fr_node *n) {
    fr_val x = n->in[0], y = n->out[0];
    return (profile){log_size(s, y, 0, fr_rank(y) - 1), log_size(s, y, fr_rank(y) - 1, fr_rank(y)),
                     log_size(s, x, fr_rank(x) - 1, fr_rank(x))};
}

/* ---- The ensemble. */

/* 0 for the first member, and 1 or -1 for the others: a sum of many is as good as normal. */
static ensemble draw(unsigned short *state) {
    ensemble e = {{0}};
    long bits = nrand48(state) >> 8;
    for (int k = 1; k < MEMBERS; k++) e.of[k] = bits >> k & 1 ? 1 : -1;
    return e;
}

fr_surrogate *fr_surrogate_new(fr_arena *arena, const fr_spaces *spaces) {
    fr_surrogate *m = FR_NEW(arena, fr_surrogate, 1);
    *m = (fr_surrogate){arena, spaces, FR_NEW(arena, profile, spaces->all.count),
                        FR_NEW(arena, ensemble, SLOTS), .known = {arena}};
    for (int slot = 0; slot < SLOTS; slot++) m->weights[slot] = draw(spaces->subject->random_state);
    FR_EACH (space, spaces->all)
        m->profiles[(*space)->number] = profile_of(spaces->subject, (*space)->question.node);
    return m;
}

static ensemble evaluate(const fr_surrogate *m, const description *d) {
    ensemble sum;
    for (int k = 0; k < MEMBERS; k++) sum.of[k] = (float)d->prior;
    for (const feature *f = d->at; f < d->at + d->count; f++)
        for (int k = 0; k < MEMBERS; k++) sum.of[k] += f->value * m->weights[f->slot].of[k];
    return sum;
}

/* How much slower a slow candidate is matters little, and would swamp the gains. */
static double squashed(double change) {
    const double scale = 0.08;
    return change > 0 ? scale * log1p(change / scale) : change;
}

static void fit_example(fr_surrogate *m, example *e) {
    const double misfit = 0.008;
    const fr_belief as_if_slower = {0.3, 0.1};
    fr_belief timed = e->candidate->fault ? as_if_slower : fr_average(e->candidate);
    const description *d = &e->features;
    double change = squashed(timed.mean);
    double variance = timed.deviation * timed.deviation + misfit * misfit, norm = variance;
    for (int i = 0; i < d->count; i++) norm += d->at[i].value * d->at[i].value;
    ensemble step = evaluate(m, d);
    for (int k = 0; k < MEMBERS; k++) {
        double seen = change + sqrt(variance) * e->jitter.of[k];
        step.of[k] = (float)((seen - step.of[k] - variance * e->dual.of[k]) / norm);
        e->dual.of[k] += step.of[k];
    }
    for (const feature *f = d->at; f < d->at + d->count; f++)
        for (int k = 0; k < MEMBERS; k++) m->weights[f->slot].of[k] += f->value * step.of[k];
}

static void add_example(fr_surrogate *m, const fr_space *space, const fr_candidate *c) {
    if (fr_map_get(&m->known, (const void *)&c, sizeof c)) return;
    example *e = FR_NEW(m->arena, example, 1);
    e->candidate = c;
    e->jitter = draw(m->spaces->subject->random_state);
    describe(m, space, c, &e->features);
    fr_map_put(&m->known, (const void *)&c, sizeof c, e);
    FR_PUSH(m->arena, m->examples, e);
}

void fr_surrogate_fit(fr_surrogate *m) {
    FR_EACH (space, m->spaces->all)
        FR_EACH (c, (*space)->candidates)
            if ((*c)->trials || (*c)->fault) add_example(m, *space, *c);
    /* In a random order, since a fixed one converges far more slowly. */
    int count = m->examples.count;
    for (int64_t i = 0; i < (int64_t)SWEEPS * count; i++)
        fit_example(m, m->examples.at[nrand48(m->spaces->subject->random_state) % count]);
}

fr_belief fr_surrogate_predict(const fr_surrogate *m, const fr_space *space,
                               const fr_candidate *c) {
    description d;
    describe(m, space, c, &d);
    ensemble e = evaluate(m, &d);
    double squares = 0;
    for (int k = 1; k < MEMBERS; k++) squares += (e.of[k] - e.of[0]) * (e.of[k] - e.of[0]);
    return (fr_belief){e.of[0], sqrt(squares / (MEMBERS - 1))};
}
