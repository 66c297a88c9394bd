/* The scalar operators that C lacks, or leaves undefined for some operands. */

#define FR_SUM(a, b) ((a) + (b))
#define FR_PRODUCT(a, b) ((a) * (b))
#define FR_LATTER(a, b) (b)
#define FR_LESSER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define FR_GREATER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))

/* Dividing the lowest integer by -1 traps. */
#define FR_IS_MINUS_ONE(b) ((b) < 0 && (b) == -1)
#define FR_QUOTIENT(a, b) ((b) == 0 ? 0 : FR_IS_MINUS_ONE(b) ? -(a) : (a) / (b))
#define FR_REMAINDER(a, b) ((b) == 0 || FR_IS_MINUS_ONE(b) ? 0 : (a) % (b))

#define FR_SHIFTS_OUT(a, b) ((uint64_t)(b) >= 8 * sizeof(a))
#define FR_SHIFT_LEFT(a, b) (FR_SHIFTS_OUT(a, b) ? 0 : (uint64_t)(a) << (b))
#define FR_SHIFT_RIGHT(a, b) (FR_SHIFTS_OUT(a, b) ? -((a) < 0) : (a) >> (b))

#define FR_BITS_AS(to, from, x)                                                                    \
    (((union {                                                                                     \
         from given;                                                                               \
         to taken;                                                                                 \
     }){x})                                                                                        \
         .taken)

FR_INLINE double fr_round_f64(double x) {
    double size = __builtin_fabs(x);
    return size < 0x1p52 ? __builtin_copysign(size + 0x1p52 - 0x1p52, x) : x;
}

FR_INLINE double fr_floor_f64(double x) {
    double nearest = fr_round_f64(x);
    return nearest > x ? nearest - 1 : nearest;
}

FR_INLINE int64_t fr_to_signed(double x, int bits) {
    int64_t highest = (int64_t)(UINT64_MAX >> (65 - bits));
    if (x >= (double)highest) return highest;
    if (x <= (double)(-highest - 1)) return -highest - 1;
    return x == x ? (int64_t)x : 0;
}

FR_INLINE uint64_t fr_to_unsigned(double x, int bits) {
    uint64_t highest = UINT64_MAX >> (64 - bits);
    return x >= (double)highest ? highest : x > 0 ? (uint64_t)x : 0;
}

/* To float32, such that rounding again to fewer digits gives what rounding once would. */
FR_INLINE float fr_round_to_odd(double x) {
    float nearest = (float)x;
    uint32_t bits = FR_BITS_AS(uint32_t, float, nearest);
    if (nearest == x || x != x) return nearest;
    bits -= __builtin_fabs(nearest) > __builtin_fabs(x);
    return FR_BITS_AS(float, uint32_t, bits | 1);
}
