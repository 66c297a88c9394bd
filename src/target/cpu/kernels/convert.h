/* Vectors to and from memory, and from one element type to another. `n` is from 1 to FR_LANES. */

FR_INLINE fr_vec fr_load_some(const float *p, int n) {
    return n == FR_LANES ? fr_load(p) : fr_load_part(p, n);
}

FR_INLINE void fr_store_some(float *p, fr_vec v, int n) {
    if (n == FR_LANES)
        fr_store(p, v);
    else
        fr_store_part(p, v, n);
}

FR_INLINE fr_ivec fr_load_some_i32(const int32_t *p, int n) {
    return (fr_ivec)fr_load_some((const float *)p, n);
}

FR_INLINE void fr_store_some_i32(int32_t *p, fr_ivec v, int n) {
    fr_store_some((float *)p, (fr_vec)v, n);
}

/* Inline assembly, because gcc converts between vectors of such different widths one lane at a
 * time. */
#if defined(FR_FMA)
#define FR_WIDEN(v, from, instruction) __asm__(instruction " %1, %0" : "=v"(v) : "m"(from))
#else
#define FR_WIDEN(v, from, instruction) ((v) = __builtin_convertvector(from, fr_ivec))
#endif
#if defined(FR_FMA) && FR_LANES == 16
#define FR_NARROW(to, v, instruction) __asm__(instruction " %1, %0" : "=vm"(to) : "v"(v))
#elif defined(FR_FMA)
/* Packs the low byte of each lane, or its low 16 bits if `halves`, into the start of the vector:
 * first within each 128-bit half, then across the two. */
FR_INLINE fr_ivec fr_low_parts(fr_ivec v, int halves) {
    const int32_t low = halves ? 0x05040100 : 0x0c080400, high = 0x0d0c0908;
    const fr_ivec within = {low, high, 0, 0, low, high};
    const fr_ivec across = halves ? (fr_ivec){0, 1, 4, 5} : (fr_ivec){0, 4};
    __asm__("vpshufb %1, %0, %0" : "+x"(v) : "xm"(within));
    return __builtin_ia32_permvarsi256(v, across);
}
#define FR_NARROW(to, v, instruction)                                                              \
    ((to) = FR_BITS_AS(__typeof__(to), fr_ivec, fr_low_parts(v, sizeof(to) == 16)))
#else
#define FR_NARROW(to, v, instruction) ((to) = __builtin_convertvector(v, __typeof__(to)))
#endif

#if defined(FR_LOAD_PART) && FR_LANES == 16
#define FR_WIDEN_PART(v, p, whole, n, instruction)                                                 \
    __asm__(instruction " %1, %0%{%2%}%{z%}"                                                       \
            : "=v"(v)                                                                              \
            : "m"(*(const whole *)(p)), "Yk"((uint16_t)((1U << (n)) - 1)))
#define FR_NARROW_PART(p, whole, v, n, instruction)                                                \
    __asm__(instruction " %1, %0%{%2%}"                                                            \
            : "+m"(*(whole *)(p))                                                                  \
            : "v"(v), "Yk"((uint16_t)((1U << (n)) - 1)))
#else
#define FR_WIDEN_PART(v, p, whole, n, instruction)                                                 \
    for (int l = 0; l < (n); l++) (v)[l] = (p)[l]
#define FR_NARROW_PART(p, whole, v, n, instruction)                                                \
    for (int l = 0; l < (n); l++) (p)[l] = (v)[l]
#endif

#define FR_NARROW_TYPE(name, type, widen, narrow)                                                  \
    typedef type fr_##name##s                                                                      \
        __attribute__((vector_size(FR_LANES * sizeof(type)), aligned(1), may_alias));              \
    FR_INLINE fr_ivec fr_load_some_##name(const type *p, int n) {                                  \
        fr_ivec v = {0};                                                                           \
        if (n == FR_LANES)                                                                         \
            FR_WIDEN(v, *(const fr_##name##s *)p, widen);                                          \
        else                                                                                       \
            FR_WIDEN_PART(v, p, fr_##name##s, n, widen);                                           \
        return v;                                                                                  \
    }                                                                                              \
    FR_INLINE void fr_store_some_##name(type *p, fr_ivec v, int n) {                               \
        if (n == FR_LANES)                                                                         \
            FR_NARROW(*(fr_##name##s *)p, v, narrow);                                              \
        else                                                                                       \
            FR_NARROW_PART(p, fr_##name##s, v, n, narrow);                                         \
    }

FR_NARROW_TYPE(i8, int8_t, "vpmovsxbd", "vpmovdb")
FR_NARROW_TYPE(u8, uint8_t, "vpmovzxbd", "vpmovdb")
FR_NARROW_TYPE(i16, int16_t, "vpmovsxwd", "vpmovdw")
FR_NARROW_TYPE(u16, uint16_t, "vpmovzxwd", "vpmovdw")

/* The C library's copy is the faster for a long run, on systems where it is tuned. */
FR_INLINE void fr_copy_run(void *to, const void *from, fr_index bytes) {
    const fr_index last = bytes - (fr_index)sizeof(fr_vec);
#if defined(__linux__) || defined(__APPLE__)
    const int is_long = bytes >= 4096;
#else
    const int is_long = 0;
#endif
    if (bytes <= FR_LANES) {
        fr_store_some_u8(to, fr_load_some_u8(from, (int)bytes), (int)bytes);
        return;
    }
    if (last < 0 || is_long) {
        __builtin_memmove(to, from, (size_t)bytes);
        return;
    }
    for (fr_index i = 0; i < last; i += sizeof(fr_vec))
        *(fr_loose_vec *)((char *)to + i) = *(const fr_loose_vec *)((const char *)from + i);
    *(fr_loose_vec *)((char *)to + last) = *(const fr_loose_vec *)((const char *)from + last);
}

/* Vector `v` of the sequence parts[0][0], parts[1][0], ..., parts[0][1], for a constant `count`. */
FR_INLINE fr_vec fr_interleave(const fr_vec *parts, int count, int v) {
    const fr_ivec at = fr_lane_numbers() + v * FR_LANES;
    fr_vec mixed = fr_permute(parts[0], at / count);
    FR_UNROLLED (i, count - 1)
        mixed = fr_blend(at % count == i + 1, fr_permute(parts[i + 1], at / count), mixed);
    return mixed;
}

/* Strided loads. A step that is known only at run time is usually 1, or 0 for an axis that is
 * broadcast, so those have fast paths. With a small constant step, whole vectors are loaded and
 * their lanes picked; the last starts early, so as not to read past the last element. */
#define FR_MAX_PICKED_STEP (FR_LANES > 8 ? 8 : 4)
#define FR_STRIDED_LOAD(suffix, type, vector)                                                      \
    FR_INLINE vector fr_load_every##suffix(const type *p, fr_index step, int n) {                  \
        if (step == 1) return fr_load_some##suffix(p, n);                                          \
        if (step == 0) {                                                                           \
            vector all = {0};                                                                      \
            FR_FILL(all, (__typeof__(all[0]))*p);                                                  \
            return all;                                                                            \
        }                                                                                          \
        vector v = {0}; /* it may live in memory, so the fast paths leave it alone */              \
        if (__builtin_constant_p(step) && step > 1 && step <= FR_MAX_PICKED_STEP &&                \
            n == FR_LANES) {                                                                       \
            FR_UNROLLED (part, FR_MAX_PICKED_STEP) {                                               \
                if (part >= step) continue;                                                        \
                const int start = (int)fr_min_index(part * FR_LANES, (step - 1) * (FR_LANES - 1)); \
                const fr_ivec from = fr_lane_numbers() * (int)step - start;                        \
                const fr_vec picked =                                                              \
                    fr_permute((fr_vec)fr_load_some##suffix(p + start, n), from);                  \
                v = (vector)fr_blend(from >= 0, picked, (fr_vec)v);                                \
            }                                                                                      \
        } else {                                                                                   \
            for (int l = 0; l < n; l++) v[l] = p[l * step];                                        \
        }                                                                                          \
        return v;                                                                                  \
    }

FR_STRIDED_LOAD(, float, fr_vec)
FR_STRIDED_LOAD(_i32, int32_t, fr_ivec)
FR_STRIDED_LOAD(_i16, int16_t, fr_ivec)
FR_STRIDED_LOAD(_u16, uint16_t, fr_ivec)
FR_STRIDED_LOAD(_i8, int8_t, fr_ivec)
FR_STRIDED_LOAD(_u8, uint8_t, fr_ivec)

/* ---- Integers. A float saturates, and NaN gives 0. */

FR_INLINE fr_ivec fr_sign_extend(fr_ivec v, int bits) {
    return (fr_ivec)((fr_uvec)v << (32 - bits)) >> (32 - bits);
}

FR_INLINE fr_vec fr_to_float(fr_ivec v) { return __builtin_convertvector(v, fr_vec); }

FR_INLINE fr_ivec fr_to_narrow(fr_vec x, float low, float high) {
    fr_vec within = fr_at_most(fr_at_least(x, fr_splat(low)), fr_splat(high));
    return __builtin_convertvector((fr_vec)((fr_ivec)within & (x == x)), fr_ivec);
}

FR_INLINE fr_ivec fr_to_i32(fr_vec x) {
    return fr_blend_int(x >= 0x1p31f, fr_splat_int(INT32_MAX),
                        fr_to_narrow(x, -0x1p31f, 0x1.fffffep30f));
}

typedef double fr_wide_vec __attribute__((vector_size(8 * FR_LANES)));
#define FR_WIDENED(x) __builtin_convertvector(x, fr_wide_vec)

/* FR_QUOTIENT in each lane. In float64, no quotient rounds as far as the next integer. Each operand
 * of FR_WIDENED is an expression, since gcc 12 crashes at -O0 on a variable of 16 integers. */
FR_INLINE fr_ivec fr_quotient(fr_ivec a, fr_ivec b) {
    const fr_ivec is_special = (b == 0) | (b == -1);
    const fr_wide_vec exact = FR_WIDENED(a & ~is_special) / FR_WIDENED(b | is_special);
    return fr_blend_int(is_special, -a & b, __builtin_convertvector(exact, fr_ivec));
}

/* ---- The 16-bit floats. No step makes a float32 denormal, since those are flushed. */

FR_INLINE fr_vec fr_from_bf16(fr_ivec bits) { return (fr_vec)((fr_uvec)bits << 16); }

FR_INLINE fr_ivec fr_to_bf16(fr_vec x) {
    fr_uvec bits = (fr_uvec)x, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return fr_blend_int(x != x, (fr_ivec)(bits >> 16 | 0x7fc0), (fr_ivec)rounded);
}

FR_INLINE fr_vec fr_from_f16(fr_ivec bits) {
#if defined(FR_FMA)
    fr_u16s halves;
    fr_vec v;
    FR_NARROW(halves, bits, "vpmovdw");
    __asm__("vcvtph2ps %1, %0" : "=v"(v) : "vm"(halves));
    return v;
#else
    fr_ivec abs_x = bits & 0x7fff, normal = (abs_x << 13) + ((127 - 15) << 23);
    normal |= (abs_x >= 0x7c00) & 0x7f800000;
    fr_vec magnitude = fr_blend(abs_x < 0x400, fr_to_float(abs_x) * 0x1p-24f, (fr_vec)normal);
    return fr_with_sign_of(magnitude, fr_from_bf16(bits));
#endif
}

FR_INLINE fr_vec fr_load_f16(const uint16_t *p) {
    fr_vec v;
#if defined(FR_FMA)
    __asm__("vcvtph2ps %1, %0" : "=v"(v) : "m"(*(const fr_u16s *)p));
#elif defined(FR_NEON)
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(v) : "w"(*(const fr_u16s *)p));
#else
    v = fr_from_f16(fr_load_some_u16(p, FR_LANES));
#endif
    return v;
}

FR_INLINE fr_ivec fr_to_f16(fr_vec x) {
#if defined(FR_FMA)
    typedef uint16_t halves __attribute__((vector_size(2 * FR_LANES)));
    halves narrow;
    fr_ivec code;
    x = fr_blend(x != x, (fr_vec)(((fr_ivec)x & INT32_MIN) | 0x7fc00000), x);
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(narrow) : "v"(x));
    __asm__("vpmovzxwd %1, %0" : "=v"(code) : "v"(narrow));
    return code;
#else
    fr_vec abs_x = fr_abs(x);
    fr_ivec bits = (fr_ivec)fr_at_most(abs_x, fr_splat(65536));
    fr_ivec normal = (bits - ((127 - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* For a denormal result: float32 values near 0.5 are 2^-24 apart, as float16 denormals are, so
     * adding 0.5 does the rounding. */
    fr_ivec denormal = (fr_ivec)(abs_x + 0.5f) - (fr_ivec)fr_splat(0.5f);
    fr_ivec code = fr_blend_int(x != x, fr_splat_int(0x7e00),
                                fr_blend_int(abs_x < 0x1p-14f, denormal, normal));
    return code | (fr_ivec)((fr_uvec)x >> 16 & 0x8000);
#endif
}

/* Runs a statement for each vector of a row: `i` is the index of its first element, and `n` its
 * number of lanes. The statement is expanded twice, so that `n` is a constant for all but the last
 * vector. */
#define FR_ALONG(i, n, length, ...)                                                                \
    do {                                                                                           \
        fr_index i = 0;                                                                            \
        for (const int n = FR_LANES; i + n <= (length); i += n) __VA_ARGS__;                       \
        const int n = (int)((length) % FR_LANES);                                                  \
        if (n > 0) __VA_ARGS__;                                                                    \
    } while (0)
