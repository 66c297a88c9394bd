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

static void close_slot(void *slot) {
    if (*(int *)slot >= 0) close(*(int *)slot);
}

int *fr_descriptor_slot(fr_arena *arena) {
    int *slot = FR_NEW(arena, int, 1);
    *slot = -1;
    fr_arena_defer(arena, close_slot, slot);
    return slot;
}

static fr_status cannot_read(const char *path, fr_error *err) {
    return fr_fail(err, errno == ENOMEM ? FR_E_MEMORY : FR_E_IO, "cannot read \"%s\": %s", path,
                   strerror(errno));
}

fr_status fr_open_file(fr_arena *arena, const char *path, int *fd, fr_error *err) {
    int *slot = fr_descriptor_slot(arena);
    *fd = *slot = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    return *fd < 0 ? cannot_read(path, err) : FR_OK;
}

fr_status fr_map_descriptor(fr_arena *arena, int fd, const char *path, fr_bytes *bytes,
                            fr_error *err) {
    struct stat info;
    if (fstat(fd, &info) != 0) return cannot_read(path, err);
    if (!S_ISREG(info.st_mode))
        return fr_fail(err, FR_E_IO, "cannot read \"%s\": not a regular file", path);
    fr_bytes *mapping = FR_NEW(arena, fr_bytes, 1);
    *mapping = (fr_bytes){(const uint8_t *)"", (size_t)info.st_size};
    if (mapping->size) {
        mapping->data = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (mapping->data == MAP_FAILED) return cannot_read(path, err);
        fr_arena_defer(arena, unmap, mapping);
    }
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
