/* Arithmetic on one element, with the CPU's meaning. Nothing here needs double, which many devices
 * lack. Other functions go by their names in C, which both dialects overload for float. */

#ifndef INT32_MAX
#define INT8_MAX 127
#define INT16_MAX 32767
#define INT32_MAX 2147483647
#define INT64_MAX 9223372036854775807L
#define INT8_MIN (-INT8_MAX - 1)
#define INT16_MIN (-INT16_MAX - 1)
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MIN (-INT64_MAX - 1)
#endif

/* The compiler's spelling of these constants. */
#define __builtin_inff() fr_bits_float(0x7f800000U)
#define __builtin_nanf(text) fr_bits_float(0x7fc00000U)

/* Of the types that a device has, only float has bits that a conversion would change. */
#define FR_IS_FLOAT(type) ((type)0.5f != 0)
#define FR_BITS_AS(to, from, x)                                                                    \
    (FR_IS_FLOAT(to) == FR_IS_FLOAT(from) ? (to)(x)                                                \
     : FR_IS_FLOAT(to)                    ? (to)fr_bits_float((uint32_t)(x))                       \
                                          : (to)fr_float_bits((float)(x)))

/* ---- Floats. */

FR_INLINE float fr_fma(float a, float b, float c) { return fma(a, b, c); }
FR_INLINE float fr_min(float a, float b) { return FR_LESSER(a, b); }
FR_INLINE float fr_max(float a, float b) { return FR_GREATER(a, b); }
FR_INLINE float fr_splat(float x) { return x; }
FR_INLINE float fr_at_least(float x, float bound) { return x < bound ? bound : x; }
FR_INLINE float fr_at_most(float x, float bound) { return x > bound ? bound : x; }
FR_INLINE float fr_abs(float x) { return fabs(x); }
FR_INLINE float fr_floor(float x) { return floor(x); }
FR_INLINE float fr_ceil(float x) { return ceil(x); }
FR_INLINE float fr_round(float x) { return rint(x); }
FR_INLINE float fr_sqrt(float x) { return sqrt(x); }
FR_INLINE float fr_exp(float x) { return exp(x); }
FR_INLINE float fr_log(float x) { return log(x); }
FR_INLINE float fr_log1p(float x) { return log1p(x); }
FR_INLINE float fr_tanh(float x) { return tanh(x); }
FR_INLINE float fr_erf(float x) { return erf(x); }
FR_INLINE float fr_sigmoid(float x) { return 1 / (1 + exp(-x)); }

/* max(x, 0) - |x| Phi(-|x|), which never cancels, and has the right limits. */
FR_INLINE float fr_gelu(float x) {
    const float t = fmin(fabs(x), 16.0f);
    return fma(-0.5f * t, erfc(t * 0x1.6a09e6p-1f), fr_max(x, 0));
}

/* ---- To integers. A float saturates, and NaN gives 0. */

FR_INLINE int64_t fr_to_signed(float x, int bits) {
    const int64_t highest = INT64_MAX >> (64 - bits);
    if (x >= (float)highest) return highest;
    if (x <= (float)(-highest - 1)) return -highest - 1;
    return x != x ? 0 : bits > 32 ? (int64_t)x : (int32_t)x;
}

FR_INLINE uint64_t fr_to_unsigned(float x, int bits) {
    const uint64_t highest = ~(uint64_t)0 >> (64 - bits);
    if (x >= (float)highest) return highest;
    return !(x > 0) ? 0 : bits > 32 ? (uint64_t)x : (uint32_t)x;
}

/* ---- The 16-bit floats. No step makes a float32 denormal, since a device may flush those. */

/* An integer as float32, such that rounding again to fewer digits gives what rounding once would:
 * its highest 24 bits, of which the last says whether any below it is set. */
FR_INLINE float fr_round_to_odd(int64_t x) {
    const uint64_t size = x < 0 ? -(uint64_t)x : x;
    uint64_t spare = size >> 24;
    FR_UNROLLED (i, 6) spare |= spare >> (1 << i);
    const float odd = (float)((size & ~spare) | (size & spare ? spare + 1 : 0));
    return x < 0 ? -odd : odd;
}

FR_INLINE float fr_from_bf16(uint32_t bits) { return fr_bits_float(bits << 16); }

FR_INLINE uint16_t fr_to_bf16(float x) {
    const uint32_t bits = fr_float_bits(x);
    return x != x ? bits >> 16 | 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FR_INLINE float fr_from_f16(uint32_t bits) {
    const uint32_t size = bits & 0x7fff;
    const uint32_t normal = ((size << 13) + ((127 - 15) << 23)) | (size >= 0x7c00 ? 0x7f800000 : 0);
    const uint32_t magnitude = size < 0x400 ? fr_float_bits((float)size * 0x1p-24f) : normal;
    return fr_bits_float(magnitude | (bits & 0x8000) << 16);
}

FR_INLINE uint16_t fr_to_f16(float x) {
    const float size = fmin(fabs(x), 65536.0f);
    const uint32_t bits = fr_float_bits(size);
    const uint32_t normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Beside 0.5, the last digit of a float32 is worth 2^-24: the adder does the rounding. */
    const uint32_t tiny = fr_float_bits(size + 0.5f) - fr_float_bits(0.5f);
    return (x != x ? 0x7e00 : size < 0x1p-14f ? tiny : normal) | (fr_float_bits(x) >> 16 & 0x8000);
}
