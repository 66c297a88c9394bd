#include "target/cpu/balance.h"

#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "ops/eval/evaluate.h"
#include "strategy/filters.h"

typedef struct survey {
    fr_arena *arena;
    const fr_loose_float *w;
    int64_t rows, columns;
    int64_t live_rows;                  /* those that are not all zeros */
    float *term_scales, *column_scales; /* as in fr_balanced */
    float *term_gains, *column_gains;   /* their reciprocals, or 0 */
    float *pair_sums;
} survey;

/* The power of two that is nearest to the root of a mean square. */
static float scale_of(double mean_square) {
    if (mean_square == 0 || !isfinite(mean_square)) return (float)mean_square;
    return ldexpf(1, (int)floor((ilogb(mean_square) + 1) / 2.0));
}

static float gain_of(float scale) { return scale == 0 ? 0 : 1 / scale; }

/* A wider range could overflow on the way to a result that does not. */
static bool is_moderate(float scale) {
    return scale == 0 || (fabsf(scale) > 0x1p-60F && fabsf(scale) < 0x1p20F);
}

static bool scale_columns(survey *s) {
    double *squares = FR_NEW(s->arena, double, s->columns);
    for (int64_t k = 0; k < s->rows; k++) {
        const fr_loose_float *row = s->w + k * s->columns;
        const double gain = s->term_gains[k];
        for (int64_t j = 0; j < s->columns; j++) squares[j] += (row[j] * gain) * (row[j] * gain);
    }
    bool moderate = true;
    for (int64_t j = 0; j < s->columns; j++) {
        s->column_scales[j] = scale_of(squares[j] / (double)s->rows);
        s->column_gains[j] = gain_of(s->column_scales[j]);
        moderate &= is_moderate(s->column_scales[j]);
    }
    return moderate;
}

/* In several sums, so that no addition waits for the one before. */
static double row_squares(const survey *s, int64_t k) {
    enum { SUMS = 16 };
    const fr_loose_float *row = s->w + k * s->columns;
    double sums[SUMS] = {0}, total = 0;
    for (int64_t first = 0; first < s->columns; first += SUMS)
        for (int64_t i = 0; i < fr_min_int(SUMS, s->columns - first); i++) {
            const double weight = (double)row[first + i] * s->column_gains[first + i];
            sums[i] += weight * weight;
        }
    for (int i = 0; i < SUMS; i++) total += sums[i];
    return total;
}

/* The greatest scale is 1, so that no element of the other operand overflows. Every other pair has
 * a negative scale, so that operands of one sign give sums of pairs that cancel, and do not grow.
 */
static bool scale_rows(survey *s) {
    float greatest = 0;
    for (int64_t k = 0; k < s->rows; k++) {
        const double squares = row_squares(s, k);
        s->term_scales[k] = scale_of(squares / (double)s->columns);
        s->live_rows += squares > 0;
        greatest = fmaxf(greatest, s->term_scales[k]);
    }
    bool moderate = greatest > 0;
    for (int64_t k = 0; moderate && k < s->rows; k++) {
        s->term_scales[k] /= k % 6 == 0 ? -greatest : greatest;
        s->term_gains[k] = gain_of(s->term_scales[k]);
        moderate = is_moderate(s->term_scales[k]);
    }
    return moderate;
}

static float balanced_weight(const survey *s, int64_t k, int64_t j) {
    return s->w[k * s->columns + j] * s->term_gains[k] * s->column_gains[j];
}

/* A large input leaves its rounding error even where its weight is small or 0. Of normally
 * distributed weights, under 1% are this small, and training leaves hardly any at 0. */
static bool is_dense(const survey *s) {
    int *small = FR_NEW(s->arena, int, s->columns), *zeros = FR_NEW(s->arena, int, s->columns);
    for (int64_t k = 0; k < s->rows; k++) {
        if (s->term_scales[k] == 0) continue;
        for (int64_t j = 0; j < s->columns; j++) {
            const float weight = balanced_weight(s, k, j);
            small[j] += fabsf(weight) < 0x1p-7F;
            zeros[j] += weight == 0;
        }
    }
    int64_t all_small = 0, all_zeros = 0, live = 0;
    for (int64_t j = 0; j < s->columns; j++) {
        if (s->column_scales[j] == 0) continue;
        if (small[j] > s->live_rows / 4) return false;
        all_small += small[j];
        all_zeros += zeros[j];
        live += s->live_rows;
    }
    return all_small <= live / 64 && all_zeros <= live >> 16;
}

static void sum_pairs(survey *s) {
    double *sums = FR_NEW(s->arena, double, s->columns);
    for (int64_t k = 0; k + 1 < s->rows; k += 3)
        for (int64_t j = 0; j < s->columns; j++)
            sums[j] += (double)balanced_weight(s, k, j) * balanced_weight(s, k + 1, j);
    for (int64_t j = 0; j < s->columns; j++) s->pair_sums[j] = (float)sums[j];
}

/* The columns are scaled first only so that a large one does not decide the rows' scales. */
static bool run_survey(survey *s) {
    float **by_row[] = {&s->term_scales, &s->term_gains};
    float **by_column[] = {&s->column_scales, &s->column_gains, &s->pair_sums};
    for (int i = 0; i < FR_COUNT(by_row); i++) *by_row[i] = FR_NEW(s->arena, float, s->rows);
    for (int i = 0; i < FR_COUNT(by_column); i++)
        *by_column[i] = FR_NEW(s->arena, float, s->columns);
    for (int64_t k = 0; k < s->rows; k++) s->term_gains[k] = 1;
    if (!scale_columns(s) || !scale_rows(s) || !scale_columns(s) || !is_dense(s)) return false;
    sum_pairs(s);
    return true;
}

static fr_val vector_of(fr_builder *b, const float *values, int64_t count) {
    return fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, count))},
                      fr_copy(b->graph->arena, values, (size_t)count * sizeof *values));
}

static fr_balanced apply_scales(fr_builder *b, fr_val w, const survey *s) {
    fr_val term_gains = fr_unsqueeze(b, vector_of(b, s->term_gains, s->rows), FR_AXIS(1));
    w = FR_PACKING(b,
                   fr_mul(b, fr_mul(b, w, term_gains), vector_of(b, s->column_gains, s->columns)));
    return (fr_balanced){w, vector_of(b, s->term_scales, s->rows),
                         vector_of(b, s->column_scales, s->columns),
                         vector_of(b, s->pair_sums, s->columns)};
}

bool fr_balance(fr_builder *b, fr_val w, fr_balanced *balanced) {
    survey s = {fr_arena_child(b->arena), .rows = fr_dim_value(fr_extent(w, 0)),
                .columns = fr_dim_value(fr_extent(w, 1))};
    fr_tensor values;
    fr_error ignored; /* writing the weights fails the same way, and reports it */
    bool fits = fr_evaluate_constant(w, s.arena, &values, &ignored) == FR_OK &&
                !fr_has_designed_filter(&values, 1);
    s.w = values.data;
    fits = fits && run_survey(&s);
    if (fits) *balanced = apply_scales(b, w, &s);
    fr_arena_release(s.arena);
    return fits;
}
