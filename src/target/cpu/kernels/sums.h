/* Sums of many terms, whose error does not grow with their number. */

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
    enum { RUN_LENGTH = 16 };
    sum->run += x;
    if (++sum->count < RUN_LENGTH) return;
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
} fr_long_sum_f64;

FR_INLINE void fr_add_term_f64(fr_long_sum_f64 *sum, double x) {
    FR_TWO_SUM(double, &sum->earlier, &sum->lost, x);
}

FR_INLINE double fr_total_f64(const fr_long_sum_f64 *sum) {
    return sum->earlier + (sum->lost == sum->lost ? sum->lost : 0);
}
