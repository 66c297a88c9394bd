/* An element of a storage type is handled as its code: a uint8 that holds its bits. Floats are
 * decoded by a table. They are encoded by arithmetic that never makes a denormal, because generated
 * code flushes denormals to zero. */
#include "ops/storage_types.h"

#include <math.h>

#include "ops/bit_fields.h"
#include "ops/compose.h"

typedef struct float_format {
    int mantissa_bits, bias;
    int sign;     /* the sign bit */
    int largest;  /* the code of the largest finite value */
    int overflow; /* the code of anything larger, when it does not saturate */
    int nan;      /* the code of NaN; if that is the sign bit alone, there is no negative zero */
} float_format;

static const float_format formats[] = {
    [FR_F8E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, 0x7f},
    [FR_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, 0x80},
    [FR_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [FR_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, 0x80},
    [FR_F6E2M3] = {3, 1, 0x20, 0x1f, 0x1f, 0x0},
    [FR_F6E3M2] = {2, 3, 0x20, 0x1f, 0x1f, 0x0},
    [FR_F4E2M1] = {1, 1, 0x8, 0x7, 0x7, 0x0},
};

fr_dtype fr_unpacked_dtype(fr_dtype dtype) {
    if (dtype == FR_I4 || dtype == FR_I2) return FR_I8;
    if (dtype == FR_U4 || dtype == FR_U2) return FR_U8;
    return fr_is_storage(dtype) ? FR_F32 : dtype;
}

static fr_val with_int(fr_builder *b, const fr_op *op, fr_val x, int64_t y) {
    return fr_binary(b, op, x, fr_scalar_int(b, fr_dtype_of(x), y));
}

/* ---- Codes. */

/* Each result is the sum of the few numbers that overlap it, shifted into place. Of the two shifts,
 * the one with a negative count gives 0. */
fr_val fr_regroup_bits(fr_builder *b, fr_val x, int from, int to, fr_dim count) {
    int last = fr_rank(x) - 1;
    fr_dim overlapping = fr_int(b, (to + from - 2) / from + 1);
    fr_val start = with_int(b, &fr_op_mul, fr_positions(b, count, 0, 2), to);
    fr_val at = fr_add(b, with_int(b, &fr_op_div, start, from), fr_iota(b, overlapping));
    fr_val shift = fr_sub(b, with_int(b, &fr_op_mul, at, from), start);
    x = fr_pad_axis(b, x, last, fr_int(b, 0), overlapping, 0);
    fr_val parts = fr_cast(b, fr_gather(b, x, at, last), FR_I64);
    parts = fr_or(b, fr_binary(b, &fr_op_shl, parts, shift),
                  fr_binary(b, &fr_op_shr, parts, fr_unary(b, &fr_op_neg, shift)));
    parts = with_int(b, &fr_op_bit_and, parts, INT64_MAX >> (63 - to));
    return fr_squeeze(b, fr_reduce(b, FR_SUM, parts, FR_AXIS(last + 1)), FR_AXIS(last + 1));
}

fr_val fr_codes_of(fr_builder *b, fr_val x) {
    int bits = fr_dtype_bits(fr_dtype_of(x));
    if (bits == 8) return fr_bitcast(b, x, FR_U8);
    fr_dim count = fr_elements(b, x), bytes = fr_type_bytes(b->algebra, &x->type);
    fr_val packed = fr_reinterpret(b, x, (fr_type){FR_U8, FR_SHAPE(bytes)});
    if (8 % bits != 0) { /* some codes straddle two bytes */
        fr_val codes = fr_regroup_bits(b, packed, 8, bits, count);
        return fr_reshape(b, fr_cast(b, codes, FR_U8), x->type.shape);
    }
    fr_val flat = fr_narrow(b, fr_unpack_bits(b, packed, bits), 0, fr_int(b, 0), count);
    return fr_reshape(b, flat, x->type.shape);
}

fr_val fr_from_codes(fr_builder *b, fr_val codes, fr_dtype to) {
    int bits = fr_dtype_bits(to);
    codes = fr_cast(b, codes, FR_U8);
    if (bits == 8) return fr_bitcast(b, codes, to);
    fr_type type = {to, codes->type.shape};
    fr_dim count = fr_elements(b, codes), bytes = fr_type_bytes(b->algebra, &type);
    fr_val flat =
        fr_reshape(b, with_int(b, &fr_op_bit_and, codes, (1 << bits) - 1), FR_SHAPE(count));
    if (8 % bits != 0)
        return fr_reinterpret(b, fr_cast(b, fr_regroup_bits(b, flat, bits, 8, bytes), FR_U8), type);
    fr_dim spare = fr_dim_sub(fr_dim_muli(bytes, 8 / bits), count);
    fr_val packed = fr_pack_bits(b, fr_pad_axis(b, flat, 0, fr_int(b, 0), spare, 0), bits);
    return fr_reinterpret(b, packed, type);
}

/* ---- Decoding. */

static double float_of_code(fr_dtype dtype, int code) {
    if (dtype == FR_F8E8M0) return code == 0xff ? NAN : ldexp(1, code - 127);
    const float_format *f = &formats[dtype];
    int magnitude = code & ~f->sign, one = 1 << f->mantissa_bits;
    int exponent = magnitude / one, mantissa = magnitude % one;
    double value = exponent ? ldexp(one + mantissa, exponent - f->bias - f->mantissa_bits)
                            : ldexp(mantissa, 1 - f->bias - f->mantissa_bits);
    if (magnitude > f->largest)
        value = magnitude == f->overflow && f->overflow != f->nan ? INFINITY : NAN;
    if (code == f->sign && f->nan == f->sign) return NAN;
    return code & f->sign ? -value : value;
}

/* Converts a tensor of a storage type to any type that is not one. */
static fr_val decode(fr_builder *b, fr_val x, fr_dtype to) {
    fr_dtype from = fr_dtype_of(x), unpacked = fr_unpacked_dtype(from);
    int bits = fr_dtype_bits(from);
    fr_val codes = fr_codes_of(b, x);
    if (unpacked == FR_U8) return fr_cast(b, codes, to);
    if (unpacked == FR_I8) {
        fr_val high = fr_bitcast(b, with_int(b, &fr_op_shl, codes, 8 - bits), FR_I8);
        return fr_cast(b, with_int(b, &fr_op_shr, high, 8 - bits), to);
    }
    void *values = fr_alloc(b->arena, (size_t)1 << bits, (size_t)fr_dtype_bits(to) / 8);
    for (int code = 0; code < 1 << bits; code++)
        fr_set_float(to, values, code, float_of_code(from, code));
    fr_val table = fr_literal(b, (fr_type){to, FR_SHAPE(fr_int(b, 1 << bits))}, values);
    return fr_gather(b, table, fr_cast(b, codes, FR_I32), 0);
}

/* ---- Encoding. */

static fr_val replace_if(fr_builder *b, fr_val condition, int code, fr_val codes) {
    return fr_select(b, condition, fr_scalar_like(b, codes, code), codes);
}

/* The code of a float's magnitude. Between consecutive powers of two (a binade), the format's
 * values are evenly spaced and their codes consecutive. So the code is the binade's first plus the
 * rounded number of steps, which may carry into the next binade. */
static fr_val encode_magnitude(fr_builder *b, fr_val x, const float_format *f) {
    bool single = fr_dtype_of(x) == FR_F32;
    int64_t shift = single ? 23 : 52, bias = single ? 127 : 1023, least = bias + 1 - f->bias;
    fr_val magnitude = fr_min(b, fr_unary(b, &fr_op_abs, x), fr_scalar_like(b, x, 0x1p20));
    fr_val field =
        with_int(b, &fr_op_shr, fr_bitcast(b, magnitude, single ? FR_I32 : FR_I64), shift);
    fr_val exponent = with_int(b, &fr_op_max, field, least);
    fr_val inverse =
        with_int(b, &fr_op_add, fr_unary(b, &fr_op_neg, exponent), 2 * bias + f->mantissa_bits);
    fr_val per_step = fr_bitcast(b, with_int(b, &fr_op_shl, inverse, shift), fr_dtype_of(x));
    fr_val steps = fr_unary(b, &fr_op_round, fr_mul(b, magnitude, per_step));
    fr_val binade =
        with_int(b, &fr_op_shl, with_int(b, &fr_op_sub, exponent, least), f->mantissa_bits);
    return fr_add(b, binade, fr_cast(b, steps, fr_dtype_of(binade)));
}

static fr_val encode_float(fr_builder *b, fr_val x, const float_format *f, bool saturate) {
    fr_val codes = encode_magnitude(b, x, f);
    fr_val too_large = fr_lt(b, fr_scalar_like(b, codes, f->largest), codes);
    codes = replace_if(b, too_large, saturate ? f->largest : f->overflow, codes);
    codes = replace_if(b, fr_not(b, fr_eq(b, x, x)), f->nan, codes);
    fr_val negative = with_int(b, &fr_op_lt, fr_bitcast(b, x, fr_dtype_of(codes)), 0);
    if (f->nan == f->sign)
        negative = fr_and(b, negative, fr_not(b, with_int(b, &fr_op_eq, codes, 0)));
    return fr_select(b, negative, with_int(b, &fr_op_bit_or, codes, f->sign), codes);
}

/* Encodes float8_e8m0, whose code is float32's exponent field. Code 0 stands for 2^-127, a denormal
 * float32 whose bits are HALF. */
static fr_val encode_power_of_two(fr_builder *b, fr_val x, fr_convert_options options) {
    enum { UNIT = 1 << 23, HALF = UNIT / 2, MAX_FINITE = 0xfe, NOT_A_NUMBER = 0xff };
    static const int increments[] = {
        [FR_ROUND_UP] = UNIT - 1, [FR_ROUND_DOWN] = 0, [FR_ROUND_NEAREST] = HALF};
    fr_val bits = with_int(b, &fr_op_bit_and, fr_bitcast(b, x, FR_U32), INT32_MAX);
    fr_val codes =
        with_int(b, &fr_op_shr, with_int(b, &fr_op_add, bits, increments[options.rounding]), 23);
    codes = with_int(b, &fr_op_min, codes, options.saturate ? MAX_FINITE : NOT_A_NUMBER);
    codes = replace_if(b, with_int(b, &fr_op_le, bits, HALF), 0, codes);
    if (!options.saturate)
        codes = replace_if(b, with_int(b, &fr_op_lt, bits, HALF), NOT_A_NUMBER, codes);
    return replace_if(b, fr_not(b, fr_eq(b, x, x)), NOT_A_NUMBER, codes);
}

/* The nearest int32, with ties away from zero as in ONNX Runtime. */
static fr_val nearest_integer(fr_builder *b, fr_val x) {
    fr_val halves = fr_cast(b, fr_mul_scalar(b, fr_widen(b, x), 2), FR_I32);
    return fr_sub(b, halves, with_int(b, &fr_op_div, halves, 2));
}

/* Converts to a storage type from any type that is not one. */
static fr_val encode(fr_builder *b, fr_val x, fr_dtype to, fr_convert_options options) {
    if (fr_is_integer(fr_unpacked_dtype(to)))
        return fr_from_codes(b, fr_is_float(fr_dtype_of(x)) ? nearest_integer(b, x) : x, to);
    if (to == FR_F8E8M0)
        return fr_from_codes(b, encode_power_of_two(b, fr_cast(b, x, FR_F32), options), to);
    if (fr_dtype_of(x) != FR_F64) x = fr_cast(b, x, FR_F32);
    return fr_from_codes(b, encode_float(b, x, &formats[to], options.saturate), to);
}

fr_val fr_unpack(fr_builder *b, fr_val x) {
    fr_dtype dtype = fr_dtype_of(x);
    return fr_is_storage(dtype) ? decode(b, x, fr_unpacked_dtype(dtype)) : x;
}

fr_val fr_convert(fr_builder *b, fr_val x, fr_dtype to, fr_convert_options options) {
    if (!fr_expect(b, fr_dtype_bits(to) > 0, "the type to convert to is unknown"))
        return b->placeholder;
    if (fr_dtype_of(x) == to) return x;
    if (fr_is_storage(to)) return encode(b, fr_unpack(b, x), to, options);
    return fr_is_storage(fr_dtype_of(x)) ? decode(b, x, to) : fr_rounding_cast(b, x, to);
}
