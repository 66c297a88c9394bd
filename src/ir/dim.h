/* Symbolic sizes: integer expressions over symbols.
 *
 * An expression is kept in a normal form (ir/polynomial.h) and interned, so equal pointers mean
 * equal values. Different pointers may still be equal: ask fr_dim_equal. A condition, called
 * `truth` in arguments, is an expression whose value is 0 or 1. */
#ifndef FR_IR_DIM_H
#define FR_IR_DIM_H

#include "base/text.h"

typedef struct fr_algebra fr_algebra;
typedef const struct fr_polynomial *fr_dim;

typedef enum fr_truth { FR_NO, FR_YES, FR_UNKNOWN } fr_truth;

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct fr_range {
    int64_t low, high;
} fr_range;

/* No tensor has this many elements, and no loop lasts this many iterations. */
#define FR_MAX_COUNT ((int64_t)1 << 57)

typedef enum fr_symbol_kind {
    FR_SYMBOL_ENTRY, /* the size of an input's axis: known when the run starts */
    FR_SYMBOL_LATE,  /* bound during the run: read from data, or set by a branch or a loop */
    FR_SYMBOL_INDEX  /* a loop counter of a generated kernel */
} fr_symbol_kind;

typedef struct fr_symbol {
    int id; /* counts from 0 within the algebra */
    fr_symbol_kind kind;
    const char *name;           /* the model's text, for messages; may be NULL */
    int64_t guess;              /* for fr_dim_guess */
    fr_dim dim;                 /* the expression that is just this symbol */
    fr_dim limit;               /* if not NULL, the symbol is less than this */
    fr_dim alias;               /* if not NULL, the symbol is known to equal this */
    struct fr_symbol *namesake; /* the next in a ring of those that share its name, or NULL */
} fr_symbol;

fr_algebra *fr_algebra_new(fr_arena *arena);
int fr_symbol_count(const fr_algebra *algebra);

/* Returns and clears the overflow flag, which is set when a coefficient exceeds 64 bits or
 * operations nest thousands deep. Expressions that were made since then are meaningless. The
 * builder tests it after each node. */
bool fr_algebra_take_overflow(fr_algebra *algebra);

#define FR_OVERFLOW_MESSAGE "a size exceeds 64 bits, or nests more than 8192 operations"

fr_dim fr_dim_const(fr_algebra *algebra, int64_t value);
fr_dim fr_dim_symbol(fr_algebra *algebra, fr_symbol_kind kind, const char *name, fr_range range);
fr_dim fr_dim_counter(fr_symbol_kind kind, fr_dim limit); /* a new symbol from 0 to limit - 1 */
fr_algebra *fr_algebra_of(fr_dim a);

/* ---- Arithmetic. Division rounds down, and gives 0 for a divisor of 0, except that a * b / b is
 * a. The names that end in `i` take a plain integer. */

fr_dim fr_dim_add(fr_dim a, fr_dim b);
fr_dim fr_dim_sub(fr_dim a, fr_dim b);
fr_dim fr_dim_mul(fr_dim a, fr_dim b);
fr_dim fr_dim_div(fr_dim a, fr_dim b);
fr_dim fr_dim_ceil_div(fr_dim a, fr_dim b); /* for b > 0 */
fr_dim fr_dim_mod(fr_dim a, fr_dim b);      /* takes the sign of b */
fr_dim fr_dim_min(fr_dim a, fr_dim b);
fr_dim fr_dim_max(fr_dim a, fr_dim b);
fr_dim fr_dim_addi(fr_dim a, int64_t b);
fr_dim fr_dim_muli(fr_dim a, int64_t b);
fr_dim fr_dim_divi(fr_dim a, int64_t b);
fr_dim fr_dim_ceil_divi(fr_dim a, int64_t b);
fr_dim fr_dim_mini(fr_dim a, int64_t b);
fr_dim fr_dim_maxi(fr_dim a, int64_t b);

/* a * factor, as `width`-bit floats multiply them, and rounded down. The width is 32 or 64, `a` is
 * not negative, and the factor is positive. */
fr_dim fr_dim_scale(fr_dim a, double factor, int width);

/* The quotient q for which a = q * b for all values of the symbols, or NULL if there is none. */
fr_dim fr_dim_exact_div(fr_dim a, fr_dim b);

fr_dim fr_dim_eq(fr_dim a, fr_dim b);
fr_dim fr_dim_le(fr_dim a, fr_dim b);
fr_dim fr_dim_lt(fr_dim a, fr_dim b);
fr_dim fr_dim_eqi(fr_dim a, int64_t b);
fr_dim fr_dim_gei(fr_dim a, int64_t b);
fr_dim fr_dim_not(fr_dim truth);
fr_dim fr_dim_and(fr_dim a, fr_dim b);
fr_dim fr_dim_or(fr_dim a, fr_dim b);
fr_dim fr_dim_select(fr_dim truth, fr_dim yes, fr_dim no);

/* The size that two sizes broadcast to, given that they are equal or that one of them is 1. */
fr_dim fr_dim_broadcast(fr_dim a, fr_dim b);

/* ---- Queries. */

bool fr_dim_is_const(fr_dim a);
bool fr_dim_is_atomic(fr_dim a); /* a constant, or a single symbol or function */
bool fr_dim_is(fr_dim a, int64_t value);
int64_t fr_dim_value(fr_dim a);              /* `a` must be a constant */
const fr_symbol *fr_dim_as_symbol(fr_dim a); /* NULL unless it is a bare symbol */
bool fr_dim_uses_kind(fr_dim a, fr_symbol_kind kind);
bool fr_dim_uses(fr_dim a, fr_dim symbol);
fr_range fr_dim_range(fr_dim a);
fr_truth fr_dim_holds(fr_dim truth);
fr_truth fr_dim_equal(fr_dim a, fr_dim b);

/* The coefficient c for which a = c * symbol + r, where neither c nor r uses the symbol; NULL if
 * `a` is not linear in it. */
fr_dim fr_dim_slope(fr_dim a, fr_dim symbol);

/* The number of terms and atoms in `a` if it is written out in full. Parts are shared, so this can
 * be far more than `a` takes in memory. */
int64_t fr_dim_weight(fr_dim a);
int64_t fr_dim_index_weight(fr_dim a); /* counts only the kernels' counters there */

/* Calls `visit` at least once for each symbol of `a`. It must not work with sizes meanwhile. */
void fr_dim_each_symbol(fr_dim a, void (*visit)(const fr_symbol *symbol, void *context),
                        void *context);

/* Sets used[id] for each symbol of `a`. */
void fr_dim_mark_symbols(fr_dim a, bool *used);

/* Evaluates `a`, given each symbol's value by its id. The arithmetic saturates. */
int64_t fr_dim_evaluate(fr_dim a, const int64_t *symbols);

/* A plausible value, for choices that affect only speed. */
int64_t fr_dim_guess(fr_dim a);

/* Bounds the absolute value of `a`, and of each term that computing it adds up: for any values of
 * the symbols, or for their guesses. Below 2^63, its arithmetic cannot overflow. */
double fr_dim_max_magnitude(fr_dim a);
double fr_dim_likely_magnitude(fr_dim a);

/* A condition under which computing `a` does not overflow, given that its atoms do not. */
fr_dim fr_dim_fits(fr_dim a);

/* ---- Assumptions. */

void fr_dim_set_guess(fr_dim symbol, int64_t guess); /* its namesakes' too */

/* Records that a new symbol shares its name with an earlier one, and so is likely to equal it. */
void fr_dim_join_namesakes(fr_dim symbol, fr_dim earlier);

/* Assumes a condition, as far as it can be expressed as a narrower range or as a symbol's alias.
 * The caller must make sure that a run checks it before anything relies on it. */
void fr_dim_assume(fr_dim truth);

/* Simplifies again, with all that has been assumed since `a` was made. */
fr_dim fr_dim_refresh(fr_dim a);

fr_dim fr_dim_substitute(fr_dim a, fr_dim symbol, fr_dim replacement);

/* ---- Text, in the form `2*batch + div(seq + 1, 2)`. The other functions are min, max, ge0, eq0,
 * select and scale. A symbol whose name is missing or is not an identifier is printed as `s` and
 * its id. */

/* A part of more weight is printed as `...`, so the text of such a size does not read back. */
enum { FR_MAX_PRINTED_WEIGHT = 4000 };

void fr_dim_print(fr_text *out, fr_dim a);
const char *fr_dim_str(fr_dim a);

#endif
