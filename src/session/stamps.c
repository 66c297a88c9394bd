/* A record is raw structures, since only the build that wrote it looks for it: a header, the
 * dispatcher's manifest, and the files' stamps. Its checksum comes last. */
#include "session/stamps.h"

#include <string.h>

#include "base/outfile.h"
#include "cache/key.h"
#include "cache/store.h"
#include "runtime/format.h"
#include "session/reference.h"
#include "strategy/precision.h"

/* Less is read, hashed and imported in a few hundredths of a second. */
enum { MIN_BYTES = 16 << 20 };

typedef struct header {
    fr_digest content;
    unsigned speculations;
    size_t manifest_size;
} header;

static const char *record_path(fr_arena *arena, const fr_request *request) {
    const fr_options *options = &request->options;
    const char *folder = fr_cache_folder(arena);
    if (!folder || !request->path || options->dump_dir || fr_wants_reference(options)) return NULL;
    if (options->data_folder) return NULL; /* stamps are checked beside the model */
    /* A misspelt precision has the default's key, and it is the import that refuses it. */
    if (fr_check_precision(options, NULL) != FR_OK) return NULL;
    return fr_format(arena, "%s/%s" FR_STAMPS_EXTENSION, folder,
                     fr_stamps_key(arena, request).text);
}

/* Leaves out the checksum. */
static bool read_record(fr_arena *arena, const char *path, fr_bytes *record) {
    uint64_t checksum;
    if (!fr_open_private(arena, path, &(int){0}) ||
        fr_read_file(arena, path, record, NULL) != FR_OK ||
        record->size < sizeof(header) + sizeof checksum)
        return false;
    record->size -= sizeof checksum;
    memcpy(&checksum, record->data + record->size, sizeof checksum);
    return checksum == fr_checksum(record->data, record->size);
}

bool fr_recall_opening(fr_arena *arena, fr_request *request, fr_opening *opening) {
    const char *path = record_path(arena, request);
    fr_bytes record;
    header h;
    if (!path || !read_record(arena, path, &record)) return false;
    memcpy(&h, record.data, sizeof h);
    if (h.manifest_size > record.size - sizeof h) return false;
    *opening = (fr_opening){h.content, h.speculations, {record.data + sizeof h, h.manifest_size}};
    fr_bytes stamps = {opening->manifest.data + h.manifest_size,
                       record.size - sizeof h - h.manifest_size};
    request->file_set = fr_file_set_from_stamps(arena, request->path, stamps, &request->digest);
    return request->file_set != NULL;
}

void fr_remember_opening(fr_arena *arena, const fr_request *request, const fr_opening *opening) {
    if (!*opening->content.text || fr_file_set_bytes(request->file_set) < MIN_BYTES) return;
    const char *path = record_path(arena, request);
    header h;
    memset(&h, 0, sizeof h); /* its padding is written too */
    h.content = opening->content;
    h.speculations = opening->speculations;
    h.manifest_size = opening->manifest.size;
    fr_text record = fr_text_in(arena);
    fr_put_bytes(&record, &h, sizeof h);
    fr_put_bytes(&record, opening->manifest.data, opening->manifest.size);
    fr_outfile *file;
    if (!path || !fr_put_stamps(&record, request->file_set) ||
        fr_outfile_open(arena, path, FR_PRIVATE_FILE, &file, NULL) != FR_OK)
        return;
    uint64_t checksum = fr_checksum(record.data, record.length);
    fr_outfile_put(file, record.data, record.length);
    fr_outfile_put(file, &checksum, sizeof checksum);
    fr_outfile_commit(file, NULL);
    fr_trim_stamps(arena, fr_cache_folder(arena), FR_MAX_STAMP_RECORDS);
}
