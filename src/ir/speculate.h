/* Speculation: an importer may assume what is true of nearly all inputs and makes for much better
 * code, although the model does not promise it. A run checks each such assumption, and fails with
 * FR_E_SPECIALIZE if it is wrong. A session then compiles the model again without it. */
#ifndef FR_IR_SPECULATE_H
#define FR_IR_SPECULATE_H

#include "ir/builder.h"

/* Bits. Cache keys hold them, so their values are the same in every release. */
typedef enum fr_speculation {
    FR_NAMESAKES_AGREE = 1, /* sizes of inputs that share a name are equal, where they meet */
    FR_SIZES_FIT = 2,       /* arithmetic on sizes neither wraps nor, in floats, rounds */
    FR_TARGETS_LITERAL = 4, /* a computed size in a Reshape's target is not a special 0 or -1 */
    FR_EMPTIES_AGREE = 8,   /* the operands of a Concat agree in shape even if all are empty */
    FR_ALL_SPECULATIONS = 15
} fr_speculation;

static inline bool fr_may_speculate(const fr_builder *b, fr_speculation kind) {
    return b->graph->allowed_speculations & kind;
}

/* Like fr_require, for an assumption of a kind that is allowed. */
void fr_speculate(fr_builder *b, fr_speculation kind, fr_dim truth, const char *message,
                  fr_shape shown);

/* ---- Namesakes (fr_dim_join_namesakes). Exporters reuse names such as "sequence" freely, and a
 * decoder's first step is fed a dummy cache, so a shared name alone is no reason to assume
 * anything.
 */

bool fr_has_namesakes(const fr_graph *g);

/* If `truth` would hold were namesakes equal, speculates that those which it needs are. It does so
 * only outside branches and loops, where the algebra can go on to assume it. */
void fr_tie_namesakes(fr_builder *b, fr_dim truth);

/* For the sizes of a value that a branch or a loop takes from outside: replaces each symbol with
 * the first of its namesakes that the block used, under a check in the block. False if none
 * changed. */
bool fr_tie_namesakes_in_block(fr_builder *b, int count, fr_dim *sizes);

#endif
