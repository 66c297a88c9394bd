/* jansson must not run out of memory in the middle of a token: its lexer then drops a character,
 * and goes on to give a wrong value, abort, or read past its buffer. Its allocator can be replaced
 * only for the whole process, which is the host program's business and not ours. So we make sure,
 * just before parsing, that the most memory that the text can need is there to be had.
 *
 * That holds under a limit on the process's memory. It does not hold if another thread takes the
 * last of the memory during the parse. */
#include "base/json.h"

/* An upper bound on the bytes that jansson allocates, with malloc's overhead. Each value follows a
 * bracket, comma or colon; a character is copied into the lexer's buffer, which doubles, and from
 * there into a string and a key. */
static size_t memory_bound(fr_bytes text) {
    enum { HEAP_STEP = 256 << 10, PER_OBJECT = 256, PER_VALUE = 128, PER_CHARACTER = 6 };
    size_t bytes = HEAP_STEP + PER_CHARACTER * text.size;
    for (const uint8_t *c = text.data; c < text.data + text.size; c++)
        bytes += *c == '{' ? PER_OBJECT : *c == '[' || *c == ',' || *c == ':' ? PER_VALUE : 0;
    return bytes;
}

static void free_document(void *document) { json_decref(document); }

const json_t *fr_json_load(fr_arena *arena, fr_bytes text, size_t flags, json_error_t *error) {
    fr_arena *trial = fr_arena_child(arena);
    fr_alloc_raw(trial, memory_bound(text), 1); /* never touched, so it costs no pages */
    fr_arena_release(trial);

    json_error_t unwanted;
    if (!error) error = &unwanted;
    json_t *document = json_loadb((const char *)text.data, text.size, flags, error);
    if (!document && !*error->text) fr_arena_give_up(arena); /* a failed allocation has no text */
    fr_arena_defer(arena, free_document, document);
    return document;
}
