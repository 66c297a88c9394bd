/* Conversions from and to the storage types: the 8-bit floats, and all that is narrower. */
#ifndef FR_OPS_STORAGE_TYPES_H
#define FR_OPS_STORAGE_TYPES_H

#include "ops/table.h"

typedef enum fr_rounding { FR_ROUND_UP, FR_ROUND_DOWN, FR_ROUND_NEAREST } fr_rounding;

typedef struct fr_convert_options {
    bool saturate;        /* to an 8-bit float: out of range is its limit, not NaN or infinity */
    fr_rounding rounding; /* to float8_e8m0; other floats round to nearest even */
} fr_convert_options;

/* Any type to any type; between ordinary ones it is fr_cast. Narrow integers wrap. */
fr_val fr_convert(fr_builder *b, fr_val x, fr_dtype to, fr_convert_options options);

/* The ordinary type that holds every value of a storage type: int8, uint8 or float32. An ordinary
 * type stands for itself. */
fr_dtype fr_unpacked_dtype(fr_dtype dtype);
fr_val fr_unpack(fr_builder *b, fr_val x);

#endif
