/* How C spells each elementwise operator, over the functions of a target's prelude.
 *
 * A scalar has its element's C type. In a vector, float32 is an fr_vec, and every other type of up
 * to 16 bits, and int32, is widened to the lanes of an fr_ivec. Float64 and int64 are *wide*:
 * their vectors have as many lanes, in two registers. The rest have no vectors. A device has only
 * scalars, and no float64. */
#ifndef FR_CODEGEN_LOOPS_DIALECT_H
#define FR_CODEGEN_LOOPS_DIALECT_H

#include "ops/reduce.h"

bool fr_has_vector_type(fr_dtype dtype);

static inline bool fr_is_wide(fr_dtype dtype) { return dtype == FR_F64 || dtype == FR_I64; }

/* The C type of a vector, and the suffix of the functions on it: "fr_ivec" and "_int" for int8. */
const char *fr_vector_type(fr_dtype dtype);
const char *fr_lane_suffix(fr_dtype dtype);

/* The type suffix of a vector load or store: "" for float32, "_i8" and so on. */
const char *fr_vector_suffix(fr_dtype dtype);

/* The C expression for an elementwise node, with $0, $1 and $2 for its operands; or NULL if it has
 * none. A float32 max is "fr_max($0, $1)" as a vector, and "FR_GREATER($0, $1)" as a scalar. */
const char *fr_spelling(fr_arena *arena, const fr_node *n, bool vector);
const char *fr_wide_spelling(fr_arena *arena, const fr_node *n); /* its part for wide vectors */
const char *fr_device_spelling(fr_arena *arena, const fr_node *n);

/* The C library's function that the node's spelling for a CPU calls, or NULL. */
const char *fr_math_function(const fr_node *n);

/* The identity element of a reduction, as C. */
const char *fr_identity_text(fr_arena *arena, fr_reduction kind, fr_dtype dtype);

/* The expression that adds `x` to the accumulator `total` on a device. Not for argmax or argmin. */
const char *fr_device_accumulate(fr_arena *arena, fr_reduction kind, fr_dtype dtype, const char *x);

#endif
