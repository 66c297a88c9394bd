/* The value of a size, given its symbols' values; and bounds on its magnitude. */
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "ir/polynomial.h"

/* ---- Values. Threads that share a graph evaluate its sizes, so this leaves their memos alone. */

typedef struct known_value {
    bool is_known;
    int64_t value;
} known_value;

typedef struct evaluation {
    const int64_t *symbols; /* if NULL, each symbol takes its guess */
    known_value *known;     /* by a size's id; NULL if shared parts are few */
} evaluation;

static int64_t value_of(fr_dim a, const evaluation *e);

static int64_t guess_of(const fr_atom *atom) {
    return fr_min_int(fr_max_int(atom->symbol->guess, atom->known.low), atom->known.high);
}

static int64_t atom_value(const fr_atom *atom, const evaluation *e) {
    if (atom->symbol) return e->symbols ? e->symbols[atom->symbol->id] : guess_of(atom);
    int64_t a = value_of(atom->arg[0], e);
    switch (atom->kind) {
    case FR_ATOM_BRACKETS: return a;
    case FR_ATOM_GE0: return a >= 0;
    case FR_ATOM_EQ0: return a == 0;
    case FR_ATOM_SELECT: return value_of(atom->arg[a ? 1 : 2], e);
    case FR_ATOM_MIN: return fr_min_int(a, value_of(atom->arg[1], e));
    case FR_ATOM_MAX: return fr_max_int(a, value_of(atom->arg[1], e));
    case FR_ATOM_SCALE:
        return fr_scale_int(a, fr_dim_value(atom->arg[1]), fr_dim_value(atom->arg[2]));
    default: return fr_floor_div_int(a, value_of(atom->arg[1], e));
    }
}

static int64_t value_of(fr_dim a, const evaluation *e) {
    if (e->known && e->known[a->id].is_known) return e->known[a->id].value;
    int64_t sum = 0;
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        int64_t product = t->coefficient;
        for (int i = 0; i < t->degree; i++)
            product = fr_saturating_mul(product, atom_value(t->factor[i], e));
        sum = fr_saturating_add(sum, product);
    }
    if (e->known) e->known[a->id] = (known_value){true, sum};
    return sum;
}

/* A size's parts have lower ids than it has. Without memory for them, this only takes longer. */
int64_t fr_dim_evaluate(fr_dim a, const int64_t *symbols) {
    bool repeats_parts = a->weight > a->id;
    evaluation e = {symbols, repeats_parts ? calloc((size_t)a->id + 1, sizeof *e.known) : NULL};
    int64_t value = value_of(a, &e);
    free(e.known);
    return value;
}

int64_t fr_dim_guess(fr_dim a) { return fr_dim_evaluate(a, NULL); }

void fr_dim_set_guess(fr_dim symbol, int64_t guess) {
    fr_symbol *first = fr_as_atom(symbol, FR_ATOM_SYMBOL)->symbol;
    first->guess = guess;
    for (fr_symbol *s = first->namesake; s && s != first; s = s->namesake) s->guess = guess;
}

/* ---- Magnitudes. */

static double max_factor(const fr_atom *atom) {
    fr_range range = fr_dim_range(atom->dim);
    return fmax(fabs((double)range.low), fabs((double)range.high));
}

static double likely_factor(const fr_atom *atom) {
    return fmax(fabs((double)fr_dim_guess(atom->dim)), 1);
}

static double magnitude(fr_dim a, double (*of_factor)(const fr_atom *)) {
    double sum = 0;
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        double product = fabs((double)t->coefficient);
        for (int i = 0; i < t->degree; i++) product *= of_factor(t->factor[i]);
        sum += product;
    }
    return sum * (1 + 0x1p-40); /* more than the rounding above can lose */
}

double fr_dim_max_magnitude(fr_dim a) { return magnitude(a, max_factor); }
double fr_dim_likely_magnitude(fr_dim a) { return magnitude(a, likely_factor); }

fr_dim fr_dim_fits(fr_dim a) {
    fr_dim fits = fr_dim_const(a->algebra, 1);
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        fr_dim term = fr_term_dim(a->algebra, t);
        int64_t bound = (INT64_MAX / 2) / a->count;
        fits = fr_dim_and(fits, fr_dim_and(fr_dim_gei(term, -bound),
                                           fr_dim_le(term, fr_dim_const(a->algebra, bound))));
    }
    return fits;
}
