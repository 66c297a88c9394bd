/* Comparisons, truth values and bits. */
#include <math.h>

#include "import/torch/node.h"
#include "oplib/math.h"

enum { SWAPPED = 1, NEGATED = 2 };

/* A scalar that is compared with 16-bit floats is rounded as they were, or it could equal none. */
static fr_val compared(fr_builder *b, fr_val x, fr_dtype dtype) {
    return fr_dtype_of(x) == dtype ? x : fr_rounding_cast(b, x, dtype);
}

static fr_val compare(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_torch_common_type(n);
    int first = n->variant == SWAPPED;
    fr_val y = fr_binary(b, n->row->op, compared(b, n->in[first], dtype),
                         compared(b, n->in[!first], dtype));
    return n->variant == NEGATED ? fr_not(b, y) : y;
}

static fr_val is_close(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_dtype_of(n->in[0]) == FR_F64 ? FR_F64 : FR_F32;
    fr_val x = fr_cast(b, n->in[0], dtype), y = fr_cast(b, n->in[1], dtype);
    fr_val allowed = fr_mul_scalar(b, fr_unary(b, &fr_op_abs, y), fr_torch_float(n, "rtol", 1e-5));
    allowed = fr_add_scalar(b, allowed, fr_torch_float(n, "atol", 1e-8));
    fr_val gap = fr_unary(b, &fr_op_abs, fr_sub(b, x, y));
    fr_val near = fr_and(b, fr_le(b, gap, allowed), fr_not(b, fr_is_infinite(b, gap)));
    if (fr_torch_flag(n, "equal_nan", false))
        near = fr_or(b, near, fr_and(b, fr_is_nan(b, x), fr_is_nan(b, y)));
    return fr_or(b, near, fr_eq(b, n->in[0], n->in[1]));
}

static fr_val is_in(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_torch_common_type(n);
    fr_axes last = FR_AXIS(fr_rank(n->in[0]));
    fr_val equal = fr_eq(b, fr_unsqueeze(b, fr_cast(b, n->in[0], dtype), last),
                         fr_flattened(b, fr_cast(b, n->in[1], dtype)));
    fr_val found = fr_squeeze(b, fr_reduce(b, FR_MAX, equal, last), last);
    return fr_torch_flag(n, "invert", false) ? fr_not(b, found) : found;
}

enum { IS_NAN, IS_INFINITE, IS_FINITE, IS_HIGHEST, IS_LOWEST, SIGN_BIT };

static fr_val classify(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_is_float(fr_dtype_of(n->in[0])) ? n->in[0] : fr_cast(b, n->in[0], FR_F32);
    switch (n->variant) {
    case IS_NAN: return fr_is_nan(b, x);
    case IS_INFINITE: return fr_is_infinite(b, x);
    case IS_FINITE: return fr_lt(b, fr_unary(b, &fr_op_abs, x), fr_scalar_like(b, x, INFINITY));
    case IS_HIGHEST: return fr_eq(b, x, fr_scalar_like(b, x, INFINITY));
    case IS_LOWEST: return fr_eq(b, x, fr_scalar_like(b, x, -INFINITY));
    default: return fr_sign_bit(b, x);
    }
}

/* The variant is the type to work in, if that is not the result's. */
static fr_val on_bits(fr_torch_node *n) {
    fr_dtype dtype = n->variant ? (fr_dtype)n->variant : n->dtype;
    fr_val x = fr_cast(n->b, n->in[0], dtype);
    if (n->row->operands == 1) return fr_not(n->b, x);
    return fr_binary(n->b, n->row->op, x, fr_cast(n->b, n->in[1], dtype));
}

static fr_val choose(fr_torch_node *n, fr_val condition, fr_val yes, fr_val no) {
    fr_builder *b = n->b;
    return fr_select(b, fr_cast(b, condition, FR_BOOL), fr_cast(b, yes, n->dtype),
                     fr_cast(b, no, n->dtype));
}

static fr_val where(fr_torch_node *n) { return choose(n, n->in[0], n->in[1], n->in[2]); }
static fr_val masked_fill(fr_torch_node *n) { return choose(n, n->in[1], n->in[2], n->in[0]); }

/* clang-format off */
FR_TORCH_ROWS(logic, "Comparisons and logic",
    {"eq _operator.eq", compare, 2, .op = &fr_op_eq},
    {"ne not_equal _operator.ne", compare, 2, .op = &fr_op_eq, .variant = NEGATED},
    {"lt less _operator.lt", compare, 2, .op = &fr_op_lt},
    {"le less_equal _operator.le", compare, 2, .op = &fr_op_le},
    {"gt greater _operator.gt", compare, 2, .op = &fr_op_lt, .variant = SWAPPED},
    {"ge greater_equal _operator.ge", compare, 2, .op = &fr_op_le, .variant = SWAPPED},
    {"isclose", is_close, 2},
    {"isin", is_in, 2, .ignored = "assume_unique"},
    {"isnan", classify, 1, .variant = IS_NAN},
    {"isinf", classify, 1, .variant = IS_INFINITE},
    {"isfinite", classify, 1, .variant = IS_FINITE},
    {"isposinf", classify, 1, .variant = IS_HIGHEST},
    {"isneginf", classify, 1, .variant = IS_LOWEST},
    {"signbit", classify, 1, .variant = SIGN_BIT},
    {"logical_not torch.sym_not", on_bits, 1, .variant = FR_BOOL},
    {"logical_and", on_bits, 2, .op = &fr_op_bit_and, .variant = FR_BOOL},
    {"logical_or", on_bits, 2, .op = &fr_op_bit_or, .variant = FR_BOOL},
    {"logical_xor", on_bits, 2, .op = &fr_op_bit_xor, .variant = FR_BOOL},
    {"bitwise_not", on_bits, 1},
    {"bitwise_and __and__ _operator.and_", on_bits, 2, .op = &fr_op_bit_and},
    {"bitwise_or __or__ _operator.or_", on_bits, 2, .op = &fr_op_bit_or},
    {"bitwise_xor __xor__", on_bits, 2, .op = &fr_op_bit_xor},
    {"bitwise_left_shift __lshift__ _operator.lshift", on_bits, 2, .op = &fr_op_shl},
    {"bitwise_right_shift __rshift__ _operator.rshift", on_bits, 2, .op = &fr_op_shr},
    {"where.self where.Scalar where.ScalarSelf where.ScalarOther torch.sym_ite", where, 3},
    {"masked_fill", masked_fill, 3});
/* clang-format on */
