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
