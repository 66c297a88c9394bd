/* Bayesian linear regression on hashed features.
 *
 * A feature is one way in which a candidate differs from its default ("rows is 4", "block is at
 * least two steps up") within one scope: all spaces of the operator, those of the strategy, those
 * with a size in common, or this space alone. The default has no features, so its log ratio is 0.
 *
 * The first member of an ensemble is the posterior's mean. The others start from random weights and
 * fit timings with noise added, which makes them samples of the posterior (Osband, Aslanides and
 * Cassirer's randomised priors): their spread is the uncertainty. All are fitted at once, by
 * coordinate ascent on the dual problem. */
#include "tune/surrogate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MEMBERS = 16, SLOTS = 1 << 17, MAX_FEATURES = 256, SWEEPS = 60, MAX_STEPS = 3 };

/* The prior, which says that the defaults are good: each changed knob costs a little, and a
 * strategy is slower by part of what its cost estimate says. Both are also features, so trials
 * correct them. */
static const double cost_of_a_change = 0.01, trust_in_estimates = 0.5;

/* Weights have a prior deviation of 1, so a feature's value is the prior deviation of its effect on
 * the log ratio: for a scope that several spaces share, and for one space alone. */
static const float shared_effect = 0.011f, own_effect = 0.014f;

/* One number for each member of the ensemble. */
typedef struct ensemble {
    float of[MEMBERS];
} ensemble;

typedef struct feature {
    uint32_t slot;
    float value;
} feature;

typedef struct feature_vector {
    double prior;
    int count;
    feature at[MAX_FEATURES];
} feature_vector;

typedef struct example {
    const fr_candidate *candidate;
    feature_vector features;
    ensemble jitter; /* each member's noise on the timing, in standard deviations */
    ensemble dual;   /* each member's dual variable */
} example;

/* The rounded binary logarithms of a product's sizes, or of their analogues in another kernel. */
typedef struct size_class {
    int64_t rows, columns, depth;
} size_class;

struct fr_surrogate {
    fr_arena *arena;
    const fr_spaces *spaces;
    size_class *size_classes; /* by space */
    ensemble *weights;        /* by slot */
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

static void add(feature_vector *d, uint64_t hash, float value) {
    if (d->count < MAX_FEATURES) d->at[d->count++] = (feature){mix(hash, 0) % SLOTS, value};
}

/* How many of the knob's choices its value lies above its default; negative if below. */
static int steps_from_preferred(const fr_asked_knob *knob) {
    int steps = 0;
    FR_EACH (choice, knob->choices) steps += (*choice < knob->value) - (*choice < knob->preferred);
    return steps;
}

static uint64_t setting_hash(uint64_t scope, const fr_asked_knob *knob) {
    return mix(mix_text(scope, knob->name), knob->value);
}

/* A changed knob has a feature for its exact value, and one for each step from its default ("at
 * least two steps up"). Neighbouring values share the latter, and so get similar predictions. */
static void add_knobs(feature_vector *d, uint64_t scope, const fr_knobs *knobs, float effect) {
    FR_EACH (knob, knobs->asked) {
        int steps = steps_from_preferred(knob);
        if (steps) add(d, setting_hash(scope, knob), effect);
        uint64_t way = mix_text(mix_text(scope, knob->name), steps > 0 ? "up" : "down");
        for (int step = 1; step <= abs(steps) && step <= MAX_STEPS; step++)
            add(d, mix(way, step), effect);
    }
}

/* A feature for each pair of changed knobs, since knobs interact, as the two sides of a tile do. */
static void add_pairs(feature_vector *d, uint64_t scope, const fr_knobs *knobs, float effect) {
    FR_EACH (a, knobs->asked)
        for (const fr_asked_knob *b = knobs->asked.at; a->value != a->preferred && b < a; b++)
            if (b->value != b->preferred) add(d, setting_hash(setting_hash(scope, a), b), effect);
}

static void add_priors(feature_vector *d, const fr_option *default_option, const fr_candidate *c) {
    double estimate = default_option->cost > 0 ? log(c->option->cost / default_option->cost) : 0;
    int changes = 0;
    FR_EACH (knob, c->knobs.asked) {
        int steps = abs(steps_from_preferred(knob));
        changes += steps ? 1 + (steps < MAX_STEPS ? steps : MAX_STEPS) : 0;
    }
    d->prior = trust_in_estimates * estimate + cost_of_a_change * changes / 2;
    add(d, mix_text(0, "estimate"), (float)(trust_in_estimates * estimate / 2));
    add(d, mix_text(0, "changes"), (float)(cost_of_a_change * changes / 4));
}

static void describe(const fr_surrogate *m, const fr_space *space, const fr_candidate *c,
                     feature_vector *d) {
    const fr_option *default_option = space->question.options.at;
    const size_class *p = &m->size_classes[space->number];
    uint64_t op = mix_text(0, default_option->strategy->op->name);
    uint64_t strategy = mix_text(op, c->option->strategy->name);
    uint64_t own = mix(mix_text(strategy, "space"), space->number);
    const uint64_t shared[] = {op, strategy, mix(mix_text(strategy, "rows"), p->rows / 2),
                               mix(mix_text(strategy, "columns"), p->columns),
                               mix(mix_text(strategy, "depth"), p->depth)};
    d->count = 0;
    add_priors(d, default_option, c);
    add_knobs(d, own, &c->knobs, own_effect);
    add_pairs(d, own, &c->knobs, own_effect);
    add_pairs(d, strategy, &c->knobs, own_effect);
    for (int i = 0; i < FR_COUNT(shared); i++) add_knobs(d, shared[i], &c->knobs, shared_effect);
    if (c->option == default_option) return;
    add(d, own, 4 * own_effect);
    for (int i = 1; i < FR_COUNT(shared); i++)
        add(d, mix_text(shared[i], default_option->strategy->name), 3 * shared_effect);
}

static int64_t log_size(const fr_workload_model *model, fr_val v, int begin, int end) {
    double product = 1;
    for (int axis = begin < 0 ? 0 : begin; axis < end; axis++)
        product *= fmax((double)fr_size_in_run(model, fr_extent(v, axis)), 1);
    return lround(log2(product));
}

static size_class size_class_of(const fr_workload_model *model, const fr_node *n) {
    fr_val x = n->in[0], y = n->out[0];
    return (size_class){log_size(model, y, 0, fr_rank(y) - 1),
                        log_size(model, y, fr_rank(y) - 1, fr_rank(y)),
                        log_size(model, x, fr_rank(x) - 1, fr_rank(x))};
}

/* ---- The ensemble. */

/* Random noise: 0 for the first member, and 1 or -1 for the others. A sum of many such signs is
 * close enough to normal. */
static ensemble draw(unsigned short *state) {
    ensemble e = {{0}};
    long bits = nrand48(state) >> 8;
    for (int k = 1; k < MEMBERS; k++) e.of[k] = bits >> k & 1 ? 1 : -1;
    return e;
}

fr_surrogate *fr_surrogate_new(fr_arena *arena, const fr_spaces *spaces) {
    fr_surrogate *m = FR_NEW(arena, fr_surrogate, 1);
    *m = (fr_surrogate){arena, spaces, FR_NEW(arena, size_class, spaces->all.count),
                        FR_NEW(arena, ensemble, SLOTS), .known = {arena}};
    for (int slot = 0; slot < SLOTS; slot++) m->weights[slot] = draw(spaces->model->random_state);
    FR_EACH (space, spaces->all)
        m->size_classes[(*space)->number] = size_class_of(spaces->model, (*space)->question.node);
    return m;
}

static ensemble evaluate(const fr_surrogate *m, const feature_vector *d) {
    ensemble sum;
    for (int k = 0; k < MEMBERS; k++) sum.of[k] = (float)d->prior;
    for (const feature *f = d->at; f < d->at + d->count; f++)
        for (int k = 0; k < MEMBERS; k++) sum.of[k] += f->value * m->weights[f->slot].of[k];
    return sum;
}

/* Compresses large losses, which would otherwise dominate the fit and hide the small gains. */
static double compress_loss(double change) {
    const double scale = 0.08;
    return change > 0 ? scale * log1p(change / scale) : change;
}

/* One step of dual coordinate ascent. A rejected candidate is fitted as a large loss. */
static void fit_example(fr_surrogate *m, example *e) {
    const double misfit = 0.008; /* the deviation that a linear model cannot explain */
    const fr_gaussian as_if_slower = {0.3, 0.1};
    fr_gaussian timed = e->candidate->fault ? as_if_slower : fr_mean_of_trials(e->candidate);
    const feature_vector *d = &e->features;
    double change = compress_loss(timed.mean);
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
    e->jitter = draw(m->spaces->model->random_state);
    describe(m, space, c, &e->features);
    fr_map_put(&m->known, (const void *)&c, sizeof c, e);
    FR_PUSH(m->arena, m->examples, e);
}

void fr_surrogate_fit(fr_surrogate *m) {
    FR_EACH (space, m->spaces->all)
        FR_EACH (c, (*space)->candidates)
            if ((*c)->trials || (*c)->fault) add_example(m, *space, *c);
    /* Examples are visited in a random order, since a fixed one converges far more slowly. */
    int count = m->examples.count;
    for (int64_t i = 0; i < (int64_t)SWEEPS * count; i++)
        fit_example(m, m->examples.at[nrand48(m->spaces->model->random_state) % count]);
}

fr_gaussian fr_surrogate_predict(const fr_surrogate *m, const fr_space *space,
                                 const fr_candidate *c) {
    feature_vector d;
    describe(m, space, c, &d);
    ensemble e = evaluate(m, &d);
    double squares = 0;
    for (int k = 1; k < MEMBERS; k++) squares += (e.of[k] - e.of[0]) * (e.of[k] - e.of[0]);
    return (fr_gaussian){e.of[0], sqrt(squares / (MEMBERS - 1))};
}
