/* Integer arithmetic that C lacks. */
#ifndef FR_BASE_INTEGER_H
#define FR_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t fr_min_int(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fr_max_int(int64_t a, int64_t b) { return a > b ? a : b; }

/* Rounds down. Dividing by zero gives 0, as it does for sizes in generated code. */
static inline int64_t fr_floor_div_int(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (b == -1) return (int64_t)(0 - (uint64_t)a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t fr_saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

static inline int64_t fr_saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

/* For a >= 0 and b > 0. */
static inline int64_t fr_ceil_div_int(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t fr_round_up_int(int64_t a, int64_t b) { return fr_ceil_div_int(a, b) * b; }

static inline int64_t fr_gcd_int(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

#endif
