/* Writing the fields of a protobuf message. */
#ifndef FR_BASE_PROTOBUF_H
#define FR_BASE_PROTOBUF_H

#include "base/text.h"

void fr_put_field_integer(fr_text *out, int field, int64_t value);
void fr_put_field_bytes(fr_text *out, int field, const void *bytes, size_t size);
void fr_put_field_string(fr_text *out, int field, const char *text);
void fr_put_field_message(fr_text *out, int field, fr_text message);

#endif
