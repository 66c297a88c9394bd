#include "base/tempfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/text.h"
#include "runtime/os/clock.h"

/* The prefix of temporary names. It identifies the host, because other hosts that share the folder
 * may not see our locks, and so must not sweep our files. */
static const char *prefix(fr_arena *arena) {
    struct utsname host = {0};
    uname(&host);
    return fr_format(arena, ".ferrule-%.8s-",
                     fr_digest_of(host.nodename, strlen(host.nodename)).text);
}

char *fr_temporary_name(fr_arena *arena, const char *folder) {
    return fr_format(arena, "%s/%s%d-%" PRIx64, folder, prefix(arena), (int)gettid(),
                     (uint64_t)fr_nanoseconds());
}

void fr_remove_temporary(const char *path) {
    if (unlink(path) == 0) return;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder) closedir(folder);
    rmdir(path);
}

static void remove_if_abandoned(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0) return;
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_uid == geteuid() && flock(fd, LOCK_SH | LOCK_NB) == 0)
        fr_remove_temporary(path);
    close(fd);
}

static void close_listing(void *listing) { closedir(listing); }

void fr_sweep_temporaries(fr_arena *arena, const char *folder) {
    fr_arena *scratch = fr_arena_child(arena);
    const char *start = prefix(scratch);
    DIR *listing = opendir(folder);
    if (listing) fr_arena_defer(scratch, close_listing, listing);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strncmp(entry->d_name, start, strlen(start)) == 0)
            remove_if_abandoned(fr_format(scratch, "%s/%s", folder, entry->d_name));
    fr_arena_release(scratch);
}

int fr_make_temporary(fr_arena *arena, const char *folder, mode_t mode, char **path) {
    fr_sweep_temporaries(arena, folder);
    for (;;) { /* retries if another process sweeps the file away before it is locked */
        *path = fr_temporary_name(arena, folder);
        if (S_ISDIR(mode) && mkdir(*path, mode & ACCESSPERMS) != 0) return -1;
        int fd =
            open(*path, O_CLOEXEC | (S_ISDIR(mode) ? O_RDONLY : O_CREAT | O_EXCL | O_RDWR), mode);
        if (fd < 0 && S_ISDIR(mode) && errno == ENOENT) continue;
        if (fd < 0) return -1;
        if (flock(fd, LOCK_EX) != 0 || access(*path, F_OK) == 0) return fd;
        close(fd);
    }
}
