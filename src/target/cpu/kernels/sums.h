/* The totals of reductions. */

/* ---- Sums of many terms, whose error does not grow with their number. */

enum { FR_RUN_LENGTH = 16 };

/* Knuth's two-sum: adds x to *total, and the rounding error of that to *lost. */
#define FR_TWO_SUM(type, total, lost, x)                                                           \
    do {                                                                                           \
        const type term = (x), rounded = *(total) + term, taken = rounded - *(total);              \
        *(lost) += (*(total) - (rounded - taken)) + (term - taken);                                \
        *(total) = rounded;                                                                        \
    } while (0)

/* A sum in each lane. Terms are added plainly in short runs, and only the runs are compensated, so
 * that costs little. Starts zeroed. */
typedef struct {
    fr_vec run, earlier, lost;
    int count;
} fr_long_sum;

FR_INLINE void fr_add_term(fr_long_sum *sum, fr_vec x) {
    sum->run += x;
    if (++sum->count < FR_RUN_LENGTH) return;
    FR_TWO_SUM(fr_vec, &sum->earlier, &sum->lost, sum->run);
    sum->run = fr_splat(0);
    sum->count = 0;
}

/* An infinite term makes `lost` NaN, and it is then left out. */
FR_INLINE fr_vec fr_total(const fr_long_sum *sum) {
    return sum->earlier + (sum->run + fr_blend(sum->lost == sum->lost, sum->lost, fr_splat(0)));
}

/* The same for one float64 sum, which is compensated at every term. */
typedef struct {
    double earlier, lost;
} fr_long_sum_double;

FR_INLINE void fr_add_term_double(fr_long_sum_double *sum, double x) {
    FR_TWO_SUM(double, &sum->earlier, &sum->lost, x);
}

FR_INLINE double fr_total_double(const fr_long_sum_double *sum) {
    return sum->earlier + (sum->lost == sum->lost ? sum->lost : 0);
}

/* ---- Integers. */

FR_INLINE fr_ivec fr_sum_int(fr_ivec a, fr_ivec b) { return a + b; }
FR_INLINE fr_ivec fr_product_int(fr_ivec a, fr_ivec b) { return a * b; }

/* gcc does not find these instructions in a blend. */
#if defined(FR_FMA)
#define FR_EXTREME(a, sign, b, instruction) __asm__(instruction " %1, %0, %0" : "+v"(a) : "v"(b))
#else
#define FR_EXTREME(a, sign, b, instruction) ((a) = fr_blend_int((a)sign(b), a, b))
#endif

FR_INLINE fr_ivec fr_max_int(fr_ivec a, fr_ivec b) {
    FR_EXTREME(a, >, b, "vpmaxsd");
    return a;
}

FR_INLINE fr_ivec fr_min_int(fr_ivec a, fr_ivec b) {
    FR_EXTREME(a, <, b, "vpminsd");
    return a;
}

FR_FIRST(_int, int32_t, fr_ivec)
FR_ACROSS_LANES(sum_int, fr_sum_int, int32_t, fr_ivec)
FR_ACROSS_LANES(product_int, fr_product_int, int32_t, fr_ivec)
FR_ACROSS_LANES(max_int, fr_max_int, int32_t, fr_ivec)
FR_ACROSS_LANES(min_int, fr_min_int, int32_t, fr_ivec)

/* ---- Argmax and argmin. */

FR_INLINE fr_ivec fr_le(fr_vec a, fr_vec b) { return a <= b; }
FR_INLINE fr_ivec fr_le_int(fr_ivec a, fr_ivec b) { return a <= b; }

/* fr_keep_best is one step in each lane. A NaN is taken, and then kept. fr_first_position gives the
 * least position among the lanes that hold `winner`, which is NaN if any of them is. */
#define FR_POSITIONS(suffix, type, vector)                                                         \
    FR_INLINE void fr_keep_best##suffix(vector *best, fr_ivec *where, vector x, fr_ivec no_better, \
                                        fr_ivec at) {                                              \
        const fr_ivec taken = fr_le##suffix(*best, *best) & ~no_better;                            \
        *best = fr_blend##suffix(taken, x, *best);                                                 \
        *where = fr_blend_int(taken, at, *where);                                                  \
    }                                                                                              \
    FR_INLINE int32_t fr_first_position##suffix(vector best, fr_ivec where, type winner) {         \
        const vector all = fr_splat##suffix(winner);                                               \
        const fr_ivec wins =                                                                       \
            (fr_le##suffix(best, all) & fr_le##suffix(all, best)) | ~fr_le##suffix(best, best);    \
        return fr_lane_min_int(fr_blend_int(wins, where, fr_splat_int(INT32_MAX)));                \
    }

FR_POSITIONS(, float, fr_vec)
FR_POSITIONS(_int, int32_t, fr_ivec)
