/* Reads the text form of a graph, so that a dump can become a test.
 *
 *   graph(%x: f32[batch, 64], %go: bool) {         ; the sizes of inputs declare entry symbols
 *     require truth=ge0(batch - 1)                 ; as by fr_require
 *     %w = f32[64, 8](random 7)                    ; seeded; a dump has (...), which is random too
 *     %a = matmul %x, %w
 *     %b = mul %a, f32(0.5) : f32[batch, 8]        ; a literal, and the result's type
 *     %s = concat i64[1](batch), i64[2](2, 4) axis=0
 *     %r = branch %go binds(n) : f32[n, 8] {
 *       return %b
 *     } {
 *       return f32[1, 8](random 1)
 *     }
 *     return %r, %s
 *   }
 *
 * A node is its results, operator, operands (`_` for an absent one), symbols, attributes, result
 * types and blocks, on one line but for the blocks. An attribute that is left out is zero. A block
 * may start with parameters: `(%p: f32[n]) {`. A bound symbol is an extent, or is followed by
 * `any`, `in [low, high]` or `< limit`. A literal of a storage type lists its bytes.
 *
 * Nodes go through the builder, so they fold and merge. One that states its types, as all do in a
 * dump, is taken to have the checks that it needs. Outputs are named out0, out1, ...
 *
 * Every dump from before the pass `lower` reads back, with random values for its large literals. A
 * later one does so only if it has no kernel node: the text omits a kernel's source, so `kernel` is
 * not in the operator table. Origins are comments, and locations are not printed. */
#ifndef FR_IR_PARSE_H
#define FR_IR_PARSE_H

#include "ir/op.h"

/* Finds an operator by name; NULL if there is none. */
typedef const fr_op *(*fr_op_lookup)(const char *name);

/* The graph lives in `arena`, and is not verified. A message starts with the line's number. */
fr_status fr_parse_graph(fr_arena *arena, const char *text, fr_op_lookup lookup, fr_graph **graph,
                         fr_error *err);

/* The contents of the literal `(random SEED)`, by the rule FR_SMALL_INTEGERS (ir/random_data.h). */
void fr_fill_random(fr_tensor *t, uint64_t seed);

#endif
