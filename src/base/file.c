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

fr_status fr_map_file(fr_arena *arena, const char *path, fr_bytes *bytes, fr_error *err) {
    fr_bytes *mapping = FR_NEW(arena, fr_bytes, 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    const char *fault = fd < 0 ? strerror(errno) : map_descriptor(fd, mapping);
    if (fd >= 0) close(fd);
    if (fault) return fr_fail(err, FR_E_IO, "cannot read \"%s\": %s", path, fault);
    if (mapping->size) fr_arena_defer(arena, unmap, mapping);
    *bytes = *mapping;
    return FR_OK;
}
