/* jansson's lexer drops a character when it cannot grow its buffer, and then gives a wrong value,
 * aborts or reads past the end. So it must never see an allocation fail: while it parses for us,
 * its memory comes from an arena. Any other use of it in the process is passed on as before. */
#include "base/json.h"

#include <pthread.h>

static _Thread_local fr_arena *parsing;
static json_malloc_t usual_malloc;
static json_free_t usual_free;

static void *allocate(size_t size) {
    return parsing ? fr_alloc_raw(parsing, size, 1) : usual_malloc(size);
}

static void deallocate(void *memory) {
    if (!parsing) usual_free(memory);
}

static void take_over_allocation(void) {
    json_get_alloc_funcs(&usual_malloc, &usual_free);
    json_set_alloc_funcs(allocate, deallocate);
}

typedef struct load {
    fr_bytes text;
    size_t flags;
    json_error_t *error;
    json_t *document;
} load;

static fr_status parse(fr_arena *root, void *context, fr_error *err) {
    load *l = context;
    parsing = fr_arena_child(root);
    l->document = json_loadb((const char *)l->text.data, l->text.size, l->flags, l->error);
    fr_arena_detach(parsing);
    return FR_OK;
}

static void release(void *arena) { fr_arena_release(arena); }
static void free_document(void *document) { json_decref(document); }

const json_t *fr_json_load(fr_arena *arena, fr_bytes text, size_t flags, json_error_t *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, take_over_allocation);
    load l = {text, flags, error};
    fr_status status = fr_with_arena(parse, &l, NULL);
    fr_arena *memory = parsing;
    parsing = NULL;
    if (status != FR_OK) fr_arena_give_up(arena);

    json_malloc_t in_use; /* the program may since have set functions of its own */
    json_get_alloc_funcs(&in_use, NULL);
    if (in_use == allocate) {
        fr_arena_defer(arena, release, memory);
    } else {
        release(memory);
        fr_arena_defer(arena, free_document, l.document);
    }
    return l.document;
}
