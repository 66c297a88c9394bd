/* Arithmetic on one element, with the same meaning as on the CPU. Nothing here needs double, which
 * many devices lack. Other math functions are called by their C names, which both dialects overload
 * for float. */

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

/* Generated code writes these constants as gcc's builtins (see fr_c_float). */
#define __builtin_inff() fr_bits_float(0x7f800000U)
#define __builtin_nanf(text) fr_bits_float(0x7fc00000U)

/* A bit cast. Between integer types it is a plain conversion; only float needs its bits
 * reinterpreted. */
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

/* Converts to float32 by round-to-odd, so that rounding the result to a narrower type gives the
 * same as rounding x directly. It keeps the highest 24 bits, and sets the last if any bit below
 * them is set. */
FR_INLINE float fr_round_to_odd(int64_t x) {
    const uint64_t abs_x = x < 0 ? -(uint64_t)x : x;
    uint64_t dropped = abs_x >> 24;
    FR_UNROLLED (i, 6) dropped |= dropped >> (1 << i);
    const float odd = (float)((abs_x & ~dropped) | (abs_x & dropped ? dropped + 1 : 0));
    return x < 0 ? -odd : odd;
}

FR_INLINE float fr_from_bf16(uint32_t bits) { return fr_bits_float(bits << 16); }

FR_INLINE uint16_t fr_to_bf16(float x) {
    const uint32_t bits = fr_float_bits(x);
    return x != x ? bits >> 16 | 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FR_INLINE float fr_from_f16(uint32_t bits) {
    const uint32_t abs_x = bits & 0x7fff;
    const uint32_t normal =
        ((abs_x << 13) + ((127 - 15) << 23)) | (abs_x >= 0x7c00 ? 0x7f800000 : 0);
    const uint32_t magnitude = abs_x < 0x400 ? fr_float_bits((float)abs_x * 0x1p-24f) : normal;
    return fr_bits_float(magnitude | (bits & 0x8000) << 16);
}

FR_INLINE uint16_t fr_to_f16(float x) {
    const float abs_x = fmin(fabs(x), 65536.0f);
    const uint32_t bits = fr_float_bits(abs_x);
    const uint32_t normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* For a denormal result: float32 values near 0.5 are 2^-24 apart, as float16 denormals are, so
     * adding 0.5 does the rounding. */
    const uint32_t denormal = fr_float_bits(abs_x + 0.5f) - fr_float_bits(0.5f);
    return (x != x             ? 0x7e00
            : abs_x < 0x1p-14f ? denormal
                               : normal) |
           (fr_float_bits(x) >> 16 & 0x8000);
}
