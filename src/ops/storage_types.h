/* Conversions from and to the storage types: the 8-bit floats, and all types narrower than a byte.
 * They are built from primitives. */
#ifndef FR_OPS_STORAGE_TYPES_H
#define FR_OPS_STORAGE_TYPES_H

#include "ops/table.h"

typedef enum fr_rounding { FR_ROUND_UP, FR_ROUND_DOWN, FR_ROUND_NEAREST } fr_rounding;

typedef struct fr_convert_options {
    bool saturate;        /* to an 8-bit float: clamp to its range, in place of NaN or infinity */
    fr_rounding rounding; /* to float8_e8m0; other floats round to nearest even */
} fr_convert_options;

/* Converts between any two types; it is fr_rounding_cast if neither is a storage type. Narrow
 * integers wrap, and a float becomes the nearest one. */
fr_val fr_convert(fr_builder *b, fr_val x, fr_dtype to, fr_convert_options options);

/* The type that fr_unpack converts to, which holds every value of a storage type: int8, uint8 or
 * float32. Any other type is returned unchanged. */
fr_dtype fr_unpacked_dtype(fr_dtype dtype);
fr_val fr_unpack(fr_builder *b, fr_val x);

/* The bits of each element of x, as a uint8. Its type has at most 8. */
fr_val fr_codes_of(fr_builder *b, fr_val x);

/* Packs integer codes into a tensor of the storage type `to`, keeping the low bits of each. */
fr_val fr_from_codes(fr_builder *b, fr_val codes, fr_dtype to);

/* Reads the last axis of x, whose elements are numbers of `from` bits, as one stream with the low
 * bits first, and cuts that into `count` int64 numbers of `to` bits. Both widths are from 1 to 63.
 * Each result must start within the stream; zeros follow its end. */
fr_val fr_regroup_bits(fr_builder *b, fr_val x, int from, int to, fr_dim count);

#endif
