#include "runtime/os/region.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/abi.h"

/* A region of LARGE bytes or more is mapped in huge pages: kernels stride through more memory than
 * the TLB covers with small pages, and an outgrown mapping goes straight back to the OS. */
enum { HUGE_PAGE = 2 << 20, LARGE = 512 << 10 };

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static fr_region map_huge(size_t bytes) {
    size_t size = round_up(bytes, HUGE_PAGE);
    char *start =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return (fr_region){0};
    size_t before = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (before) munmap(start, before);
    munmap(start + before + size, HUGE_PAGE - before);
    madvise(start + before, size, MADV_HUGEPAGE);
    return (fr_region){start + before, size};
}

static fr_region allocate(size_t bytes) {
    size_t size = round_up(bytes ? bytes : 1, FR_ALIGNMENT);
    if (size >= LARGE) return map_huge(size);
    char *data = aligned_alloc(FR_ALIGNMENT, size);
    return (fr_region){data, data ? size : 0};
}

bool fr_region_grow(fr_region *region, size_t bytes, size_t keep) {
    if (bytes > PTRDIFF_MAX / 2) return false;
    if (keep > region->capacity) keep = region->capacity;
    size_t charged = region->charged;
    if (keep == 0) fr_region_free(region);
    /* Grow geometrically, so that a loop that appends does not copy at every iteration. */
    if (bytes < 2 * region->capacity) bytes = 2 * region->capacity;
    fr_region grown = allocate(bytes);
    if (!grown.data) return false;
    if (keep) memcpy(grown.data, region->data, keep);
    fr_region_free(region);
    *region = grown;
    region->charged = charged;
    return true;
}

void fr_region_free(fr_region *region) {
    if (region->capacity >= LARGE)
        munmap(region->data, region->capacity);
    else
        free(region->data);
    *region = (fr_region){0};
}

/* Reading a page past the end of a truncated file raises SIGBUS, but a system call that reads it
 * just fails. This one compares a word with 0, and then wakes nobody. */
bool fr_mapping_is_whole(const void *mapping, size_t size) {
    const char *word = (const char *)mapping + (size - 1) / sizeof(int32_t) * sizeof(int32_t);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, word, 0) == 0 ||
           errno != EFAULT;
}
