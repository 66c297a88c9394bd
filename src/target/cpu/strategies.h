/* The rows of the CPU's strategy table, and what they share. */
#ifndef FR_TARGET_CPU_STRATEGIES_H
#define FR_TARGET_CPU_STRATEGIES_H

#include "strategy/knob.h"
#include "target/common/products.h"

#define FR_STRATEGY(name) extern const fr_strategy fr_cpu_##name;
#include "target/cpu/strategies.def"
#undef FR_STRATEGY

/* The templates in kernels/, which the build embeds. */
extern const fr_template fr_template_attention, fr_template_conv_rows, fr_template_layer_norm,
    fr_template_matmul_rows, fr_template_nonzero, fr_template_product, fr_template_recurrent,
    fr_template_scan, fr_template_scatter, fr_template_softmax, fr_template_top_k,
    fr_template_window, fr_template_winograd, fr_template_words, fr_template_extremes;

/* The node that makes `result` serves only to describe the work to `strategy`. */
static inline fr_val fr_lower_with(const fr_lowering *l, fr_builder *b, const fr_strategy *strategy,
                                   fr_val result) {
    fr_val lowered = b->placeholder;
    if (!fr_failed(b)) strategy->lower(l, b, result->node, &lowered);
    return lowered;
}

/* ---- knobs.c: those that several kernels have. */

/* A size of at most `limit`, beyond which all sizes would give the same kernel. */
int fr_size_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices,
                 int64_t limit);

/* UNROLL, as a literal for FR_UNROLL. */
void fr_add_unroll(const fr_lowering *l, fr_kernel *k, int preferred, fr_ints choices);

/* The same for a register tile's loop. */
void fr_add_tile_unroll(const fr_lowering *l, fr_kernel *k);

/* For SPLIT: 0 goes by size, and 1 to 3 are ways to share the work that the kernel names. */
int fr_split_knob(const fr_lowering *l);

/* SPREAD, for fr_override_cost. */
void fr_add_spread(const fr_lowering *l, fr_kernel *k, fr_dim flops);

/* ---- tiling.c */

enum { FR_MOST_VECTORS = 4 }; /* in a row of a register tile */

/* The shape of a register tile. */
typedef struct fr_tiling {
    int rows, vectors;
    int width; /* of a panel, in floats */
} fr_tiling;

/* The tile that takes least time over a result of this size, or the knobs' choice. A `scattered`
 * left operand needs a register for the address of each row. */
fr_tiling fr_choose_tiling(const fr_lowering *l, fr_dtype dtype, int64_t rows, int64_t columns,
                           bool scattered);

/* The row count to choose a tile for: one that is not known favours no height. */
int64_t fr_guess_rows(fr_dim rows);

/* The most rows that fit in the registers beside a row of `vectors`. */
int fr_tile_rows_for(const fr_lowering *l, int vectors);

/* Cycles for one term of each element of the result. */
double fr_tile_cycles(const fr_lowering *l, fr_tiling tiling, int64_t rows, int64_t columns);

/* Cycles for arithmetic during which `bytes` of weights arrive from memory. */
double fr_overlapped_cycles(const fr_lowering *l, double arithmetic, double bytes);

/* The terms in a pass of kernels/product.c, such that its part of a panel stays in the cache. */
int64_t fr_pass_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth);

/* A kernel of kernels/product.c, after the text that finds its `rows`. For int32, the elements of
 * its operands are words of 8-bit terms: so integer.c has the strategies `matmul` and `direct`
 * lower its products too. */
fr_kernel fr_begin_product(const fr_lowering *l, fr_builder *b, const char *name,
                           const fr_template *rows, fr_dtype dtype);

/* The parameters of kernels/product.c that do not concern the operands. `packed` is PACKED. */
void fr_product_parameters(const fr_lowering *l, fr_kernel *k, fr_tiling tiling,
                           fr_product_size size, bool packed);

/* ---- window.c */

/* Whether the kernel takes a convolution of this node's shapes and attributes. */
bool fr_is_depthwise(const fr_node *conv);

#endif
