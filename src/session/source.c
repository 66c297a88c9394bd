#include "session/source.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Paths are kept absolute, so that external data is still found if the working folder changes. */
static const char *absolute(fr_arena *arena, const char *path) {
    char folder[PATH_MAX];
    if (path[0] == '/' || !getcwd(folder, sizeof folder)) return fr_format(arena, "%s", path);
    return fr_format(arena, "%s/%s", folder, path);
}

static fr_stamp stamp_of(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0) return (fr_stamp){path, -1};
    return (fr_stamp){path, info.st_size, info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec};
}

void fr_source_stamp(fr_arena *arena, fr_source *source, const fr_import *report) {
    FR_EACH (path, report->files) FR_PUSH(arena, source->data, stamp_of(*path));
}

fr_status fr_source_copy(fr_arena *arena, const fr_source *source, fr_source *copy, fr_error *err) {
    const fr_request *request = &source->request;
    *copy = *source;
    FR_TRY(fr_read_options(arena, &request->options, &copy->request.options, err));
    fr_bytes *prebuilt = copy->request.prebuilt.at =
        FR_NEW(arena, fr_bytes, request->prebuilt.count);
    FR_EACH (given, request->prebuilt)
        *prebuilt++ = (fr_bytes){fr_copy(arena, given->data, given->size), given->size};
    copy->request.winners = (fr_records){0};
    FR_EACH (winner, request->winners)
        FR_PUSH(arena, copy->request.winners, fr_copy_record(arena, winner));
    fr_stamp *stamp = copy->data.at = FR_NEW(arena, fr_stamp, source->data.count);
    FR_EACH (given, source->data)
        *stamp++ = (fr_stamp){absolute(arena, given->path), given->size, given->modified};
    if (request->path) copy->request.path = absolute(arena, request->path);
    if (source->fd < 0) {
        copy->request.model.data = fr_copy(arena, request->model.data, request->model.size);
        return FR_OK;
    }
    copy->request.model = (fr_bytes){0};
    int *slot = fr_descriptor_slot(arena);
    copy->fd = *slot = fcntl(source->fd, F_DUPFD_CLOEXEC, 0);
    if (copy->fd >= 0) return FR_OK;
    return fr_fail(err, FR_E_IO, "cannot keep \"%s\" open: %s", request->path, strerror(errno));
}

static fr_status has_changed(const char *path, fr_error *err) {
    return fr_fail(err, FR_E_IO, "these inputs need \"%s\" to be read again, but it has changed",
                   path);
}

fr_status fr_source_read(fr_arena *arena, const fr_source *source, fr_request *request,
                         fr_error *err) {
    *request = source->request;
    FR_EACH (then, source->data) {
        fr_stamp now = stamp_of(then->path);
        if (now.size != then->size || now.modified != then->modified)
            return has_changed(then->path, err);
    }
    if (source->fd < 0) return FR_OK;
    FR_TRY(fr_map_descriptor(arena, source->fd, request->path, &request->model, err));
    fr_digest now = fr_digest_of(request->model.data, request->model.size);
    return strcmp(now.text, request->digest.text) == 0 ? FR_OK : has_changed(request->path, err);
}
