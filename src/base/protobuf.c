#include "base/protobuf.h"

#include <string.h>

static void put_varint(fr_text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) fr_put_bytes(out, &(uint8_t){value | 0x80}, 1);
    fr_put_bytes(out, &(uint8_t){value}, 1);
}

void fr_put_field_integer(fr_text *out, int field, int64_t value) {
    put_varint(out, (uint64_t)field << 3);
    put_varint(out, (uint64_t)value);
}

void fr_put_field_bytes(fr_text *out, int field, const void *bytes, size_t size) {
    put_varint(out, (uint64_t)field << 3 | 2);
    put_varint(out, size);
    fr_put_bytes(out, bytes, size);
}

void fr_put_field_string(fr_text *out, int field, const char *text) {
    fr_put_field_bytes(out, field, text, strlen(text));
}

void fr_put_field_message(fr_text *out, int field, fr_text message) {
    fr_put_field_bytes(out, field, message.data, message.length);
}
