#include "base/arena.h"

#include <limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier): gcc lacks it */
#endif

enum { FIRST_CHUNK = 1024, LARGEST_CHUNK = 256 * 1024 };

typedef struct chunk {
    struct chunk *next;
    max_align_t data[];
} chunk;

typedef struct deferred {
    struct deferred *next;
    void (*cleanup)(void *);
    void *resource;
} deferred;

/* State shared by a root arena and all its descendants. */
typedef struct arena_tree {
    jmp_buf out_of_memory;
    long requests_left;
    int64_t bytes;           /* the total size of the live chunks */
    int64_t baseline, limit; /* `bytes` when the limit was set; the growth allowed, or 0 */
    bool past_limit;
    bool (*go_on)(void *user);
    void *user;
} arena_tree;

struct fr_arena {
    arena_tree *tree; /* NULL once detached */
    fr_arena *children, *next,
        **link; /* `link` is the pointer to this arena in its parent's list */
    chunk *chunks;
    deferred *cleanups;
    char *free;
    size_t left, chunk_size;
    int64_t bytes;
};

void fr_arena_give_up(fr_arena *arena) { longjmp(arena->tree->out_of_memory, 1); }

static void *try_system_alloc(arena_tree *f, size_t size) {
    if (f->requests_left >= 0 && f->requests_left-- == 0) return NULL;
    return malloc(size);
}

static void *system_alloc(arena_tree *f, size_t size) {
    void *memory = try_system_alloc(f, size);
    if (!memory) longjmp(f->out_of_memory, 1);
    return memory;
}

static char *add_chunk(fr_arena *arena, size_t size) {
    arena_tree *f = arena->tree;
    f->bytes += (int64_t)size;
    arena->bytes += (int64_t)size;
    f->past_limit = f->limit && f->bytes - f->baseline > f->limit;
    if (f->past_limit) fr_arena_give_up(arena);
    chunk *c = system_alloc(f, sizeof(chunk) + size);
    c->next = arena->chunks;
    arena->chunks = c;
    return (char *)c->data;
}

static void clear(fr_arena *arena) {
    for (fr_arena *child = arena->children, *next; child; child = next) {
        next = child->next;
        clear(child);
        free(child);
    }
    for (deferred *d = arena->cleanups, *next; d; d = next) {
        next = d->next;
        d->cleanup(d->resource);
        free(d);
    }
    for (chunk *c = arena->chunks, *next; c; c = next) {
        next = c->next;
        free(c);
    }
    if (arena->tree) arena->tree->bytes -= arena->bytes;
}

static fr_status explain_jump(const arena_tree *f, fr_error *err) {
    if (!f->past_limit) return fr_fail(err, FR_E_MEMORY, "out of memory");
    return fr_fail_memory_limit(err, f->bytes - f->baseline, f->limit);
}

/* Not inlined, because the caller's locals would be indeterminate after the longjmp. */
static __attribute__((noinline)) fr_status run_guarded(fr_arena *root, fr_arena_body body,
                                                       void *context, fr_error *err) {
    if (setjmp(root->tree->out_of_memory)) return explain_jump(root->tree, err);
    return body(root, context, err);
}

fr_status fr_with_arena(fr_arena_body body, void *context, fr_error *err) {
    arena_tree f = {.requests_left = -1};
    fr_arena root = {.tree = &f, .chunk_size = FIRST_CHUNK};
    fr_status status = run_guarded(&root, body, context, err);
    clear(&root);
    return status;
}

fr_arena *fr_arena_child(fr_arena *parent) {
    fr_arena *child = system_alloc(parent->tree, sizeof *child);
    *child = (fr_arena){.tree = parent->tree,
                        .next = parent->children,
                        .link = &parent->children,
                        .chunk_size = FIRST_CHUNK};
    if (child->next) child->next->link = &child->next;
    parent->children = child;
    return child;
}

static void leave_parent(fr_arena *child) {
    if (!child->link) return;
    *child->link = child->next;
    if (child->next) child->next->link = child->link;
    child->link = NULL;
}

static void leave_tree(fr_arena *arena) {
    for (fr_arena *child = arena->children; child; child = child->next) leave_tree(child);
    if (arena->tree) arena->tree->bytes -= arena->bytes;
    arena->tree = NULL;
}

void fr_arena_detach(fr_arena *child) {
    leave_parent(child);
    leave_tree(child);
}

void fr_arena_release(fr_arena *child) {
    leave_parent(child);
    clear(child);
    free(child);
}

void fr_arena_defer(fr_arena *arena, void (*cleanup)(void *), void *resource) {
    deferred *d = try_system_alloc(arena->tree, sizeof *d);
    if (!d) {
        cleanup(resource);
        fr_arena_give_up(arena);
    }
    *d = (deferred){arena->cleanups, cleanup, resource};
    arena->cleanups = d;
}

void fr_arena_limit(fr_arena *arena, int64_t bytes) {
    arena->tree->baseline = arena->tree->bytes;
    arena->tree->limit = bytes;
}

void fr_arena_watch(fr_arena *arena, bool (*go_on)(void *user), void *user) {
    arena->tree->go_on = go_on;
    arena->tree->user = user;
}

fr_status fr_arena_poll(const fr_arena *arena, fr_error *err) {
    const arena_tree *f = arena->tree;
    if (!f->go_on || f->go_on(f->user)) return FR_OK;
    return fr_fail_cancelled(err);
}

void fr_arena_fail_after(fr_arena *arena, long count) { arena->tree->requests_left = count; }

static bool wants_own_chunk(const fr_arena *arena, size_t bytes) {
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
    return true; /* so that the sanitizer sees where each allocation ends */
#else
    return bytes == 0 ? !arena->free : bytes > arena->chunk_size / 4;
#endif
}

void *fr_alloc_raw(fr_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        fr_arena_give_up(arena);
    if (wants_own_chunk(arena, bytes)) return add_chunk(arena, bytes);
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > arena->left) {
        arena->free = add_chunk(arena, arena->chunk_size);
        arena->left = arena->chunk_size;
        if (arena->chunk_size < LARGEST_CHUNK) arena->chunk_size *= 2;
    }
    arena->free += bytes;
    arena->left -= bytes;
    return arena->free - bytes;
}

void *fr_alloc(fr_arena *arena, size_t count, size_t size) {
    void *memory = fr_alloc_raw(arena, count, size);
    return memset(memory, 0, count * size);
}

void *fr_copy(fr_arena *arena, const void *bytes, size_t size) {
    void *copy = fr_alloc_raw(arena, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *fr_copy_string(fr_arena *arena, const char *text, size_t length) {
    char *copy = fr_alloc_raw(arena, length + 1, 1);
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

void *fr_make_room(fr_arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) fr_arena_give_up(arena);
    int grown = count < 2 ? 4 : 2 * count;
    void *moved = fr_alloc_raw(arena, (size_t)grown, size);
    if (count) memcpy(moved, items, (size_t)count * size);
    *capacity = grown;
    return moved;
}
