/* The normal form of a size: a polynomial with integer coefficients over atoms. An atom is a
 * symbol, or an operation that polynomials cannot express. There is no remainder: a mod b is
 * written as a - b * div(a, b), so that taking an index apart and putting it together again
 * cancels.
 *
 * A sum or product that would grow too long keeps an operand in brackets, as one atom, so no
 * expression is too complicated. Atoms share their parts: written out as a tree, an expression can
 * be exponentially long, so a traversal must remember the parts that it has seen. */
#ifndef FR_IR_POLYNOMIAL_H
#define FR_IR_POLYNOMIAL_H

#include "base/map.h"
#include "ir/dim.h"

enum { FR_MAX_DEGREE = 12, FR_MAX_TERMS = 1024 };

typedef enum fr_atom_kind {
    FR_ATOM_SYMBOL,
    FR_ATOM_DIV,
    FR_ATOM_MIN,
    FR_ATOM_MAX,
    FR_ATOM_GE0,
    FR_ATOM_EQ0,
    FR_ATOM_SELECT,
    FR_ATOM_SCALE, /* fr_dim_scale: a size, the bits of a double, and the width of the product */
    FR_ATOM_BRACKETS
} fr_atom_kind;

typedef struct fr_atom {
    fr_atom_kind kind;
    int id; /* higher than that of any atom inside it */
    fr_symbol *symbol;
    fr_dim arg[3];  /* the unused ones are NULL */
    fr_dim dim;     /* the expression that is just this atom */
    fr_range known; /* the range that was declared or has been assumed */
    fr_dim chosen;  /* for a selection: the alternative that it is assumed to equal, or NULL */
} fr_atom;

typedef struct fr_term {
    int64_t coefficient;
    int64_t degree;
    fr_atom *factor[FR_MAX_DEGREE]; /* by falling id */
} fr_term;

struct fr_polynomial {
    fr_algebra *algebra;
    int id;
    int count;
    const fr_term
        *term;      /* by falling degree, so the constant is last; none has a coefficient of 0 */
    unsigned kinds; /* a bit for each fr_symbol_kind inside */
    int64_t weight, index_weight; /* as in fr_dim_weight */
    int depth;                    /* of the atoms within atoms */

    /* Cached results. One that has an epoch is valid while that is the algebra's: that is, until
     * the next assumption. */
    struct fr_memo {
        int range_epoch, fresh_epoch;
        fr_range range;
        fr_dim fresh;
        fr_dim sought; /* the symbol that fr_dim_uses last looked for here */
        bool found;
        int64_t visit;      /* the last traversal that came here */
        fr_dim substituted; /* its result, if it was a substitution */
    } * memo;
};

struct fr_algebra {
    fr_arena *arena;
    fr_map polynomials, atoms;
    int polynomial_count, atom_count, symbol_count;
    int epoch;     /* 1, plus the number of assumptions so far */
    int64_t visit; /* counts traversals, which do not nest */
    bool overflowed;
    fr_term scratch[FR_MAX_TERMS];
    int64_t key[FR_MAX_TERMS * (FR_MAX_DEGREE + 2)];
};

/* Interns an atom without simplifying it. The functions of ir/dim.h do the simplifying. */
fr_atom *fr_atom_of(fr_atom_kind kind, fr_dim a, fr_dim b, fr_dim c);

/* `a` as a single atom, unless it is a constant or an atom already. */
fr_dim fr_bracket(fr_dim a);

/* fr_dim_scale, with the operands of its atom; and the same on integers. */
fr_dim fr_scale_by_bits(fr_dim a, fr_dim factor_bits, fr_dim width);
int64_t fr_scale_int(int64_t a, int64_t factor_bits, int64_t width);

fr_dim fr_term_dim(fr_algebra *algebra, const fr_term *term);
fr_dim fr_after_first_term(fr_dim a);
int64_t fr_constant_term(fr_dim a);

/* The atom for which a = coefficient * atom + constant, or NULL. */
fr_atom *fr_single_atom(fr_dim a, int64_t *coefficient);

/* If `a` is exactly one atom of this kind, that atom; otherwise NULL. */
fr_atom *fr_as_atom(fr_dim a, fr_atom_kind kind);

/* The greatest common divisor of the coefficients other than the constant term; 0 if there are
 * none. */
int64_t fr_content(fr_dim a);

/* a = quotient * b + rest, where no term of the rest is a multiple of b's leading term. */
fr_dim fr_long_divide(fr_dim a, fr_dim b, fr_dim *rest);

/* The sum of the terms' ranges: wider than fr_dim_range, but with no search. */
fr_range fr_dim_interval(fr_dim a);

#endif
