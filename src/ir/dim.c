/* The operations on sizes that a polynomial cannot express: division, min, max, comparisons and
 * selection. Each simplifies what it can, and otherwise makes an atom (ir/polynomial.h). */
#include "ir/dim.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "ir/polynomial.h"

static fr_dim constant(fr_dim like, int64_t value) { return fr_dim_const(like->algebra, value); }

/* Makes an atom, or a constant if its range holds a single value. */
static fr_dim make(fr_atom_kind kind, fr_dim a, fr_dim b, fr_dim c) {
    fr_dim dim = fr_atom_of(kind, a, b, c)->dim;
    fr_range range = fr_dim_range(dim);
    bool finite = range.low != INT64_MIN && range.low != INT64_MAX;
    return range.low == range.high && finite ? constant(a, range.low) : dim;
}

/* Whether a <= b is provable. Ranges are compared first, because b - a could overflow: slices often
 * end at INT64_MAX. */
static bool surely_at_most(fr_dim a, fr_dim b) {
    fr_range x = fr_dim_range(a), y = fr_dim_range(b);
    if (a == b || x.high <= y.low) return true;
    if (x.low > y.high) return false;
    bool overflowed = fr_algebra_take_overflow(a->algebra);
    bool sure = fr_dim_range(fr_dim_sub(b, a)).low >= 0 && !a->algebra->overflowed;
    a->algebra->overflowed = overflowed;
    return sure;
}

static bool surely_within(fr_dim a, fr_dim limit) {
    return fr_dim_range(a).low >= 0 && surely_at_most(fr_dim_addi(a, 1), limit);
}

fr_dim fr_dim_addi(fr_dim a, int64_t b) { return fr_dim_add(a, constant(a, b)); }
fr_dim fr_dim_muli(fr_dim a, int64_t b) { return fr_dim_mul(a, constant(a, b)); }
fr_dim fr_dim_mini(fr_dim a, int64_t b) { return fr_dim_min(a, constant(a, b)); }
fr_dim fr_dim_maxi(fr_dim a, int64_t b) { return fr_dim_max(a, constant(a, b)); }
fr_dim fr_dim_eqi(fr_dim a, int64_t b) { return fr_dim_eq(a, constant(a, b)); }
fr_dim fr_dim_gei(fr_dim a, int64_t b) { return fr_dim_le(constant(a, b), a); }
fr_dim fr_dim_ceil_divi(fr_dim a, int64_t b) { return fr_dim_ceil_div(a, constant(a, b)); }

/* ---- Division. */

/* Splits `a` as unit * result + *rest, where the constant term of *rest is from 0 to unit - 1. */
static fr_dim take_multiples(fr_dim a, int64_t unit, fr_dim *rest) {
    fr_dim whole = fr_long_divide(a, constant(a, unit), rest);
    int64_t carry = fr_floor_div_int(fr_constant_term(*rest), unit);
    *rest = fr_dim_sub(*rest, fr_dim_muli(constant(a, carry), unit));
    return fr_dim_addi(whole, carry);
}

/* div(a, divisor), where take_multiples has already removed the multiples of the divisor from
 * `a`. */
static fr_dim divide_rest(fr_dim a, int64_t divisor) {
    /* div(g * x + r, g * d) = div(x, d), where 0 <= r < g */
    for (int i = 0; i < a->count && a->term[i].degree > 0; i++) {
        int64_t unit = fr_gcd_int(a->term[i].coefficient % divisor, divisor);
        if (unit == 1 || unit == divisor) continue;
        fr_dim rest, whole = take_multiples(a, unit, &rest);
        if (surely_within(rest, constant(a, unit))) return fr_dim_divi(whole, divisor / unit);
    }
    /* div(div(x, c) + k, d) = div(x + c * k, c * d) */
    int64_t coefficient, both;
    const fr_atom *inner = fr_single_atom(a, &coefficient);
    if (inner && inner->kind == FR_ATOM_DIV && coefficient == 1 && fr_dim_is_const(inner->arg[1]) &&
        !__builtin_mul_overflow(fr_dim_value(inner->arg[1]), divisor, &both)) {
        fr_dim shift = fr_dim_muli(inner->arg[1], fr_constant_term(a));
        return fr_dim_divi(fr_dim_add(inner->arg[0], shift), both);
    }
    return make(FR_ATOM_DIV, a, constant(a, divisor), NULL);
}

fr_dim fr_dim_divi(fr_dim a, int64_t b) {
    if (fr_dim_is_const(a) || b == 0) return constant(a, fr_floor_div_int(fr_dim_value(a), b));
    if (b == INT64_MIN) return make(FR_ATOM_DIV, a, constant(a, b), NULL);
    if (b < 0) return fr_dim_divi(fr_dim_muli(a, -1), -b);
    fr_dim rest, whole = take_multiples(a, b, &rest);
    return fr_dim_is_const(rest) ? whole : fr_dim_add(whole, divide_rest(rest, b));
}

fr_dim fr_dim_div(fr_dim a, fr_dim b) {
    if (fr_dim_is_const(b)) return fr_dim_divi(a, fr_dim_value(b));
    fr_dim rest, whole = fr_long_divide(a, b, &rest);
    if (rest->count == 0 || surely_within(rest, b)) return whole;
    return make(FR_ATOM_DIV, a, b, NULL);
}

fr_dim fr_dim_ceil_div(fr_dim a, fr_dim b) {
    fr_dim exact = fr_dim_exact_div(a, b);
    if (exact) return exact;
    return fr_dim_addi(fr_dim_div(fr_dim_addi(a, -1), b), 1);
}

fr_dim fr_dim_mod(fr_dim a, fr_dim b) { return fr_dim_sub(a, fr_dim_mul(b, fr_dim_div(a, b))); }

/* ---- Scaling by a float. */

int64_t fr_scale_int(int64_t a, int64_t factor_bits, int64_t width) {
    double factor;
    memcpy(&factor, &factor_bits, sizeof factor);
    double product = width == 32 ? (float)a * (float)factor : (double)a * factor;
    return product >= 0x1p63 ? INT64_MAX : (int64_t)fmax(product, 0);
}

fr_dim fr_scale_by_bits(fr_dim a, fr_dim factor_bits, fr_dim width) {
    return make(FR_ATOM_SCALE, a, factor_bits, width);
}

fr_dim fr_dim_scale(fr_dim a, double factor, int width) {
    int64_t bits;
    memcpy(&bits, &factor, sizeof bits);
    return fr_scale_by_bits(a, constant(a, bits), constant(a, width));
}

/* ---- Order. */

static fr_dim make_symmetric(fr_atom_kind kind, fr_dim a, fr_dim b) {
    return a->id < b->id ? make(kind, a, b, NULL) : make(kind, b, a, NULL);
}

fr_dim fr_dim_min(fr_dim a, fr_dim b) {
    if (surely_at_most(a, b)) return a;
    return surely_at_most(b, a) ? b : make_symmetric(FR_ATOM_MIN, a, b);
}

fr_dim fr_dim_max(fr_dim a, fr_dim b) {
    if (surely_at_most(a, b)) return b;
    return surely_at_most(b, a) ? a : make_symmetric(FR_ATOM_MAX, a, b);
}

fr_dim fr_dim_le(fr_dim a, fr_dim b) {
    if (surely_at_most(a, b)) return constant(a, 1);
    if (fr_dim_range(a).low > fr_dim_range(b).high) return constant(a, 0);
    fr_dim gap = fr_dim_sub(b, a);
    if (fr_dim_range(gap).high < 0) return constant(a, 0);
    if (fr_dim_is_const(gap)) return constant(a, 1);
    return make(FR_ATOM_GE0, fr_dim_divi(gap, fr_content(gap)), NULL, NULL);
}

fr_dim fr_dim_lt(fr_dim a, fr_dim b) {
    if (surely_at_most(b, a)) return constant(a, 0);
    if (fr_dim_range(a).high < fr_dim_range(b).low) return constant(a, 1);
    return fr_dim_le(fr_dim_addi(a, 1), b);
}

/* Simplifies the condition gap == 0, where gap is min(x, c) - k: if k < c, it holds exactly when x
 * = k. Likewise for max. NULL if `gap` has neither form. */
static fr_dim equal_through_clamp(fr_dim gap) {
    int64_t coefficient, k = fr_constant_term(gap);
    const fr_atom *atom = fr_single_atom(gap, &coefficient);
    if (!atom || coefficient != 1 || k == INT64_MIN) return NULL;
    for (int side = 0; side < 2; side++) {
        if ((atom->kind == FR_ATOM_MIN && fr_dim_range(atom->arg[side]).low > -k) ||
            (atom->kind == FR_ATOM_MAX && fr_dim_range(atom->arg[side]).high < -k))
            return fr_dim_eqi(atom->arg[1 - side], -k);
    }
    return NULL;
}

fr_dim fr_dim_eq(fr_dim a, fr_dim b) {
    if (a == b) return constant(a, 1);
    fr_range x = fr_dim_range(a), y = fr_dim_range(b);
    if (x.high < y.low || y.high < x.low) return constant(a, 0);
    fr_dim gap = fr_dim_sub(a, b);
    fr_range range = fr_dim_range(gap);
    if (range.low > 0 || range.high < 0) return constant(a, 0);
    if (range.low == range.high) return constant(a, 1);
    int64_t content = fr_content(gap);
    gap = fr_dim_exact_div(gap, constant(a, gap->term[0].coefficient < 0 ? -content : content));
    if (!gap) return constant(a, 0);
    fr_dim simpler = equal_through_clamp(gap);
    return simpler ? simpler : make(FR_ATOM_EQ0, gap, NULL, NULL);
}

/* ---- Conditions. */

fr_dim fr_dim_not(fr_dim truth) { return fr_dim_sub(constant(truth, 1), truth); }

fr_dim fr_dim_and(fr_dim a, fr_dim b) {
    return a == fr_dim_not(b) ? constant(a, 0) : fr_dim_min(a, b);
}

fr_dim fr_dim_or(fr_dim a, fr_dim b) {
    return a == fr_dim_not(b) ? constant(a, 1) : fr_dim_max(a, b);
}

fr_dim fr_dim_select(fr_dim truth, fr_dim yes, fr_dim no) {
    if (fr_dim_is_const(truth)) return fr_dim_value(truth) ? yes : no;
    if (yes == no) return yes;
    /* select(a == b, a, b) = b */
    if (fr_as_atom(truth, FR_ATOM_EQ0) && !truth->algebra->overflowed) {
        bool same = truth == fr_dim_eq(yes, no);
        if (!fr_algebra_take_overflow(truth->algebra) && same) return no;
    }
    return make(FR_ATOM_SELECT, truth, yes, no);
}

/* Whether `whole` is the result of broadcasting `part` with another size, so that broadcasting it
 * with `part` again changes nothing. */
static bool is_broadcast_of(fr_dim whole, fr_dim part) {
    if (whole == part) return true;
    const fr_atom *choice = fr_as_atom(whole, FR_ATOM_SELECT);
    return choice && choice->arg[0] == fr_dim_eqi(choice->arg[2], 1) &&
           (is_broadcast_of(choice->arg[2], part) || is_broadcast_of(choice->arg[1], part));
}

fr_dim fr_dim_broadcast(fr_dim a, fr_dim b) {
    if (fr_dim_is(b, 1) || is_broadcast_of(a, b)) return a;
    if (fr_dim_is(a, 1) || is_broadcast_of(b, a)) return b;
    fr_dim a_is_one = fr_dim_eqi(a, 1), b_is_one = fr_dim_eqi(b, 1);
    if (fr_dim_is(a_is_one, 0)) return a;
    if (fr_dim_is(b_is_one, 0)) return b;
    return a->id < b->id ? fr_dim_select(a_is_one, b, a) : fr_dim_select(b_is_one, a, b);
}

fr_truth fr_dim_holds(fr_dim truth) {
    truth = fr_dim_refresh(truth);
    if (!fr_dim_is_const(truth)) return FR_UNKNOWN;
    return fr_dim_value(truth) ? FR_YES : FR_NO;
}

fr_truth fr_dim_equal(fr_dim a, fr_dim b) {
    return a == b ? FR_YES : fr_dim_holds(fr_dim_eq(fr_dim_refresh(a), fr_dim_refresh(b)));
}
