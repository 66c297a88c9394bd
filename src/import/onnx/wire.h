/* Reads the protobuf wire format in place. A reader never reads outside its bytes. On malformed
 * input it sets a flag that it shares with the readers of nested messages, and all of them then
 * report the end. */
#ifndef FR_IMPORT_ONNX_WIRE_H
#define FR_IMPORT_ONNX_WIRE_H

#include "base/file.h"

typedef enum fr_wire_type {
    FR_WIRE_VARINT = 0,
    FR_WIRE_FIXED64 = 1,
    FR_WIRE_BYTES = 2,
    FR_WIRE_FIXED32 = 5
} fr_wire_type;

typedef struct fr_wire {
    const uint8_t *at, *end;
    bool *damaged;
} fr_wire;

typedef struct fr_wire_field {
    uint64_t number;
    fr_wire_type type;
    fr_wire payload; /* without tag and length */
} fr_wire_field;

fr_wire fr_wire_over(fr_bytes bytes, bool *damaged);
fr_bytes fr_wire_rest(fr_wire wire);
bool fr_wire_more(const fr_wire *wire);

/* Reads the next field; false at the end of the message. */
bool fr_wire_next(fr_wire *message, fr_wire_field *field);

/* A field's contents. Asking for the wrong wire type sets the error flag. */
fr_wire fr_wire_message(fr_wire_field field);
int64_t fr_wire_integer(fr_wire_field field);
const char *fr_wire_text(fr_wire_field field, fr_arena *arena);

/* For a repeated numeric field, packed or not: fr_wire_numbers gives a reader of its numbers, and
 * fr_wire_number reads the next. */
fr_wire fr_wire_numbers(fr_wire_field field, fr_wire_type type);
uint64_t fr_wire_number(fr_wire *numbers, fr_wire_type type);

#endif
