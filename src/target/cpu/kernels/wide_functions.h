/* Functions of one register of float64 (wide.h). The polynomials are Taylor's. Their errors are
 * listed and checked as those of functions.h are. */

FR_INLINE fr_f64s fr_fma_f64s(fr_f64s a, fr_f64s b, fr_f64s c) {
#if defined(FR_FMA)
    __asm__("vfmadd213pd %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));
    return a;
#else
    return a * b + c;
#endif
}

#define FR_POLYNOMIAL_F64S(x, ...)                                                                 \
    fr_horner_f64s(x, (const double[]){__VA_ARGS__},                                               \
                   sizeof((double[]){__VA_ARGS__}) / sizeof(double))

FR_INLINE fr_f64s fr_horner_f64s(fr_f64s x, const double *coefficients, int count) {
    fr_f64s sum = fr_splat_f64s(coefficients[0]);
    FR_UNROLLED (i, count - 1) sum = fr_fma_f64s(sum, x, fr_splat_f64s(coefficients[i + 1]));
    return sum;
}

FR_INLINE fr_f64s fr_with_sign_of_f64s(fr_f64s positive, fr_f64s sign) {
    return (fr_f64s)((fr_i64s)positive | ((fr_i64s)sign & INT64_MIN));
}

FR_INLINE fr_f64s fr_round_f64s(fr_f64s x) {
    const fr_f64s abs_x = fr_abs_f64s(x);
    return fr_blend_f64s(abs_x < 0x1p52, fr_with_sign_of_f64s(abs_x + 0x1p52 - 0x1p52, x), x);
}

FR_INLINE fr_f64s fr_floor_f64s(fr_f64s x) {
    const fr_f64s nearest = fr_round_f64s(x);
    return fr_blend_f64s(nearest > x, nearest - 1, nearest);
}

FR_INLINE fr_f64s fr_sqrt_f64s(fr_f64s x) {
#if defined(FR_FMA)
    __asm__("vsqrtpd %0, %0" : "+v"(x));
#else
    FR_UNROLLED (l, FR_HALF_LANES) x[l] = __builtin_sqrt(x[l]);
#endif
    return x;
}

/* ---- Exponentials. */

/* Adding this rounds to an integer n, and leaves n + 1023 in the low bits: the exponent of 2^n. */
#define FR_ROUNDER_F64 (0x1.8p52 + 1023)
#define FR_LN_2 0x1.62e42feep-1
#define FR_LN_2_REST 0x1.a39ef35793c76p-33

/* For the integer nearest to n. */
FR_INLINE fr_f64s fr_power_of_two_f64s(fr_f64s n) {
    return (fr_f64s)((fr_u64s)(n + FR_ROUNDER_F64) << 52);
}

/* Writes x as n ln 2 + r, and returns e^r - 1. */
FR_INLINE fr_f64s fr_reduced_expm1_f64s(fr_f64s x, fr_f64s *n) {
    *n = x * 0x1.71547652b82fep0 + 0x1.8p52 - 0x1.8p52;
    const fr_f64s r = x - *n * FR_LN_2 - *n * FR_LN_2_REST;
    const fr_f64s series = FR_POLYNOMIAL_F64S(r, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800,
                                              1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
                                              1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2);
    return fr_fma_f64s(series, r * r, r);
}

/* 2^n comes in two factors, since it need not be a normal float. */
FR_SHARED fr_f64s fr_exp_f64s(fr_f64s x) {
    x = fr_blend_f64s(fr_abs_f64s(x) > 750, fr_with_sign_of_f64s(fr_splat_f64s(750), x), x);
    fr_f64s n, reduced = fr_reduced_expm1_f64s(x, &n) + 1;
    return reduced * fr_power_of_two_f64s(n * 0.5 + 0.25) * fr_power_of_two_f64s(n * 0.5 - 0.25);
}

/* t / (t + 2), where t = e^(2|x|) - 1 = 2^n (e^r - 1) + (2^n - 1). From 20 on, the result is 1. */
FR_SHARED fr_f64s fr_tanh_f64s(fr_f64s x) {
    fr_f64s n, abs_x = fr_min_f64s(fr_abs_f64s(x), fr_splat_f64s(20));
    const fr_f64s reduced = fr_reduced_expm1_f64s(abs_x + abs_x, &n);
    const fr_f64s power = fr_power_of_two_f64s(n), t = fr_fma_f64s(power, reduced, power - 1);
    return fr_with_sign_of_f64s(t / (t + 2), x);
}

/* With x = 2^n (1 + f) and s = f / (2 + f), ln(1 + f) is 2 atanh(s), and 2 s is f - s f. A denormal
 * is first scaled up. */
FR_SHARED fr_f64s fr_log_f64s(fr_f64s x) {
    const int64_t one = 0x3ff0000000000000, root_of_half = 0x3fe6a09e667f3bcd;
    const fr_i64s denormal = x < 0x1p-1022;
    const fr_i64s bits = (fr_i64s)fr_blend_f64s(denormal, x * 0x1p52, x);
    const fr_u64s biased = (fr_u64s)(bits + (one - root_of_half)) >> 52;
    const fr_f64s n = fr_to_f64s((fr_i64s)biased - 1023 - (denormal & 52));
    const fr_f64s f = (fr_f64s)(bits + one - (fr_i64s)(biased << 52)) - 1, s = f / (2 + f);
    const fr_f64s series =
        FR_POLYNOMIAL_F64S(s * s, 2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11,
                           2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3);
    const fr_f64s y = n * FR_LN_2 + (f - (s * (f - s * s * series) - n * FR_LN_2_REST));
    const fr_f64s special =
        fr_blend_f64s(x == 0, fr_splat_f64s(-__builtin_inf()),
                      fr_blend_f64s(x < 0, fr_splat_f64s(__builtin_nan("")), x));
    return fr_blend_f64s((x > 0) & (x < __builtin_inf()), y, special);
}

/* ---- Trigonometric functions. */

/* sin(x + quarters pi/2). Pi/2 comes in parts whose products with n are exact. Where x is too large
 * for that, the result is `library`'s. */
FR_SHARED fr_f64s fr_shifted_sine_f64s(fr_f64s x, int quarters, double (*library)(double)) {
    const fr_f64s rounded = x * 0x1.45f306dc9c883p-1 + 0x1.8p52, n = rounded - 0x1.8p52;
    const fr_f64s r = x - n * 0x1.921fb544p0 - n * 0x1.0b4611a6p-34 - n * 0x1.3198a2ep-69 -
                      n * 0x1.b839a252049c1p-104;
    const fr_f64s square = r * r;
    const fr_f64s series =
        FR_POLYNOMIAL_F64S(square, 1.0 / 355687428096000, -1.0 / 1307674368000, 1.0 / 6227020800,
                           -1.0 / 39916800, 1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6);
    const fr_f64s sine = fr_blend_f64s(square < 0x1p-60, r, fr_fma_f64s(series * square, r, r));
    const fr_f64s cosine =
        FR_POLYNOMIAL_F64S(square, 1.0 / 20922789888000, -1.0 / 87178291200, 1.0 / 479001600,
                           -1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -1.0 / 2, 1);
    const fr_u64s quadrant = (fr_u64s)rounded + (uint64_t)quarters;
    const fr_f64s unturned = fr_blend_f64s(-(fr_i64s)(quadrant & 1), cosine, sine);
    fr_f64s y = (fr_f64s)((fr_u64s)unturned ^ (quadrant & 2) << 62);
    const fr_i64s huge = fr_abs_f64s(x) > 0x1p19;
    if (__builtin_expect(fr_any((fr_ivec)huge), 0))
        for (int l = 0; l < FR_HALF_LANES; l++)
            if (huge[l]) y[l] = library(x[l]);
    return y;
}
