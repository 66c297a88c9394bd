/* Chooses the work-group of kernels/gpu_register_product.c, which needs no local memory. */
#include <math.h>

#include "strategy/knob.h"
#include "target/gpu/strategies.h"

enum { COLUMNS = 4, USUAL_ROWS = 4, MAX_ROWS = 8, MAX_ACROSS = 16, USUAL_THREADS = 64 };

static fr_gpu_tile choose(const fr_lowering *l, fr_product_size size, int index_cost) {
    int threads = l->device->max_threads;
    double rows = fr_gpu_guess(size.rows);
    fr_gpu_tile tile = {.slices = 1, .columns = COLUMNS};
    tile.across = fr_pow2_knob(l, "across", fr_ceil_pow2(fr_gpu_guess(size.columns) / COLUMNS, 8),
                               (int)fr_min_int(MAX_ACROSS, threads));
    tile.rows = fr_pow2_knob(l, "rows", fr_ceil_pow2(rows, USUAL_ROWS), MAX_ROWS);
    tile.down = fr_pow2_knob(l, "down", fr_ceil_pow2(rows / tile.rows, USUAL_THREADS / tile.across),
                             threads / tile.across);
    return tile;
}

static double cycles(const fr_lowering *l, fr_product_size size, int index_cost) {
    enum { LOAD = 2, EMITTING = 10 }; /* in instructions */
    fr_lowering untuned = fr_without_knobs(l);
    fr_gpu_tile tile = choose(&untuned, size, index_cost);
    double depth = fr_gpu_guess(size.depth), sums = tile.rows * COLUMNS;
    fr_gpu_work work = fr_gpu_tile_work(size, tile, fr_gpu_guess(size.rows));
    work.threads = tile.across * tile.down;
    work.registers = 2 * (int)sums;
    work.instructions = depth * (sums + LOAD + tile.rows * (1.0 + index_cost)) + sums * EMITTING;
    work.waits = 1 + ceil(depth / 4);
    return fr_gpu_cycles(l, &work);
}

static void finish(const fr_lowering *l, fr_kernel *k, fr_gpu_tile tile, fr_factors f,
                   fr_product_size size) {
    fr_gpu_right_operand(l, k, f, size, tile.columns * tile.across, FR_RUNS_ALONG_ROWS);
    fr_gpu_add_tile(k, &fr_template_gpu_register_product, tile, size, tile.across * tile.down, 0);
}

const fr_gpu_method fr_gpu_in_registers = {"register_", false, cycles, choose, finish};
