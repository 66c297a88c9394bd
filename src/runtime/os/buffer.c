#include "runtime/os/buffer.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/abi.h"

/* From LARGE up, a buffer has huge pages of its own: kernels stride through more memory than the
 * TLB covers with small ones, and what is outgrown goes straight back to the system. */
enum { HUGE_PAGE = 2 << 20, LARGE = 512 << 10 };

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static fr_buffer map_huge(size_t bytes) {
    size_t size = round_up(bytes, HUGE_PAGE);
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return (fr_buffer){0};
    size_t before = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (before) munmap(start, before);
    munmap(start + before + size, HUGE_PAGE - before);
    madvise(start + before, size, MADV_HUGEPAGE);
    return (fr_buffer){start + before, size};
}

static fr_buffer allocate(size_t bytes) {
    size_t size = round_up(bytes ? bytes : 1, FR_ALIGNMENT);
    if (size >= LARGE) return map_huge(size);
    char *data = aligned_alloc(FR_ALIGNMENT, size);
    return (fr_buffer){data, data ? size : 0};
}

bool fr_buffer_grow(fr_buffer *buffer, size_t bytes, size_t keep) {
    if (bytes > PTRDIFF_MAX / 2) return false;
    if (keep > buffer->capacity) keep = buffer->capacity;
    size_t charged = buffer->charged;
    if (keep == 0) fr_buffer_free(buffer);
    /* A loop that appends must not copy all that it has at each turn. */
    if (bytes < 2 * buffer->capacity) bytes = 2 * buffer->capacity;
    fr_buffer grown = allocate(bytes);
    if (!grown.data) return false;
    if (keep) memcpy(grown.data, buffer->data, keep);
    fr_buffer_free(buffer);
    *buffer = grown;
    buffer->charged = charged;
    return true;
}

void fr_buffer_free(fr_buffer *buffer) {
    if (buffer->capacity >= LARGE)
        munmap(buffer->data, buffer->capacity);
    else
        free(buffer->data);
    *buffer = (fr_buffer){0};
}
