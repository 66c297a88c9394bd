/* The files of one model: its own, and its external data.
 *
 * Each is read once, into private memory, and its digest is of that copy. So a compile and its
 * cache key agree whatever then happens to the file, where a mapping would show new bytes or raise
 * SIGBUS. Only a file that there is no memory for is mapped, and fr_file_set_check tells if it
 * changed. */
#ifndef FR_BASE_FILE_SET_H
#define FR_BASE_FILE_SET_H

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"

typedef struct fr_file {
    const char *path;
    fr_bytes bytes;
    fr_digest digest;
} fr_file;

typedef struct fr_file_set fr_file_set;

/* The set and its files last as long as the arena. */
fr_file_set *fr_file_set_new(fr_arena *arena);

fr_status fr_read_model_file(fr_file_set *set, const char *path, const fr_file **file,
                             fr_error *err);

/* Reads the data that the model calls `name`, unless the set has it. A set from fr_file_set_reopen
 * fails if the file has changed since the first set was made. */
fr_status fr_read_data_file(fr_file_set *set, const char *name, const char *path,
                            const fr_file **file, fr_error *err);

/* Fails if a file that had to be mapped has changed since. */
fr_status fr_file_set_check(const fr_file_set *set, fr_error *err);

/* A set to keep for fr_file_set_reopen, which needs nothing outside `arena`, and no descriptor.
 * With `keep_bytes` it shares the files' memory. Otherwise it keeps only their digests, and a hold
 * on the model's own file that outlasts deleting or replacing it. */
fr_file_set *fr_file_set_save(fr_arena *arena, const fr_file_set *set, bool keep_bytes);

/* A set with the same contents as the one that was saved. `*model` is its model file's bytes, if it
 * has one. Any number of threads may reopen one set. */
fr_status fr_file_set_reopen(fr_arena *arena, const fr_file_set *saved, fr_file_set **set,
                             fr_bytes *model, fr_error *err);

/* The size of all its files. */
int64_t fr_file_set_bytes(const fr_file_set *set);

/* A file's stamp is its device, inode, size and times. Any write changes those, unless it comes
 * within the clock's tick after the last. So this appends each file's stamp and digest only if none
 * was that fresh when it was read, and returns whether it did. */
bool fr_put_stamps(fr_text *out, const fr_file_set *set);

/* A saved set for the model at `path`, made without reading any large file; or NULL unless each
 * file has the stamp that fr_put_stamps wrote. `*digest` is the model file's. */
fr_file_set *fr_file_set_from_stamps(fr_arena *arena, const char *path, fr_bytes stamps,
                                     fr_digest *digest);

/* Whether the model was read from a file, and did not come from memory. */
bool fr_has_model_file(const fr_file_set *set);

#endif
