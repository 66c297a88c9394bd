/* The STEPS time steps of a recurrent layer. A work-group takes one direction of one row of the
 * BATCH, and keeps its state in local memory, so the whole layer is one launch.
 *
 * INPUT_SUMS is x W + bias, as [STEPS, BATCH, DIRECTIONS, GATES, HIDDEN], and WEIGHTS is R. Besides
 * RESET_BIAS, target/common/cells.h has the other operands and parameters. Threads divide the
 * product with R into SLICES of its terms, and runs of RUN columns. */

#define WIDTH (GATES * HIDDEN)
#define RESETS_FIRST (GATES == 3 && !LINEAR_BEFORE_RESET)

typedef struct {
    FR_LOCAL float *h, *sums;    /* [HIDDEN], and [SLICES, WIDTH] */
    FR_LOCAL float *extra_state; /* [HIDDEN]: an LSTM's c, or a GRU's r * h */
    fr_index direction, inputs;
} k_cell;

/* Multiplies x by the columns of R for `count` gates, from gate `first`, into `sums`. */
FR_INLINE void k_multiply(const k_args *a, const k_cell *cell, const FR_LOCAL float *x, int first,
                          int count) {
    FR_ROLLED (i, fr_thread(), SLICES * count * HIDDEN / RUN, FR_THREADS) {
        fr_index slice = i;
        const fr_index column = first * HIDDEN + fr_next_digit(&slice, count * HIDDEN / RUN) * RUN;
        float sum[RUN], weights[RUN];
        FR_UNROLLED (c, RUN) sum[c] = 0;
        FR_STRIDED (k, slice, HIDDEN, SLICES) {
            fr_fetch_run(weights, a->at[WEIGHTS], (cell->direction * HIDDEN + k) * WIDTH + column,
                         RUN, 1);
            FR_UNROLLED (c, RUN) sum[c] = fr_fma(x[k], weights[c], sum[c]);
        }
        fr_store_run(cell->sums + slice * WIDTH + column, sum, RUN);
    }
    fr_barrier();
}

FR_INLINE float k_input(const k_args *a, const k_cell *cell, int gate, fr_index unit) {
    return fr_fetch_or(0, a->at[INPUT_SUMS], cell->inputs + gate * HIDDEN + unit, 1);
}

FR_INLINE float k_product(const k_cell *cell, int gate, fr_index unit) {
    float sum = 0;
    FR_UNROLLED (slice, SLICES) sum += cell->sums[slice * WIDTH + gate * HIDDEN + unit];
    return sum;
}

#define GATE(gate) (k_input(a, cell, gate, unit) + k_product(cell, gate, unit))

/* Returns the next h. */
FR_INLINE float k_advance(const k_args *a, const k_cell *cell, fr_index unit) {
    if (GATES == 1) return F(GATE(0));
    if (LSTM) {
        cell->extra_state[unit] = F(GATE(2)) * cell->extra_state[unit] + F(GATE(0)) * G(GATE(3));
        return F(GATE(1)) * H(cell->extra_state[unit]);
    }
    const float bias =
        fr_fetch_or(0, a->at[RESET_BIAS], cell->direction * HIDDEN + unit, HAS_RESET_BIAS);
    float recurrent_sum = k_product(cell, 2, unit);
    if (LINEAR_BEFORE_RESET) recurrent_sum = F(GATE(1)) * (recurrent_sum + bias);
    const float z = F(GATE(0));
    return (1 - z) * G(k_input(a, cell, 2, unit) + recurrent_sum) + z * cell->h[unit];
}

#define EACH_UNIT(unit) FR_ROLLED (unit, fr_thread(), HIDDEN, FR_THREADS)

FR_INLINE void k_step(const k_args *a, const k_cell *cell, fr_index result_row, int active) {
    k_multiply(a, cell, cell->h, 0, RESETS_FIRST ? 2 : GATES);
    if (RESETS_FIRST) {
        EACH_UNIT (unit) cell->extra_state[unit] = F(GATE(1)) * cell->h[unit];
        fr_barrier();
        k_multiply(a, cell, cell->extra_state, 2, 1);
    }
    EACH_UNIT (unit) {
        if (active) cell->h[unit] = k_advance(a, cell, unit);
        k_emit(a, result_row, unit, active ? cell->h[unit] : 0);
    }
    fr_barrier();
}

#define INITIAL_STATE(x)                                                                           \
    fr_fetch_or(0, a->at[x],                                                                       \
                x##_OFFSET + direction * x##_DIRECTION_STEP + row * x##_BATCH_STEP +               \
                    unit * x##_UNIT_STEP,                                                          \
                1)

FR_INLINE void k_run(const k_args *a, FR_LOCAL float *local_mem) {
    fr_index direction = fr_group();
    const fr_index row = fr_next_digit(&direction, BATCH);
    const int64_t length = HAS_LENGTHS ? ((const FR_GLOBAL int64_t *)a->at[LENGTHS])[row] : STEPS;
    k_cell cell = {local_mem, local_mem + 2 * HIDDEN, local_mem + HIDDEN, direction, 0};
    EACH_UNIT (unit) {
        cell.h[unit] = INITIAL_STATE(INITIAL_H);
        cell.extra_state[unit] = INITIAL_STATE(INITIAL_C);
    }
    fr_barrier();
    FR_ROLLED (i, 0, STEPS, 1) {
        const fr_index time = BACKWARD || direction == 1 ? STEPS - 1 - i : i;
        const fr_index result_row = (time * BATCH + row) * DIRECTIONS + direction;
        cell.inputs = result_row * WIDTH;
        k_step(a, &cell, result_row, time < length);
    }
    EACH_UNIT (unit) {
        ((FR_GLOBAL float *)a->at[FINAL_H])[fr_group() * HIDDEN + unit] = cell.h[unit];
#if LSTM
        ((FR_GLOBAL float *)a->at[FINAL_C])[fr_group() * HIDDEN + unit] = cell.extra_state[unit];
#endif
    }
}
