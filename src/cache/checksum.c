#include "cache/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/integer.h"

typedef struct trailer {
    uint64_t inode;
    int64_t modified; /* in seconds since 1970 */
    XXH128_canonical_t checksum;
} trailer;

enum { STAMP_SIZE = offsetof(trailer, checksum) };

/* Reading an entry up to this size takes about a millisecond, so it is checked on every use. */
enum { ALWAYS_READ = 4 << 20 };

/* Of the first `size` bytes. They are read in pieces that fit in the CPU's cache, since a mapping
 * would add the whole file to the process's resident memory. */
static bool checksum_of(fr_arena *arena, int fd, int64_t size, XXH128_canonical_t *sum) {
    enum { PIECE = 128 << 10 };
    char *piece = fr_alloc_raw(arena, PIECE, 1);
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    for (int64_t done = 0, count; done < size; done += count) {
        count = pread(fd, piece, (size_t)fr_min_int(PIECE, size - done), done);
        if (count <= 0) return false;
        XXH3_128bits_update(&state, piece, (size_t)count);
    }
    XXH128_canonicalFromHash(sum, XXH3_128bits_digest(&state));
    return true;
}

static int write_at(int fd, const void *bytes, size_t size, int64_t offset) {
    ssize_t written = pwrite(fd, bytes, size, offset);
    return written == (ssize_t)size ? 0 : written < 0 ? errno : ENOSPC;
}

/* Writing the trailer changes the file's time, so the time is set afterwards to the one recorded.
 * That is a second in the past, so that no later write can get the same. */
int fr_finish_entry(fr_arena *arena, int fd) {
    struct stat info;
    if (fstat(fd, &info) != 0) return errno;
    trailer t = {info.st_ino, info.st_mtim.tv_sec - 1};
    int fault = write_at(fd, &t, STAMP_SIZE, info.st_size);
    if (!fault && !checksum_of(arena, fd, info.st_size + STAMP_SIZE, &t.checksum)) fault = EIO;
    if (!fault) fault = write_at(fd, &t, sizeof t, info.st_size);
    if (fault) return fault;
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = t.modified}});
    return fsync(fd) == 0 ? 0 : errno;
}

bool fr_entry_is_intact(fr_arena *arena, int fd) {
    struct stat info;
    trailer t;
    if (fstat(fd, &info) != 0 || info.st_size < (off_t)sizeof t ||
        pread(fd, &t, sizeof t, info.st_size - (off_t)sizeof t) != sizeof t)
        return false;
    bool is_untouched = t.inode == info.st_ino && t.modified == info.st_mtim.tv_sec;
    if (is_untouched && info.st_size > ALWAYS_READ) return true;
    XXH128_canonical_t sum;
    return checksum_of(arena, fd, info.st_size - (off_t)sizeof sum, &sum) &&
           memcmp(&sum, &t.checksum, sizeof sum) == 0;
}
