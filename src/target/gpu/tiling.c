/* The shape of a work-group of kernels/gpu_product.c. Large products get large tiles, which load
 * least for each multiplication; small ones get small tiles and many slices, which fill the device.
 */
#include <math.h>
#include <stddef.h>

#include "target/gpu/strategies.h"

/* With all of them at 1, a tile fits any device; and turning one up never makes it fit again. So
 * the search and the tuner both take them in order, as far as each will go. */
static const struct dial {
    const char *name;
    size_t offset;
    int most;
} dials[] = {
    {"across", offsetof(fr_gpu_tile, across), 32},  {"down", offsetof(fr_gpu_tile, down), 128},
    {"slices", offsetof(fr_gpu_tile, slices), 16},  {"rows", offsetof(fr_gpu_tile, rows), 8},
    {"columns", offsetof(fr_gpu_tile, columns), 8}, {"steps", offsetof(fr_gpu_tile, steps), 16},
    {"buffers", offsetof(fr_gpu_tile, buffers), 2},
};

static const fr_gpu_tile least_tile = {1, 1, 1, 1, 1, 1, 1};

static int *setting(fr_gpu_tile *tile, int dial) {
    return (int *)((char *)tile + dials[dial].offset);
}

static int threads_of(fr_gpu_tile tile) { return tile.across * tile.down * tile.slices; }
static int height_of(fr_gpu_tile tile) { return tile.rows * tile.down; }
static int width_of(fr_gpu_tile tile) { return tile.columns * tile.across; }
static int depth_of(fr_gpu_tile tile) {
    return (int)fr_max_int((int64_t)tile.steps * tile.slices, 4);
}

static int stage_floats(fr_gpu_tile tile) {
    return tile.buffers * depth_of(tile) * (fr_pitch(height_of(tile)) + fr_pitch(width_of(tile)));
}

/* Finishing needs room for at least one row of each thread's. */
static int local_floats_of(fr_gpu_tile tile) {
    return (int)fr_max_int(stage_floats(tile), (int64_t)threads_of(tile) * tile.columns);
}

/* What a thread fetches of a stage. */
static int share_of(fr_gpu_tile tile, int side) {
    return (int)fr_ceil_div_int((int64_t)side * depth_of(tile), threads_of(tile));
}

static int registers_of(fr_gpu_tile tile) {
    return tile.rows * tile.columns + share_of(tile, height_of(tile)) +
           share_of(tile, width_of(tile));
}

static bool fits(const fr_lowering *l, fr_gpu_tile tile) {
    return threads_of(tile) <= l->target->device->max_threads &&
           registers_of(tile) <= l->target->device->registers * 5 / 8 &&
           local_floats_of(tile) <= fr_local_floats(l);
}

/* Finishing takes no more local memory than the stages have, if it can help it. */
static int rows_a_pass(fr_gpu_tile tile) {
    return fr_power_for(tile.rows, stage_floats(tile) / (threads_of(tile) * tile.columns));
}

typedef struct search {
    const fr_lowering *lowering;
    double batches, rows, depth, columns;
    bool rows_known;
    int finding;
    fr_gpu_tile best;
    double least;
} search;

static double cycles_of(const search *s, fr_gpu_tile tile, double rows) {
    enum { LOCAL_LOAD = 3, STAGING = 3, BARRIER = 12, EMITTING = 10 }; /* in instructions */
    double stages = ceil(s->depth / depth_of(tile)), sums = tile.rows * tile.columns;
    double term = sums + LOCAL_LOAD * (ceil(tile.rows / 4.0) + ceil(tile.columns / 4.0));
    double stage = term * depth_of(tile) / tile.slices + BARRIER * (3 - tile.buffers) +
                   share_of(tile, height_of(tile)) * (STAGING + s->finding) +
                   share_of(tile, width_of(tile)) * STAGING;
    double groups = s->batches * ceil(rows / height_of(tile)) * ceil(s->columns / width_of(tile));
    double result = s->batches * rows * s->columns;
    return fr_gpu_cycles(
        s->lowering,
        &(fr_gpu_work){
            groups, threads_of(tile), local_floats_of(tile), registers_of(tile),
            .instructions = stages * stage + sums * (LOCAL_LOAD + (double)EMITTING / tile.slices),
            .waits = 2 + stages / 2, /* half of each is hidden by the stage before */
            .floats_read = groups * s->depth * (height_of(tile) + width_of(tile)) + result,
            .floats_new = s->batches * s->depth * s->columns + result});
}

/* Rows that are not known mostly count samples, so their tile must serve a large batch too. */
static void consider(search *s, fr_gpu_tile tile) {
    enum { LARGE_BATCH = 32 };
    double cycles = cycles_of(s, tile, s->rows);
    if (!s->rows_known) cycles *= cycles_of(s, tile, s->rows * LARGE_BATCH);
    if (cycles >= s->least) return;
    s->least = cycles;
    s->best = tile;
}

static void try_from(search *s, fr_gpu_tile tile, int dial) {
    if (dial == FR_COUNT(dials)) {
        consider(s, tile);
        return;
    }
    for (int *at = setting(&tile, dial); *at <= dials[dial].most && fits(s->lowering, tile);
         *at *= 2)
        try_from(s, tile, dial + 1);
}

static search find_best(const fr_lowering *l, fr_product_size size, int finding) {
    search s = {l,
                fr_gpu_guess(size.batches),
                fr_gpu_guess(size.rows),
                fr_gpu_guess(size.depth),
                fr_gpu_guess(size.columns),
                fr_dim_is_const(size.rows),
                finding,
                least_tile,
                INFINITY};
    try_from(&s, least_tile, 0);
    return s;
}

double fr_gpu_product_cycles(const fr_lowering *l, fr_product_size size, int finding) {
    search s = find_best(l, size, finding);
    return cycles_of(&s, s.best, s.rows);
}

fr_gpu_tile fr_gpu_choose_tile(const fr_lowering *l, fr_product_size size, int finding) {
    fr_gpu_tile best = find_best(l, size, finding).best, tile = least_tile;
    for (int dial = 0; dial < FR_COUNT(dials); dial++) {
        int *at = setting(&tile, dial);
        while (*at <= dials[dial].most && fits(l, tile)) *at *= 2;
        *at = fr_power_knob(l, dials[dial].name, *setting(&best, dial), *at / 2);
    }
    return tile;
}

void fr_gpu_tile_parameters(fr_kernel *k, fr_gpu_tile tile, fr_product_size size) {
    int64_t depth = fr_dim_is_const(size.depth) ? fr_dim_value(size.depth) : 0;
    fr_kernel_int(k, "ACROSS", tile.across);
    fr_kernel_int(k, "DOWN", tile.down);
    fr_kernel_int(k, "SLICES", tile.slices);
    fr_kernel_int(k, "ROWS", tile.rows);
    fr_kernel_int(k, "COLUMNS", tile.columns);
    fr_kernel_int(k, "DEPTH", depth_of(tile));
    fr_kernel_int(k, "BUFFERS", tile.buffers);
    fr_kernel_int(k, "ROWS_A_PASS", rows_a_pass(tile));
    fr_kernel_int(k, "WHOLE_STAGES", depth > 0 && depth % depth_of(tile) == 0);
    fr_kernel_int(k, "ROWS_FIRST", fr_gpu_guess(size.rows) < fr_gpu_guess(size.columns));
    fr_dim tiles = fr_dim_mul(fr_dim_ceil_divi(size.rows, height_of(tile)),
                              fr_dim_ceil_divi(size.columns, width_of(tile)));
    fr_kernel_grid(k, fr_dim_mul(size.batches, tiles), threads_of(tile), local_floats_of(tile));
}
