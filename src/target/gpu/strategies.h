/* The rows of the GPUs' strategy table, and what they share. */
#ifndef FR_TARGET_GPU_STRATEGIES_H
#define FR_TARGET_GPU_STRATEGIES_H

#include "base/integer.h"
#include "strategy/device.h"
#include "target/common/products.h"

#define FR_STRATEGY(name) extern const fr_strategy fr_gpu_##name;
#include "target/gpu/strategies.def"
#undef FR_STRATEGY

/* The templates in kernels/, which the build embeds. */
extern const fr_template fr_template_gpu_attention, fr_template_gpu_conv_rows,
    fr_template_gpu_layer_norm, fr_template_gpu_matmul_rows, fr_template_gpu_operands,
    fr_template_gpu_product, fr_template_gpu_recurrent, fr_template_gpu_rows,
    fr_template_gpu_softmax, fr_template_gpu_thin_product, fr_template_gpu_window,
    fr_template_gpu_winograd;

/* ---- machine.c */

/* What one launch asks of the device. */
typedef struct fr_gpu_work {
    double groups;
    int threads, local_floats;      /* of a group */
    int registers;                  /* of a thread, besides the usual few */
    double instructions, waits;     /* of a thread; a wait is for global memory */
    double floats_read, floats_new; /* all that the groups move, and what no cache has of it */
} fr_gpu_work;

double fr_gpu_cycles(const fr_lowering *l, const fr_gpu_work *work);

int fr_local_floats(const fr_lowering *l);

/* FR_PITCH of kernels/grid.h. */
int fr_pitch(int floats);

/* A guess at a size; at least 1. */
double fr_gpu_guess(fr_dim size);

/* The least power of two that is `wanted` or more, but no more than `most`. */
int fr_power_for(double wanted, int most);

/* A knob over the powers of two up to `most`. `preferred` is one, and is lowered to fit. */
int fr_power_knob(const fr_lowering *l, const char *name, int preferred, int most);

/* For a kernel with a thread for each of `count` items, and no local memory. */
int fr_flat_threads(const fr_lowering *l);
void fr_flat_grid(fr_kernel *k, fr_dim count, int threads);

/* ---- tiling.c */

/* A work-group of kernels/gpu_product.c. */
typedef struct fr_gpu_tile {
    int across, down, slices, rows, columns;
    int steps; /* the terms of a stage that each slice takes, if there are at least four in all */
    int buffers;
} fr_gpu_tile;

/* Of the best tile. Finding an element of the left operand takes `finding` instructions. */
double fr_gpu_product_cycles(const fr_lowering *l, fr_product_size size, int finding);

/* That tile, as the knobs change it. */
fr_gpu_tile fr_gpu_choose_tile(const fr_lowering *l, fr_product_size size, int finding);

/* The grid, and the parameters that do not concern the operands. */
void fr_gpu_tile_parameters(fr_kernel *k, fr_gpu_tile tile, fr_product_size size);

/* ---- matmul.c */

/* A kernel of kernels/gpu_operands.c, the text that finds its `rows`, and that of its `product`. */
fr_kernel fr_gpu_begin_product(fr_builder *b, const char *name, const fr_template *rows,
                               const fr_template *product);

/* The right operand and the sizes, for groups that take `width` columns. A constant is packed.
 * Returns Y_RUN, which is 1 for an operand that lies along the depth unless `may_turn`. */
int fr_gpu_right_operand(fr_kernel *k, fr_factors f, fr_product_size size, int width,
                         bool may_turn);

/* All of a tiled matrix product but its result. */
fr_kernel fr_gpu_multiply(const fr_lowering *l, fr_builder *b, const char *name, fr_factors f,
                          fr_product_size size);

#endif
