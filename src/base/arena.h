/* Arenas own all of the compiler's memory.
 *
 * Allocation never returns NULL. When memory runs out, control goes straight back to the
 * fr_with_arena call that made the root, which frees everything and returns FR_E_MEMORY. So any
 * other resource held across an allocation must be handed to fr_arena_defer. */
#ifndef FR_BASE_ARENA_H
#define FR_BASE_ARENA_H

#include <stdbool.h>

#include "runtime/error.h"

typedef struct fr_arena fr_arena;

typedef fr_status (*fr_arena_body)(fr_arena *arena, void *context, fr_error *err);

/* Runs `body` with a new root arena, and frees it afterwards. */
fr_status fr_with_arena(fr_arena_body body, void *context, fr_error *err);

/* An arena that is freed with its parent, or earlier by fr_arena_release. */
fr_arena *fr_arena_child(fr_arena *parent);
void fr_arena_release(fr_arena *child);

/* Lets a child outlive its root, until fr_arena_release. Nothing more may be allocated in it. */
void fr_arena_detach(fr_arena *child);

/* Calls `cleanup` when the arena is freed, latest first; or at once, if memory runs out here. */
void fr_arena_defer(fr_arena *arena, void (*cleanup)(void *), void *resource);

/* Limits the memory of one library call, which has one root arena. Unless `bytes` is 0, the root
 * and its descendants together may grow by that much; a request for more ends the call as if memory
 * had run out, but with FR_E_LIMIT. */
void fr_arena_limit(fr_arena *arena, int64_t bytes);

/* Cancellation: long-running work calls fr_arena_poll, which gives FR_E_CANCELLED once the `go_on`
 * callback returns false. */
void fr_arena_watch(fr_arena *arena, bool (*go_on)(void *user), void *user);
fr_status fr_arena_poll(const fr_arena *arena, fr_error *err);

/* Jumps back to fr_with_arena, which fails as it does when memory runs out. */
_Noreturn void fr_arena_give_up(fr_arena *arena);

/* For tests: lets the next `count` calls of malloc succeed, and makes the one after them fail. A
 * negative count turns this off. */
void fr_arena_fail_after(fr_arena *arena, long count);

/* Zeroed memory for `count` items, aligned for any type. */
void *fr_alloc(fr_arena *arena, size_t count, size_t size);
#define FR_NEW(arena, type, count) ((type *)fr_alloc(arena, (size_t)(count), sizeof(type)))

/* The same, not zeroed: for tensors. */
void *fr_alloc_raw(fr_arena *arena, size_t count, size_t size);

void *fr_copy(fr_arena *arena, const void *bytes, size_t size);
char *fr_copy_string(fr_arena *arena, const char *text, size_t length);

/* A growable array. Zeroed, it is empty. */
#define FR_LIST(type)                                                                              \
    struct {                                                                                       \
        type *at; /* NOLINT(bugprone-macro-parentheses): a type */                                 \
        int count, capacity;                                                                       \
    }

#define FR_PUSH(arena, list, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(list).at) fr_pushed = (__VA_ARGS__);                                          \
        (list).at = fr_make_room(arena, (list).at, (list).count, &(list).capacity,                 \
                                 sizeof(__typeof__(fr_pushed)));                                   \
        (list).at[(list).count++] = fr_pushed;                                                     \
    } while (0)

/* Sets `item` to point at each element in turn. The list must not grow meanwhile. */
#define FR_EACH(item, list)                                                                        \
    for (__typeof__((list).at + 0)(item) = (list).at; (item) && (item) < (list).at + (list).count; \
         (item)++)

#define FR_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void *fr_make_room(fr_arena *arena, void *items, int count, int *capacity, size_t size);

#endif
