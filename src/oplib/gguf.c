/* Every value here is a matrix with a row for each block. A format's decoder takes the blocks'
 * bytes, and the numbers in it are the offsets and lengths of that format's fields. */
#include "oplib/gguf.h"

#include <math.h>
#include <string.h>

#include "ops/compose.h"

/* ---- Fields. */

static fr_val field(fr_builder *b, fr_val x, int offset, int length) {
    return fr_narrow(b, x, 1, fr_int(b, offset), fr_int(b, length));
}

static fr_val shifted(fr_builder *b, const fr_op *direction, fr_val x, int count) {
    return fr_binary(b, direction, x, fr_scalar_like(b, x, count));
}

static fr_val low_bits(fr_builder *b, fr_val x, int bits) {
    return fr_and(b, x, fr_scalar_like(b, x, (1 << bits) - 1));
}

/* low | high << bits */
static fr_val joined(fr_builder *b, fr_val low, fr_val high, int bits) {
    return fr_or(b, low, shifted(b, &fr_op_shl, high, bits));
}

/* The codes of `bits` bits in a field. Each `run` of bytes gives the lowest code of each of its
 * bytes, then the next code of each, and so on. */
static fr_val codes_in(fr_builder *b, fr_val bytes, int bits, int run) {
    fr_dim length = fr_int(b, run), runs = fr_dim_div(fr_extent(bytes, 1), length);
    fr_val shifts = fr_mul_scalar(b, fr_positions(b, fr_int(b, 8 / bits), 0, 2), bits);
    fr_val x = fr_split_axis(b, bytes, 1, FR_SHAPE(runs, fr_int(b, 1), length));
    x = fr_binary(b, &fr_op_shr, x, fr_cast(b, shifts, FR_U8));
    return fr_merge_axes(b, low_bits(b, x, bits), 1, 4);
}

static fr_val float_at(fr_builder *b, fr_val x, int offset, fr_dtype dtype) {
    fr_type type = {dtype, FR_SHAPE(fr_extent(x, 0), fr_int(b, 1))};
    return fr_widen(b, fr_reinterpret(b, field(b, x, offset, fr_dtype_bits(dtype) / 8), type));
}

static fr_val half_at(fr_builder *b, fr_val x, int offset) {
    return float_at(b, x, offset, FR_F16);
}

/* ---- From codes to floats. */

static fr_val as_float(fr_builder *b, fr_val codes) { return fr_cast(b, codes, FR_F32); }

static fr_val as_signed(fr_builder *b, fr_val bytes) {
    return as_float(b, fr_bitcast(b, bytes, FR_I8));
}

static fr_val centred(fr_builder *b, fr_val codes, int zero) {
    return fr_add_scalar(b, as_float(b, codes), -zero);
}

static fr_val looked_up(fr_builder *b, fr_val codes, int count, double (*value_of)(int code)) {
    float *values = FR_NEW(b->arena, float, count);
    for (int code = 0; code < count; code++) values[code] = (float)value_of(code);
    fr_val table = fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, count))}, values);
    return fr_gather(b, table, fr_cast(b, codes, FR_I32), 0);
}

/* Repeats each of a block's scales for the values that share it. */
static fr_val spread(fr_builder *b, fr_val scales, fr_val values) {
    return fr_repeat_each(b, scales, 1, fr_dim_div(fr_extent(values, 1), fr_extent(scales, 1)));
}

static fr_val times(fr_builder *b, fr_val scales, fr_val values) {
    return fr_mul(b, spread(b, scales, values), values);
}

/* d * scale * code - m * minimum, where the float16 numbers d and m lie at `offset`. */
static fr_val with_minima(fr_builder *b, fr_val x, int offset, fr_val scales, fr_val minima,
                          fr_val codes) {
    scales = fr_mul(b, half_at(b, x, offset), as_float(b, scales));
    minima = fr_mul(b, half_at(b, x, offset + 2), as_float(b, minima));
    return fr_sub(b, times(b, scales, as_float(b, codes)), spread(b, minima, codes));
}

/* ---- Formats with one scale for a block. */

static fr_val nibbles_at(fr_builder *b, fr_val x, int offset) {
    return codes_in(b, field(b, x, offset, 16), 4, 16);
}

static fr_val five_bit_codes_at(fr_builder *b, fr_val x, int offset) {
    return joined(b, nibbles_at(b, x, offset + 4), codes_in(b, field(b, x, offset, 4), 1, 1), 4);
}

static fr_val q1_0(fr_builder *b, fr_val x) {
    fr_val bits = codes_in(b, field(b, x, 2, 16), 1, 1);
    return fr_mul(b, half_at(b, x, 0), centred(b, shifted(b, &fr_op_shl, bits, 1), 1));
}

static fr_val q2_0(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), centred(b, codes_in(b, field(b, x, 2, 16), 2, 1), 1));
}

static fr_val q4_0(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), centred(b, nibbles_at(b, x, 2), 8));
}

static fr_val q4_1(fr_builder *b, fr_val x) {
    return fr_scale_shift(b, as_float(b, nibbles_at(b, x, 4)), half_at(b, x, 0), half_at(b, x, 2));
}

static fr_val q5_0(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), centred(b, five_bit_codes_at(b, x, 2), 16));
}

static fr_val q5_1(fr_builder *b, fr_val x) {
    return fr_scale_shift(b, as_float(b, five_bit_codes_at(b, x, 4)), half_at(b, x, 0),
                          half_at(b, x, 2));
}

static fr_val q8_0(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), as_signed(b, field(b, x, 2, 32)));
}

static fr_val q8_1(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), as_signed(b, field(b, x, 4, 32)));
}

static fr_val q8_k(fr_builder *b, fr_val x) {
    return fr_mul(b, float_at(b, x, 0, FR_F32), as_signed(b, field(b, x, 4, 256)));
}

/* Each byte is a fraction of 256, and its codes are that fraction's first digits in base 3. */
static fr_val ternary_digits(fr_builder *b, fr_val bytes, int count) {
    fr_val digits[5];
    for (int i = 0; i < count; i++) {
        digits[i] = shifted(b, &fr_op_shr, fr_mul_scalar(b, fr_cast(b, bytes, FR_U16), 3), 8);
        bytes = fr_mul_scalar(b, bytes, 3);
    }
    return fr_concat(b, count, digits, 1);
}

static fr_val tq1_0(fr_builder *b, fr_val x) {
    fr_val runs[] = {ternary_digits(b, field(b, x, 0, 32), 5),
                     ternary_digits(b, field(b, x, 32, 16), 5),
                     ternary_digits(b, field(b, x, 48, 4), 4)};
    return fr_mul(b, half_at(b, x, 52), centred(b, fr_concat(b, FR_COUNT(runs), runs, 1), 1));
}

static fr_val tq2_0(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 64), centred(b, codes_in(b, field(b, x, 0, 64), 2, 32), 1));
}

/* ---- Formats whose blocks are divided into parts, each with a quantised scale. */

static fr_val q2_k(fr_builder *b, fr_val x) {
    fr_val pairs = field(b, x, 0, 16);
    return with_minima(b, x, 80, low_bits(b, pairs, 4), shifted(b, &fr_op_shr, pairs, 4),
                       codes_in(b, field(b, x, 16, 64), 2, 32));
}

static fr_val q3_k(fr_builder *b, fr_val x) {
    fr_val codes = joined(b, codes_in(b, field(b, x, 32, 64), 2, 32),
                          codes_in(b, field(b, x, 0, 32), 1, 32), 2);
    fr_val scales =
        joined(b, codes_in(b, field(b, x, 96, 8), 4, 8), codes_in(b, field(b, x, 104, 4), 2, 4), 4);
    return times(b, fr_mul(b, half_at(b, x, 108), centred(b, scales, 32)), centred(b, codes, 4));
}

/* Eight numbers of 6 bits. Four are the low bits of the bytes at `offset`. The top two bits of
 * those bytes, above `nibbles`, make the others. */
static fr_val six_bit_scales(fr_builder *b, fr_val x, int offset, fr_val nibbles) {
    fr_val bytes = field(b, x, offset, 4);
    fr_val halves[] = {low_bits(b, bytes, 6),
                       joined(b, nibbles, shifted(b, &fr_op_shr, bytes, 6), 4)};
    return fr_concat(b, 2, halves, 1);
}

static fr_val with_six_bit_scales(fr_builder *b, fr_val x, fr_val codes) {
    fr_val shared = field(b, x, 12, 4);
    return with_minima(b, x, 0, six_bit_scales(b, x, 4, low_bits(b, shared, 4)),
                       six_bit_scales(b, x, 8, shifted(b, &fr_op_shr, shared, 4)), codes);
}

static fr_val q4_k(fr_builder *b, fr_val x) {
    return with_six_bit_scales(b, x, codes_in(b, field(b, x, 16, 128), 4, 32));
}

static fr_val q5_k(fr_builder *b, fr_val x) {
    fr_val codes = joined(b, codes_in(b, field(b, x, 48, 128), 4, 32),
                          codes_in(b, field(b, x, 16, 32), 1, 32), 4);
    return with_six_bit_scales(b, x, codes);
}

static fr_val q6_k(fr_builder *b, fr_val x) {
    fr_val codes = joined(b, codes_in(b, field(b, x, 0, 128), 4, 64),
                          codes_in(b, field(b, x, 128, 64), 2, 32), 4);
    fr_val scales = fr_mul(b, half_at(b, x, 208), as_signed(b, field(b, x, 192, 16)));
    return times(b, scales, centred(b, codes, 32));
}

/* ---- Formats whose levels are unevenly spaced. */

static double iq4_level(int code) {
    static const int levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

static fr_val iq4_nl(fr_builder *b, fr_val x) {
    return fr_mul(b, half_at(b, x, 0), looked_up(b, nibbles_at(b, x, 2), 16, iq4_level));
}

static fr_val iq4_xs(fr_builder *b, fr_val x) {
    fr_val scales =
        joined(b, codes_in(b, field(b, x, 4, 4), 4, 1), codes_in(b, field(b, x, 2, 2), 2, 1), 4);
    fr_val levels = looked_up(b, codes_in(b, field(b, x, 8, 128), 4, 16), 16, iq4_level);
    return times(b, fr_mul(b, half_at(b, x, 0), centred(b, scales, 32)), levels);
}

/* The magnitude of a small float whose exponent has this bias, and no code for infinity. */
static double small_float(int code, int mantissa_bits, int bias) {
    int one = 1 << mantissa_bits, exponent = code / one, mantissa = code % one;
    return exponent ? ldexp(one + mantissa, exponent - bias - mantissa_bits)
                    : ldexp(mantissa, 1 - bias - mantissa_bits);
}

/* GGUF doubles the values of float4, and halves their scales. */
static double float4_level(int code) { return (code & 8 ? -2 : 2) * small_float(code & 7, 1, 1); }
static double mxfp4_scale(int code) { return ldexp(0.5, code - 127); }
static double nvfp4_scale(int code) { return code == 127 ? 0 : small_float(code & 127, 3, 7) / 2; }

static fr_val mxfp4(fr_builder *b, fr_val x) {
    return fr_mul(b, looked_up(b, field(b, x, 0, 1), 256, mxfp4_scale),
                  looked_up(b, nibbles_at(b, x, 1), 16, float4_level));
}

static fr_val nvfp4(fr_builder *b, fr_val x) {
    return times(b, looked_up(b, field(b, x, 0, 4), 256, nvfp4_scale),
                 looked_up(b, codes_in(b, field(b, x, 4, 32), 4, 8), 16, float4_level));
}

/* ---- The table. */

struct fr_gguf_format {
    const char *name;
    int elements, bytes; /* of a block */
    fr_val (*decode)(fr_builder *b, fr_val blocks);
};

static const fr_gguf_format formats[] = {
    {"q1_0", 128, 18, q1_0},   {"q2_0", 64, 18, q2_0},     {"q4_0", 32, 18, q4_0},
    {"q4_1", 32, 20, q4_1},    {"q5_0", 32, 22, q5_0},     {"q5_1", 32, 24, q5_1},
    {"q8_0", 32, 34, q8_0},    {"q8_1", 32, 36, q8_1},     {"q8_k", 256, 292, q8_k},
    {"tq1_0", 256, 54, tq1_0}, {"tq2_0", 256, 66, tq2_0},  {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},  {"q4_k", 256, 144, q4_k},   {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},  {"iq4_nl", 32, 18, iq4_nl}, {"iq4_xs", 256, 136, iq4_xs},
    {"mxfp4", 32, 17, mxfp4},  {"nvfp4", 64, 36, nvfp4},
};

const fr_gguf_format *fr_gguf_format_named(const char *name) {
    for (int i = 0; i < FR_COUNT(formats); i++)
        if (strcmp(formats[i].name, name) == 0) return &formats[i];
    return NULL;
}

fr_val fr_gguf_decode(fr_builder *b, fr_val bytes, const fr_gguf_format *format, fr_shape shape) {
    if (!fr_expect_sizes(b, &shape, shape.rank, "a size")) return b->placeholder;
    fr_divide_evenly(b, shape.at[shape.rank - 1], fr_int(b, format->elements), "the last size");
    fr_dim blocks = fr_dim_divi(fr_shape_elements(b->algebra, &shape), format->elements);
    if (!fr_expect_dtype(b, bytes, "the input", FR_U8) ||
        !fr_expect_shape(b, bytes, "the input", FR_SHAPE(fr_dim_muli(blocks, format->bytes))))
        return b->placeholder;
    fr_val rows = fr_reshape(b, bytes, FR_SHAPE(blocks, fr_int(b, format->bytes)));
    return fr_reshape(b, format->decode(b, rows), shape);
}
