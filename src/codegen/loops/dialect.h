/* How C spells each elementwise operator, over the functions of a target's prelude.
 *
 * A scalar has its element's C type. In a vector, float32 is an fr_vec, and every other type of up
 * to 16 bits, and int32, is widened to the lanes of an fr_ivec. The rest have no vectors.
 * A device has only scalars, and no float64. */
#ifndef FR_CODEGEN_LOOPS_DIALECT_H
#define FR_CODEGEN_LOOPS_DIALECT_H

#include "ops/reduce.h"

bool fr_has_vector_type(fr_dtype dtype);

/* The part of a load's or a store's name that tells the type: "" for float32, "_i8" and so on. */
const char *fr_vector_suffix(fr_dtype dtype);

/* An expression in which $0, $1 and $2 stand for the operands, or NULL if there is none. */
const char *fr_spelling(fr_arena *arena, const fr_node *n, bool vector);
const char *fr_device_spelling(fr_arena *arena, const fr_node *n);

/* The C library's function that the node's spelling for a CPU calls, or NULL. */
const char *fr_math_function(const fr_node *n);

/* What a reduction starts from. */
const char *fr_identity_text(fr_arena *arena, fr_reduction kind, fr_dtype dtype);

/* On a device, `total` with `x` taken into it. Not for the arg forms. */
const char *fr_device_step(fr_arena *arena, fr_reduction kind, fr_dtype dtype, const char *x);

#endif
