#include "cache/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/integer.h"

/* Read in pieces that stay in the cache; a mapping would add the whole file to our memory. */
static bool sum_start(fr_arena *arena, int fd, int64_t size, XXH128_canonical_t *sum) {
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

/* UTIME_OMIT, which no file has, if boots cannot be told apart. Never 0, which coarse clocks give.
 */
static long mark_for(const struct stat *info) {
    char boot[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return UTIME_OMIT;
    ssize_t length = read(fd, boot, sizeof boot);
    close(fd);
    if (length <= 0) return UTIME_OMIT;
    uint64_t file = XXH64(&info->st_ino, sizeof info->st_ino, (uint64_t)info->st_size);
    return 1 + (long)(XXH64(boot, (size_t)length, file) % 999999999);
}

static void set_mark(int fd, const struct stat *info) {
    futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {info->st_mtim.tv_sec, mark_for(info)}});
}

int fr_append_checksum(fr_arena *arena, int fd) {
    struct stat info;
    XXH128_canonical_t sum;
    if (fstat(fd, &info) != 0 || !sum_start(arena, fd, info.st_size, &sum)) return EIO;
    ssize_t written = pwrite(fd, &sum, FR_CHECKSUM_SIZE, info.st_size);
    if (written != FR_CHECKSUM_SIZE) return written < 0 ? errno : ENOSPC;
    info.st_size += FR_CHECKSUM_SIZE;
    set_mark(fd, &info);
    return 0;
}

bool fr_checksum_matches(fr_arena *arena, int fd) {
    struct stat info;
    if (fstat(fd, &info) != 0 || info.st_size < FR_CHECKSUM_SIZE) return false;
    bool is_large = info.st_size > FR_ALWAYS_TESTED;
    if (is_large && info.st_mtim.tv_nsec == mark_for(&info)) return true;
    int64_t end = info.st_size - FR_CHECKSUM_SIZE;
    XXH128_canonical_t kept, sum;
    if (pread(fd, &kept, FR_CHECKSUM_SIZE, end) != FR_CHECKSUM_SIZE ||
        !sum_start(arena, fd, end, &sum) || memcmp(&kept, &sum, FR_CHECKSUM_SIZE) != 0)
        return false;
    if (is_large) set_mark(fd, &info);
    return true;
}
