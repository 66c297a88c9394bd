/* The time steps of a recurrent layer; ops/recurrent.h defines the cells. INPUT_SUMS is x W + bias
 * for all steps, WEIGHTS is the packed R, and STATES is working space.
 *
 * Needs STEPS, BATCH, DIRECTIONS, HIDDEN, and the operands and parameters of target/common/cells.h.
 * The hidden units are divided into GROUPS groups of GROUP_VECTORS vectors. All the gates of a
 * group are adjacent, so its cells can be finished right after their sums are. A single row of the
 * batch multiplies all of a group's weights in one stream; a tile of ROWS rows takes VECTORS
 * vectors at a time. The weights are prefetched PREFETCH_DISTANCE rows early, unless that is 0. */

#define UNITS (GROUP_VECTORS * FR_LANES)
#define PADDED_UNITS (GROUPS * UNITS)
#define GROUP_SUMS (GATES * GROUP_VECTORS)
#define TINY (GATES * PADDED_UNITS * HIDDEN <= 2048)

/* Dividing the units of a step among threads pays for their synchronisation only if the step takes
 * this many cycles. */
#define SPLIT_CYCLES 4000

/* A GRU that applies its reset gate before the product needs two phases in each step: all of r must
 * be known first. */
#define PHASES (GATES == 3 && !LINEAR_BEFORE_RESET ? 2 : 1)

/* The planes of STATES. Planes 0 and 1 hold h, and swap in each step. The rest hold an LSTM's c, or
 * a GRU's z and r * h between its phases. */
enum { k_CELL = 2, k_UPDATE = 2, k_RESET = 3 };

typedef struct {
    fr_index step, phase, direction;
    fr_index first_row, end_row, first_group, end_group;
} k_part;

typedef struct {
    k_args args;
    fr_index parts;                        /* of each direction */
    fr_index first_direction, step, phase; /* for k_units */
} k_job;

FR_INLINE float *k_state(const k_args *a, fr_index plane, fr_index direction, fr_index row) {
    return (float *)a->at[STATES] + ((plane * DIRECTIONS + direction) * BATCH + row) * PADDED_UNITS;
}

/* ---- The cells, for a vector of units. `x` and `sum` have a gate every GROUP_VECTORS vectors. */

FR_INLINE fr_vec k_gate(const fr_vec *x, const fr_vec *sum, int gate) {
    return x[gate * GROUP_VECTORS] + sum[gate * GROUP_VECTORS];
}

FR_INLINE fr_vec k_lstm(const fr_vec *x, const fr_vec *sum, float *cell, int active) {
    fr_vec c =
        fr_fma(F(k_gate(x, sum, 2)), fr_load(cell), F(k_gate(x, sum, 0)) * G(k_gate(x, sum, 3)));
    if (active) fr_store(cell, c);
    return F(k_gate(x, sum, 1)) * H(c);
}

FR_INLINE fr_vec k_gru(const fr_vec *x, const fr_vec *sum, fr_vec h, const float *reset_bias,
                       const float *update) {
    fr_vec z, n;
    if (LINEAR_BEFORE_RESET) {
        z = F(k_gate(x, sum, 0));
        fr_vec recurrent_sum =
            HAS_RESET_BIAS ? sum[2 * GROUP_VECTORS] + fr_load(reset_bias) : sum[2 * GROUP_VECTORS];
        n = G(fr_fma(F(k_gate(x, sum, 1)), recurrent_sum, x[2 * GROUP_VECTORS]));
    } else {
        z = fr_load(update);
        n = G(k_gate(x, sum, 2));
    }
    return fr_fma(1 - z, n, z * h);
}

FR_INLINE fr_index k_time(const k_args *a, const k_part *p) {
    return BACKWARD || p->direction ? STEPS - 1 - p->step : p->step;
}

/* The index of a row in the result, and in INPUT_SUMS. */
FR_INLINE fr_index k_result_row(const k_args *a, const k_part *p, fr_index row) {
    return (k_time(a, p) * BATCH + row) * DIRECTIONS + p->direction;
}

FR_INLINE const fr_vec *k_input_sums(const k_args *a, const k_part *p, fr_index row,
                                     fr_index group) {
    return (const fr_vec *)a->at[INPUT_SUMS] +
           (k_result_row(a, p, row) * GROUPS + group) * GROUP_SUMS;
}

/* Computes the cells of one group for one row of the batch, given the products with h. A row past
 * its sequence's length keeps its state, and outputs zeros. */
FR_INLINE void k_cells(const k_args *a, const k_part *p, fr_index row, fr_index group,
                       const fr_vec *sums) {
    const fr_index result_row = k_result_row(a, p, row);
    const int active = !HAS_LENGTHS || k_time(a, p) < ((const int64_t *)a->at[LENGTHS])[row];
#pragma GCC unroll 1
    for (int v = 0; v < GROUP_VECTORS; v++) {
        fr_index unit = group * UNITS + v * FR_LANES;
        const fr_vec *x = k_input_sums(a, p, row, group) + v, *sum = sums + v;
        fr_vec h = fr_load(k_state(a, p->step & 1, p->direction, row) + unit), next;
        if (p->phase + 1 < PHASES) {
            fr_store(k_state(a, k_UPDATE, p->direction, row) + unit, F(k_gate(x, sum, 0)));
            fr_store(k_state(a, k_RESET, p->direction, row) + unit, F(k_gate(x, sum, 1)) * h);
            continue;
        }
        if (GATES == 4)
            next = k_lstm(x, sum, k_state(a, k_CELL, p->direction, row) + unit, active);
        else if (GATES == 3)
            next = k_gru(x, sum, h,
                         (const float *)a->at[RESET_BIAS] + p->direction * PADDED_UNITS + unit,
                         k_state(a, k_UPDATE, p->direction, row) + unit);
        else
            next = F(k_gate(x, sum, 0));
        fr_store(k_state(a, ~p->step & 1, p->direction, row) + unit, active ? next : h);
        if (!active) next = fr_splat(0);
        if (HIDDEN == PADDED_UNITS || unit + FR_LANES <= HIDDEN)
            k_emit(a, result_row, unit, next, FR_LANES);
        else if (unit < HIDDEN)
            k_emit(a, result_row, unit, next, HIDDEN % FR_LANES);
    }
}

/* ---- The product of h and R. */

FR_INLINE void k_tile(int rows, int vectors, const float *const *h, const float *weights,
                      fr_vec *sums) {
    fr_vec sum[FR_TILE_ROWS][GROUP_SUMS];
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sum[r][v] = fr_splat(0);
    FR_UNROLL(UNROLL)
    for (fr_index k = 0; k < HIDDEN; k++) {
        fr_vec w[GROUP_SUMS];
        FR_UNROLLED (v, vectors) w[v] = fr_load(weights + (k * GROUP_SUMS + v) * FR_LANES);
        if (PREFETCH_DISTANCE && vectors == GROUP_SUMS)
            FR_UNROLLED (line, (vectors * FR_LANES + 15) / 16)
                __builtin_prefetch(weights + (k + PREFETCH_DISTANCE) * GROUP_SUMS * FR_LANES +
                                   line * 16);
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, vectors) sum[r][v] = fr_fma(fr_splat(h[r][k]), w[v], sum[r][v]);
    }
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sums[r * GROUP_SUMS + v] = sum[r][v];
}

/* Multiplies by a group's vectors from `first` up to `end`. With fewer rows, a tile can be
 * wider. */
FR_INLINE void k_tiles(int rows, int valid, const float *state, const float *weights, fr_vec *sums,
                       int first, int end) {
    const int widest = rows == 1 ? GROUP_SUMS : 2 * rows <= ROWS ? 2 * VECTORS : VECTORS;
    const int rest = (end - first) % widest;
    const float *h[FR_TILE_ROWS];
    fr_tile_rows(h, rows, valid, state, PADDED_UNITS);
#pragma GCC unroll 1
    for (int v = first; v < end - rest; v += widest)
        k_tile(rows, widest, h, weights + v * FR_LANES, sums + v);
    if (rest) k_tile(rows, rest, h, weights + (end - rest) * FR_LANES, sums + end - rest);
}

FR_INLINE void k_multiply(int rows, const k_args *a, const k_part *p, fr_index row, int valid,
                          const float *weights, fr_vec *sums) {
    if (PHASES == 1 || p->phase == 0)
        k_tiles(rows, valid, k_state(a, p->step & 1, p->direction, row), weights, sums, 0,
                PHASES == 1 ? GROUP_SUMS : 2 * GROUP_VECTORS);
    else
        k_tiles(rows, valid, k_state(a, k_RESET, p->direction, row), weights, sums,
                2 * GROUP_VECTORS, 3 * GROUP_VECTORS);
}

/* Runs one phase of one step. Odd steps take the groups in reverse order, so that they start with
 * the weights that are still in the cache. */
static void k_advance(const k_args *shared, const k_part *part) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const k_part p = {part->step, PHASES == 1 ? 0 : part->phase,
                      DIRECTIONS == 1 ? 0 : part->direction};
    const fr_index first_row = BATCH == 1 ? 0 : part->first_row,
                   end_row = BATCH == 1 ? 1 : part->end_row;
    for (fr_index i = part->first_group; i < part->end_group; i++) {
        fr_index group = p.step & 1 ? part->first_group + part->end_group - 1 - i : i;
        const float *weights =
            (const float *)a->at[WEIGHTS] + (p.direction * GROUPS + group) * GATES * UNITS * HIDDEN;
        for (fr_index row = first_row; row < end_row; row += ROWS) {
            fr_vec sums[ROWS * GROUP_SUMS];
            int valid = (int)fr_min_index(end_row - row, ROWS);
            for (int r = 0; r < valid && !TINY; r++)
                for (size_t at = 0; at < GROUP_SUMS * sizeof(fr_vec); at += FR_ALIGNMENT)
                    __builtin_prefetch((const char *)k_input_sums(a, &p, row + r, group) + at);
            if (ROWS == 1 || valid == ROWS)
                k_multiply(ROWS, a, &p, row, ROWS, weights, sums);
            else
                FR_SHORT_TILE(k_multiply, valid, ROWS, a, &p, row, valid, weights, sums);
#pragma GCC unroll 1
            for (int r = 0; r < valid; r++) k_cells(a, &p, row + r, group, sums + r * GROUP_SUMS);
        }
    }
}

/* ---- Sharing the work. */

/* A task is all the steps of one direction, for some of the rows. No thread waits for another. */
static void k_sequences(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    for (fr_index task = begin; task < end; task++) {
        fr_index part = task / DIRECTIONS;
        k_part p = {0,
                    0,
                    task % DIRECTIONS,
                    fr_share(BATCH, job->parts, part),
                    fr_share(BATCH, job->parts, part + 1),
                    0,
                    GROUPS};
        for (p.step = 0; p.step < STEPS; p.step++)
            for (p.phase = 0; p.phase < PHASES; p.phase++) k_advance(a, &p);
    }
}

/* A task is one step of one direction, for some of the units. A thread tends to get the same units
 * in each step, so their weights stay in its cache. */
static void k_units(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_job *job = shared;
    const k_args *a = &job->args;
    for (fr_index task = begin; task < end; task++) {
        fr_index direction = task, part = fr_next_digit(&direction, job->parts);
        k_advance(a, &(k_part){job->step, job->phase, job->first_direction + direction, 0, BATCH,
                               fr_share(GROUPS, job->parts, part),
                               fr_share(GROUPS, job->parts, part + 1)});
    }
}

/* A step of a tiny layer is bound by latency, so interleaving the two directions lets the CPU
 * overlap them. */
FR_INLINE void k_interleave(const k_args *a) {
    for (fr_index step = 0; step < STEPS; step++)
        for (int phase = 0; phase < PHASES; phase++)
            for (int direction = 0; direction < DIRECTIONS; direction++)
                k_advance(a, &(k_part){step, phase, direction, 0, BATCH, 0, GROUPS});
}

/* Divides the units of each step among threads, which synchronise after it. */
static int k_split_units(const k_args *a, fr_index directions_at_once, fr_index parts,
                         double cycles) {
    k_job job = {*a, fr_max_index(fr_min_index(parts, GROUPS), 1)};
    for (; job.first_direction < DIRECTIONS; job.first_direction += directions_at_once) {
        for (job.step = 0; job.step < STEPS; job.step++) {
            for (job.phase = 0; job.phase < PHASES; job.phase++) {
                int status =
                    fr_parallel(a->run, k_units, &job, directions_at_once * job.parts, cycles);
                if (status) return status;
            }
        }
    }
    return 0;
}

/* The values of SPLIT. Threads divide the directions and the rows; or the units of both directions
 * at once; or the units of one direction after the other. */
enum { k_BY_SIZE, k_SEQUENCES, k_UNITS, k_UNITS_BY_DIRECTION };

FR_INLINE int k_split(const k_args *a, int threads, double step_cycles) {
    if (threads == 1) return k_SEQUENCES;
    if (SPLIT != k_BY_SIZE) return SPLIT;
    if (DIRECTIONS * fr_ceil_div(BATCH, ROWS) >= threads || step_cycles < SPLIT_CYCLES * PHASES)
        return k_SEQUENCES;
    return k_UNITS;
}

static int k_steps(const k_args *a) {
    const double step_cycles = (double)DIRECTIONS * GROUPS * GROUP_SUMS *
                               (HIDDEN * fr_max_index(BATCH, 2) / 2 + 16 * BATCH);
    const double cycles = fr_override_cost(step_cycles * STEPS, SPREAD);
    const int threads = fr_threads_for(a->run, cycles), split = k_split(a, threads, step_cycles);
    if (threads == 1 && TINY) {
        k_interleave(a);
        return 0;
    }
    if (split == k_SEQUENCES) {
        k_job job = {*a, fr_min_index(fr_ceil_div(threads, DIRECTIONS), BATCH)};
        return fr_parallel(a->run, k_sequences, &job, DIRECTIONS * job.parts, cycles);
    }
    fr_index directions_at_once = split == k_UNITS ? DIRECTIONS : 1,
             parts = fr_ceil_div(threads, directions_at_once);
    if (SPLIT == k_BY_SIZE) parts = fr_min_index(parts, (fr_index)(2 * step_cycles / SPLIT_CYCLES));
    return k_split_units(a, directions_at_once, parts, cycles);
}

/* ---- The initial and final states. */

FR_INLINE void k_load_state(float *state, const float *first, fr_index start, fr_index step) {
    for (fr_index i = HIDDEN / FR_LANES * FR_LANES; i < PADDED_UNITS; i += FR_LANES)
        fr_store(state + i, fr_splat(0));
    FR_ALONG(i, n, HIDDEN, fr_store(state + i, fr_load_every(first + start + i * step, step, n)));
}

FR_INLINE void k_store_state(float *last, const float *state) {
    FR_ALONG(i, n, HIDDEN, fr_store_some(last + i, fr_load(state + i), n));
}

static int k_run(k_args *a) {
    for (fr_index d = 0; d < DIRECTIONS; d++) {
        for (fr_index row = 0; row < BATCH; row++) {
            k_load_state(k_state(a, 0, d, row), a->at[INITIAL_H],
                         INITIAL_H_OFFSET + d * INITIAL_H_DIRECTION_STEP +
                             row * INITIAL_H_BATCH_STEP,
                         INITIAL_H_UNIT_STEP);
            if (GATES == 4)
                k_load_state(k_state(a, k_CELL, d, row), a->at[INITIAL_C],
                             INITIAL_C_OFFSET + d * INITIAL_C_DIRECTION_STEP +
                                 row * INITIAL_C_BATCH_STEP,
                             INITIAL_C_UNIT_STEP);
        }
    }
    int status = k_steps(a);
    for (fr_index i = 0; i < DIRECTIONS * BATCH; i++) {
        k_store_state((float *)a->at[FINAL_H] + i * HIDDEN, k_state(a, STEPS & 1, 0, i));
#if LSTM
        k_store_state((float *)a->at[FINAL_C] + i * HIDDEN, k_state(a, k_CELL, 0, i));
#endif
    }
    return status;
}
