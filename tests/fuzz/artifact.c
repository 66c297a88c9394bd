/* An artifact's header and manifest. Its code is never loaded. */
#include <string.h>

#include "runtime/model.h"
#include "support/fuzz.h"

static fr_status inspect(fr_bytes file, fr_error *err) {
    fr_model *model;
    FR_TRY(fr_model_inspect_memory(file.data, file.size, &model, err));
    fr_model_free(model);
    return FR_OK;
}

/* The checksum would turn every change to the manifest away. */
static fr_bytes with_rest_as_manifest(fr_arena *arena, fr_bytes file) {
    fr_header header;
    memcpy(&header, file.data, sizeof header);
    header.file_size = file.size;
    if (header.manifest_offset > file.size) header.manifest_offset = file.size;
    header.manifest_size = file.size - header.manifest_offset;
    header.manifest_checksum =
        fr_checksum(file.data + header.manifest_offset, header.manifest_size);
    file.data = memcpy(fr_copy(arena, file.data, file.size), &header, sizeof header);
    return file;
}

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    fr_status status = inspect(input, err);
    if (status == FR_OK || input.size < sizeof(fr_header)) return status;
    return inspect(with_rest_as_manifest(arena, input), err);
}
