/* The steps of a recurrent layer, given the product of its inputs. ops/recurrent.h has the cells.
 *
 * Needs STEPS, BATCH, DIRECTIONS, BACKWARD, HIDDEN, GATES, the activations F, G and H, and the
 * strides of the first states. The hidden units are in GROUPS groups of GROUP vectors, and all the
 * gates of a group lie together, so that they are finished while their sums are hot. A single row
 * of the batch takes a group's weights in one stream; a tile of ROWS rows takes VECTORS at a time.
 * That stream is prefetched AHEAD rows early, unless that is 0. */

#define UNITS (GROUP * FR_LANES)
#define PADDED (GROUPS * UNITS)
#define MOST_VECTORS (GATES * GROUP)
#define TINY (GATES * PADDED * HIDDEN <= 2048)

/* From this many cycles in a step, threads gain more than they lose by meeting after it. */
#define SPLIT_CYCLES 4000

/* A GRU that resets before its product must finish all its r gates first. */
#define PHASES (GATES == 3 && !LINEAR_BEFORE_RESET ? 2 : 1)

enum {
    k_INPUTS,
    k_WEIGHTS,
    k_RESET_BIAS,
    k_LENGTHS,
    k_FIRST_H,
    k_FIRST_C,
    k_WORK,
    k_LAST_H,
    k_LAST_C
};

/* The planes of working space. Steps take turns with the first two, for h. */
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
    return (float *)a->at[k_WORK] + ((plane * DIRECTIONS + direction) * BATCH + row) * PADDED;
}

/* ---- The cells, for a vector of units. `x` and `sum` have a gate every GROUP vectors. */

FR_INLINE fr_vec k_gate(const fr_vec *x, const fr_vec *sum, int gate) {
    return x[gate * GROUP] + sum[gate * GROUP];
}

FR_INLINE fr_vec k_lstm(const fr_vec *x, const fr_vec *sum, float *cell, int live) {
    fr_vec c =
        fr_fma(F(k_gate(x, sum, 2)), fr_load(cell), F(k_gate(x, sum, 0)) * G(k_gate(x, sum, 3)));
    if (live) fr_store(cell, c);
    return F(k_gate(x, sum, 1)) * H(c);
}

FR_INLINE fr_vec k_gru(const fr_vec *x, const fr_vec *sum, fr_vec h, const float *reset_bias,
                       const float *update) {
    fr_vec z, n;
    if (LINEAR_BEFORE_RESET) {
        z = F(k_gate(x, sum, 0));
        fr_vec memory = HAS_RESET_BIAS ? sum[2 * GROUP] + fr_load(reset_bias) : sum[2 * GROUP];
        n = G(fr_fma(F(k_gate(x, sum, 1)), memory, x[2 * GROUP]));
    } else {
        z = fr_load(update);
        n = G(k_gate(x, sum, 2));
    }
    return fr_fma(1 - z, n, z * h);
}

FR_INLINE fr_index k_time(const k_args *a, const k_part *p) {
    return BACKWARD || p->direction ? STEPS - 1 - p->step : p->step;
}

/* The number of a row of the result, and of the inputs. */
FR_INLINE fr_index k_place(const k_args *a, const k_part *p, fr_index row) {
    return (k_time(a, p) * BATCH + row) * DIRECTIONS + p->direction;
}

FR_INLINE const fr_vec *k_inputs(const k_args *a, const k_part *p, fr_index row, fr_index group) {
    return (const fr_vec *)a->at[k_INPUTS] + (k_place(a, p, row) * GROUPS + group) * MOST_VECTORS;
}

/* Finishes a group of one row. */
FR_INLINE void k_cells(const k_args *a, const k_part *p, fr_index row, fr_index group,
                       const fr_vec *sums) {
    const fr_index place = k_place(a, p, row);
    const int live = !HAS_LENGTHS || k_time(a, p) < ((const int64_t *)a->at[k_LENGTHS])[row];
#pragma GCC unroll 1
    for (int v = 0; v < GROUP; v++) {
        fr_index unit = group * UNITS + v * FR_LANES;
        const fr_vec *x = k_inputs(a, p, row, group) + v, *sum = sums + v;
        fr_vec h = fr_load(k_state(a, p->step & 1, p->direction, row) + unit), next;
        if (p->phase + 1 < PHASES) {
            fr_store(k_state(a, k_UPDATE, p->direction, row) + unit, F(k_gate(x, sum, 0)));
            fr_store(k_state(a, k_RESET, p->direction, row) + unit, F(k_gate(x, sum, 1)) * h);
            continue;
        }
        if (GATES == 4)
            next = k_lstm(x, sum, k_state(a, k_CELL, p->direction, row) + unit, live);
        else if (GATES == 3)
            next =
                k_gru(x, sum, h, (const float *)a->at[k_RESET_BIAS] + p->direction * PADDED + unit,
                      k_state(a, k_UPDATE, p->direction, row) + unit);
        else
            next = F(k_gate(x, sum, 0));
        fr_store(k_state(a, ~p->step & 1, p->direction, row) + unit, live ? next : h);
        if (!live) next = fr_splat(0);
        if (HIDDEN == PADDED || unit + FR_LANES <= HIDDEN)
            k_emit(a, place, unit, next, FR_LANES);
        else if (unit < HIDDEN)
            k_emit(a, place, unit, next, HIDDEN % FR_LANES);
    }
}

/* ---- The product of the state. */

FR_INLINE void k_tile(int rows, int vectors, const float *const *h, const float *weights,
                      fr_vec *sums) {
    fr_vec sum[FR_TILE_ROWS][MOST_VECTORS];
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sum[r][v] = fr_splat(0);
    FR_UNROLL(UNROLL)
    for (fr_index k = 0; k < HIDDEN; k++) {
        fr_vec w[MOST_VECTORS];
        FR_UNROLLED (v, vectors) w[v] = fr_load(weights + (k * MOST_VECTORS + v) * FR_LANES);
        if (AHEAD && vectors == MOST_VECTORS)
            FR_UNROLLED (line, (vectors * FR_LANES + 15) / 16)
                __builtin_prefetch(weights + (k + AHEAD) * MOST_VECTORS * FR_LANES + line * 16);
        FR_UNROLLED (r, rows)
            FR_UNROLLED (v, vectors) sum[r][v] = fr_fma(fr_splat(h[r][k]), w[v], sum[r][v]);
    }
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sums[r * MOST_VECTORS + v] = sum[r][v];
}

/* A group's vectors from `first` up to `end`. The fewer the rows, the wider the tile. */
FR_INLINE void k_tiles(int rows, int valid, const float *state, const float *weights, fr_vec *sums,
                       int first, int end) {
    const int widest = rows == 1 ? MOST_VECTORS : 2 * rows <= ROWS ? 2 * VECTORS : VECTORS;
    const int rest = (end - first) % widest;
    const float *h[FR_TILE_ROWS];
    fr_tile_rows(h, rows, valid, state, PADDED);
#pragma GCC unroll 1
    for (int v = first; v < end - rest; v += widest)
        k_tile(rows, widest, h, weights + v * FR_LANES, sums + v);
    if (rest) k_tile(rows, rest, h, weights + (end - rest) * FR_LANES, sums + end - rest);
}

FR_INLINE void k_multiply(int rows, const k_args *a, const k_part *p, fr_index row, int valid,
                          const float *weights, fr_vec *sums) {
    if (PHASES == 1 || p->phase == 0)
        k_tiles(rows, valid, k_state(a, p->step & 1, p->direction, row), weights, sums, 0,
                PHASES == 1 ? MOST_VECTORS : 2 * GROUP);
    else
        k_tiles(rows, valid, k_state(a, k_RESET, p->direction, row), weights, sums, 2 * GROUP,
                3 * GROUP);
}

/* Odd steps take the groups last first: they start on the weights that are still in the cache. */
static void k_advance(const k_args *shared, const k_part *part) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const k_part p = {part->step, PHASES == 1 ? 0 : part->phase,
                      DIRECTIONS == 1 ? 0 : part->direction};
    const fr_index first_row = BATCH == 1 ? 0 : part->first_row,
                   end_row = BATCH == 1 ? 1 : part->end_row;
    for (fr_index i = part->first_group; i < part->end_group; i++) {
        fr_index group = p.step & 1 ? part->first_group + part->end_group - 1 - i : i;
        const float *weights = (const float *)a->at[k_WEIGHTS] +
                               (p.direction * GROUPS + group) * GATES * UNITS * HIDDEN;
        for (fr_index row = first_row; row < end_row; row += ROWS) {
            fr_vec sums[ROWS * MOST_VECTORS];
            int valid = (int)fr_min_index(end_row - row, ROWS);
            for (int r = 0; r < valid && !TINY; r++)
                for (size_t at = 0; at < MOST_VECTORS * sizeof(fr_vec); at += FR_ALIGNMENT)
                    __builtin_prefetch((const char *)k_inputs(a, &p, row + r, group) + at);
            if (ROWS == 1 || valid == ROWS)
                k_multiply(ROWS, a, &p, row, ROWS, weights, sums);
            else
                FR_SHORT_TILE(k_multiply, valid, ROWS, a, &p, row, valid, weights, sums);
#pragma GCC unroll 1
            for (int r = 0; r < valid; r++) k_cells(a, &p, row + r, group, sums + r * MOST_VECTORS);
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

/* A task is one step of one direction, for some of the units. Each thread keeps to its weights. */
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

/* A step of a tiny layer is one long chain of latencies, so the two directions' can overlap. */
FR_INLINE void k_interleave(const k_args *a) {
    for (fr_index step = 0; step < STEPS; step++)
        for (int phase = 0; phase < PHASES; phase++)
            for (int direction = 0; direction < DIRECTIONS; direction++)
                k_advance(a, &(k_part){step, phase, direction, 0, BATCH, 0, GROUPS});
}

/* The threads meet after each step. They take `together` directions at a time. */
static int k_split_units(const k_args *a, fr_index together, fr_index parts, double cycles) {
    k_job job = {*a, fr_max_index(fr_min_index(parts, GROUPS), 1)};
    for (; job.first_direction < DIRECTIONS; job.first_direction += together) {
        for (job.step = 0; job.step < STEPS; job.step++) {
            for (job.phase = 0; job.phase < PHASES; job.phase++) {
                int status = fr_parallel(a->run, k_units, &job, together * job.parts, cycles);
                if (status) return status;
            }
        }
    }
    return 0;
}

/* The values of SPLIT: threads take directions and rows; or units, of both directions at once or of
 * one after the other. */
enum { k_BY_SIZE, k_SEQUENCES, k_UNITS, k_UNITS_IN_TURN };

FR_INLINE int k_split(const k_args *a, int threads, double step_cycles) {
    if (threads == 1) return k_SEQUENCES;
    if (SPLIT != k_BY_SIZE) return SPLIT;
    if (DIRECTIONS * fr_ceil_div(BATCH, ROWS) >= threads || step_cycles < SPLIT_CYCLES * PHASES)
        return k_SEQUENCES;
    return k_UNITS;
}

static int k_steps(const k_args *a) {
    const double step_cycles = (double)DIRECTIONS * GROUPS * MOST_VECTORS *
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
    fr_index together = split == k_UNITS ? DIRECTIONS : 1, parts = fr_ceil_div(threads, together);
    if (SPLIT == k_BY_SIZE) parts = fr_min_index(parts, (fr_index)(2 * step_cycles / SPLIT_CYCLES));
    return k_split_units(a, together, parts, cycles);
}

/* ---- The states, in and out. */

FR_INLINE void k_take(float *state, const float *first, fr_index start, fr_index step) {
    for (fr_index i = HIDDEN / FR_LANES * FR_LANES; i < PADDED; i += FR_LANES)
        fr_store(state + i, fr_splat(0));
    FR_ALONG(i, n, HIDDEN, fr_store(state + i, fr_load_every(first + start + i * step, step, n)));
}

FR_INLINE void k_give(float *last, const float *state) {
    FR_ALONG(i, n, HIDDEN, fr_store_some(last + i, fr_load(state + i), n));
}

static int k_run(k_args *a) {
    for (fr_index d = 0; d < DIRECTIONS; d++) {
        for (fr_index row = 0; row < BATCH; row++) {
            k_take(k_state(a, 0, d, row), a->at[k_FIRST_H], H_START + d * H_STEP_0 + row * H_STEP_1,
                   H_STEP_2);
            if (GATES == 4)
                k_take(k_state(a, k_CELL, d, row), a->at[k_FIRST_C],
                       C_START + d * C_STEP_0 + row * C_STEP_1, C_STEP_2);
        }
    }
    int status = k_steps(a);
    for (fr_index i = 0; i < DIRECTIONS * BATCH; i++) {
        k_give((float *)a->at[k_LAST_H] + i * HIDDEN, k_state(a, STEPS & 1, 0, i));
#if LSTM
        k_give((float *)a->at[k_LAST_C] + i * HIDDEN, k_state(a, k_CELL, 0, i));
#endif
    }
    return status;
}
