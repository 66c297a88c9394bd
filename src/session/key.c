#include "session/key.h"

#include <string.h>

#include "driver/artifact.h"
#include "driver/toolchain.h"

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
        fr_printf(key, "target %d %d ", target.lanes, target.registers);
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

fr_status fr_content_key(fr_arena *arena, const fr_request *request, const fr_import *report,
                         fr_digest *digest, fr_error *err) {
    fr_text key = fr_text_in(arena);
    fr_printf(&key, "%s %d %d ", request->digest.text, request->distinct_sizes,
              request->options.no_winograd);
    add_pins(&key, &request->options);
    FR_TRY(add_files(&key, report, err));
    *digest = fr_digest_of(key.data, key.length);
    return FR_OK;
}

fr_status fr_cache_key(fr_arena *arena, const fr_request *request, const fr_digest *content,
                       fr_digest *digest, fr_error *err) {
    fr_text key = fr_text_in(arena);
    fr_printf(&key, "%s %s ", fr_build_id, content->text);
    FR_TRY(add_targets(&key, request, err));
    *digest = fr_digest_of(key.data, key.length);
    return FR_OK;
}
