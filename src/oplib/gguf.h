/* Decoding of GGUF's quantised formats, which store a tensor as blocks of codes with their scales.
 */
#ifndef FR_OPLIB_GGUF_H
#define FR_OPLIB_GGUF_H

#include "ops/table.h"

typedef struct fr_gguf_format fr_gguf_format;

/* By its name in lower case, such as "q4_0"; NULL if there is none. */
const fr_gguf_format *fr_gguf_format_named(const char *name);

/* The float32 tensor that a vector of bytes holds. Its last axis must consist of whole blocks. */
fr_val fr_gguf_decode(fr_builder *b, fr_val bytes, const fr_gguf_format *format, fr_shape shape);

#endif
