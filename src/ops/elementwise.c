/* The elementwise primitives that compute: functions, arithmetic, logic and comparisons. */
#include <math.h>

#include "ops/elementwise.h"
#include "ops/eval/broadcasting.h"
#include "ops/expect.h"

static void infer(fr_builder *b, fr_node *n, int count, unsigned allowed, bool compares) {
    if (!fr_expect_operands(b, n, count)) return;
    fr_dtype dtype = fr_dtype_of(n->in[0]);
    if (fr_expect_same_dtype(b, n, n->in[0], n->in[count - 1]) &&
        fr_expect_dtype_in(b, n, dtype, allowed))
        fr_add_broadcast_result(b, n, compares ? FR_BOOL : dtype);
}

static void one_float(fr_builder *b, fr_node *n) { infer(b, n, 1, FR_FLOATS, false); }
static void one_number(fr_builder *b, fr_node *n) { infer(b, n, 1, FR_NUMBERS, false); }
static void one_word(fr_builder *b, fr_node *n) { infer(b, n, 1, FR_INTEGERS | FR_BOOLS, false); }
static void two_floats(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_FLOATS, false); }
static void two_numbers(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_NUMBERS, false); }
static void two_integers(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_INTEGERS, false); }
static void two_words(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_INTEGERS | FR_BOOLS, false); }
static void two_ordered(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_COMPUTABLE, false); }
static void comparison(fr_builder *b, fr_node *n) { infer(b, n, 2, FR_COMPUTABLE, true); }

/* ---- Evaluating on numbers. */

static uint64_t quotient(fr_domain domain, fr_number x, fr_number y) {
    if (y.u == 0) return 0;
    if (domain == FR_UNSIGNED) return x.u / y.u;
    return y.i == -1 ? 0 - x.u : (uint64_t)(x.i / y.i);
}

static uint64_t shift_right(const fr_batch *v, fr_number x, fr_number y) {
    uint64_t sign = v->domain == FR_SIGNED && x.i < 0 ? UINT64_MAX : 0;
    return y.u < (uint64_t)v->bits ? ((x.u ^ sign) >> y.u) ^ sign : sign;
}

/* ---- Folding on symbolic sizes. */

/* Truncating division, built from the algebra's floor division. */
static fr_dim size_quotient(fr_dim x, fr_dim y) {
    fr_dim x_sign = fr_dim_addi(fr_dim_muli(fr_dim_gei(x, 0), 2), -1);
    fr_dim y_sign = fr_dim_addi(fr_dim_muli(fr_dim_gei(y, 0), 2), -1);
    if (fr_dim_is_const(y) && fr_dim_exact_div(x, y)) return fr_dim_div(x, y);
    fr_dim magnitude = fr_dim_div(fr_dim_mul(x, x_sign), fr_dim_mul(y, y_sign));
    return fr_dim_mul(magnitude, fr_dim_mul(x_sign, y_sign));
}

static fr_dim size_remainder(fr_dim x, fr_dim y) {
    fr_dim rest = fr_dim_sub(x, fr_dim_mul(size_quotient(x, y), y));
    return fr_dim_mul(rest, fr_dim_not(fr_dim_eqi(y, 0)));
}

/* ---- The definitions. Each formula is written in terms of the elements x and y. */

#define EACH(member, formula)                                                                      \
    for (int64_t k = 0, count = v->count; k < count; k++) {                                        \
        __attribute__((unused)) fr_number x = v->x[k], y = v->y[k];                                \
        v->x[k].member = (formula);                                                                \
    }

#define DEFINE_BATCH(op, real_member, on_floats, on_integers)                                      \
    static void op##_batch(fr_batch *v) {                                                          \
        if (v->domain == FR_REAL) {                                                                \
            EACH(real_member, on_floats)                                                           \
            return;                                                                                \
        }                                                                                          \
        EACH(u, on_integers)                                                                       \
    }

#define DEFINE_OP(op, infer_hook, fold_hook, evaluation)                                           \
    static fr_status op##_evaluate(const fr_evaluation *e) { return evaluation; }                  \
    const fr_op fr_op_##op = {.name = #op,                                                         \
                              .flags = FR_ELEMENTWISE,                                             \
                              .infer = (infer_hook),                                               \
                              .fold = (fold_hook),                                                 \
                              .evaluate = op##_evaluate}

#define DEFINE(op, infer_hook, fold_hook, real_member, on_floats, on_integers)                     \
    DEFINE_BATCH(op, real_member, on_floats, on_integers)                                          \
    DEFINE_OP(op, infer_hook, fold_hook, fr_evaluate_batches(e, op##_batch))

#define DEFINE_FLOAT_SPAN(op, on_floats)                                                           \
    static void op##_span(float *restrict to, const fr_loose_float *xs, const fr_loose_float *ys,  \
                          bool y_repeats, int64_t count) {                                         \
        for (int64_t k = 0; k < count; k++) {                                                      \
            __attribute__((unused)) fr_number x = {xs[k]}, y = {y_repeats ? ys[0] : ys[k]};        \
            to[k] = (float)(on_floats);                                                            \
        }                                                                                          \
    }

#define DEFINE_FOLD(op, on_sizes)                                                                  \
    static fr_dim op##_rule(fr_builder *b, const fr_node *n, const fr_dim *in) {                   \
        __attribute__((unused)) fr_dim x = in[0], y = in[1];                                       \
        return on_sizes;                                                                           \
    }                                                                                              \
    static fr_val op##_fold(fr_builder *b, const fr_node *n) {                                     \
        return fr_fold_elementwise(b, n, op##_rule);                                               \
    }

#define FUNCTION(op, on_floats) DEFINE(op, one_float, NULL, f, on_floats, 0)

#define ARITHMETIC(op, infer_hook, on_floats, on_integers, on_sizes)                               \
    DEFINE_FOLD(op, on_sizes)                                                                      \
    DEFINE_BATCH(op, f, on_floats, on_integers)                                                    \
    DEFINE_FLOAT_SPAN(op, on_floats)                                                               \
    DEFINE_OP(op, infer_hook, op##_fold,                                                           \
              fr_evaluate_floats(e, op##_span) ? FR_OK : fr_evaluate_batches(e, op##_batch))

#define LOGIC(op, infer_hook, on_integers, on_truths)                                              \
    DEFINE_FOLD(op, fr_dtype_of(n->in[0]) == FR_BOOL ? (on_truths) : NULL)                         \
    DEFINE(op, infer_hook, op##_fold, u, 0, on_integers)

#define COMPARISON(op, on_floats, on_signed, on_unsigned, on_sizes)                                \
    DEFINE_FOLD(op, on_sizes)                                                                      \
    DEFINE(op, comparison, op##_fold, u, on_floats,                                                \
           v->domain == FR_SIGNED ? (on_signed) : (on_unsigned))

FUNCTION(floor, floor(x.f));
FUNCTION(ceil, ceil(x.f));
FUNCTION(round, nearbyint(x.f));
FUNCTION(sqrt, sqrt(x.f));
FUNCTION(exp, exp(x.f));
FUNCTION(expm1, expm1(x.f));
FUNCTION(log, log(x.f));
FUNCTION(log1p, log1p(x.f));
FUNCTION(sin, sin(x.f));
FUNCTION(cos, cos(x.f));
FUNCTION(tan, tan(x.f));
FUNCTION(asin, asin(x.f));
FUNCTION(acos, acos(x.f));
FUNCTION(atan, atan(x.f));
FUNCTION(sinh, sinh(x.f));
FUNCTION(cosh, cosh(x.f));
FUNCTION(tanh, tanh(x.f));
FUNCTION(asinh, asinh(x.f));
FUNCTION(acosh, acosh(x.f));
FUNCTION(atanh, atanh(x.f));
FUNCTION(erf, erf(x.f));
FUNCTION(sigmoid, 1 / (1 + exp(-x.f)));

ARITHMETIC(neg, one_number, -x.f, 0 - x.u, fr_dim_muli(x, -1));
ARITHMETIC(abs, one_number, fabs(x.f), (v->domain == FR_SIGNED && x.i < 0 ? 0 - x.u : x.u),
           fr_dim_max(x, fr_dim_muli(x, -1)));
ARITHMETIC(add, two_numbers, x.f + y.f, x.u + y.u, fr_dim_add(x, y));
ARITHMETIC(sub, two_numbers, x.f - y.f, x.u - y.u, fr_dim_sub(x, y));
ARITHMETIC(mul, two_numbers, (x.f * y.f), (x.u * y.u), fr_dim_mul(x, y));
ARITHMETIC(div, two_numbers, x.f / y.f, quotient(v->domain, x, y), size_quotient(x, y));
ARITHMETIC(rem, two_numbers, fmod(x.f, y.f), y.u ? x.u - quotient(v->domain, x, y) * y.u : 0,
           size_remainder(x, y));
ARITHMETIC(min, two_ordered, fr_combine(FR_MIN, FR_REAL, x, y).f,
           fr_combine(FR_MIN, v->domain, x, y).u, fr_dim_min(x, y));
ARITHMETIC(max, two_ordered, fr_combine(FR_MAX, FR_REAL, x, y).f,
           fr_combine(FR_MAX, v->domain, x, y).u, fr_dim_max(x, y));
DEFINE(pow, two_floats, NULL, f, pow(x.f, y.f), 0);

LOGIC(invert, one_word, v->bits == 1 ? x.u ^ 1 : ~x.u, fr_dim_not(x));
LOGIC(bit_and, two_words, (x.u & y.u), fr_dim_and(x, y));
LOGIC(bit_or, two_words, x.u | y.u, fr_dim_or(x, y));
LOGIC(bit_xor, two_words, x.u ^ y.u, fr_dim_not(fr_dim_eq(x, y)));
DEFINE(shl, two_integers, NULL, u, 0, y.u < (uint64_t)v->bits ? x.u << y.u : 0);
DEFINE(shr, two_integers, NULL, u, 0, shift_right(v, x, y));

DEFINE_FOLD(eq, fr_dim_eq(x, y))
DEFINE(eq, comparison, eq_fold, u, x.f == y.f, x.u == y.u);
COMPARISON(lt, x.f < y.f, x.i < y.i, x.u < y.u, fr_dim_lt(x, y));
COMPARISON(le, x.f <= y.f, x.i <= y.i, x.u <= y.u, fr_dim_le(x, y));

/* ---- Building. */

fr_val fr_unary(fr_builder *b, const fr_op *op, fr_val x) { return FR_APPLY(b, op, NULL, x); }

fr_val fr_binary(fr_builder *b, const fr_op *op, fr_val x, fr_val y) {
    return FR_APPLY(b, op, NULL, x, y);
}

fr_val fr_add(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_add, x, y); }
fr_val fr_sub(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_sub, x, y); }
fr_val fr_mul(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_mul, x, y); }
fr_val fr_div(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_div, x, y); }
fr_val fr_min(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_min, x, y); }
fr_val fr_max(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_max, x, y); }
fr_val fr_eq(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_eq, x, y); }
fr_val fr_lt(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_lt, x, y); }
fr_val fr_le(fr_builder *b, fr_val x, fr_val y) { return fr_binary(b, &fr_op_le, x, y); }

/* A 16-bit operand is cast from float32, so that an import keeps its digits. */
static fr_val operand_for(fr_builder *b, fr_val x, double value) {
    fr_dtype dtype = fr_dtype_of(x);
    return fr_is_half(dtype) ? fr_cast(b, fr_scalar(b, FR_F32, value), dtype)
                             : fr_scalar(b, dtype, value);
}

fr_val fr_add_scalar(fr_builder *b, fr_val x, double y) {
    return fr_add(b, x, operand_for(b, x, y));
}

fr_val fr_mul_scalar(fr_builder *b, fr_val x, double y) {
    return fr_mul(b, x, operand_for(b, x, y));
}

fr_val fr_clamp_scalar(fr_builder *b, fr_val x, double low, double high) {
    fr_val raised = fr_max(b, x, fr_scalar(b, fr_dtype_of(x), low));
    return fr_min(b, raised, fr_scalar(b, fr_dtype_of(x), high));
}
