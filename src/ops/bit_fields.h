/* Unsigned fields of 1, 2 or 4 bits, packed into bytes along the last axis, low bits first. With a
 * width of 8, both functions return their operand. */
#ifndef FR_OPS_BIT_FIELDS_H
#define FR_OPS_BIT_FIELDS_H

#include "ops/table.h"

typedef struct fr_bit_field_attrs {
    int bits;
} fr_bit_field_attrs;

/* uint8[..., n] to uint8[..., n * 8 / bits], with a field in each byte. */
fr_val fr_unpack_bits(fr_builder *b, fr_val bytes, int bits);

/* The reverse, which keeps the low bits of each element. The fields must fill whole bytes. */
fr_val fr_pack_bits(fr_builder *b, fr_val fields, int bits);

#endif
