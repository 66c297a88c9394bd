#include "oplib/float_sizes.h"

#include <float.h>
#include <math.h>

#include "ir/speculate.h"
#include "ops/compose.h"

enum { MAX_VISITS = 64, MAX_DENOMINATOR = 1 << 16, MAX_NUMERATOR = 1 << 24 };

/* A float as the fraction numerator / denominator; `numerator` is NULL if the value is not known.
 * `rounded` marks a quotient by a constant, which the float only approximates. That rounding never
 * crosses an integer, so floor, ceil and casts may still use the fraction, but nothing else may. */
typedef struct fraction {
    fr_dim numerator;
    int64_t denominator;
    bool rounded;
} fraction;

typedef struct search {
    fr_builder *b;
    int visits;
    fr_dim exact; /* the condition under which no float on the way has rounded */
} search;

static const fraction unknown = {0};

static fraction element(search *s, fr_val v, int64_t i);

static bool is_power_of_two(int64_t a) { return (a & (a - 1)) == 0; }

static fraction of_constant(fr_builder *b, double value) {
    for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
        double numerator = value * (double)denominator;
        if (numerator == floor(numerator) && fabs(numerator) <= MAX_NUMERATOR)
            return (fraction){fr_int(b, (int64_t)numerator), denominator};
    }
    return unknown;
}

static fraction rounded_down(fraction x) {
    return x.numerator ? (fraction){fr_dim_divi(x.numerator, x.denominator), 1} : unknown;
}

static fraction rounded_up(fraction x) {
    return x.numerator ? (fraction){fr_dim_ceil_divi(x.numerator, x.denominator), 1} : unknown;
}

static fr_dim truncated(fraction x) {
    return fr_dim_select(fr_dim_gei(x.numerator, 0), rounded_down(x).numerator,
                         rounded_up(x).numerator);
}

static fraction combine(const fr_op *op, fraction x, fraction y) {
    if (!x.numerator || !y.numerator || x.rounded || y.rounded) return unknown;
    fr_dim left = fr_dim_muli(x.numerator, y.denominator),
           right = fr_dim_muli(y.numerator, x.denominator);
    int64_t denominator = x.denominator * y.denominator;
    if (op == &fr_op_add) return (fraction){fr_dim_add(left, right), denominator};
    if (op == &fr_op_sub) return (fraction){fr_dim_sub(left, right), denominator};
    if (op == &fr_op_min) return (fraction){fr_dim_min(left, right), denominator};
    if (op == &fr_op_max) return (fraction){fr_dim_max(left, right), denominator};
    if (op == &fr_op_mul) return (fraction){fr_dim_mul(x.numerator, y.numerator), denominator};
    if (op != &fr_op_div || !fr_dim_is_const(right) || fr_dim_value(right) <= 0) return unknown;
    return (fraction){left, fr_dim_value(right), !is_power_of_two(fr_dim_value(right))};
}

/* The operand's element that gives element `i` of an elementwise result. */
static fraction operand(search *s, const fr_node *n, int index, int64_t i) {
    int64_t count = fr_static_elements(&n->in[index]->type.shape);
    if (count != 1 && count != fr_static_elements(&n->out[0]->type.shape)) return unknown;
    return element(s, n->in[index], count == 1 ? 0 : i);
}

static fraction through_view(search *s, const fr_node *n, int64_t i) {
    fr_view view = fr_view_of(s->b->algebra, n);
    fr_dim position = view.offset;
    for (int axis = view.shape.rank - 1; axis >= 0; axis--) {
        if (!fr_dim_is_const(view.shape.at[axis])) return unknown;
        int64_t size = fr_dim_value(view.shape.at[axis]);
        position = fr_dim_add(position, fr_dim_muli(view.strides.at[axis], i % size));
        i /= size;
    }
    return fr_dim_is_const(position) ? element(s, n->in[0], fr_dim_value(position)) : unknown;
}

static fraction through_concat(search *s, const fr_node *n, int64_t i) {
    for (int part = 0; part < n->n_in && fr_rank(n->out[0]) == 1; part++) {
        int64_t count = fr_static_elements(&n->in[part]->type.shape);
        if (count < 0 || i < count) return element(s, n->in[part], i);
        i -= count;
    }
    return unknown;
}

static fraction of_result(search *s, const fr_node *n, int64_t i) {
    if (n->op->flags & FR_VIEW) return through_view(s, n, i);
    if (n->op == &fr_op_concat) return through_concat(s, n, i);
    if (!(n->op->flags & FR_ELEMENTWISE) || n->n_in > 2) return unknown;
    fraction x = operand(s, n, 0, i);
    if (n->op == &fr_op_cast) return x;
    if (n->op == &fr_op_floor) return rounded_down(x);
    if (n->op == &fr_op_ceil) return rounded_up(x);
    if (n->op == &fr_op_neg) return combine(&fr_op_sub, of_constant(s->b, 0), x);
    return n->n_in == 2 ? combine(n->op, x, operand(s, n, 1, i)) : unknown;
}

static void note_float(search *s, fr_dim numerator, fr_dtype dtype) {
    int64_t bound = (int64_t)1 << (dtype == FR_F32 ? FLT_MANT_DIG : DBL_MANT_DIG);
    s->exact = fr_dim_and(s->exact, fr_dim_and(fr_dim_gei(numerator, -bound),
                                               fr_dim_le(numerator, fr_int(s->b, bound))));
}

static fraction element(search *s, fr_val v, int64_t i) {
    fr_dtype dtype = fr_dtype_of(v);
    if (++s->visits > MAX_VISITS || i < 0 || i >= fr_static_elements(&v->type.shape))
        return unknown;
    if (v->kind == FR_SIZES) return (fraction){fr_dim_refresh(v->sizes[i]), 1};
    if (dtype != FR_F32 && dtype != FR_F64) return unknown;
    if (v->kind == FR_LITERAL) return of_constant(s->b, fr_get_float(dtype, v->data, i));
    fraction x = v->node ? of_result(s, v->node, i) : unknown;
    if (x.numerator) note_float(s, x.numerator, dtype);
    return fr_algebra_take_overflow(s->b->algebra) || x.denominator > MAX_DENOMINATOR ? unknown : x;
}

static search new_search(fr_builder *b) { return (search){b, .exact = fr_int(b, 1)}; }

/* Whether what the search found may be used. */
static bool assume_exact(const search *s) {
    fr_truth holds = fr_dim_holds(s->exact);
    if (holds != FR_UNKNOWN || !fr_may_speculate(s->b, FR_SIZES_FIT)) return holds == FR_YES;
    fr_speculate(s->b, FR_SIZES_FIT, s->exact, "a size is too large for a float to hold exactly",
                 (fr_shape){0});
    return true;
}

fr_dim fr_whole_size(fr_builder *b, fr_val v) {
    search s = new_search(b);
    fraction x = element(&s, v, 0);
    if (!x.numerator || x.rounded) return NULL;
    fr_dim whole = fr_dim_exact_div(x.numerator, fr_int(b, x.denominator));
    return whole && assume_exact(&s) ? whole : NULL;
}

fr_val fr_cast_keeping_sizes(fr_builder *b, fr_val x, fr_dtype to) {
    int64_t count = fr_static_elements(&x->type.shape);
    bool to_sizes = (to == FR_I64 || to == FR_I32) && count > 0 && count <= FR_MAX_SIZES;
    if (!to_sizes || !fr_is_float(fr_dtype_of(x)) || x->constant || fr_failed(b))
        return fr_cast(b, x, to);
    fr_dim sizes[FR_MAX_SIZES];
    for (int64_t i = 0; i < count; i++) {
        search s = new_search(b);
        fraction value = element(&s, x, i);
        if (!value.numerator || !assume_exact(&s)) return fr_cast(b, x, to);
        sizes[i] = truncated(value);
    }
    return fr_cast(b, fr_from_sizes(b, (fr_type){FR_I64, x->type.shape}, sizes), to);
}
