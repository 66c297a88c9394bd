#include "runtime/os/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/os/forks.h"

typedef struct fd_path {
    char text[sizeof "/proc/self/fd/./2147483647" + 2 * 64];
} fd_path;

/* dlopen identifies a library by its path, and the next memfd is likely to get this one's number.
 * So the path also spells out the inode number, which is unique while the code is mapped, in binary
 * digits that do not change where it leads: "./" for 1, and "/" for 0. */
static fd_path unique_path(int fd, uint64_t inode) {
    fd_path path;
    char *end = stpcpy(path.text, "/proc/self/fd/./");
    for (; inode; inode >>= 1) end = stpcpy(end, inode & 1 ? "./" : "/");
    (void)snprintf(end, (size_t)(path.text + sizeof path.text - end), "%d", fd);
    return path;
}

static fr_status load_through(int fd, const void *bytes, size_t size, void **library,
                              fr_error *err) {
    struct stat info;
    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size || fstat(fd, &info) != 0)
        return fr_fail(err, FR_E_IO, "cannot put the code in memory: %s", strerror(errno));
    fr_hold_forks();
    *library = dlopen(unique_path(fd, info.st_ino).text, RTLD_NOW | RTLD_LOCAL);
    fr_allow_forks();
    return *library ? FR_OK : fr_fail(err, FR_E_TARGET, "cannot load the code: %s", dlerror());
}

fr_status fr_library_open(const void *bytes, size_t size, void **library, fr_error *err) {
    int fd = memfd_create("ferrule", MFD_CLOEXEC);
    fr_status status = load_through(fd, bytes, size, library, err);
    if (fd >= 0) close(fd);
    return status;
}

void fr_library_close(void *library) {
    if (!library) return;
    fr_hold_forks();
    dlclose(library);
    fr_allow_forks();
}
