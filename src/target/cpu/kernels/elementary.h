/* Vector forms of the trigonometric and hyperbolic functions, expm1, pow and fmod. They build on
 * functions.h, and are fitted, listed and checked in the same way. */

#define FR_HALF_PI 0x1.921fb6p0f
#define FR_HALF_PI_REST (-0x1.777a5cp-25f)

/* ---- Trigonometric functions. */

/* x - n pi. Pi comes in parts whose products with n lose nothing that matters, for |x| < 2^20. */
FR_INLINE fr_vec fr_minus_half_turns(fr_vec x, fr_vec n) {
#if defined(FR_FMA) || defined(FR_NEON)
    x = fr_fma(n, fr_splat(-2 * FR_HALF_PI), x);
    return fr_fma(n, fr_splat(0x1.ee59dap-49f), fr_fma(n, fr_splat(-2 * FR_HALF_PI_REST), x));
#else
    FR_EACH_LANE (l) x[l] = (float)(x[l] - n[l] * 0x1.921fb544p1 - n[l] * 0x1.0b4611a626331p-33);
    return x;
#endif
}

/* sin(x + shift pi), for a shift of 0 or 1/2. The polynomial is for |r| < 1.62. */
FR_INLINE fr_vec fr_shifted_sine(fr_vec x, float shift) {
    fr_vec rounded = fr_fma(x, fr_splat(0x1.45f306p-2f), fr_splat(shift)) + 0x1.8p23f;
    fr_vec r = fr_minus_half_turns(x, rounded - 0x1.8p23f - shift), square = r * r;
    fr_vec series =
        FR_POLYNOMIAL(square, 2.59626904e-06f, -0.00019805404f, 0.0083330106f, -0.166666582f);
    fr_vec sine = fr_at_most(fr_at_least(fr_fma(series * square, r, r), fr_splat(-1)), fr_splat(1));
    return (fr_vec)((fr_uvec)sine ^ (fr_uvec)rounded << 31);
}

FR_SHARED fr_vec fr_redo_lanes(double (*f)(double), fr_vec x, fr_vec y, fr_ivec redo) {
    FR_EACH_LANE (l)
        if (redo[l]) y[l] = (float)f(x[l]);
    return y;
}

/* y, except where x is too large to reduce. Those lanes get `library`'s result. */
FR_INLINE fr_vec fr_unless_huge(fr_vec x, fr_vec y, double (*library)(double)) {
    fr_ivec huge = fr_abs(x) > 0x1p19f;
    return __builtin_expect(fr_any(huge), 0) ? fr_redo_lanes(library, x, y, huge) : y;
}

/* An odd function that is x itself near 0, so that -0 and denormals come through. */
FR_INLINE fr_vec fr_unless_tiny(fr_vec x, fr_vec y) { return fr_blend(fr_abs(x) < 0x1p-25f, x, y); }

FR_INLINE fr_vec fr_sin(fr_vec x, double (*library)(double)) {
    return fr_unless_huge(x, fr_unless_tiny(x, fr_shifted_sine(x, 0)), library);
}

/* Near 0 the result is exactly 1, which the polynomial would miss by a rounding. */
FR_INLINE fr_vec fr_cos(fr_vec x, double (*library)(double)) {
    fr_vec y = fr_blend(fr_abs(x) < 0x1p-12f, fr_splat(1), fr_shifted_sine(x, 0.5f));
    return fr_unless_huge(x, y, library);
}

FR_SHARED fr_vec fr_tan(fr_vec x, double (*library)(double)) {
    return fr_unless_huge(x, fr_unless_tiny(x, fr_shifted_sine(x, 0) / fr_shifted_sine(x, 0.5f)),
                          library);
}

/* The polynomial is for |x| <= 1. Beyond, atan(x) = pi/2 - atan(1/x). */
FR_SHARED fr_vec fr_atan(fr_vec x) {
    fr_ivec large = fr_abs(x) > 1;
    fr_vec t = fr_blend(large, 1 / fr_abs(x), fr_abs(x)), square = t * t;
    fr_vec series =
        FR_POLYNOMIAL(square, 0.00292064622f, -0.0163677447f, 0.0432115644f, -0.0755218938f,
                      0.106659934f, -0.142110527f, 0.199937731f, -0.333331525f);
    fr_vec y = fr_fma(series * square, t, t);
    return fr_with_sign_of(fr_blend(large, FR_HALF_PI - (y - FR_HALF_PI_REST), y), x);
}

/* asin(t) for t up to 1/2, the range of the polynomial. Beyond, it gives acos(t) / 2, which is
 * asin(sqrt((1 - t) / 2)). */
FR_INLINE fr_vec fr_reduced_asin(fr_vec t) {
    fr_vec square = fr_blend(t > 0.5f, (1 - t) * 0.5f, t * t);
    t = fr_blend(t > 0.5f, fr_sqrt(square), t);
    fr_vec series = FR_POLYNOMIAL(square, 0.0422185473f, 0.024147613f, 0.045477096f, 0.0749524161f,
                                  0.166667536f);
    return fr_fma(series * square, t, t);
}

FR_SHARED fr_vec fr_asin(fr_vec x) {
    fr_vec y = fr_reduced_asin(fr_abs(x));
    return fr_with_sign_of(fr_blend(fr_abs(x) > 0.5f, FR_HALF_PI - 2 * y + FR_HALF_PI_REST, y), x);
}

FR_SHARED fr_vec fr_acos(fr_vec x) {
    fr_vec y = fr_reduced_asin(fr_abs(x));
    fr_vec middle = FR_HALF_PI - (fr_with_sign_of(y, x) - FR_HALF_PI_REST);
    fr_vec low = 2 * (FR_HALF_PI - (y - FR_HALF_PI_REST));
    return fr_blend(x > 0.5f, 2 * y, fr_blend(x < -0.5f, low, middle));
}

/* ---- Exponentials. */

/* 2^n (e^r - 1) + (2^n - 1), in halves, since 2^128 is not a float. The polynomial is for |r| up to
 * ln 2 / 2. */
FR_INLINE fr_vec fr_expm1(fr_vec x) {
    fr_vec within = fr_at_most(fr_at_least(x, fr_splat(-20)), fr_splat(89));
    fr_vec rounded = fr_octaves_in(within);
    fr_vec r = fr_minus_octaves(within, rounded - FR_ROUNDER), half = fr_power_of_two(rounded - 1);
    fr_vec series =
        FR_POLYNOMIAL(r, 0.00138830964f, 0.00836660713f, 0.0416671969f, 0.166665435f, 0.49999997f);
    return fr_unless_tiny(x, 2 * fr_fma(half, fr_fma(series, r * r, r), half - 0.5f));
}

/* e^x overflows a little before sinh and cosh do, so they find a large result from e^(x - 16). */
#define FR_HALF_EXP_16 4443055.26f

FR_SHARED fr_vec fr_sinh(fr_vec x) {
    fr_ivec large = fr_abs(x) > 64;
    fr_vec t = fr_expm1(fr_blend(large, fr_abs(x) - 16, fr_abs(x)));
    fr_vec y = fr_blend(large, t * FR_HALF_EXP_16, 0.5f * (t + t / (t + 1)));
    return fr_with_sign_of(y, x);
}

FR_SHARED fr_vec fr_cosh(fr_vec x) {
    fr_ivec large = fr_abs(x) > 64;
    fr_vec t = fr_exp(fr_blend(large, fr_abs(x) - 16, fr_abs(x)));
    return fr_blend(large, t * FR_HALF_EXP_16, 0.5f * t + 0.5f / t);
}

/* log(1 + t); or log(2 x) where x is so large that its square, within t, may have overflowed. */
FR_INLINE fr_vec fr_log1p_or_doubled(fr_vec t, fr_vec x) {
    fr_ivec large = x > 0x1p30f;
    return fr_log1p(fr_blend(large, x, t)) + fr_blend(large, fr_splat(0x1.62e43p-1f), fr_splat(0));
}

FR_SHARED fr_vec fr_asinh(fr_vec x) {
    fr_vec t = fr_abs(x) + x * x / (1 + fr_sqrt(fr_fma(x, x, fr_splat(1))));
    return fr_with_sign_of(fr_log1p_or_doubled(t, fr_abs(x)), x);
}

FR_SHARED fr_vec fr_acosh(fr_vec x) {
    fr_vec t = x - 1, y = fr_log1p_or_doubled(t + fr_sqrt(fr_fma(t, t, t + t)), x);
    return fr_blend(x < 1, fr_splat(__builtin_nanf("")), y);
}

FR_SHARED fr_vec fr_atanh(fr_vec x) {
    return fr_with_sign_of(0.5f * fr_log1p(2 * fr_abs(x) / (1 - fr_abs(x))), x);
}

/* ---- Powers and remainders. */

/* e^(y ln x) for x >= 0. The exponent may be near 100, where float32 would leave the result only 17
 * good bits, so it is found in float64. With x = 2^n m, ln m is the series of 2 atanh(s), for
 * s = (m - 1) / (m + 1). */
FR_INLINE fr_vec fr_positive_pow(fr_vec x, fr_vec y) {
    const double ln_2 = 0x1.62e42fefa39efp-1;
    fr_vec n, m = fr_split_octaves(x, &n);
    n = fr_blend(x == 0, fr_splat(-__builtin_inff()), fr_blend(x < __builtin_inff(), n, x));
    const fr_wide_vec s = FR_WIDENED(m - 1) / (FR_WIDENED(m) + 1), z = s * s;
    const fr_wide_vec tail = 2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11));
    const fr_wide_vec ln_m = s * (2 + z * (2.0 / 3 + z * (2.0 / 5 + z * tail)));
    const fr_wide_vec t = FR_WIDENED(y) * (FR_WIDENED(n) * ln_2 + ln_m);
    fr_vec rounded = fr_octaves_in(fr_exp_clamp(__builtin_convertvector(t, fr_vec)));
    fr_vec r = __builtin_convertvector(t - FR_WIDENED(rounded - FR_ROUNDER) * ln_2, fr_vec);
    r = fr_at_most(fr_at_least(r, fr_splat(-1)), fr_splat(1));
    return fr_times_power_of_two(fr_exp_near_zero(r), rounded);
}

/* With the special cases of C's pow. */
FR_SHARED fr_vec fr_pow(fr_vec x, fr_vec y) {
    fr_ivec whole = fr_round(y) == y, odd = whole & (fr_round(y * 0.5f) * 2 != y);
    fr_ivec one = (y == 0) | (x == 1) | ((x == -1) & whole);
    fr_vec power = fr_blend(one, fr_splat(1), fr_positive_pow(fr_abs(x), y));
    power = fr_with_sign_of(power, (fr_vec)((fr_ivec)x & odd));
    return fr_blend((x < 0) & (x > -__builtin_inff()) & ~whole, fr_splat(__builtin_nanf("")),
                    power);
}

/* Exact in float64 while the quotient has at most 28 bits. Other lanes get `library`'s result. */
FR_SHARED fr_vec fr_fmod(fr_vec x, fr_vec y, double (*library)(double, double)) {
    const fr_ivec is_near = (fr_abs(x) < fr_abs(y) * 0x1p28f) & (fr_abs(y) < __builtin_inff());
    const fr_wide_vec dividend = FR_WIDENED(fr_blend(is_near, fr_abs(x), fr_splat(0)));
    const fr_wide_vec divisor = FR_WIDENED(fr_blend(is_near, fr_abs(y), fr_splat(1)));
    const fr_wide_vec times = FR_WIDENED(__builtin_convertvector(dividend / divisor, fr_ivec));
    fr_vec rest = fr_with_sign_of(__builtin_convertvector(dividend - times * divisor, fr_vec), x);
    if (fr_any(~is_near))
        FR_EACH_LANE (l)
            if (!is_near[l]) rest[l] = (float)library(x[l], y[l]);
    return rest;
}
