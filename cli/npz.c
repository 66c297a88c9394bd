#include "npz.h"

#include <string.h>
#include <zip.h>

#include "base/outfile.h"
#include "base/text.h"

static const char extension[] = ".npy";

/* Archives are opened in memory, so that reading and writing files stays with base/. */
typedef struct archive {
    zip_source_t *memory;
    zip_t *zip;
} archive;

static void free_archive(void *opened) {
    archive *a = opened;
    zip_discard(a->zip);
    zip_source_free(a->memory);
}

/* NULL if the bytes are no archive. */
static archive *open_archive(fr_arena *arena, fr_bytes bytes, int flags) {
    archive *a = FR_NEW(arena, archive, 1);
    fr_arena_defer(arena, free_archive, a);
    a->memory = zip_source_buffer_create(bytes.data, bytes.size, 0, NULL);
    if (a->memory) a->zip = zip_open_from_source(a->memory, flags, NULL);
    if (!a->zip) return NULL;
    zip_source_keep(a->memory);
    return a;
}

static bool read_member(fr_arena *arena, zip_t *zip, zip_uint64_t index, npz_member *member) {
    zip_stat_t info;
    if (zip_stat_index(zip, index, 0, &info) != 0) return false;
    size_t length = strlen(info.name), tail = strlen(extension);
    if (length >= tail && strcmp(info.name + length - tail, extension) == 0) length -= tail;
    uint8_t *data = fr_alloc_raw(arena, info.size, 1), extra;
    *member = (npz_member){fr_copy_string(arena, info.name, length), {data, info.size}};
    zip_file_t *file = zip_fopen_index(zip, index, 0);
    if (!file) return false;
    bool whole = zip_fread(file, data, info.size) == (zip_int64_t)info.size &&
                 zip_fread(file, &extra, 1) == 0; /* the checksum is tested at the end */
    return zip_fclose(file) == 0 && whole;
}

fr_status npz_read(fr_arena *arena, const char *path, npz_members *members, fr_error *err) {
    fr_bytes bytes;
    FR_TRY(fr_map_file(arena, path, &bytes, err));
    archive *a = bytes.size > 0 ? open_archive(arena, bytes, ZIP_RDONLY) : NULL;
    if (!a) return fr_fail(err, FR_E_FORMAT, "\"%s\" is not a .npz file, or is truncated", path);
    *members = (npz_members){0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(a->zip, 0); i++) {
        npz_member member;
        if (!read_member(arena, a->zip, (zip_uint64_t)i, &member))
            return fr_fail(err, FR_E_FORMAT, "\"%s\" is damaged", path);
        FR_PUSH(arena, *members, member);
    }
    return FR_OK;
}

static bool add_member(fr_arena *arena, zip_t *zip, const npz_member *member) {
    const char *name = fr_format(arena, "%s%s", member->name, extension);
    zip_source_t *source = zip_source_buffer(zip, member->bytes.data, member->bytes.size, 0);
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_OVERWRITE) : -1;
    if (index < 0) zip_source_free(source);
    return index >= 0 && zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0;
}

static bool finish(archive *a, npz_members members, fr_arena *arena) {
    FR_EACH (member, members)
        if (!add_member(arena, a->zip, member)) return false;
    if (zip_close(a->zip) != 0) return false;
    a->zip = NULL;
    return zip_source_open(a->memory) == 0;
}

fr_status npz_write(fr_arena *arena, const char *path, npz_members members, fr_error *err) {
    static const char empty[22] = "PK\5\6"; /* libzip will not write an archive of nothing */
    if (members.count == 0) return fr_write_file(arena, path, empty, sizeof empty, err);
    archive *a = open_archive(arena, (fr_bytes){0}, ZIP_TRUNCATE);
    if (!a || !finish(a, members, arena))
        return fr_fail(err, FR_E_MEMORY, "cannot put \"%s\" together in memory", path);
    fr_outfile *file;
    FR_TRY(fr_outfile_open(arena, path, FR_SHARED_FILE, &file, err));
    char chunk[1 << 16];
    for (zip_int64_t count; (count = zip_source_read(a->memory, chunk, sizeof chunk)) > 0;)
        fr_outfile_put(file, chunk, (size_t)count);
    return fr_outfile_commit(file, err);
}
