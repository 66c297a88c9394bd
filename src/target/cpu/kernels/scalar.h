/* Rounding and converting one number. */

#define FR_BITS_AS(to, from, x)                                                                    \
    (((union {                                                                                     \
         from given;                                                                               \
         to taken;                                                                                 \
     }){x})                                                                                        \
         .taken)

FR_INLINE double fr_round_double(double x) {
    double abs_x = __builtin_fabs(x);
    return abs_x < 0x1p52 ? __builtin_copysign(abs_x + 0x1p52 - 0x1p52, x) : x;
}

FR_INLINE double fr_floor_double(double x) {
    double nearest = fr_round_double(x);
    return nearest > x ? nearest - 1 : nearest;
}

FR_INLINE int64_t fr_to_signed(double x, int bits) {
    int64_t highest = (int64_t)(UINT64_MAX >> (65 - bits));
    if (__builtin_expect(__builtin_fabs(x) < (double)highest, 1)) return (int64_t)x;
    if (x >= (double)highest) return highest;
    if (x <= (double)(-highest - 1)) return -highest - 1;
    return x == x ? (int64_t)x : 0;
}

FR_INLINE uint64_t fr_to_unsigned(double x, int bits) {
    uint64_t highest = UINT64_MAX >> (64 - bits);
    return x >= (double)highest ? highest : x > 0 ? (uint64_t)x : 0;
}

/* Rounds to float32 by round-to-odd, so that rounding the result to a narrower type gives the same
 * as rounding x directly. */
FR_INLINE float fr_round_to_odd(double x) {
    float nearest = (float)x;
    uint32_t bits = FR_BITS_AS(uint32_t, float, nearest);
    if (nearest == x || x != x) return nearest;
    bits -= __builtin_fabs(nearest) > __builtin_fabs(x);
    return FR_BITS_AS(float, uint32_t, bits | 1);
}
