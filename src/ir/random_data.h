/* Makes up the contents of tensors, for timing and checking a model when no real data is given.
 * The same state gives the same data on every machine.
 *
 *   unsigned short state[3] = {1, 2, 3};
 *   fr_fill_uniform(&tensor, fr_data_range_for(tensor.dtype, FR_ONES), state); */
#ifndef FR_IR_RANDOM_DATA_H
#define FR_IR_RANDOM_DATA_H

#include "ferrule/runtime.h"
#include "ir/tensor.h"

/* Both ends are included. For a storage type, it is the range of the tensor's bytes. */
typedef struct fr_data_range {
    double low, high;
} fr_data_range;

/* Floats always lie from -1 to 1. Integers may be indices, lengths or masks, for which most values
 * are invalid, so the caller picks a rule by what it knows of them. */
typedef enum fr_integer_rule {
    FR_ONES,           /* a model's inputs: 1 is a valid token, a length and an open mask */
    FR_BYTES_OR_ONES,  /* as FR_ONES, but int8 and uint8 take any value, to test 8-bit kernels */
    FR_BYTES_OR_ZEROS, /* any value up to 8 bits; wider ones are 0, which indexes any axis */
    FR_SMALL_INTEGERS  /* -4 to 4, or 0 to 8 if unsigned: varied, and sums do not overflow */
} fr_integer_rule;

fr_data_range fr_data_range_for(fr_dtype dtype, fr_integer_rule rule);

/* Draws each element uniformly from the range. `state` is that of erand48; a range of one value
 * does not advance it. */
void fr_fill_uniform(const fr_tensor *t, fr_data_range range, unsigned short state[3]);

/* Gives an array new data in the arena. Its type and shape must be set, and its size valid. */
void fr_invent_data(fr_arena *arena, fr_array *array, fr_data_range range, unsigned short state[3]);

#endif
