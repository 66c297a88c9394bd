/* The rows of the CPU's strategy table, and what they share. */
#ifndef FR_TARGET_CPU_STRATEGIES_H
#define FR_TARGET_CPU_STRATEGIES_H

#include "strategy/knob.h"
#include "target/common/products.h"

#define FR_STRATEGY(name) extern const fr_strategy fr_cpu_##name;
#include "target/cpu/strategies.def"
#undef FR_STRATEGY

/* The templates in kernels/, which the build embeds. */
extern const fr_template fr_template_attention, fr_template_attention_keys,
    fr_template_attention_decode, fr_template_update_cache, fr_template_conv_rows,
    fr_template_layer_norm, fr_template_matmul_rows, fr_template_nonzero, fr_template_product,
    fr_template_recurrent, fr_template_scan, fr_template_scatter, fr_template_softmax,
    fr_template_top_k, fr_template_trees, fr_template_window, fr_template_winograd,
    fr_template_winograd_transforms, fr_template_winograd_channels, fr_template_winograd_phases,
    fr_template_winograd_check, fr_template_plane_pool, fr_template_few_rows,
    fr_template_one_column, fr_template_typed_product, fr_template_words, fr_template_extremes,
    fr_template_codes, fr_template_coded_panels, fr_template_coded_thin, fr_template_coded_gather,
    fr_template_round_blocks, fr_template_rounded_rows, fr_template_rounded_windows,
    fr_template_rounded_product;

extern const fr_template fr_template_balanced_rows, fr_template_paired, fr_template_strassen,
    fr_template_packed_product, fr_template_plane_conv;

/* Lowers a node that one strategy has just built by another strategy, with no further choice.
 * `result` is that node's; use the value returned in its place. */
static inline fr_val fr_lower_with(const fr_lowering *l, fr_builder *b, const fr_strategy *strategy,
                                   fr_val result) {
    fr_val lowered = b->placeholder;
    if (!fr_failed(b)) strategy->lower(l, b, result->node, &lowered);
    return lowered;
}

/* ---- knobs.c: the knobs that several strategies share. */

/* A knob for a block size, whose default and choices are capped at `limit`: the size of the whole,
 * beyond which all values would give the same kernel. */
int fr_size_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices,
                 int64_t limit);

/* Adds the knob "unroll" as the macro UNROLL, which is a literal because FR_UNROLL needs one. */
void fr_add_unroll_knob(const fr_lowering *l, fr_kernel *k, int preferred, fr_ints choices);

/* The same, with the default and the choices for a register tile's inner loop. */
void fr_add_tile_unroll_knob(const fr_lowering *l, fr_kernel *k);

/* The knob "split". 0 lets the kernel choose by size how threads divide its work, and 1 to 3 force
 * one of the ways that the kernel lists. */
int fr_split_knob(const fr_lowering *l);

/* Adds the knob "spread" as the parameter SPREAD, which says whether to use threads (see
 * fr_override_cost). */
void fr_add_spread_knob(const fr_lowering *l, fr_kernel *k, fr_dim flops);

/* ---- tiling.c */

enum { FR_MAX_VECTORS = 4 }; /* in a row of a register tile */

/* The shape of a register tile: the block of the result whose sums stay in vector registers. */
typedef struct fr_tiling {
    int rows, vectors;
    int width; /* of a panel, in floats */
} fr_tiling;

/* The tile with the lowest estimated time for a result of this size, as changed by the knobs
 * "vectors" and "rows". `dtype` is the operands'. `scattered` means that the left operand's rows
 * have no constant step, so that each needs a register for its address. */
fr_tiling fr_choose_tiling(const fr_lowering *l, fr_dtype dtype, int64_t rows, int64_t columns,
                           bool scattered);

/* The row count to pass to fr_choose_tiling. For one that is not constant, it is a number that
 * favours no tile height. */
int64_t fr_guess_rows(fr_dim rows);

/* The most rows of a tile that is `vectors` wide. Registers must also hold one row of the right
 * operand, and one broadcast factor. */
int fr_max_tile_rows(const fr_lowering *l, int vectors);

/* The cycles to add one term to every element of a result of this size. */
double fr_tile_cycles(const fr_lowering *l, fr_tiling tiling, int64_t rows, int64_t columns);

/* The cycles that `arithmetic` cycles take while `bytes` of weights stream in from memory. */
double fr_overlapped_cycles(const fr_lowering *l, double arithmetic, double bytes);

/* The depth of one pass of kernels/product.c (the knob "pass_kib"): as many terms as keep that part
 * of a panel in the cache. */
int64_t fr_pass_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth);

/* The same, with `bytes` of the panel by default. */
int64_t fr_pass_depth_within(const fr_lowering *l, fr_tiling tiling, fr_dim depth, int64_t bytes);

/* The depth of a pass of a matrix product. A constant depth is divided evenly, so that the last
 * pass is not very short. */
int64_t fr_segment_depth(const fr_lowering *l, fr_tiling tiling, fr_dim depth);

/* The rows in a block (the knob "block_rows"), which are whole tiles. */
int64_t fr_block_rows(const fr_lowering *l, fr_tiling tiling, fr_product_size size);

/* Adds PREFETCHES: the cache lines that each step of a tile must prefetch, for the next weights to
 * have come when `rows` rows are done with these. A step reads `floats` of them. */
void fr_add_prefetches(fr_kernel *k, int64_t floats, int64_t rows, int tile_rows);

/* Whether to prefetch a tile of the result while it is summed. */
bool fr_should_prefetch_result(const fr_lowering *l, fr_product_size size);

/* Begins a kernel of kernels/product.c, preceded by the template `rows`, which addresses the left
 * operand. With `dtype` int32, the operands' elements are words of packed 8-bit terms; that is how
 * integer.c reuses the strategies `matmul` and `direct`. */
fr_kernel fr_begin_product(const fr_lowering *l, fr_builder *b, const char *name,
                           const fr_template *rows, fr_dtype dtype);

/* Adds the sizes, the tile and the knobs of kernels/product.c. `packed` says whether the right
 * operand is already in panels. */
void fr_product_parameters(const fr_lowering *l, fr_kernel *k, fr_tiling tiling,
                           fr_product_size size, int64_t depth, bool packed);

/* The parameters of kernels/matmul_rows.c and conv_rows.c that may be left open. */
#define FR_MATMUL_ROWS_SIZES                                                                       \
    "K DEPTH X_OFFSET X_ROW_STEP X_BATCH_0_STEP X_BATCH_1_STEP X_BATCH_2_STEP"
#define FR_CONV_ROWS_SIZES                                                                         \
    "DEPTH MAX_DEPTH CHANNELS IN_H IN_W OUT_H OUT_W STRIDE_H STRIDE_W DILATION_H DILATION_W "      \
    "PAD_H PAD_W"

/* Lets a product share its function with others, if that costs no speed. `depth` is the terms of a
 * segment, and `names` are the parameters of its left operand, as for fr_kernel_open. */
void fr_open_product(fr_kernel *k, fr_product_size size, int64_t depth, const char *names);

/* The rows of a last, short tile, twice: LAST_ROWS may be opened, and SHORT_ROWS, from which that
 * tile is built, stays fixed. */
void fr_last_rows_parameters(fr_kernel *k, fr_dim rows, int tile_rows);

/* ---- conv.c */

/* Adds the parameters of kernels/conv_rows.c, for an input `x` and a result `y`. A segment has
 * `depth` terms. */
void fr_conv_rows_parameters(fr_kernel *k, fr_val x, fr_val y, fr_ints taps,
                             const fr_window *window, int64_t channels, int64_t depth);

/* ---- strips.c and coded.c */

/* Whether kernels/codes.c can hold the weights: they are constant, and no word has two scales. */
bool fr_fits_strips(const fr_coded *w);
double fr_coded_cost(const fr_lowering *l, const fr_node *n); /* of a node whose weights fit */

/* A coded_matmul's left operand as [batches, rows, depth], with zeros for the strips' padding. */
fr_val fr_coded_left_operand(fr_builder *b, const fr_node *n, const fr_coded *w);
fr_product_size fr_coded_size(fr_builder *b, fr_val x, const fr_coded *w);
fr_product_size fr_coded_conv_size(fr_builder *b, const fr_node *n);

/* The terms in a block of a strip, and in a whole strip with its padding. */
int64_t fr_strip_block(const fr_coded *w);
int64_t fr_strip_depth(const fr_coded *w);

/* Adds the operands and parameters of kernels/codes.c. `choices` is as for fr_coded_matmul. */
void fr_add_strips(const fr_lowering *l, fr_kernel *k, fr_coded w, fr_val choices);

/* ---- window.c */

/* Whether the convolution has one input channel in each group, and a window that kernels/window.c
 * supports. */
bool fr_is_depthwise(const fr_node *conv);

/* Whether neighbouring pixels of an image are neighbours in memory. */
bool fr_lies_in_planes(fr_val x);

#endif
