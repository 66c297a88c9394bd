/* An ONNX file, on through shape inference, folding, the passes and code generation. */
#include <string.h>

#include "base/text.h"
#include "import/onnx/wire.h"
#include "support/fuzz.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    return compile_model(arena, input, fr_import_onnx, err);
}

/* ---- Mutation: one field changes, and the lengths around it follow. */

enum { PLACES = 4093, LONGEST_KEPT = 256, GROWTH = 16 };

typedef struct mutation {
    fr_arena *arena;
    unsigned random;
    uint8_t *data;
    size_t size, room;
} mutation;

typedef FR_LIST(fr_wire_field) field_list;

static void put_varint(fr_text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) fr_put_bytes(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    fr_put_bytes(out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_field(fr_text *out, const fr_wire_field *field, fr_bytes payload) {
    put_varint(out, field->number << 3 | field->type);
    if (field->type == FR_WIRE_BYTES) put_varint(out, payload.size);
    fr_put_bytes(out, payload.data, payload.size);
}

static fr_bytes bytes_of(fr_text text) { return (fr_bytes){(uint8_t *)text.data, text.length}; }

/* None if the bytes are no message. */
static field_list fields_of(fr_arena *arena, fr_bytes message) {
    bool *damaged = FR_NEW(arena, bool, 1);
    fr_wire wire = fr_wire_over(message, damaged);
    field_list fields = {0};
    for (fr_wire_field field; fr_wire_next(&wire, &field);) FR_PUSH(arena, fields, field);
    return *damaged ? (field_list){0} : fields;
}

/* Trades the payload for one that an earlier input had in this place: another operator's name, its
 * attribute, or a tensor. */
static fr_bytes traded(mutation *m, fr_bytes payload, uint64_t place) {
    static struct {
        uint8_t data[LONGEST_KEPT];
        size_t size;
    } kept[PLACES];
    if (payload.size > LONGEST_KEPT) return payload;
    fr_bytes earlier = {fr_copy(m->arena, kept[place].data, kept[place].size), kept[place].size};
    memcpy(kept[place].data, payload.data, kept[place].size = payload.size);
    return earlier;
}

static fr_bytes changed_bytes(mutation *m, fr_bytes payload, size_t growth) {
    uint8_t *data = fr_alloc(m->arena, payload.size + GROWTH, 1);
    memcpy(data, payload.data, payload.size);
    if (payload.size > 0 && payload.size % sizeof(int64_t) == 0 && below(&m->random, 4)) {
        int64_t number = awkward_number(&m->random);
        memcpy(data + below(&m->random, payload.size / 8) * 8, &number, sizeof number);
        return (fr_bytes){data, payload.size};
    }
    size_t size = LLVMFuzzerMutate(data, payload.size, payload.size + growth);
    return (fr_bytes){data, growth ? size : payload.size};
}

static fr_bytes changed_message(mutation *m, field_list fields, uint64_t place);

static fr_bytes changed_payload(mutation *m, const fr_wire_field *field, uint64_t outer_place) {
    uint64_t place = (outer_place * 31 + field->number) % PLACES;
    fr_bytes payload = fr_wire_rest(field->payload);
    if (field->type == FR_WIRE_VARINT) {
        fr_text number = fr_text_in(m->arena);
        put_varint(&number, (uint64_t)awkward_number(&m->random));
        return bytes_of(number);
    }
    if (field->type != FR_WIRE_BYTES) return changed_bytes(m, payload, 0);
    field_list inner = fields_of(m->arena, payload);
    if (below(&m->random, inner.count ? 12 : 3) == 0) return traded(m, payload, place);
    return inner.count ? changed_message(m, inner, place) : changed_bytes(m, payload, GROWTH);
}

static fr_bytes changed_message(mutation *m, field_list fields, uint64_t place) {
    const fr_wire_field *chosen = &fields.at[below(&m->random, (size_t)fields.count)];
    enum { GRAPH = 7 };
    FR_EACH (field, fields)
        if (place == 0 && field->number == GRAPH && below(&m->random, 8)) chosen = field;
    fr_text out = fr_text_in(m->arena);
    FR_EACH (field, fields) {
        enum { DROP, REPEAT, CHOICES = 24 };
        size_t choice = below(&m->random, CHOICES);
        if (field != chosen || choice == REPEAT)
            put_field(&out, field, fr_wire_rest(field->payload));
        if (field == chosen && choice != DROP)
            put_field(&out, field, changed_payload(m, field, place));
    }
    return bytes_of(out);
}

static fr_status mutate(fr_arena *arena, void *context, fr_error *err) {
    mutation *m = context;
    m->arena = arena;
    field_list fields = fields_of(arena, (fr_bytes){m->data, m->size});
    if (fields.count == 0 || below(&m->random, 8) == 0) return FR_E_FORMAT;
    fr_bytes changed = changed_message(m, fields, 0);
    if (changed.size > m->room) return FR_E_LIMIT;
    memcpy(m->data, changed.data, m->size = changed.size);
    return FR_OK;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    mutation m = {NULL, seed, data, size, room};
    return fr_with_arena(mutate, &m, NULL) == FR_OK ? m.size : LLVMFuzzerMutate(data, size, room);
}
