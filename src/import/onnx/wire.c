#include "import/onnx/wire.h"

#include <string.h>

fr_wire fr_wire_over(fr_bytes bytes, bool *damaged) {
    return (fr_wire){bytes.data, bytes.size ? bytes.data + bytes.size : bytes.data, damaged};
}

fr_bytes fr_wire_rest(fr_wire wire) { return (fr_bytes){wire.at, (size_t)(wire.end - wire.at)}; }

bool fr_wire_more(const fr_wire *wire) { return wire->at != wire->end && !*wire->damaged; }

static fr_wire damage(fr_wire wire) {
    *wire.damaged = true;
    return (fr_wire){wire.end, wire.end, wire.damaged};
}

static fr_wire take(fr_wire *wire, uint64_t size) {
    if (size > (uint64_t)(wire->end - wire->at)) return damage(*wire);
    wire->at += size;
    return (fr_wire){wire->at - size, wire->at, wire->damaged};
}

static uint64_t varint(fr_wire *wire) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && wire->at != wire->end; shift += 7) {
        uint8_t byte = *wire->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    damage(*wire);
    return 0;
}

uint64_t fr_wire_number(fr_wire *numbers, fr_wire_type type) {
    if (type == FR_WIRE_VARINT) return varint(numbers);
    fr_bytes bytes = fr_wire_rest(take(numbers, type == FR_WIRE_FIXED32 ? 4 : 8));
    uint64_t value = 0;
    memcpy(&value, bytes.data, bytes.size);
    return value;
}

bool fr_wire_next(fr_wire *message, fr_wire_field *field) {
    if (!fr_wire_more(message)) return false;
    uint64_t tag = varint(message);
    *field = (fr_wire_field){tag >> 3, (fr_wire_type)(tag & 7), *message};
    switch (field->type) {
    case FR_WIRE_BYTES: field->payload = take(message, varint(message)); break;
    case FR_WIRE_VARINT:
    case FR_WIRE_FIXED32:
    case FR_WIRE_FIXED64:
        fr_wire_number(message, field->type);
        field->payload.end = message->at;
        break;
    default: damage(*message);
    }
    if (field->number == 0) damage(*message);
    return !*message->damaged;
}

fr_wire fr_wire_numbers(fr_wire_field field, fr_wire_type type) {
    return field.type == type || field.type == FR_WIRE_BYTES ? field.payload
                                                             : damage(field.payload);
}

fr_wire fr_wire_message(fr_wire_field field) { return fr_wire_numbers(field, FR_WIRE_BYTES); }

int64_t fr_wire_integer(fr_wire_field field) {
    if (field.type != FR_WIRE_VARINT) field.payload = damage(field.payload);
    return (int64_t)varint(&field.payload);
}

const char *fr_wire_text(fr_wire_field field, fr_arena *arena) {
    fr_bytes bytes = fr_wire_rest(fr_wire_message(field));
    char *text = FR_NEW(arena, char, bytes.size + 1);
    /* A zero byte would end the C string early and make different names equal, so it is
     * replaced. */
    for (size_t i = 0; i < bytes.size; i++) text[i] = (char)(bytes.data[i] ? bytes.data[i] : 0x1a);
    return text;
}
