#include "ir/tensor.h"

#include <math.h>
#include <string.h>

fr_tensor fr_tensor_over(const fr_type *type, const int64_t *symbols, const void *data) {
    fr_tensor t = {type->dtype, {type->shape.rank}, (void *)data};
    for (int axis = 0; axis < t.shape.count; axis++)
        t.shape.at[axis] = fr_dim_evaluate(type->shape.at[axis], symbols);
    return t;
}

fr_tensor fr_tensor_new(fr_arena *arena, const fr_type *type, const int64_t *symbols) {
    fr_tensor t = fr_tensor_over(type, symbols, NULL);
    t.data = fr_alloc_raw(arena, fr_tensor_bytes(&t), 1);
    return t;
}

int64_t fr_tensor_elements(const fr_tensor *t) {
    int64_t elements = 1;
    for (int axis = 0; axis < t->shape.count; axis++)
        if (__builtin_mul_overflow(elements, t->shape.at[axis], &elements)) elements = INT64_MAX;
    return elements;
}

size_t fr_tensor_bytes(const fr_tensor *t) {
    int64_t bits;
    if (__builtin_mul_overflow(fr_tensor_elements(t), fr_dtype_bits(t->dtype), &bits) || bits < 0)
        return SIZE_MAX;
    return ((size_t)bits + 7) / 8;
}

/* ---- The 16-bit floats. The number of fraction bits tells float16 from bfloat16. */

static int fraction_bits(fr_dtype dtype) { return dtype == FR_F16 ? 10 : 7; }

/* 2^exponent, for an exponent in the range of normal doubles. It replaces ldexp, which is too slow
 * for whole tensors of weights. */
static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static double decode_half(unsigned code, int fraction) {
    int top = 0x7fff >> fraction, bias = top / 2, exponent = (int)(code & 0x7fff) >> fraction;
    int digits = (int)code & ((1 << fraction) - 1);
    double magnitude;
    if (exponent == top)
        magnitude = digits ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = digits * power_of_two(1 - bias - fraction);
    else
        magnitude = (digits + (1 << fraction)) * power_of_two(exponent - bias - fraction);
    return copysign(magnitude, 0x7fff - (int)code);
}

static unsigned encode_half(double value, int fraction) {
    int top = 0x7fff >> fraction, bias = top / 2;
    unsigned sign = signbit(value) ? 0x8000 : 0, infinity = (unsigned)top << fraction;
    if (isnan(value)) return sign | infinity | 1U << (fraction - 1);
    if (isinf(value)) return sign | infinity;
    int exponent = fabs(value) < power_of_two(1 - bias) ? 1 - bias : ilogb(value);
    /* The leading digit, or a carry out of the rounding, adds to the exponent field. */
    unsigned digits = (unsigned)nearbyint(ldexp(fabs(value), fraction - exponent));
    unsigned code = ((unsigned)(exponent + bias - 1) << fraction) + digits;
    return sign | (code < infinity ? code : infinity);
}

/* ---- Elements. */

#define LOAD(type, data, i)                                                                        \
    (*(type *)memcpy(&(type){0}, (const char *)(data) + (i) * (int64_t)sizeof(type), sizeof(type)))
#define STORE(type, data, i, value)                                                                \
    memcpy((char *)(data) + (i) * (int64_t)sizeof(type), &(type){(type)(value)}, sizeof(type))

static int64_t truncate_to(fr_dtype dtype, double value) {
    if (isnan(value)) return 0;
    int bits = fr_dtype_bits(dtype) - fr_is_signed(dtype);
    double limit = power_of_two(bits);
    uint64_t highest = UINT64_MAX >> (64 - bits);
    if (value >= limit) return (int64_t)highest;
    if (fr_is_unsigned(dtype)) return value <= 0 ? 0 : (int64_t)(uint64_t)value;
    return value <= -limit ? -(int64_t)highest - 1 : (int64_t)value;
}

double fr_get_float(fr_dtype dtype, const void *data, int64_t i) {
    switch (dtype) {
    case FR_F32: return LOAD(float, data, i);
    case FR_F64: return LOAD(double, data, i);
    case FR_F16:
    case FR_BF16: return decode_half(LOAD(uint16_t, data, i), fraction_bits(dtype));
    case FR_U64: return (double)LOAD(uint64_t, data, i);
    default: return (double)fr_get_int(dtype, data, i);
    }
}

int64_t fr_get_int(fr_dtype dtype, const void *data, int64_t i) {
    if (fr_is_float(dtype)) return truncate_to(FR_I64, fr_get_float(dtype, data, i));
    switch (dtype) {
    case FR_BOOL: return LOAD(uint8_t, data, i) != 0;
    case FR_I8: return LOAD(int8_t, data, i);
    case FR_I16: return LOAD(int16_t, data, i);
    case FR_U16: return LOAD(uint16_t, data, i);
    case FR_I32: return LOAD(int32_t, data, i);
    case FR_U32: return LOAD(uint32_t, data, i);
    case FR_I64:
    case FR_U64: return LOAD(int64_t, data, i);
    default: return LOAD(uint8_t, data, i);
    }
}

void fr_set_float(fr_dtype dtype, void *data, int64_t i, double value) {
    switch (dtype) {
    case FR_F32: STORE(float, data, i, value); break;
    case FR_F64: STORE(double, data, i, value); break;
    case FR_F16:
    case FR_BF16: STORE(uint16_t, data, i, encode_half(value, fraction_bits(dtype))); break;
    case FR_BOOL: STORE(uint8_t, data, i, value != 0); break;
    default: fr_set_int(dtype, data, i, truncate_to(dtype, value));
    }
}

void fr_set_int(fr_dtype dtype, void *data, int64_t i, int64_t value) {
    if (dtype == FR_F32)
        STORE(float, data, i, value); /* going through double would round twice */
    else if (fr_is_float(dtype) || dtype == FR_BOOL)
        fr_set_float(dtype, data, i, (double)value);
    else if (fr_dtype_bits(dtype) == 64)
        STORE(int64_t, data, i, value);
    else if (fr_dtype_bits(dtype) == 32)
        STORE(uint32_t, data, i, value);
    else if (fr_dtype_bits(dtype) == 16)
        STORE(uint16_t, data, i, value);
    else
        STORE(uint8_t, data, i, value);
}
