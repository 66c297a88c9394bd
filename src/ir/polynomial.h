/* The normal form of a size: a polynomial with integer coefficients over atoms. An atom is a
 * symbol, or an operation that polynomials cannot express. There is no remainder: a mod b is
 * written as a - b * div(a, b), so that taking an index apart and putting it together again
 * cancels. */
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
    FR_ATOM_SELECT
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
    int64_t weight; /* the number of terms and atoms, written out as a tree */

    /* Cached results, each valid while its epoch is the algebra's: that is, until the next
     * assumption. */
    struct fr_memo {
        int range_epoch, fresh_epoch;
        fr_range range;
        fr_dim fresh;
    } * memo;
};

struct fr_algebra {
    fr_arena *arena;
    fr_map polynomials, atoms;
    int polynomial_count, atom_count, symbol_count;
    int epoch; /* 1, plus the number of assumptions so far */
    bool overflowed;
    fr_term scratch[FR_MAX_TERMS];
    int64_t key[FR_MAX_TERMS * (FR_MAX_DEGREE + 2)];
};

/* Interns an atom without simplifying it. The functions of ir/dim.h do the simplifying. */
fr_atom *fr_atom_of(fr_atom_kind kind, fr_dim a, fr_dim b, fr_dim c);

fr_dim fr_term_dim(fr_algebra *algebra, const fr_term *term);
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

#endif
