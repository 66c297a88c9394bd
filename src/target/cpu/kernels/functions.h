/* Vector forms of the transcendental functions. Each polynomial is a minimax fit over the range
 * that its comment gives. docs/architecture.md lists their errors, and tests/c/test_functions.c
 * checks them. */

#define FR_POLYNOMIAL(x, ...)                                                                      \
    fr_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* The highest power comes first. */
FR_INLINE fr_vec fr_horner(fr_vec x, const float *coefficients, int count) {
    fr_vec sum = fr_splat(coefficients[0]);
    FR_UNROLLED (i, count - 1) sum = fr_fma(sum, x, fr_splat(coefficients[i + 1]));
    return sum;
}

/* Adding this rounds to an integer n, and leaves n + 127 in the low bits: the exponent of 2^n. */
#define FR_ROUNDER (0x1.8p23f + 127)

FR_INLINE fr_vec fr_power_of_two(fr_vec rounded) { return (fr_vec)((fr_uvec)rounded << 23); }

/* FR_ROUNDER + n, for the integer n that is nearest to x / ln 2. */
FR_INLINE fr_vec fr_octaves_in(fr_vec x) {
    return fr_fma(x, fr_splat(0x1.715476p0f), fr_splat(FR_ROUNDER));
}

/* x - n ln 2. ln 2 is split into two parts, the first with few enough bits that its product with n
 * is exact (Cody and Waite). */
FR_INLINE fr_vec fr_minus_octaves(fr_vec x, fr_vec n) {
    return fr_fma(n, fr_splat(-0x1.7f7d1cp-20f), fr_fma(n, fr_splat(-0x1.62e4p-1f), x));
}

/* e^r for |r| up to ln 2 / 2. */
FR_INLINE fr_vec fr_exp_near_zero(fr_vec r) {
    return FR_POLYNOMIAL(r, 0.00138145592f, 0.0083687352f, 0.041668389f, 0.166665211f, 0.49999994f,
                         1, 1);
}

/* e^x for x up to 88. From -87.7 down, the result is exactly 0. */
FR_INLINE fr_vec fr_exp_bounded(fr_vec x) {
    x = fr_at_least(x, fr_splat(-88));
    fr_vec rounded = fr_octaves_in(x);
    return fr_exp_near_zero(fr_minus_octaves(x, rounded - FR_ROUNDER)) * fr_power_of_two(rounded);
}

#if defined(FR_FMA) && FR_LANES == 16
#define FR_SCALES

/* x 2^floor(n), which is 0 for n of minus infinity. */
FR_INLINE fr_vec fr_scale(fr_vec x, fr_vec n) {
    __asm__("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
    return x;
}
#endif

/* 2^128 is not a float, though results just under it are; nor does fr_power_of_two make a denormal.
 * So the scaling by 2^n takes two multiplications, unless an instruction does it. */
FR_INLINE fr_vec fr_times_power_of_two(fr_vec x, fr_vec rounded) {
#ifdef FR_SCALES
    return fr_scale(x, rounded - FR_ROUNDER);
#else
    fr_vec first =
        fr_at_least(fr_at_most(rounded, fr_splat(FR_ROUNDER + 127)), fr_splat(FR_ROUNDER - 125));
    return x * fr_power_of_two(first) * fr_power_of_two(rounded - first + FR_ROUNDER);
#endif
}

/* Outside this range, e^x is 0 or infinite. */
FR_INLINE fr_vec fr_exp_clamp(fr_vec x) {
    return fr_at_most(fr_at_least(x, fr_splat(-104)), fr_splat(89));
}

FR_INLINE fr_vec fr_exp(fr_vec x) {
    x = fr_exp_clamp(x);
    fr_vec rounded = fr_octaves_in(x), r = fr_minus_octaves(x, rounded - FR_ROUNDER);
    return fr_times_power_of_two(fr_exp_near_zero(r), rounded);
}

#ifdef FR_SCALES
/* 1 + e^-x. Sixteenths of an octave come from a table, which leaves |r| up to ln 2 / 32. */
FR_INLINE fr_vec fr_one_plus_decay(fr_vec x) {
    const fr_vec sixteenths = {1,           1.04427373f, 1.09050775f, 1.13878858f,
                               1.18920708f, 1.24185777f, 1.29683959f, 1.35425556f,
                               1.41421354f, 1.47682619f, 1.54221082f, 1.61049032f,
                               1.68179286f, 1.75625217f, 1.8340081f,  1.91520655f};
    fr_vec rounded = fr_fma(x, fr_splat(-0x1.715476p0f), fr_splat(0x1.8p19f)), power;
    fr_vec n = rounded - 0x1.8p19f;
    fr_vec r = fr_fma(n, fr_splat(-0x1.05c61p-29f), fr_fma(n, fr_splat(0x1.62e43p-1f), x));
    __asm__("vpermps %2, %1, %0" : "=v"(power) : "v"(rounded), "v"(sixteenths));
    power = fr_scale(power, n);
    return fr_fma(FR_POLYNOMIAL(r, -0.1666706f, 0.5000162f, -1) * r, power, power + 1);
}
#else
FR_INLINE fr_vec fr_one_plus_decay(fr_vec x) {
    fr_vec rounded = fr_octaves_in(-x), r = fr_minus_octaves(-x, rounded - FR_ROUNDER);
    return fr_fma(fr_exp_near_zero(r), fr_power_of_two(rounded), fr_splat(1));
}
#endif

FR_INLINE fr_vec fr_sigmoid(fr_vec x) {
    return 1 / fr_one_plus_decay(fr_at_most(fr_at_least(x, fr_splat(-88)), fr_splat(88)));
}

/* The polynomial is for |x| < 0.55, where the form with exp would lose digits to cancellation. */
FR_INLINE fr_vec fr_tanh(fr_vec x) {
    fr_vec abs_x = fr_at_most(fr_abs(x), fr_splat(10)), square = abs_x * abs_x;
    fr_vec series = FR_POLYNOMIAL(square, -0.00628247345f, 0.0210777577f, -0.0538538583f,
                                  0.133326024f, -0.333333194f);
    fr_vec large = 1 - 2 / (fr_exp_bounded(abs_x + abs_x) + 1);
    return fr_with_sign_of(fr_blend(abs_x < 0.55f, fr_fma(series * square, abs_x, abs_x), large),
                           x);
}

/* 2^r for |r| up to 1/2. */
FR_INLINE fr_vec fr_exp2_near_zero(fr_vec r) {
    return FR_POLYNOMIAL(r, 0.00132647273f, 0.00967151299f, 0.0555073358f, 0.240222424f,
                         0.693147004f, 1);
}

/* 2^x for x from -126 to 127. With FR_SCALES, for any x. */
FR_INLINE fr_vec fr_exp2_bounded(fr_vec x) {
#ifdef FR_SCALES
    fr_vec r; /* x minus the nearest integer */
    __asm__("vreduceps $8, %1, %0" : "=v"(r) : "v"(x));
    return fr_scale(fr_exp2_near_zero(r), x - r);
#else
    fr_vec rounded = x + FR_ROUNDER;
    return fr_exp2_near_zero(x - (rounded - FR_ROUNDER)) * fr_power_of_two(rounded);
#endif
}

/* The polynomials fit erf(x) / x for |x| < 1, and log2(erfc(x)) from 1 to 4. Beyond 4, erf rounds
 * to 1. */
FR_INLINE fr_vec fr_erf(fr_vec x) {
    fr_vec abs_x = fr_at_most(fr_abs(x), fr_splat(4));
    fr_vec small =
        abs_x * FR_POLYNOMIAL(abs_x * abs_x, 7.88912294e-05f, -0.000802084222f, 0.00518953567f,
                              -0.0268544443f, 0.112836003f, -0.37612626f, 1.12837911f);
    fr_vec log2_erfc = FR_POLYNOMIAL(abs_x, 0.000267726718f, -0.00424095709f, 0.0314584263f,
                                     -0.148651496f, -0.920765042f, -1.62597501f, -0.000510309066f);
    return fr_with_sign_of(fr_blend(abs_x < 1, small, 1 - fr_exp2_bounded(log2_erfc)), x);
}

/* max(x, 0) - |x| Phi(-|x|), which never cancels. The polynomial is log2 Phi(-t) from 0 to 6, and
 * keeps falling beyond. */
FR_INLINE fr_vec fr_gelu(fr_vec x) {
    fr_vec t = fr_at_most(fr_abs(x), fr_splat(10));
    fr_vec log2_phi =
        FR_POLYNOMIAL(t, -8.72813359e-07f, 1.44588012e-05f, -6.05930363e-05f, -0.000458253286f,
                      0.00750642922f, -0.0528180189f, -0.459097058f, -1.15111935f, -0.999999702f);
    return fr_fma(-t, fr_exp2_bounded(log2_phi), fr_at_least(x, fr_splat(0)));
}

/* Writes x as 2^n m, and returns m, which is between the square roots of 1/2 and 2. A denormal is
 * first scaled up. */
FR_INLINE fr_vec fr_split_octaves(fr_vec x, fr_vec *n) {
    fr_ivec denormal = x < 0x1p-126f;
    x = fr_blend(denormal, x * 0x1p23f, x);
    fr_ivec exponent = ((fr_ivec)x - 0x3f3504f3) >> 23;
    *n = fr_to_float(exponent - (denormal & 23));
    return (fr_vec)((fr_uvec)x - ((fr_uvec)exponent << 23));
}

FR_INLINE fr_vec fr_log(fr_vec x) {
    fr_vec n, f = fr_split_octaves(x, &n) - 1;
    fr_vec series = FR_POLYNOMIAL(f, -0.0763449669f, 0.127615765f, -0.131601825f, 0.142017573f,
                                  -0.166233569f, 0.200012267f, -0.250008196f, 0.333333313f, -0.5f);
    fr_vec y = fr_fma(n, fr_splat(0x1.62e4p-1f), f + fr_fma(series, f * f, n * 0x1.7f7d1cp-20f));
    fr_vec special = fr_blend(x == 0, fr_splat(-__builtin_inff()),
                              fr_blend(x < 0, fr_splat(__builtin_nanf("")), x));
    return fr_blend((x > 0) & (x < __builtin_inff()), y, special);
}

/* The second term corrects for the rounding error of 1 + x. */
FR_INLINE fr_vec fr_log1p(fr_vec x) {
    fr_vec sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return fr_log(sum) + fr_blend(lost == lost, lost, fr_splat(0));
}
