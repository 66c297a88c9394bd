/* Interning, and the arithmetic that stays within polynomials. */
#include "ir/polynomial.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

/* A size is multiplied by other sizes and by loop counters, so it stays far below the limits of the
 * representation. An index may use half of them, which leaves room for long division. */
enum { MAX_SIZE_TERMS = 32, MAX_SIZE_DEGREE = 8, MAX_INDEX_TERMS = FR_MAX_TERMS / 2 };

/* Traversals recurse, so this bounds their stack. */
enum { MAX_DEPTH = 8192 };

/* Weights saturate here. */
enum { MAX_WEIGHT = 1 << 30 };

fr_algebra *fr_algebra_new(fr_arena *arena) {
    fr_algebra *algebra = fr_alloc_raw(arena, 1, sizeof *algebra);
    memset(algebra, 0, offsetof(fr_algebra, scratch));
    algebra->arena = algebra->polynomials.arena = algebra->atoms.arena = arena;
    algebra->epoch = 1;
    return algebra;
}

int fr_symbol_count(const fr_algebra *algebra) { return algebra->symbol_count; }

fr_algebra *fr_algebra_of(fr_dim a) { return a->algebra; }

bool fr_algebra_take_overflow(fr_algebra *algebra) {
    bool overflowed = algebra->overflowed;
    algebra->overflowed = false;
    return overflowed;
}

static fr_dim overflow(fr_algebra *algebra) {
    algebra->overflowed = true;
    return fr_dim_const(algebra, 1);
}

/* Orders terms in graded lexicographic order. Long division needs an order that multiplying by a
 * term preserves. */
static int compare_terms(const void *left, const void *right) {
    const fr_term *a = left, *b = right;
    if (a->degree != b->degree) return (int)(b->degree - a->degree);
    for (int i = 0; i < a->degree; i++)
        if (a->factor[i] != b->factor[i]) return b->factor[i]->id - a->factor[i]->id;
    return 0;
}

static void summarise(struct fr_polynomial *p, const fr_atom *atom) {
    p->weight++;
    p->index_weight += atom->symbol && atom->symbol->kind == FR_SYMBOL_INDEX;
    if (atom->symbol) p->kinds |= 1U << atom->symbol->kind;
    for (int k = 0; k < 3 && atom->arg[k]; k++) {
        p->kinds |= atom->arg[k]->kinds;
        p->weight = fr_min_int(p->weight + atom->arg[k]->weight, MAX_WEIGHT);
        p->index_weight = fr_min_int(p->index_weight + atom->arg[k]->index_weight, MAX_WEIGHT);
        p->depth = (int)fr_max_int(p->depth, atom->arg[k]->depth + 1);
    }
}

/* Interns the polynomial made of the first `count` scratch terms, which are in normal form. */
static fr_dim intern(fr_algebra *algebra, int count) {
    struct fr_polynomial made = {.algebra = algebra, .count = count, .weight = count};
    size_t length = 0;
    for (const fr_term *t = algebra->scratch; t < algebra->scratch + count; t++) {
        algebra->key[length++] = t->coefficient;
        algebra->key[length++] = t->degree;
        for (int i = 0; i < t->degree; i++) {
            algebra->key[length++] = t->factor[i]->id;
            summarise(&made, t->factor[i]);
        }
    }
    if (made.depth > MAX_DEPTH) return overflow(algebra);
    fr_dim found = fr_map_get(&algebra->polynomials, algebra->key, length * sizeof(int64_t));
    if (found) return found;
    made.id = algebra->polynomial_count++;
    made.term = fr_copy(algebra->arena, algebra->scratch, (size_t)count * sizeof(fr_term));
    made.memo = FR_NEW(algebra->arena, struct fr_memo, 1);
    found = fr_copy(algebra->arena, &made, sizeof made);
    fr_map_put(&algebra->polynomials, algebra->key, length * sizeof(int64_t), found);
    return found;
}

/* Sorts the first `count` scratch terms, combines like terms, and interns the result. NULL if that
 * has more than `max_terms`. */
static fr_dim collect(fr_algebra *algebra, int count, int max_terms) {
    fr_term *terms = algebra->scratch;
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    int kept = 0;
    for (int i = 0; i < count;) {
        fr_term sum = terms[i++];
        for (; i < count && compare_terms(&sum, &terms[i]) == 0; i++)
            if (__builtin_add_overflow(sum.coefficient, terms[i].coefficient, &sum.coefficient))
                return overflow(algebra);
        if (sum.coefficient != 0) terms[kept++] = sum;
    }
    return kept <= max_terms ? intern(algebra, kept) : NULL;
}

fr_dim fr_term_dim(fr_algebra *algebra, const fr_term *term) {
    algebra->scratch[0] = *term;
    return intern(algebra, term->coefficient != 0);
}

fr_dim fr_after_first_term(fr_dim a) {
    for (int i = 1; i < a->count; i++) a->algebra->scratch[i - 1] = a->term[i];
    return intern(a->algebra, a->count - 1);
}

fr_dim fr_dim_const(fr_algebra *algebra, int64_t value) {
    return fr_term_dim(algebra, &(fr_term){.coefficient = value});
}

static fr_atom *add_atom(fr_algebra *algebra, fr_atom made) {
    fr_atom *atom = fr_copy(algebra->arena, &made, sizeof made);
    atom->id = algebra->atom_count++;
    atom->dim = fr_term_dim(algebra, &(fr_term){1, 1, {atom}});
    return atom;
}

fr_atom *fr_atom_of(fr_atom_kind kind, fr_dim a, fr_dim b, fr_dim c) {
    fr_algebra *algebra = a->algebra;
    int key[] = {(int)kind, a->id, b ? b->id : -1, c ? c->id : -1};
    fr_atom *atom = fr_map_get(&algebra->atoms, key, sizeof key);
    if (atom) return atom;
    atom = add_atom(algebra, (fr_atom){kind, .arg = {a, b, c}, .known = {INT64_MIN, INT64_MAX}});
    if (!fr_dim_is_const(atom->dim)) fr_map_put(&algebra->atoms, key, sizeof key, atom);
    return atom;
}

fr_dim fr_dim_symbol(fr_algebra *algebra, fr_symbol_kind kind, const char *name, fr_range range) {
    enum { USUAL_SIZE = 128 };
    fr_symbol *symbol = FR_NEW(algebra->arena, fr_symbol, 1);
    *symbol = (fr_symbol){algebra->symbol_count++, kind, name, .guess = USUAL_SIZE};
    symbol->dim = add_atom(algebra, (fr_atom){.symbol = symbol, .known = range})->dim;
    return symbol->dim;
}

fr_dim fr_dim_counter(fr_symbol_kind kind, fr_dim limit) {
    int64_t high = fr_dim_range(limit).high;
    fr_range range = {0, fr_min_int(fr_max_int(high, 1), FR_MAX_COUNT) - 1};
    fr_dim counter = fr_dim_symbol(limit->algebra, kind, NULL, range);
    fr_as_atom(counter, FR_ATOM_SYMBOL)->symbol->limit = limit;
    return counter;
}

/* ---- Sums and products. */

typedef struct limits {
    int terms, degree;
} limits;

static const limits widest = {FR_MAX_TERMS, FR_MAX_DEGREE};

static limits limits_for(fr_dim a, fr_dim b) {
    if (fr_dim_uses_kind(a, FR_SYMBOL_INDEX) || fr_dim_uses_kind(b, FR_SYMBOL_INDEX))
        return (limits){MAX_INDEX_TERMS, FR_MAX_DEGREE};
    return (limits){MAX_SIZE_TERMS, MAX_SIZE_DEGREE};
}

fr_dim fr_bracket(fr_dim a) {
    int64_t coefficient;
    if (fr_dim_is_const(a) || (a->count == 1 && fr_single_atom(a, &coefficient))) return a;
    return fr_atom_of(FR_ATOM_BRACKETS, a, NULL, NULL)->dim;
}

static int64_t length_of(fr_dim a) { return a->count ? a->count * a->term[0].degree : 0; }

static void bracket_longer(fr_dim *a, fr_dim *b) {
    fr_dim *longer = length_of(*a) >= length_of(*b) ? a : b;
    *longer = fr_bracket(*longer);
}

/* a + scale * b, or NULL if that is past the limits. */
static fr_dim try_add(fr_dim a, fr_dim b, int64_t scale, limits within) {
    fr_algebra *algebra = a->algebra;
    if (a->count + b->count > FR_MAX_TERMS) return NULL;
    for (int i = 0; i < a->count; i++) algebra->scratch[i] = a->term[i];
    for (int i = 0; i < b->count; i++) {
        fr_term *t = &algebra->scratch[a->count + i];
        *t = b->term[i];
        if (__builtin_mul_overflow(t->coefficient, scale, &t->coefficient))
            return overflow(algebra);
    }
    return collect(algebra, a->count + b->count, within.terms);
}

static fr_dim add_scaled(fr_dim a, fr_dim b, int64_t scale) {
    limits within = limits_for(a, b);
    fr_dim sum;
    while (!(sum = try_add(a, b, scale, within))) bracket_longer(&a, &b);
    return sum;
}

fr_dim fr_dim_add(fr_dim a, fr_dim b) { return add_scaled(a, b, 1); }

fr_dim fr_dim_sub(fr_dim a, fr_dim b) {
    return a == b ? fr_dim_const(a->algebra, 0) : add_scaled(a, b, -1);
}

static bool multiply_terms(const fr_term *a, const fr_term *b, fr_term *product) {
    product->degree = a->degree + b->degree;
    for (int i = 0, j = 0; i + j < product->degree;) {
        bool from_a = j == b->degree || (i < a->degree && a->factor[i]->id > b->factor[j]->id);
        product->factor[i + j] = from_a ? a->factor[i] : b->factor[j];
        *(from_a ? &i : &j) += 1;
    }
    return !__builtin_mul_overflow(a->coefficient, b->coefficient, &product->coefficient);
}

/* NULL if the product is past the limits. */
static fr_dim try_multiply(fr_dim a, fr_dim b, limits within) {
    fr_algebra *algebra = a->algebra;
    if (a->count == 0 || b->count == 0) return fr_dim_const(algebra, 0);
    if (a->count * b->count > FR_MAX_TERMS || a->term[0].degree + b->term[0].degree > within.degree)
        return NULL;
    fr_term *product = algebra->scratch;
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < b->count; j++)
            if (!multiply_terms(&a->term[i], &b->term[j], product++)) return overflow(algebra);
    return collect(algebra, a->count * b->count, within.terms);
}

fr_dim fr_dim_mul(fr_dim a, fr_dim b) {
    limits within = fr_dim_is_const(a) || fr_dim_is_const(b) ? widest : limits_for(a, b);
    fr_dim product;
    while (!(product = try_multiply(a, b, within))) bracket_longer(&a, &b);
    return product;
}

/* ---- Long division. */

static bool divide_terms(const fr_term *a, const fr_term *b, fr_term *quotient) {
    if (b->coefficient == -1 ? a->coefficient == INT64_MIN : a->coefficient % b->coefficient != 0)
        return false;
    *quotient = (fr_term){.coefficient = a->coefficient / b->coefficient};
    int matched = 0;
    for (int i = 0; i < a->degree; i++) {
        if (matched < b->degree && a->factor[i] == b->factor[matched])
            matched++;
        else
            quotient->factor[quotient->degree++] = a->factor[i];
    }
    return matched == b->degree;
}

static fr_dim first_multiple(fr_dim a, const fr_term *divisor) {
    fr_term quotient;
    for (int i = 0; i < a->count; i++)
        if (divide_terms(&a->term[i], divisor, &quotient))
            return fr_term_dim(a->algebra, &quotient);
    return NULL;
}

fr_dim fr_long_divide(fr_dim a, fr_dim b, fr_dim *rest) {
    fr_dim quotient = fr_dim_const(a->algebra, 0);
    *rest = a;
    for (int steps = 0; b->count > 0 && steps < FR_MAX_TERMS; steps++) {
        fr_dim step = first_multiple(*rest, &b->term[0]);
        /* Brackets would keep the leading terms from cancelling. */
        fr_dim multiple = step ? try_multiply(step, b, widest) : NULL;
        fr_dim less = multiple ? try_add(*rest, multiple, -1, widest) : NULL;
        fr_dim more = less ? try_add(quotient, step, 1, widest) : NULL;
        if (!more) break;
        quotient = more;
        *rest = less;
    }
    return quotient;
}

fr_dim fr_dim_exact_div(fr_dim a, fr_dim b) {
    if (b->count == 0) return NULL;
    fr_dim rest, quotient = fr_long_divide(a, b, &rest);
    return rest->count == 0 ? quotient : NULL;
}

/* ---- Inspecting a polynomial. */

int64_t fr_constant_term(fr_dim a) {
    return a->count > 0 && a->term[a->count - 1].degree == 0 ? a->term[a->count - 1].coefficient
                                                             : 0;
}

int64_t fr_dim_weight(fr_dim a) { return a->weight; }
int64_t fr_dim_index_weight(fr_dim a) { return a->index_weight; }

bool fr_dim_is_const(fr_dim a) { return a->count == 0 || a->term[0].degree == 0; }
bool fr_dim_is(fr_dim a, int64_t value) { return fr_dim_is_const(a) && fr_dim_value(a) == value; }
int64_t fr_dim_value(fr_dim a) { return fr_constant_term(a); }

fr_atom *fr_single_atom(fr_dim a, int64_t *coefficient) {
    if (a->count == 0 || a->term[0].degree != 1 || (a->count > 1 && a->term[1].degree != 0))
        return NULL;
    *coefficient = a->term[0].coefficient;
    return a->term[0].factor[0];
}

bool fr_dim_is_atomic(fr_dim a) { return fr_dim_is_const(a) || a == a->term[0].factor[0]->dim; }

fr_atom *fr_as_atom(fr_dim a, fr_atom_kind kind) {
    int64_t coefficient;
    fr_atom *atom = fr_single_atom(a, &coefficient);
    return atom && a->count == 1 && coefficient == 1 && atom->kind == kind ? atom : NULL;
}

const fr_symbol *fr_dim_as_symbol(fr_dim a) {
    const fr_atom *atom = fr_as_atom(a, FR_ATOM_SYMBOL);
    return atom ? atom->symbol : NULL;
}

int64_t fr_content(fr_dim a) {
    int64_t content = 0;
    for (int i = 0; i < a->count && a->term[i].degree > 0; i++) {
        if (a->term[i].coefficient == INT64_MIN) return 1;
        content = fr_gcd_int(content, a->term[i].coefficient);
    }
    return content;
}
