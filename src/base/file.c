#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *mapping) {
    const fr_bytes *bytes = mapping;
    munmap((void *)bytes->data, bytes->size);
}

/* Returns NULL, or why not. */
static const char *map_descriptor(int fd, fr_bytes *bytes) {
    struct stat info;
    if (fstat(fd, &info) != 0) return strerror(errno);
    if (!S_ISREG(info.st_mode)) return "not a regular file";
    *bytes = (fr_bytes){(const uint8_t *)"", (size_t)info.st_size};
    if (bytes->size == 0) return NULL;
    bytes->data = mmap(NULL, bytes->size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes->data == MAP_FAILED ? strerror(errno) : NULL;
}

static void close_slot(void *slot) {
    if (*(int *)slot >= 0) close(*(int *)slot);
}

int *fr_descriptor_slot(fr_arena *arena) {
    int *slot = FR_NEW(arena, int, 1);
    *slot = -1;
    fr_arena_defer(arena, close_slot, slot);
    return slot;
}

static fr_status cannot_read(const char *path, const char *fault, fr_error *err) {
    return fr_fail(err, FR_E_IO, "cannot read \"%s\": %s", path, fault);
}

fr_status fr_open_file(fr_arena *arena, const char *path, int *fd, fr_error *err) {
    int *slot = fr_descriptor_slot(arena);
    *fd = *slot = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    return *fd < 0 ? cannot_read(path, strerror(errno), err) : FR_OK;
}

fr_status fr_map_descriptor(fr_arena *arena, int fd, const char *path, fr_bytes *bytes,
                            fr_error *err) {
    fr_bytes *mapping = FR_NEW(arena, fr_bytes, 1);
    const char *fault = map_descriptor(fd, mapping);
    if (fault) return cannot_read(path, fault, err);
    if (mapping->size) fr_arena_defer(arena, unmap, mapping);
    *bytes = *mapping;
    return FR_OK;
}

fr_status fr_map_file(fr_arena *arena, const char *path, fr_bytes *bytes, fr_error *err) {
    fr_arena *opened = fr_arena_child(arena);
    int fd;
    fr_status status = fr_open_file(opened, path, &fd, err);
    if (status == FR_OK) status = fr_map_descriptor(arena, fd, path, bytes, err);
    fr_arena_release(opened);
    return status;
}

bool fr_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}
