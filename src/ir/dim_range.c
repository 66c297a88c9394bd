/* Bounds on sizes.
 *
 * Interval arithmetic alone cannot prove that n - min(n, 512) or i - 4 * div(i, 4) is never
 * negative. So the search for a lower bound also substitutes a symbolic bound for the outermost
 * atom, which lets terms cancel. */
#include "base/integer.h"
#include "ir/polynomial.h"

/* The most substitutions in one search. Each minimum, maximum or selection doubles the work. */
enum { SEARCH_STEPS = 40 };

enum { MAX_RENEWED_DEPTH = 24 };

static const fr_range anything = {INT64_MIN, INT64_MAX};

static bool is_infinite(int64_t a) { return a == INT64_MIN || a == INT64_MAX; }

static int64_t bound_product(int64_t a, int64_t b) {
    int64_t product;
    if (a == 0 || b == 0) return 0;
    if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &product))
        return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static fr_range range_add(fr_range a, fr_range b) {
    bool no_low = a.low == INT64_MIN || b.low == INT64_MIN;
    bool no_high = a.high == INT64_MAX || b.high == INT64_MAX;
    return (fr_range){no_low ? INT64_MIN : fr_saturating_add(a.low, b.low),
                      no_high ? INT64_MAX : fr_saturating_add(a.high, b.high)};
}

static fr_range range_mul(fr_range a, fr_range b) {
    int64_t corners[] = {bound_product(a.low, b.low), bound_product(a.low, b.high),
                         bound_product(a.high, b.low), bound_product(a.high, b.high)};
    fr_range range = {corners[0], corners[0]};
    for (int i = 1; i < 4; i++)
        range = (fr_range){fr_min_int(range.low, corners[i]), fr_max_int(range.high, corners[i])};
    return range;
}

static fr_range range_div(fr_range a, fr_range b) {
    if (b.low < 0) return anything;
    int64_t least = fr_max_int(b.low, 1), most = fr_max_int(b.high, 1);
    fr_range range = {
        a.low == INT64_MIN ? a.low : fr_floor_div_int(a.low, a.low < 0 ? least : most),
        a.high == INT64_MAX ? a.high : fr_floor_div_int(a.high, a.high < 0 ? most : least)};
    if (b.low > 0) return range;
    return (fr_range){fr_min_int(range.low, 0), fr_max_int(range.high, 0)};
}

static fr_range range_scale(const fr_atom *atom) {
    fr_range a = fr_dim_range(atom->arg[0]);
    int64_t factor = fr_dim_value(atom->arg[1]), width = fr_dim_value(atom->arg[2]);
    return (fr_range){fr_scale_int(a.low, factor, width),
                      a.high == INT64_MAX ? a.high : fr_scale_int(a.high, factor, width)};
}

static fr_range operation_range(const fr_atom *atom) {
    if (atom->kind == FR_ATOM_SYMBOL) return anything;
    if (atom->kind == FR_ATOM_BRACKETS) return fr_dim_range(atom->arg[0]);
    if (atom->kind == FR_ATOM_SCALE) return range_scale(atom);
    if (atom->kind == FR_ATOM_GE0 || atom->kind == FR_ATOM_EQ0) return (fr_range){0, 1};
    int first = atom->kind == FR_ATOM_SELECT;
    fr_range a = fr_dim_range(atom->arg[first]), b = fr_dim_range(atom->arg[first + 1]);
    switch (atom->kind) {
    case FR_ATOM_DIV: return range_div(a, b);
    case FR_ATOM_MIN: return (fr_range){fr_min_int(a.low, b.low), fr_min_int(a.high, b.high)};
    case FR_ATOM_MAX: return (fr_range){fr_max_int(a.low, b.low), fr_max_int(a.high, b.high)};
    default: return (fr_range){fr_min_int(a.low, b.low), fr_max_int(a.high, b.high)};
    }
}

fr_range fr_dim_interval(fr_dim a) {
    fr_range sum = {0, 0};
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        fr_range product = {t->coefficient, t->coefficient};
        for (int i = 0; i < t->degree; i++) {
            fr_range own = operation_range(t->factor[i]), known = t->factor[i]->known;
            product = range_mul(product, (fr_range){fr_max_int(own.low, known.low),
                                                    fr_min_int(own.high, known.high)});
        }
        sum = range_add(sum, product);
    }
    return sum;
}

static bool has_bounding_expressions(const fr_atom *atom) {
    switch (atom->kind) {
    case FR_ATOM_SYMBOL: return atom->symbol->limit != NULL;
    case FR_ATOM_DIV: return fr_dim_is_const(atom->arg[1]) && fr_dim_value(atom->arg[1]) > 0;
    case FR_ATOM_GE0:
    case FR_ATOM_EQ0:
    case FR_ATOM_SCALE:
    case FR_ATOM_BRACKETS: return false;
    default: return true;
    }
}

static const fr_atom *outermost_replaceable(fr_dim a) {
    const fr_atom *best = NULL;
    for (const fr_term *t = a->term; t < a->term + a->count; t++)
        for (int i = 0; i < t->degree; i++)
            if (has_bounding_expressions(t->factor[i]) && (!best || t->factor[i]->id > best->id))
                best = t->factor[i];
    return best;
}

/* An expression that is linear in one atom: scale * atom + rest. */
typedef struct line {
    fr_dim scale, rest;
} line;

static int64_t lower_bound(fr_dim a, int steps);

static int64_t lower_at(line l, fr_dim point, int steps) {
    return lower_bound(fr_dim_add(fr_dim_mul(l.scale, point), l.rest), steps);
}

/* A lower bound for a line in div(x, d), from x - d + 1 <= d * div(x, d) <= x. */
static int64_t lower_through_division(line l, const fr_atom *atom, bool rising, int steps) {
    int64_t divisor = fr_dim_value(atom->arg[1]);
    line scaled = {l.scale, fr_dim_muli(l.rest, divisor)};
    int64_t low = lower_at(scaled, fr_dim_addi(atom->arg[0], rising ? 1 - divisor : 0), steps);
    return low == INT64_MIN ? low : -fr_floor_div_int(-low, divisor);
}

static int64_t lower_through(fr_dim a, const fr_atom *atom, int steps) {
    line l;
    l.scale = fr_long_divide(a, atom->dim, &l.rest);
    fr_range slope = fr_dim_interval(l.scale);
    bool rising = slope.low >= 0, falling = slope.high <= 0;
    if (atom->kind == FR_ATOM_SYMBOL || atom->kind == FR_ATOM_DIV) {
        if (!rising && !falling) return INT64_MIN;
        if (atom->kind == FR_ATOM_DIV) return lower_through_division(l, atom, rising, steps - 1);
        if (rising) return lower_bound(l.rest, steps - 1);
        return lower_at(l, fr_dim_addi(atom->symbol->limit, -1), steps - 1);
    }
    int first = atom->kind == FR_ATOM_SELECT;
    int64_t x = lower_at(l, atom->arg[first], steps / 2);
    int64_t y = lower_at(l, atom->arg[first + 1], steps / 2);
    bool both_bound =
        (atom->kind == FR_ATOM_MIN && falling) || (atom->kind == FR_ATOM_MAX && rising);
    return both_bound ? fr_max_int(x, y) : fr_min_int(x, y);
}

static int64_t lower_bound(fr_dim a, int steps) {
    int64_t low = fr_dim_interval(a).low;
    bool can_cancel = a->count > 1 && a->term[1].degree > 0;
    const fr_atom *atom = steps > 0 && can_cancel ? outermost_replaceable(a) : NULL;
    return atom ? fr_max_int(low, lower_through(a, atom, steps)) : low;
}

fr_range fr_dim_range(fr_dim a) {
    if (fr_dim_is_const(a)) return (fr_range){fr_dim_value(a), fr_dim_value(a)};
    fr_algebra *algebra = a->algebra;
    /* Assumptions only narrow a range, so an old one still holds. Renewing that of a long chain of
     * sizes after each assumption would take quadratic time. */
    int epoch = a->memo->range_epoch;
    if (epoch == algebra->epoch || (epoch && a->depth > MAX_RENEWED_DEPTH)) return a->memo->range;

    bool overflowed = fr_algebra_take_overflow(algebra);
    fr_range range = fr_dim_interval(a);
    int64_t low = lower_bound(a, SEARCH_STEPS);
    int64_t negated_high = lower_bound(fr_dim_muli(a, -1), SEARCH_STEPS);
    if (!fr_algebra_take_overflow(algebra)) {
        range.low = low;
        if (!is_infinite(negated_high)) range.high = fr_min_int(range.high, -negated_high);
    }
    algebra->overflowed = overflowed;
    a->memo->range_epoch = algebra->epoch;
    return a->memo->range = range;
}
