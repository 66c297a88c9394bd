#include "codegen/loops/dialect.h"

#include <math.h>

#include "ops/elementwise.h"
#include "strategy/kernel.h"

/* One operator's C expressions. If `f32` or `device` is NULL, `f64` is used in its place. */
typedef struct spellings {
    const fr_op *op;
    const char *f64, *f32, *f32_vector, *integer, *integer_vector, *device;
    const char *math;    /* the C library's function that `f64` calls, or NULL */
    bool f32_calls_math; /* `f32` does too, for some arguments */
} spellings;

#define INFIX(op, text)                                                                            \
    { &fr_op_##op, text, NULL, text, text, text }
#define BITWISE(op, text)                                                                          \
    { &fr_op_##op, .integer = (text), .integer_vector = (text) }
#define COMPARISON(op, sign)                                                                       \
    {                                                                                              \
        &fr_op_##op, "$0 " sign " $1", NULL, "($0 " sign " $1) & 1", "$0 " sign " $1",             \
            "($0 " sign " $1) & 1"                                                                 \
    }
/* `more` is any further argument of the prelude's function. */
#define LIBRARY_WITH(op, more, calls)                                                              \
    {                                                                                              \
        &fr_op_##op, "a->run->math->" #op "($0)", "fr_" #op "(fr_splat($0)" more ")[0]",           \
            "fr_" #op "($0" more ")", .device = #op "($0)", .math = #op, .f32_calls_math = (calls) \
    }
#define LIBRARY(op) LIBRARY_WITH(op, "", false)
#define PERIODIC(op) LIBRARY_WITH(op, ", a->run->math->" #op, true)
#define PRELUDE(op, f64, function)                                                                 \
    {                                                                                              \
        &fr_op_##op, f64, "fr_" #op "(fr_splat($0))[0]", "fr_" #op "($0)",                         \
            .device = "fr_" #op "($0)", .math = (function)                                         \
    }

static const spellings table[] = {
    INFIX(neg, "-$0"),
    INFIX(add, "$0 + $1"),
    INFIX(sub, "$0 - $1"),
    INFIX(mul, "$0 * $1"),
    {&fr_op_abs, "__builtin_fabs($0)", NULL, "fr_abs($0)", "$0 > 0 ? $0 : -$0",
     "fr_max_int($0, -$0)", .device = "fr_abs($0)"},
    {&fr_op_div, "$0 / $1", NULL, "$0 / $1", "FR_QUOTIENT($0, $1)", "fr_quotient($0, $1)"},
    {&fr_op_rem, "a->run->math->fmod($0, $1)", NULL, "fr_fmod($0, $1, a->run->math->fmod)",
     "FR_REMAINDER($0, $1)", "($0 - fr_quotient($0, $1) * $1) & ($1 != 0)",
     .device = "fmod($0, $1)", .math = "fmod"},
    {&fr_op_pow, "a->run->math->pow($0, $1)", "fr_pow(fr_splat($0), fr_splat($1))[0]",
     "fr_pow($0, $1)", .device = "pow($0, $1)", .math = "pow"},
    {&fr_op_min, "FR_LESSER($0, $1)", NULL, "fr_min($0, $1)", "FR_LESSER($0, $1)",
     "fr_min_int($0, $1)"},
    {&fr_op_max, "FR_GREATER($0, $1)", NULL, "fr_max($0, $1)", "FR_GREATER($0, $1)",
     "fr_max_int($0, $1)"},
    PRELUDE(floor, "fr_floor_double($0)", NULL),
    PRELUDE(ceil, "-fr_floor_double(-$0)", NULL),
    PRELUDE(round, "fr_round_double($0)", NULL),
    PRELUDE(sqrt, "__builtin_sqrt($0)", NULL),
    PRELUDE(exp, "a->run->math->exp($0)", "exp"),
    PRELUDE(log, "a->run->math->log($0)", "log"),
    PRELUDE(log1p, "a->run->math->log1p($0)", "log1p"),
    PRELUDE(tanh, "a->run->math->tanh($0)", "tanh"),
    PRELUDE(erf, "a->run->math->erf($0)", "erf"),
    PRELUDE(sigmoid, "1 / (1 + a->run->math->exp(-$0))", "exp"),
    PRELUDE(gelu, NULL, NULL),
    LIBRARY(expm1),
    PERIODIC(sin),
    PERIODIC(cos),
    PERIODIC(tan),
    LIBRARY(asin),
    LIBRARY(acos),
    LIBRARY(atan),
    LIBRARY(sinh),
    LIBRARY(cosh),
    LIBRARY(asinh),
    LIBRARY(acosh),
    LIBRARY(atanh),
    BITWISE(invert, "~$0"),
    BITWISE(bit_and, "$0 & $1"),
    BITWISE(bit_or, "$0 | $1"),
    BITWISE(bit_xor, "$0 ^ $1"),
    {&fr_op_shl, .integer = "FR_SHIFT_LEFT($0, $1)"},
    {&fr_op_shr, .integer = "FR_SHIFT_RIGHT($0, $1)"},
    COMPARISON(eq, "=="),
    COMPARISON(lt, "<"),
    COMPARISON(le, "<="),
};

bool fr_has_vector_type(fr_dtype dtype) {
    return dtype == FR_F32 || dtype == FR_I32 || fr_is_wide(dtype) || fr_dtype_bits(dtype) <= 16;
}

const char *fr_vector_type(fr_dtype dtype) {
    if (fr_is_wide(dtype)) return dtype == FR_F64 ? "fr_vec_f64" : "fr_vec_i64";
    return dtype == FR_F32 ? "fr_vec" : "fr_ivec";
}

const char *fr_lane_suffix(fr_dtype dtype) {
    return dtype == FR_F32 || fr_is_wide(dtype) ? fr_vector_suffix(dtype) : "_int";
}

const char *fr_vector_suffix(fr_dtype dtype) {
    switch (dtype) {
    case FR_F32: return "";
    case FR_F64: return "_f64";
    case FR_I64: return "_i64";
    case FR_I32: return "_i32";
    case FR_I16: return "_i16";
    case FR_I8: return "_i8";
    default: return fr_dtype_bits(dtype) == 16 ? "_u16" : "_u8";
    }
}

/* Makes the lanes of an integer vector wrap as the narrower type does. */
static const char *wrapped(fr_arena *arena, const char *lanes, fr_dtype dtype) {
    int bits = fr_dtype_bits(dtype);
    if (!lanes || bits == 32) return lanes;
    if (fr_is_signed(dtype)) return fr_format(arena, "fr_sign_extend(%s, %d)", lanes, bits);
    return fr_format(arena, "(%s) & %d", lanes, (1 << bits) - 1);
}

static const char *half_name(fr_dtype dtype) { return dtype == FR_F16 ? "f16" : "bf16"; }

/* Casts the scalar `x` to any type but a 16-bit float. */
static const char *cast_of(fr_arena *arena, const char *x, fr_dtype from, fr_dtype to) {
    if (to == FR_BOOL) return fr_format(arena, "%s != 0", x);
    if (!fr_is_float(from) || fr_is_float(to)) return x;
    return fr_format(arena, "fr_to_%s(%s, %d)", fr_is_signed(to) ? "signed" : "unsigned", x,
                     fr_dtype_bits(to));
}

/* Casts the vector of floats `x` to integers of 16 bits or fewer. */
static const char *saturated(fr_arena *arena, const char *x, fr_dtype to) {
    int high = (1 << (fr_dtype_bits(to) - fr_is_signed(to))) - 1;
    return fr_format(arena, "fr_to_narrow(%s, %d, %d)", x, fr_is_signed(to) ? -high - 1 : 0, high);
}

static const char *scalar_cast(fr_arena *arena, fr_dtype from, fr_dtype to) {
    if (from == FR_F32 && fr_is_integer(to) && fr_dtype_bits(to) <= 16) /* this has no branch */
        return fr_format(arena, "%s[0]", saturated(arena, "fr_splat($0)", to));
    const char *x = "$0";
    if (fr_is_half(from)) x = fr_format(arena, "fr_from_%s(fr_splat_int($0))[0]", half_name(from));
    if (!fr_is_half(to)) return cast_of(arena, x, from, to);
    return fr_format(arena, "fr_to_%s(fr_splat(fr_round_to_odd(%s)))[0]", half_name(to), x);
}

static const char *vector_cast(fr_arena *arena, fr_dtype from, fr_dtype to) {
    if (from == FR_I32 && to == FR_BF16) return NULL;
    const char *x = fr_is_half(from) ? fr_format(arena, "fr_from_%s($0)", half_name(from)) : "$0";
    if (to == FR_BOOL) return fr_format(arena, "(%s != 0) & 1", x);
    if (!fr_is_float(from) && !fr_is_float(to)) return wrapped(arena, x, to);
    if (!fr_is_float(from)) x = "fr_to_float($0)";
    if (fr_is_half(to)) return fr_format(arena, "fr_to_%s(%s)", half_name(to), x);
    if (to == FR_F32) return x;
    if (to == FR_I32) return fr_format(arena, "fr_to_i32(%s)", x);
    return saturated(arena, x, to);
}

static const char *bitcast(fr_arena *arena, fr_dtype from, fr_dtype to, bool vector) {
    if (!vector) return fr_format(arena, "FR_BITS_AS(%s, %s, $0)", fr_c_type(to), fr_c_type(from));
    return to == FR_F32 ? "(fr_vec)$0" : wrapped(arena, "(fr_ivec)$0", to);
}

/* A min or max against a literal propagates NaN in one instruction, where the general case needs
 * three. Returns NULL for any other node. */
static const char *min_max_with_literal(const fr_node *n) {
    double bound;
    if ((n->op != &fr_op_min && n->op != &fr_op_max) || !fr_is_scalar_literal(n->in[1], &bound) ||
        isnan(bound))
        return NULL;
    return n->op == &fr_op_min ? "fr_at_most($0, $1)" : "fr_at_least($0, $1)";
}

static const char *from_table(fr_arena *arena, const spellings *s, const fr_node *n, bool vector) {
    fr_dtype dtype = fr_dtype_of(n->in[0]), result = fr_dtype_of(n->out[0]);
    if (fr_is_half(dtype)) return NULL;
    if (!fr_is_float(dtype) && !vector) return s->integer;
    if (!fr_is_float(dtype))
        return result == FR_BOOL ? s->integer_vector : wrapped(arena, s->integer_vector, result);
    if (!vector) return dtype == FR_F32 && s->f32 ? s->f32 : s->f64;
    const char *shorter = min_max_with_literal(n);
    return shorter ? shorter : s->f32_vector;
}

static const spellings *row_of(const fr_op *op) {
    for (const spellings *s = table; s < table + FR_COUNT(table); s++)
        if (s->op == op) return s;
    return NULL;
}

const char *fr_math_function(const fr_node *n) {
    const spellings *s = row_of(n->op);
    fr_dtype dtype = fr_dtype_of(n->in[0]);
    if (!s || (dtype != FR_F32 && dtype != FR_F64)) return NULL;
    return dtype == FR_F64 || !s->f32 || s->f32_calls_math ? s->math : NULL;
}

const char *fr_spelling(fr_arena *arena, const fr_node *n, bool vector) {
    fr_dtype from = fr_dtype_of(n->in[0]), to = fr_dtype_of(n->out[0]);
    if (vector && !(fr_has_vector_type(from) && fr_has_vector_type(to))) return NULL;
    if (vector && fr_is_wide(to)) return fr_wide_spelling(arena, n);
    if (vector && fr_is_wide(from))
        return to == FR_F32 || to == FR_BOOL ? fr_wide_spelling(arena, n)
                                             : wrapped(arena, fr_wide_spelling(arena, n), to);
    if (n->op == &fr_op_cast)
        return vector ? vector_cast(arena, from, to) : scalar_cast(arena, from, to);
    if (n->op == &fr_op_bitcast) return bitcast(arena, from, to, vector);
    if (n->op == &fr_op_invert && to == FR_BOOL) return "$0 ^ 1";
    if (n->op == &fr_op_select && !vector) return "$0 ? $1 : $2";
    if (n->op == &fr_op_select)
        return to == FR_F32 ? "fr_blend($0 != 0, $1, $2)" : "fr_blend_int($0 != 0, $1, $2)";
    const spellings *row = row_of(n->op);
    return row ? from_table(arena, row, n, vector) : NULL;
}

const char *fr_identity_text(fr_arena *arena, fr_reduction kind, fr_dtype dtype) {
    bool lowest = kind == FR_MAX || kind == FR_ARGMAX;
    if (kind == FR_SUM || kind == FR_PRODUCT) return kind == FR_SUM ? "0" : "1";
    if (fr_is_float(dtype)) return lowest ? "-__builtin_inff()" : "__builtin_inff()";
    if (!fr_is_signed(dtype)) return lowest ? "0" : dtype == FR_BOOL ? "1" : "-1";
    return fr_format(arena, "INT%d_%s", fr_dtype_bits(dtype), lowest ? "MIN" : "MAX");
}

/* ---- Devices. */

/* Device compilers have no -fwrapv, so arithmetic that may overflow is done in an unsigned type. */
static const char *wrapping_cast(fr_dtype dtype) {
    if (!fr_is_integer(dtype)) return "";
    return fr_dtype_bits(dtype) == 64 ? "(uint64_t)" : "(uint32_t)";
}

static const char *device_integer(fr_arena *arena, const spellings *s, fr_dtype dtype) {
    const char *cast = wrapping_cast(dtype);
    if (s->op == &fr_op_neg) return fr_format(arena, "0 - %s$0", cast);
    if (s->op == &fr_op_abs) return fr_format(arena, "$0 > 0 ? $0 : 0 - %s$0", cast);
    bool overflows = s->op == &fr_op_add || s->op == &fr_op_sub || s->op == &fr_op_mul;
    return overflows ? fr_format(arena, "%s%s", cast, s->integer) : s->integer;
}

static const char *device_cast(fr_arena *arena, fr_dtype from, fr_dtype to) {
    const char *x = fr_is_half(from) ? fr_format(arena, "fr_from_%s($0)", half_name(from)) : "$0";
    if (!fr_is_half(to)) return cast_of(arena, x, from, to);
    return fr_format(arena, "fr_to_%s(%s)", half_name(to),
                     fr_is_float(from) ? x : "fr_round_to_odd($0)");
}

const char *fr_device_spelling(fr_arena *arena, const fr_node *n) {
    fr_dtype from = fr_dtype_of(n->in[0]);
    if (n->op == &fr_op_cast) return device_cast(arena, from, fr_dtype_of(n->out[0]));
    const spellings *row = row_of(n->op);
    if (!row || from == FR_BOOL || fr_is_half(from)) return fr_spelling(arena, n, false);
    if (from != FR_F32) return device_integer(arena, row, from);
    return row->device ? row->device : row->f64;
}

const char *fr_device_accumulate(fr_arena *arena, fr_reduction kind, fr_dtype dtype,
                                 const char *x) {
    if (kind == FR_MAX || kind == FR_MIN)
        return fr_format(arena, "FR_%s(total, %s)", kind == FR_MAX ? "GREATER" : "LESSER", x);
    return fr_format(arena, "%stotal %s %s", wrapping_cast(dtype), kind == FR_SUM ? "+" : "*", x);
}
