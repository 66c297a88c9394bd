/* An artifact's manifest. Within a file, its checksum would turn every mutation away. */
#include "runtime/manifest.h"

#include "fuzz.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    fr_manifest manifest;
    fr_status status = fr_manifest_read(&manifest, input.data, input.size, err);
    fr_manifest_free(&manifest);
    return status;
}
