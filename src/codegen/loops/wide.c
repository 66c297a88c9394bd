/* How C spells operators on vectors of float64 and int64 (kernels/wide.h). A spelling is for one of
 * a vector's two registers. An operand with 32-bit lanes is widened first, and such a result is
 * narrowed last.
 *
 *   lt(x, y)   =>   fr_narrow_i64(FR_BY_HALVES(fr_vec_i64, (x.half[h] < y.half[h]) & 1)) */
#include "codegen/loops/dialect.h"
#include "ops/elementwise.h"

#define BOTH(op, text)                                                                             \
    { &fr_op_##op, text, text }
#define FUNCTION(op)                                                                               \
    { &fr_op_##op, "fr_" #op "_f64s($0)" }

static const struct {
    const fr_op *op;
    const char *f64, *i64;
} table[] = {
    BOTH(neg, "-$0"),
    BOTH(add, "$0 + $1"),
    BOTH(sub, "$0 - $1"),
    BOTH(mul, "$0 * $1"),
    BOTH(eq, "($0 == $1) & 1"),
    BOTH(lt, "($0 < $1) & 1"),
    BOTH(le, "($0 <= $1) & 1"),
    {&fr_op_div, "$0 / $1"},
    {&fr_op_abs, "fr_abs_f64s($0)", "fr_max_i64s($0, -$0)"},
    {&fr_op_min, "fr_min_f64s($0, $1)", "fr_min_i64s($0, $1)"},
    {&fr_op_max, "fr_max_f64s($0, $1)", "fr_max_i64s($0, $1)"},
    {&fr_op_select, "fr_blend_f64s($0 != 0, $1, $2)", "fr_blend_i64s($0 != 0, $1, $2)"},
    FUNCTION(floor),
    FUNCTION(round),
    FUNCTION(sqrt),
    FUNCTION(exp),
    FUNCTION(log),
    FUNCTION(tanh),
    {&fr_op_ceil, "-fr_floor_f64s(-$0)"},
    {&fr_op_sigmoid, "1 / (1 + fr_exp_f64s(-$0))"},
    {&fr_op_sin, "fr_shifted_sine_f64s($0, 0, a->run->math->sin)"},
    {&fr_op_cos, "fr_shifted_sine_f64s($0, 1, a->run->math->cos)"},
    {&fr_op_invert, NULL, "~$0"},
    {&fr_op_bit_and, NULL, "$0 & $1"},
    {&fr_op_bit_or, NULL, "$0 | $1"},
    {&fr_op_bit_xor, NULL, "$0 ^ $1"},
};

static const char *cast(fr_arena *arena, fr_dtype from, fr_dtype to) {
    if (fr_is_half(from) || fr_is_half(to)) return NULL;
    if (to == FR_BOOL) return "($0 != 0) & 1";
    if (fr_is_float(from) == fr_is_float(to)) return "$0";
    if (fr_is_float(to)) return to == FR_F64 ? "fr_to_f64s($0)" : "fr_to_odd_f64s($0)";
    int bits = fr_dtype_bits(to);
    return fr_is_signed(to) ? fr_format(arena, "fr_to_i64s($0, INT%d_MIN, INT%d_MAX)", bits, bits)
                            : fr_format(arena, "fr_to_i64s($0, 0, UINT%d_MAX)", bits);
}

static const char *register_spelling(fr_arena *arena, const fr_node *n) {
    fr_dtype dtype = fr_dtype_of(n->in[n->n_in - 1]);
    if (n->op == &fr_op_cast) return cast(arena, dtype, fr_dtype_of(n->out[0]));
    for (int i = 0; i < FR_COUNT(table); i++)
        if (table[i].op == n->op) return dtype == FR_F64 ? table[i].f64 : table[i].i64;
    return NULL;
}

static const char *wide_suffix(fr_dtype dtype) { return fr_is_float(dtype) ? "_f64" : "_i64"; }

const char *fr_wide_spelling(fr_arena *arena, const fr_node *n) {
    const char *spelling = register_spelling(arena, n);
    if (!spelling) return NULL;
    fr_text half = fr_text_in(arena);
    for (const char *c = spelling; *c; c++) {
        fr_dtype dtype = *c == '$' ? fr_dtype_of(n->in[*++c - '0']) : FR_NO_DTYPE;
        if (dtype == FR_NO_DTYPE)
            fr_put_bytes(&half, c, 1);
        else if (fr_is_wide(dtype))
            fr_printf(&half, "$%c.half[h]", *c);
        else
            fr_printf(&half, "fr_widen%s($%c, h)", wide_suffix(dtype), *c);
    }
    fr_dtype result = fr_dtype_of(n->out[0]);
    const char *suffix = wide_suffix(result);
    const char *whole = fr_format(arena, "FR_BY_HALVES(fr_vec%s, %s)", suffix, half.data);
    return fr_is_wide(result) ? whole : fr_format(arena, "fr_narrow%s(%s)", suffix, whole);
}
