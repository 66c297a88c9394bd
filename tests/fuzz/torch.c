/* A .pt2 file, with its size expressions, on through shape inference, folding, the passes and code
 * generation. A change of length would break an archive, so an input may also be a JSON object with
 * a value for each member. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "import/torch/json.h"
#include "support/fuzz.h"

/* A stored member, with only what the reader looks at (PKWARE's APPNOTE, 4.3). */
static void add_member(fr_text *file, fr_text *directory, const char *name, const char *content) {
    uint32_t size = (uint32_t)strlen(content), place = (uint32_t)file->length;
    char header[30] = "PK\3\4", entry[46] = "PK\1\2";
    memcpy(entry + 20, &size, sizeof size);
    memcpy(entry + 28, &(uint16_t){(uint16_t)strlen(name)}, 2);
    memcpy(entry + 42, &place, sizeof place);
    fr_put_bytes(file, header, sizeof header);
    fr_put(file, content);
    fr_put_bytes(directory, entry, sizeof entry);
    fr_put(directory, name);
}

static fr_bytes archive_of(fr_arena *arena, const json_t *members) {
    fr_text file = fr_text_in(arena), directory = fr_text_in(arena);
    const char *name;
    const json_t *member;
    json_object_foreach((json_t *)members, name, member) {
        char *text = json_dumps(member, JSON_COMPACT | JSON_ENCODE_ANY);
        fr_arena_defer(arena, free, text);
        add_member(&file, &directory, name,
                   json_is_string(member) ? json_string_value(member) : text);
    }
    char end[22] = "PK\5\6";
    memcpy(end + 10, &(uint16_t){(uint16_t)json_object_size(members)}, 2);
    memcpy(end + 16, &(uint32_t){(uint32_t)file.length}, 4);
    fr_put_bytes(&file, directory.data, directory.length);
    fr_put_bytes(&file, end, sizeof end);
    return (fr_bytes){(const uint8_t *)file.data, file.length};
}

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    const json_t *members = fr_json_parse(arena, input, NULL);
    return compile_model(arena, members ? archive_of(arena, members) : input, fr_import_torch, err);
}

/* ---- Mutation: one value changes. */

static json_t *changed_string(const json_t *string) {
    char text[512] = {0};
    size_t size = strlen(strncpy(text, json_string_value(string), sizeof text - 1));
    return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, size, sizeof text));
}

/* Trades the value for one that an earlier input had under this key. */
static json_t *traded(const char *key, json_t *value) {
    static json_t *kept;
    if (!kept) kept = json_object();
    json_t *earlier = json_incref(json_object_get(kept, key));
    json_object_set(kept, key, value);
    return earlier;
}

static json_t *changed(unsigned *random, const char *key, json_t *value);

static void change_array(unsigned *random, json_t *array) {
    size_t at = below(random, json_array_size(array)), choice = below(random, 12);
    if (choice == 0) json_array_remove(array, at);
    if (choice == 1) json_array_insert(array, at, json_array_get(array, at));
    json_t *element = choice > 1 ? changed(random, "", json_array_get(array, at)) : NULL;
    if (element) json_array_set_new(array, at, element);
}

/* Most of a file's small values say little, so the way down leans to where the nodes are. */
static void change_object(unsigned *random, json_t *object) {
    static const char *const likely[] = {
        "/models/model.json", "graph_module", "graph", "nodes", "inputs", "arg"};
    void *entry = json_object_iter(object);
    for (size_t skip = below(random, json_object_size(object)); skip > 0; skip--)
        entry = json_object_iter_next(object, entry);
    for (int i = 0; i < FR_COUNT(likely); i++)
        if (json_object_get(object, likely[i]) && below(random, 5)) {
            entry = json_object_iter_at(object, likely[i]);
            break;
        }
    json_t *value = changed(random, json_object_iter_key(entry), json_object_iter_value(entry));
    if (value) json_object_iter_set_new(object, entry, value);
}

/* A new value; or NULL, if this one stays or was changed in place. */
static json_t *changed(unsigned *random, const char *key, json_t *value) {
    if (*key && below(random, json_is_string(value) ? 2 : 16) == 0) return traded(key, value);
    if (json_is_integer(value)) return json_integer(awkward_number(random));
    if (json_is_real(value)) return json_real((double)awkward_number(random) / 4);
    if (json_is_boolean(value)) return json_boolean(json_is_false(value));
    if (json_is_string(value)) return changed_string(value);
    if (json_array_size(value)) change_array(random, value);
    if (json_object_size(value)) change_object(random, value);
    return NULL;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    json_t *members = json_loadb((const char *)data, size, 0, NULL);
    if (!members) return LLVMFuzzerMutate(data, size, room);
    changed(&seed, "", members);
    size_t length = json_dumpb(members, (char *)data, room, JSON_COMPACT);
    json_decref(members);
    return length < room ? length : room;
}
