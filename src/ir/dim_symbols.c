/* The symbols within a size: finding them, substituting for them, and recording assumptions about
 * them. */
#include "base/integer.h"
#include "ir/polynomial.h"

bool fr_dim_uses_kind(fr_dim a, fr_symbol_kind kind) { return a->kinds & (1U << kind); }

static bool atom_uses(const fr_atom *atom, fr_dim symbol) {
    for (int k = 0; k < 3 && atom->arg[k]; k++)
        if (fr_dim_uses(atom->arg[k], symbol)) return true;
    return atom->dim == symbol;
}

static bool any_term_uses(fr_dim a, fr_dim symbol) {
    for (const fr_term *t = a->term; t < a->term + a->count; t++)
        for (int i = 0; i < t->degree; i++)
            if (atom_uses(t->factor[i], symbol)) return true;
    return false;
}

bool fr_dim_uses(fr_dim a, fr_dim symbol) {
    if (!(a->kinds & symbol->kinds) || a->id < symbol->id) return false;
    if (a->memo->sought != symbol) {
        a->memo->found = any_term_uses(a, symbol);
        a->memo->sought = symbol;
    }
    return a->memo->found;
}

static void visit_symbols(fr_dim a, void (*visit)(const fr_symbol *, void *), void *context) {
    if (a->memo->visit == a->algebra->visit) return;
    a->memo->visit = a->algebra->visit;
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        for (int i = 0; i < t->degree; i++) {
            const fr_atom *atom = t->factor[i];
            if (atom->symbol) visit(atom->symbol, context);
            for (int k = 0; k < 3 && atom->arg[k]; k++) visit_symbols(atom->arg[k], visit, context);
        }
    }
}

void fr_dim_each_symbol(fr_dim a, void (*visit)(const fr_symbol *, void *), void *context) {
    if (fr_dim_is_const(a)) return;
    a->algebra->visit++;
    visit_symbols(a, visit, context);
}

static void mark(const fr_symbol *symbol, void *used) { ((bool *)used)[symbol->id] = true; }

void fr_dim_mark_symbols(fr_dim a, bool *used) { fr_dim_each_symbol(a, mark, used); }

fr_dim fr_dim_slope(fr_dim a, fr_dim symbol) {
    fr_dim rest, slope = fr_long_divide(a, symbol, &rest);
    return fr_dim_uses(slope, symbol) || fr_dim_uses(rest, symbol) ? NULL : slope;
}

void fr_dim_join_namesakes(fr_dim symbol, fr_dim earlier) {
    fr_symbol *joiner = fr_as_atom(symbol, FR_ATOM_SYMBOL)->symbol;
    fr_symbol *member = fr_as_atom(earlier, FR_ATOM_SYMBOL)->symbol;
    joiner->namesake = member->namesake ? member->namesake : member;
    joiner->guess = member->guess;
    member->namesake = joiner;
}

/* ---- Rebuilding. */

/* A substitution. If `symbol` is NULL, the expression is only simplified again (fr_dim_refresh). */
typedef struct change {
    fr_dim symbol, replacement;
} change;

static fr_dim rebuild(fr_dim a, change c);

static fr_dim apply(fr_dim a, change c) {
    if (!c.symbol) return fr_dim_refresh(a);
    if (!fr_dim_uses(a, c.symbol)) return a;
    if (a->memo->visit != a->algebra->visit) {
        a->memo->substituted = rebuild(a, c);
        a->memo->visit = a->algebra->visit;
    }
    return a->memo->substituted;
}

static fr_dim rebuild_atom(const fr_atom *atom, change c) {
    if (atom->dim == c.symbol) return c.replacement;
    fr_dim zero = fr_dim_const(atom->dim->algebra, 0), arg[3] = {zero, zero, zero};
    if (!c.symbol && atom->known.low == atom->known.high) return fr_dim_addi(zero, atom->known.low);
    if (!c.symbol && atom->chosen) return fr_dim_refresh(atom->chosen);
    for (int k = 0; k < 3 && atom->arg[k]; k++) arg[k] = apply(atom->arg[k], c);
    switch (atom->kind) {
    case FR_ATOM_DIV: return fr_dim_div(arg[0], arg[1]);
    case FR_ATOM_MIN: return fr_dim_min(arg[0], arg[1]);
    case FR_ATOM_MAX: return fr_dim_max(arg[0], arg[1]);
    case FR_ATOM_GE0: return fr_dim_le(zero, arg[0]);
    case FR_ATOM_EQ0: return fr_dim_eq(arg[0], zero);
    case FR_ATOM_SELECT: return fr_dim_select(arg[0], arg[1], arg[2]);
    case FR_ATOM_SCALE: return fr_scale_by_bits(arg[0], arg[1], arg[2]);
    case FR_ATOM_BRACKETS: return fr_bracket(arg[0]);
    default: return !c.symbol && atom->symbol->alias ? apply(atom->symbol->alias, c) : atom->dim;
    }
}

static fr_dim rebuild(fr_dim a, change c) {
    fr_dim sum = fr_dim_const(a->algebra, 0);
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        fr_dim product = fr_dim_const(a->algebra, t->coefficient);
        for (int i = 0; i < t->degree; i++)
            product = fr_dim_mul(product, rebuild_atom(t->factor[i], c));
        sum = fr_dim_add(sum, product);
    }
    return sum;
}

fr_dim fr_dim_substitute(fr_dim a, fr_dim symbol, fr_dim replacement) {
    a->algebra->visit++;
    return apply(a, (change){symbol, replacement});
}

fr_dim fr_dim_refresh(fr_dim a) {
    int epoch = a->algebra->epoch;
    if (epoch == 1 || fr_dim_is_const(a)) return a;
    if (a->memo->fresh_epoch != epoch) {
        a->memo->fresh = rebuild(a, (change){0});
        a->memo->fresh_epoch = epoch;
    }
    return a->memo->fresh;
}

/* ---- Assumptions. In these functions, `gap` is an expression that is assumed to be 0. */

static void assume_within(fr_dim a, fr_range range);

/* Solves gap = 0 for the newest entry symbol whose coefficient is 1 or -1, and records the solution
 * as that symbol's alias. False if there is no such symbol. */
static bool solve(fr_dim gap) {
    for (const fr_term *t = gap->term; t < gap->term + gap->count; t++) {
        const fr_atom *atom = t->degree == 1 ? t->factor[0] : NULL;
        if (!atom || !atom->symbol || atom->symbol->kind != FR_SYMBOL_ENTRY) continue;
        fr_dim slope = fr_dim_slope(gap, atom->dim);
        if (atom->symbol->alias || !slope || !(fr_dim_is(slope, 1) || fr_dim_is(slope, -1)))
            continue;
        atom->symbol->alias = fr_dim_sub(atom->dim, fr_dim_mul(gap, slope));
        assume_within(atom->symbol->alias, atom->known);
        return true;
    }
    return false;
}

/* If `gap` is min(x, y) - x or its negative, assumes that x <= y. */
static bool assume_unclamped(fr_dim gap) {
    for (const fr_term *t = gap->term; t < gap->term + gap->count; t++) {
        const fr_atom *atom = t->degree == 1 ? t->factor[0] : NULL;
        for (int side = 0; atom && atom->kind == FR_ATOM_MIN && side < 2; side++) {
            fr_dim expected = fr_dim_sub(atom->dim, atom->arg[side]);
            if (gap != expected && gap != fr_dim_muli(expected, -1)) continue;
            fr_dim_assume(fr_dim_le(atom->arg[side], atom->arg[1 - side]));
            return true;
        }
    }
    return false;
}

/* If `gap` is select(c, x, y) - y or its negative, assumes that the selection equals y; likewise
 * for x. This is how the compiler learns that adding a mask, whose sizes have symbols of their own,
 * does not broadcast the other operand to a larger shape. */
static bool assume_chosen(fr_dim gap) {
    for (const fr_term *t = gap->term; t < gap->term + gap->count; t++) {
        fr_atom *atom = t->degree == 1 ? t->factor[0] : NULL;
        for (int side = 1; atom && atom->kind == FR_ATOM_SELECT && side < 3; side++) {
            fr_dim expected = fr_dim_sub(atom->dim, atom->arg[side]);
            if (gap != expected && gap != fr_dim_muli(expected, -1)) continue;
            atom->chosen = atom->arg[side];
            return true;
        }
    }
    return false;
}

static void assume_zero(fr_dim gap) {
    if (!assume_unclamped(gap) && !solve(gap) && !assume_chosen(gap))
        assume_within(gap, (fr_range){0, 0});
}

static void assume_not_zero(fr_dim a) {
    if (fr_dim_range(a).low == 0) assume_within(a, (fr_range){1, INT64_MAX});
}

/* Whether a bound is worth recording. Larger ones prove nothing useful, and dropping them keeps the
 * arithmetic on bounds from overflowing. */
static bool is_small(int64_t bound) { return bound > -(1LL << 31) && bound < 1LL << 31; }

static void assume_quotient(const fr_atom *atom, fr_range range) {
    int64_t divisor = fr_dim_value(atom->arg[1]);
    if (!fr_dim_is_const(atom->arg[1]) || divisor <= 0 || !is_small(divisor)) return;
    assume_within(atom->arg[0],
                  (fr_range){is_small(range.low) ? range.low * divisor : INT64_MIN,
                             is_small(range.high) ? (range.high + 1) * divisor - 1 : INT64_MAX});
}

static void assume_atom(fr_atom *atom, fr_range range) {
    range.low = fr_max_int(range.low, atom->known.low);
    range.high = fr_min_int(range.high, atom->known.high);
    if (range.low > range.high) return; /* the check fails in every run */
    atom->known = range;
    atom->dim->algebra->epoch++;
    if (atom->kind == FR_ATOM_DIV) assume_quotient(atom, range);
    if (atom->kind == FR_ATOM_GE0 && range.low == 1)
        assume_within(atom->arg[0], (fr_range){0, INT64_MAX});
    if (atom->kind == FR_ATOM_GE0 && range.high == 0)
        assume_within(atom->arg[0], (fr_range){INT64_MIN, -1});
    if (atom->kind == FR_ATOM_EQ0 && range.low == 1) assume_zero(atom->arg[0]);
    if (atom->kind == FR_ATOM_EQ0 && range.high == 0) assume_not_zero(atom->arg[0]);
    for (int side = 0; atom->kind == FR_ATOM_MIN && side < 2; side++)
        assume_within(atom->arg[side], (fr_range){range.low, INT64_MAX});
}

static void assume_within(fr_dim a, fr_range range) {
    int64_t scale, shift = fr_constant_term(a);
    fr_atom *atom = fr_single_atom(a, &scale);
    if (!atom || !is_small(scale) || !is_small(shift)) return;
    fr_range solved = {INT64_MIN, INT64_MAX};
    int64_t first = scale > 0 ? range.low : range.high, last = scale > 0 ? range.high : range.low;
    if (is_small(first)) solved.low = -fr_floor_div_int(shift - first, scale);
    if (is_small(last)) solved.high = fr_floor_div_int(last - shift, scale);
    assume_atom(atom, solved);
}

void fr_dim_assume(fr_dim truth) {
    bool overflowed = truth->algebra->overflowed;
    assume_within(fr_dim_refresh(truth), (fr_range){1, 1});
    truth->algebra->overflowed = overflowed;
    truth->algebra->epoch++;
}
