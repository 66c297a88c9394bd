/* Vectors of float64 and int64. They have FR_LANES lanes, as all others do, and so take two
 * registers. Those are members of a struct, since gcc compares a vector that is wider than a
 * register one lane at a time. A function of one register has the plural suffix, _f64s or _i64s. */

#define FR_HALF_LANES (FR_LANES / 2)

typedef double fr_f64s __attribute__((vector_size(sizeof(fr_vec))));
typedef int64_t fr_i64s __attribute__((vector_size(sizeof(fr_vec))));
typedef uint64_t fr_u64s __attribute__((vector_size(sizeof(fr_vec))));

typedef struct {
    fr_f64s half[2];
} fr_vec_f64;

typedef struct {
    fr_i64s half[2];
} fr_vec_i64;

/* The vector whose half `h` is the expression. */
#define FR_BY_HALVES(vector, ...)                                                                  \
    __extension__({                                                                                \
        vector both;                                                                               \
        int h = 0;                                                                                 \
        both.half[0] = (__typeof__(both.half[0]))(__VA_ARGS__);                                    \
        h = 1;                                                                                     \
        both.half[h] = (__typeof__(both.half[0]))(__VA_ARGS__);                                    \
        both;                                                                                      \
    })

/* ---- One register. */

FR_INLINE fr_f64s fr_splat_f64s(double x) {
    fr_f64s all = {0};
#ifdef __OPTIMIZE__ /* see FR_FILL */
    all = x - all;
#else
    for (int l = 0; l < FR_HALF_LANES; l++) all[l] = x;
#endif
    return all;
}

FR_INLINE fr_i64s fr_splat_i64s(int64_t x) { return x - (fr_i64s){0}; }

FR_INLINE fr_i64s fr_blend_i64s(fr_i64s mask, fr_i64s yes, fr_i64s no) {
    return (mask & yes) | (~mask & no);
}

FR_INLINE fr_f64s fr_blend_f64s(fr_i64s mask, fr_f64s yes, fr_f64s no) {
    return (fr_f64s)fr_blend_i64s(mask, (fr_i64s)yes, (fr_i64s)no);
}

FR_INLINE fr_i64s fr_max_i64s(fr_i64s a, fr_i64s b) { return fr_blend_i64s(a > b, a, b); }
FR_INLINE fr_i64s fr_min_i64s(fr_i64s a, fr_i64s b) { return fr_blend_i64s(a < b, a, b); }

FR_INLINE fr_f64s fr_max_f64s(fr_f64s a, fr_f64s b) {
    return fr_blend_f64s((a > b) | (a != a), a, b);
}

FR_INLINE fr_f64s fr_min_f64s(fr_f64s a, fr_f64s b) {
    return fr_blend_f64s((a < b) | (a != a), a, b);
}

FR_INLINE fr_f64s fr_abs_f64s(fr_f64s x) { return (fr_f64s)((fr_i64s)x & INT64_MAX); }

/* Most CPUs have no such conversion. So each 32 bits become the low digits of a float, 2^84 or
 * 2^52, and the one addition rounds. */
FR_INLINE fr_f64s fr_to_f64s(fr_i64s x) {
    const fr_f64s high = (fr_f64s)((fr_u64s)x >> 32 ^ 0x4530000080000000);
    const fr_f64s low = (fr_f64s)((x & 0xffffffff) | 0x4330000000000000);
    return high - (0x1p84 + 0x1p63 + 0x1p52) + low;
}

/* The same on the way to float32. It rounds to odd, as fr_round_to_odd does. */
FR_INLINE fr_f64s fr_to_odd_f64s(fr_i64s x) {
    const fr_i64s is_long = (fr_u64s)x + (1ULL << 53) > 1ULL << 54;
    return fr_to_f64s(fr_blend_i64s(is_long, (x | ((x & 0x7ff) + 0x7ff)) & ~0x7ff, x));
}

/* Saturates at `low` and `high`. NaN gives 0. */
FR_INLINE fr_i64s fr_to_i64s(fr_f64s x, int64_t low, int64_t high) {
    const fr_i64s above = x >= (double)high, below = x <= (double)low;
    const fr_f64s within = (fr_f64s)((fr_i64s)x & (x == x) & ~(above | below));
    return __builtin_convertvector(within, fr_i64s) | (above & high) | (below & low);
}

/* ---- Whole vectors. */

/* Half `h` of a vector of 32-bit lanes, and the way back. */
#define FR_WIDE_CONVERSIONS(suffix, type, narrow)                                                  \
    typedef union {                                                                                \
        type __attribute__((vector_size(8 * FR_LANES))) lanes;                                     \
        fr_vec##suffix vector;                                                                     \
    } fr_whole##suffix;                                                                            \
    FR_INLINE fr##suffix##s fr_widen##suffix(narrow x, int h) {                                    \
        fr_whole##suffix whole;                                                                    \
        whole.lanes = __builtin_convertvector(x, __typeof__(whole.lanes));                         \
        return whole.vector.half[h];                                                               \
    }                                                                                              \
    FR_INLINE narrow fr_narrow##suffix(fr_vec##suffix x) {                                         \
        const fr_whole##suffix whole = {.vector = x};                                              \
        return __builtin_convertvector(whole.lanes, narrow);                                       \
    }

FR_WIDE_CONVERSIONS(_f64, double, fr_vec)
FR_WIDE_CONVERSIONS(_i64, int64_t, fr_ivec)

/* The forms of what vector.h and convert.h have for float32. Elements move as pairs of floats. */
#define FR_WIDE_MOVES(suffix, type)                                                                \
    FR_INLINE fr_vec##suffix fr_splat##suffix(type x) {                                            \
        return (fr_vec##suffix){{fr_splat##suffix##s(x), fr_splat##suffix##s(x)}};                 \
    }                                                                                              \
    FR_INLINE fr_vec##suffix fr_blend##suffix(fr_ivec mask, fr_vec##suffix a, fr_vec##suffix b) {  \
        return FR_BY_HALVES(fr_vec##suffix,                                                        \
                            fr_blend##suffix##s(fr_widen_i64(mask, h), a.half[h], b.half[h]));     \
    }                                                                                              \
    FR_INLINE fr_ivec fr_le##suffix(fr_vec##suffix a, fr_vec##suffix b) {                          \
        return fr_narrow_i64(FR_BY_HALVES(fr_vec_i64, a.half[h] <= b.half[h]));                    \
    }                                                                                              \
    FR_INLINE fr_vec##suffix fr_load_some##suffix(const type *p, int n) {                          \
        const float *pairs = (const float *)p;                                                     \
        const int rest = 2 * n - FR_LANES;                                                         \
        const fr_vec low = fr_load_some(pairs, rest > 0 ? FR_LANES : 2 * n);                       \
        const fr_vec high = rest > 0 ? fr_load_some(pairs + FR_LANES, rest) : fr_splat(0);         \
        return (fr_vec##suffix){{(fr##suffix##s)low, (fr##suffix##s)high}};                        \
    }                                                                                              \
    FR_INLINE void fr_store_some##suffix(type *p, fr_vec##suffix v, int n) {                       \
        const int rest = 2 * n - FR_LANES;                                                         \
        fr_store_some((float *)p, (fr_vec)v.half[0], rest > 0 ? FR_LANES : 2 * n);                 \
        if (rest > 0) fr_store_some((float *)p + FR_LANES, (fr_vec)v.half[1], rest);               \
    }                                                                                              \
    FR_INLINE fr_vec##suffix fr_load_every##suffix(const type *p, fr_index step, int n) {          \
        if (step == 1) return fr_load_some##suffix(p, n);                                          \
        fr_vec##suffix v = fr_splat##suffix(*p);                                                   \
        if (step == 0) return v;                                                                   \
        FR_UNROLLED (l, FR_LANES)                                                                  \
            if (l < n) v.half[l / FR_HALF_LANES][l % FR_HALF_LANES] = p[l * step];                 \
        return v;                                                                                  \
    }

FR_WIDE_MOVES(_f64, double)
FR_WIDE_MOVES(_i64, int64_t)

FR_INLINE fr_vec_i64 fr_extend_i64(fr_ivec x) {
    return FR_BY_HALVES(fr_vec_i64, fr_widen_i64(x, h));
}

/* first + step * l in lane l. */
FR_INLINE fr_vec_i64 fr_ramp_i64(int64_t first, int64_t step) {
    return FR_BY_HALVES(fr_vec_i64, first + step * fr_widen_i64(fr_lane_numbers(), h));
}

/* ---- Reductions: the forms of what sums.h has. */

/* `combine` joins the registers x and y. */
#define FR_WIDE_REDUCTION(name, suffix, type, combine)                                             \
    FR_INLINE fr##suffix##s fr_join_##name##suffix(fr##suffix##s x, fr##suffix##s y) {             \
        return combine;                                                                            \
    }                                                                                              \
    FR_INLINE fr_vec##suffix fr_##name##suffix(fr_vec##suffix a, fr_vec##suffix b) {               \
        return FR_BY_HALVES(fr_vec##suffix, fr_join_##name##suffix(a.half[h], b.half[h]));         \
    }                                                                                              \
    FR_INLINE type fr_lane_##name##suffix(fr_vec##suffix both) {                                   \
        fr##suffix##s v = fr_join_##name##suffix(both.half[0], both.half[1]);                      \
        FR_FOLD_LANES(fr_join_##name##suffix, v, 2);                                               \
        return v[0];                                                                               \
    }

#define FR_WIDE_REDUCTIONS(suffix, type)                                                           \
    FR_WIDE_REDUCTION(sum, suffix, type, x + y)                                                    \
    FR_WIDE_REDUCTION(product, suffix, type, (x * y))                                              \
    FR_WIDE_REDUCTION(max, suffix, type, fr_max##suffix##s(x, y))                                  \
    FR_WIDE_REDUCTION(min, suffix, type, fr_min##suffix##s(x, y))                                  \
    FR_FIRST(suffix, type, fr_vec##suffix)                                                         \
    FR_POSITIONS(suffix, type, fr_vec##suffix)

FR_WIDE_REDUCTIONS(_f64, double)
FR_WIDE_REDUCTIONS(_i64, int64_t)

typedef struct {
    fr_vec_f64 run, earlier, lost;
    int count;
} fr_long_sum_f64;

FR_INLINE void fr_add_term_f64(fr_long_sum_f64 *sum, fr_vec_f64 x) {
    sum->run = fr_sum_f64(sum->run, x);
    if (++sum->count < FR_RUN_LENGTH) return;
    FR_TWO_SUM(fr_f64s, &sum->earlier.half[0], &sum->lost.half[0], sum->run.half[0]);
    FR_TWO_SUM(fr_f64s, &sum->earlier.half[1], &sum->lost.half[1], sum->run.half[1]);
    sum->run = fr_splat_f64(0);
    sum->count = 0;
}

FR_INLINE fr_vec_f64 fr_total_f64(const fr_long_sum_f64 *sum) {
    const fr_vec_f64 lost = sum->lost;
    const fr_vec_f64 kept =
        FR_BY_HALVES(fr_vec_f64, (fr_i64s)lost.half[h] & (lost.half[h] == lost.half[h]));
    return fr_sum_f64(sum->earlier, fr_sum_f64(sum->run, kept));
}
