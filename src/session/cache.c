#include "session/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/artifact.h"
#include "driver/toolchain.h"
#include "runtime/model.h"

static const int64_t size_limit = (int64_t)8 << 30;
static const char extension[] = ".frl";

/* ---- Keys. */

/* With its length, so that no two lists of parts run together into the same bytes. */
static void add_bytes(fr_text *key, const void *bytes, size_t size) {
    fr_printf(key, "%zu:", size);
    fr_put_bytes(key, bytes, size);
}

static void add_text(fr_text *key, const char *text) { add_bytes(key, text, strlen(text)); }

static fr_status add_targets(fr_text *key, const fr_request *request, fr_error *err) {
    for (int i = 0; i < request->options.target_count; i++) {
        fr_target target;
        fr_toolchain toolchain;
        FR_TRY(fr_request_target(key->arena, request, i, &target, err));
        FR_TRY(fr_find_toolchain(key->arena, &target, &toolchain, err));
        fr_printf(key, "target %d %d %d ", target.lanes, target.registers, target.winograd);
        add_text(key, target.name);
        add_text(key, target.features);
        add_text(key, target.flags);
        add_text(key, toolchain.identity);
    }
    return FR_OK;
}

static void add_pins(fr_text *key, const fr_options *options) {
    for (int i = 0; i < options->pin_count; i++) {
        const fr_array *pin = &options->pins[i];
        fr_printf(key, "pin %d ", pin->data ? (int)pin->dtype : 0);
        add_text(key, pin->name);
        add_bytes(key, pin->shape, (size_t)pin->rank * sizeof *pin->shape);
        if (pin->data) add_text(key, fr_digest_of(pin->data, (size_t)fr_array_bytes(pin)).text);
    }
}

static fr_status add_files(fr_text *key, const fr_import *report, fr_error *err) {
    FR_EACH (path, report->files) {
        fr_arena *mapping = fr_arena_child(key->arena);
        fr_bytes bytes;
        FR_TRY(fr_map_file(mapping, *path, &bytes, err));
        fr_printf(key, "file %s ", fr_digest_of(bytes.data, bytes.size).text);
        fr_arena_release(mapping);
    }
    return FR_OK;
}

static fr_status make_key(fr_arena *arena, const fr_request *request, const fr_import *report,
                          fr_digest *digest, fr_error *err) {
    fr_text key = fr_text_in(arena);
    fr_printf(&key, "%s %s %d ", fr_build_id, request->digest.text, request->distinct_sizes);
    add_pins(&key, &request->options);
    FR_TRY(add_targets(&key, request, err));
    FR_TRY(add_files(&key, report, err));
    *digest = fr_digest_of(key.data, key.length);
    return FR_OK;
}

/* ---- Trimming. */

typedef struct entry {
    const char *name;
    int64_t size;
    double used;
} entry;

static int latest_first(const void *a, const void *b) {
    const entry *x = a, *y = b;
    return (x->used < y->used) - (x->used > y->used);
}

/* The folder may hold other things too. */
static bool is_entry_name(const char *name) {
    return strspn(name, "0123456789abcdef") == FR_DIGEST_LENGTH &&
           strcmp(name + FR_DIGEST_LENGTH, extension) == 0;
}

static void close_listing(void *listing) { closedir(listing); }

void fr_cache_trim(fr_arena *arena, const char *folder, int64_t limit) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    fr_arena_defer(arena, close_listing, listing);
    FR_LIST(entry) entries = {0};
    struct stat info;
    for (const struct dirent *file; (file = readdir(listing));)
        if (is_entry_name(file->d_name) && fstatat(dirfd(listing), file->d_name, &info, 0) == 0)
            FR_PUSH(arena, entries,
                    (entry){fr_format(arena, "%s", file->d_name), info.st_size,
                            (double)info.st_atim.tv_sec + 1e-9 * (double)info.st_atim.tv_nsec});
    if (entries.count < 2) return;
    qsort(entries.at, (size_t)entries.count, sizeof *entries.at, latest_first);
    FR_EACH (e, entries) {
        limit -= e->size;
        if (limit < 0 && e != entries.at) unlinkat(dirfd(listing), e->name, 0);
    }
}

/* Listing thousands of entries takes longer than compiling a small model. */
static bool is_time_to_trim(const fr_outfile *file, const char *key) {
    return file->size > 1 << 20 || strncmp(key, "00", 2) == 0;
}

/* ---- Entries. */

/* NULL if the user has no place for one. */
static const char *cache_folder(fr_arena *arena) {
    static const char *const places[][2] = {
        {"FERRULE_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/ferrule"}, {"HOME", "/.cache/ferrule"}};
    for (int i = 0; i < FR_COUNT(places); i++) {
        const char *value = getenv(places[i][0]);
        if (value && *value) return fr_format(arena, "%s%s", value, places[i][1]);
    }
    return NULL;
}

static void mark_used(int fd) {
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
}

/* An entry is a program, so it counts only if no other user can have written or renamed it. */
static fr_model *load_entry(fr_arena *arena, const char *path, const char *key) {
    int fd;
    struct stat info;
    fr_model *model;
    if (fr_open_file(arena, path, &fd, NULL) != FR_OK || fstat(fd, &info) != 0) return NULL;
    if (info.st_uid != geteuid() || (info.st_mode & (S_IWGRP | S_IWOTH))) return NULL;
    if (fr_model_load_fd(fd, &model, NULL) != FR_OK) return NULL;
    const char *made_for = fr_model_find_note(model, "build", "cache_key");
    if (!made_for || strcmp(made_for, key) != 0) {
        fr_model_free(model);
        return NULL;
    }
    mark_used(fd);
    return model;
}

fr_status fr_load_or_compile(fr_arena *arena, const fr_request *request,
                             const fr_imported *imported, fr_model **model, fr_error *err) {
    fr_digest key;
    FR_TRY(make_key(arena, request, &imported->report, &key, err));
    const char *folder = cache_folder(arena);
    const char *path = folder ? fr_format(arena, "%s/%s%s", folder, key.text, extension) : NULL;
    *model = path && !request->options.dump_dir ? load_entry(arena, path, key.text) : NULL;
    if (*model) return FR_OK;

    fr_outfile *file = NULL;
    bool stored = path && fr_make_folder(arena, folder, 0700, NULL) == FR_OK &&
                  fr_outfile_open(arena, path, FR_PRIVATE_FILE, &file, NULL) == FR_OK;
    if (!stored) FR_TRY(fr_outfile_open(arena, NULL, FR_PRIVATE_FILE, &file, err));
    fr_request keyed = *request;
    keyed.key = key.text;
    FR_TRY(fr_write_artifact(arena, &keyed, imported, file, err));
    mark_used(file->fd);
    if (stored && is_time_to_trim(file, key.text)) fr_cache_trim(arena, folder, size_limit);
    return fr_model_load_fd(file->fd, model, err);
}
