/* Vectors of FR_LANES lanes. All that depends on the instruction set is in the first part; it uses
 * the compilers' builtins, because parsing immintrin.h takes longer than building a kernel. */

typedef float fr_vec __attribute__((vector_size(4 * FR_LANES)));
typedef int32_t fr_ivec __attribute__((vector_size(4 * FR_LANES)));
typedef uint32_t fr_uvec __attribute__((vector_size(4 * FR_LANES)));
typedef float fr_loose_vec __attribute__((vector_size(4 * FR_LANES), aligned(1), may_alias));

#define FR_EACH_LANE(l) for (int l = 0; l < FR_LANES; l++)

/* clang gets no count: with one, it unrolls before inlining has made the trip count known, and does
 * not try again. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define FR_UNROLLED(i, count) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#else
#define FR_UNROLLED(i, count) _Pragma("GCC unroll 32") for (int i = 0; i < (count); i++)
#endif

/* Broadcasts x. x - 0 is exactly x, even for -0, so an optimising compiler drops the subtraction.
 * Without optimisation it is executed, and would flush to zero a word of 8-bit terms that looks
 * like a denormal; so the lanes are then assigned one by one. */
#ifdef __OPTIMIZE__
#define FR_FILL(zeros, x) ((zeros) = (x) - (zeros))
#else
#define FR_FILL(zeros, x)                                                                          \
    FR_EACH_LANE (l) (zeros)[l] = (x)
#endif

FR_INLINE fr_vec fr_splat(float x) {
    fr_vec all = {0};
    FR_FILL(all, x);
    return all;
}

FR_INLINE fr_ivec fr_splat_int(int32_t x) { return x - (fr_ivec){0}; }
FR_INLINE fr_vec fr_load(const float *p) { return *(const fr_loose_vec *)p; }
FR_INLINE void fr_store(float *p, fr_vec v) { *(fr_loose_vec *)p = v; }

FR_INLINE fr_ivec fr_lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (fr_ivec)fr_load((const float *)numbers);
}

/* `mask` is what a comparison gives. */
FR_INLINE fr_ivec fr_blend_int(fr_ivec mask, fr_ivec yes, fr_ivec no) {
    return (mask & yes) | (~mask & no);
}

FR_INLINE fr_vec fr_blend(fr_ivec mask, fr_vec yes, fr_vec no) {
    return (fr_vec)fr_blend_int(mask, (fr_ivec)yes, (fr_ivec)no);
}

/* ---- By instruction set. For fr_at_least and fr_at_most, the bound must not be NaN; a NaN in x is
 * kept. fr_load_part fills the other lanes with 0, and touches no memory past its n elements. */

#if defined(__AVX512F__) && FR_LANES == 16
#define FR_X86(name, ...) __builtin_ia32_##name##512_mask(__VA_ARGS__)
#ifdef __clang__
#define FR_X86_BINARY(name, a, b) __builtin_ia32_##name##512(a, b, 4)
#else
#define FR_X86_BINARY(name, a, b) FR_X86(name, a, b, a, -1, 4)
#endif
#define FR_FMA(a, b, c) FR_X86(vfmaddps, a, b, c, -1, 4)
#define FR_ROUND(x, mode) __builtin_ia32_rndscaleps_mask(x, mode, x, -1, 4)
#define FR_LOAD_PART(p, n) FR_X86(loadups, p, (fr_vec){0}, (1U << (n)) - 1)
#define FR_STORE_PART(p, v, n) FR_X86(storeups, p, v, (1U << (n)) - 1)
#elif defined(__AVX2__) && defined(__FMA__) && FR_LANES == 8
#define FR_X86_BINARY(name, a, b) __builtin_ia32_##name##256(a, b)
#define FR_FMA(a, b, c) __builtin_ia32_vfmaddps256(a, b, c)
#define FR_ROUND(x, mode) __builtin_ia32_roundps256(x, mode)
#define FR_LOAD_PART(p, n)                                                                         \
    __builtin_ia32_maskloadps256((const fr_vec *)(p), fr_lane_numbers() < (n))
#define FR_STORE_PART(p, v, n)                                                                     \
    __builtin_ia32_maskstoreps256((fr_vec *)(p), fr_lane_numbers() < (n), v)
#elif defined(__SSE2__) && FR_LANES == 4
#define FR_X86_BINARY(name, a, b) __builtin_ia32_##name(a, b)
#elif defined(__aarch64__) && FR_LANES == 4
#define FR_NEON
#elif defined(__arm__) && defined(__ARM_NEON) && FR_LANES == 4
/* On 32-bit ARM, NEON always flushes denormals, so gcc never chooses it for floats by itself. */
#define FR_NEON32(instruction, to, a, b)                                                           \
    __asm__(instruction ".f32 %q0, %q1, %q2" : "+w"(to) : "w"(a), "w"(b))
#elif defined(__wasm_simd128__) && FR_LANES == 4
#include <wasm_simd128.h> /* it is short, and the builtins differ between versions of clang */
#define FR_WASM(name, x) ((fr_vec)wasm_f32x4_##name((v128_t)(x)))
#define FR_WASM_BINARY(name, a, b) ((fr_vec)wasm_f32x4_##name((v128_t)(a), (v128_t)(b)))
#define FR_ROUND(x, mode) ((mode) == 8 ? FR_WASM(nearest, x) : FR_WASM(floor, x))
#endif

/* gcc has __has_builtin only from version 10. */
#ifdef __has_builtin
#define FR_HAS_BUILTIN(name) __has_builtin(name)
#else
#define FR_HAS_BUILTIN(name) 0
#endif

FR_INLINE fr_vec fr_fma(fr_vec a, fr_vec b, fr_vec c) {
#if defined(FR_FMA) && FR_HAS_BUILTIN(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, c);
#elif defined(FR_FMA)
    return FR_FMA(a, b, c);
#elif defined(FR_NEON)
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#elif defined(FR_NEON32) && defined(__ARM_FEATURE_FMA)
    FR_NEON32("vfma", c, a, b);
    return c;
#elif defined(FR_NEON32)
    FR_NEON32("vmla", c, a, b);
    return c;
#else
    return a * b + c;
#endif
}

FR_INLINE fr_vec fr_at_least(fr_vec x, fr_vec bound) {
#if defined(FR_X86_BINARY)
    return FR_X86_BINARY(maxps, bound, x);
#elif defined(FR_NEON)
    __asm__("fmax %0.4s, %0.4s, %1.4s" : "+w"(x) : "w"(bound));
    return x;
#elif defined(FR_NEON32)
    FR_NEON32("vmax", x, x, bound);
    return x;
#elif defined(FR_WASM)
    return FR_WASM_BINARY(pmax, x, bound);
#else
    return fr_blend(x < bound, bound, x);
#endif
}

FR_INLINE fr_vec fr_at_most(fr_vec x, fr_vec bound) {
#if defined(FR_X86_BINARY)
    return FR_X86_BINARY(minps, bound, x);
#elif defined(FR_NEON)
    __asm__("fmin %0.4s, %0.4s, %1.4s" : "+w"(x) : "w"(bound));
    return x;
#elif defined(FR_NEON32)
    FR_NEON32("vmin", x, x, bound);
    return x;
#elif defined(FR_WASM)
    return FR_WASM_BINARY(pmin, x, bound);
#else
    return fr_blend(x > bound, bound, x);
#endif
}

FR_INLINE fr_vec fr_sqrt(fr_vec x) {
#if defined(FR_FMA)
    __asm__("vsqrtps %0, %0" : "+v"(x));
#elif defined(FR_WASM)
    x = FR_WASM(sqrt, x);
#else
    FR_EACH_LANE (l) x[l] = __builtin_sqrtf(x[l]);
#endif
    return x;
}

/* Whether a comparison holds in any lane. */
FR_INLINE int fr_any(fr_ivec mask) {
#if defined(FR_FMA) && FR_LANES == 16
    return __builtin_ia32_cvtd2mask512(mask) != 0;
#elif defined(FR_FMA)
    return __builtin_ia32_movmskps256((fr_vec)mask) != 0;
#elif defined(FR_X86_BINARY)
    return __builtin_ia32_movmskps((fr_vec)mask) != 0;
#elif defined(FR_WASM)
    return wasm_v128_any_true((v128_t)mask);
#else
    int32_t any = 0;
    FR_EACH_LANE (l) any |= mask[l];
    return any != 0;
#endif
}

FR_INLINE fr_vec fr_abs(fr_vec x) { return (fr_vec)((fr_ivec)x & INT32_MAX); }

FR_INLINE fr_vec fr_with_sign_of(fr_vec positive, fr_vec sign) {
    return (fr_vec)((fr_ivec)positive | ((fr_ivec)sign & INT32_MIN));
}

FR_INLINE fr_vec fr_round(fr_vec x) {
#ifdef FR_ROUND
    return FR_ROUND(x, 8);
#else
    return fr_blend(fr_abs(x) < 0x1p23f, fr_with_sign_of(fr_abs(x) + 0x1p23f - 0x1p23f, x), x);
#endif
}

FR_INLINE fr_vec fr_floor(fr_vec x) {
#ifdef FR_ROUND
    return FR_ROUND(x, 9);
#else
    return fr_blend(fr_round(x) > x, fr_round(x) - 1, fr_round(x));
#endif
}

#ifdef __SANITIZE_ADDRESS__ /* gcc's sanitizer does not check masked moves */
#undef FR_LOAD_PART
#undef FR_STORE_PART
#endif

FR_INLINE fr_vec fr_load_part(const float *p, int n) {
#ifdef FR_LOAD_PART
    return FR_LOAD_PART(p, n);
#elif FR_LANES == 4
    return (fr_vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, n > 3 ? p[3] : 0};
#else
    fr_vec v = {0};
    for (int l = 0; l < n; l++) v[l] = p[l];
    return v;
#endif
}

FR_INLINE void fr_store_part(float *p, fr_vec v, int n) {
#ifdef FR_STORE_PART
    FR_STORE_PART(p, v, n);
#else
    FR_UNROLLED (l, FR_LANES)
        if (l < n) p[l] = v[l];
#endif
}

/* ---- Independent of the instruction set. */

FR_INLINE fr_vec fr_ceil(fr_vec x) { return -fr_floor(-x); }
FR_INLINE fr_vec fr_sum(fr_vec a, fr_vec b) { return a + b; }
FR_INLINE fr_vec fr_product(fr_vec a, fr_vec b) { return a * b; }
FR_INLINE fr_vec fr_max(fr_vec a, fr_vec b) { return fr_blend(b != b, b, fr_at_least(a, b)); }
FR_INLINE fr_vec fr_min(fr_vec a, fr_vec b) { return fr_blend(b != b, b, fr_at_most(a, b)); }

/* The first n lanes of v, and `rest` in the others. */
#define FR_FIRST(suffix, type, vector)                                                             \
    FR_INLINE vector fr_first##suffix(vector v, int n, type rest) {                                \
        if (__builtin_constant_p(n) && n == FR_LANES) return v;                                    \
        return fr_blend##suffix(fr_lane_numbers() < n, v, fr_splat##suffix(rest));                 \
    }

FR_FIRST(, float, fr_vec)

/* Lane l goes to lane l ^ distance. */
#if FR_LANES == 16
#define FR_SWAP(v, d)                                                                              \
    __builtin_shufflevector(v, v, 0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d, 8 ^ d,   \
                            9 ^ d, 10 ^ d, 11 ^ d, 12 ^ d, 13 ^ d, 14 ^ d, 15 ^ d)
#elif FR_LANES == 8
#define FR_SWAP(v, d)                                                                              \
    __builtin_shufflevector(v, v, 0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d, 4 ^ d, 5 ^ d, 6 ^ d, 7 ^ d)
#else
#define FR_SWAP(v, d) __builtin_shufflevector(v, v, 0 ^ d, 1 ^ d, 2 ^ d, 3 ^ d)
#endif
#if !defined(__clang__) && __GNUC__ < 12
#undef FR_SWAP
#define FR_SWAP(v, d) __builtin_shuffle(v, fr_lane_numbers() ^ d)
#endif

/* Whether fr_permute is one instruction that picks among 16 lanes. */
#if FR_LANES == 16 && !defined(__clang__)
#define FR_PERMUTES_16 1
#else
#define FR_PERMUTES_16 0
#endif

/* Lane l of the result is lane from[l] of v, modulo FR_LANES. */
FR_INLINE fr_vec fr_permute(fr_vec v, fr_ivec from) {
#ifdef __clang__
    fr_vec picked = v;
    FR_UNROLLED (l, FR_LANES) picked[l] = v[from[l] & (FR_LANES - 1)];
    return picked;
#else
    return __builtin_shuffle(v, from);
#endif
}

/* Combines the elements of v, which are `size` lanes each, into each of them. */
#define FR_FOLD_STEP(combine, v, d) ((v) = combine(v, (__typeof__(v))FR_SWAP((fr_vec)(v), d)))
#define FR_FOLD_LANES(combine, v, size)                                                            \
    do {                                                                                           \
        if (FR_LANES > 8) FR_FOLD_STEP(combine, v, 8 % FR_LANES);                                  \
        if (FR_LANES > 4) FR_FOLD_STEP(combine, v, 4 % FR_LANES);                                  \
        FR_FOLD_STEP(combine, v, 2);                                                               \
        if ((size) == 1) FR_FOLD_STEP(combine, v, 1);                                              \
    } while (0)

#define FR_ACROSS_LANES(name, combine, type, vector)                                               \
    FR_INLINE type fr_lane_##name(vector v) {                                                      \
        FR_FOLD_LANES(combine, v, 1);                                                              \
        return v[0];                                                                               \
    }

FR_ACROSS_LANES(sum, fr_sum, float, fr_vec)
FR_ACROSS_LANES(product, fr_product, float, fr_vec)
FR_ACROSS_LANES(greatest, fr_at_least, float, fr_vec)
FR_ACROSS_LANES(least, fr_at_most, float, fr_vec)

/* One test for NaN is shorter than one in each step. */
FR_INLINE float fr_lane_max(fr_vec v) {
    return fr_any(v != v) ? __builtin_nanf("") : fr_lane_greatest(v);
}

FR_INLINE float fr_lane_min(fr_vec v) {
    return fr_any(v != v) ? __builtin_nanf("") : fr_lane_least(v);
}
