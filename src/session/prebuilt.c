#include "session/prebuilt.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/model.h"
#include "session/store.h"

const char *fr_prebuilt_folder(void) {
    const char *folder = getenv("FERRULE_PREBUILT_DIR");
    return folder && *folder ? folder : NULL;
}

static bool is_wanted(const fr_options *options, const char *target) {
    for (int i = 0; i < options->target_count; i++)
        if (strcmp(options->targets[i], "native") == 0 || strcmp(options->targets[i], target) == 0)
            return true;
    return false;
}

/* Frees the description. -1 if the artifact will not do; and otherwise more for more features. */
static int merit_of(fr_model *description, const fr_digest *content, const fr_options *options) {
    const char *key = description ? fr_model_find_note(description, "build", "content_key") : NULL;
    int merit = -1;
    if (key && strcmp(key, content->text) == 0) {
        const fr_code_info *code = fr_model_code(description);
        if (fr_check_machine(code, NULL) == FR_OK && (!options || is_wanted(options, code->target)))
            merit = (int)strlen(code->features);
    }
    fr_model_free(description);
    return merit;
}

fr_model *fr_load_prebuilt(fr_arena *arena, const fr_request *request, const fr_digest *content) {
    fr_model *model = NULL;
    FR_EACH (artifact, request->prebuilt) {
        fr_model_inspect_memory(artifact->data, artifact->size, &model, NULL);
        if (merit_of(model, content, NULL) >= 0 &&
            fr_model_load_memory(artifact->data, artifact->size, &model, NULL) == FR_OK)
            return model;
    }
    fr_entries entries = fr_list_entries(arena, fr_prebuilt_folder(), content->text);
    const char *best = NULL;
    int most = -1;
    FR_EACH (entry, entries) {
        fr_model_inspect(entry->path, &model, NULL);
        int merit = merit_of(model, content, &request->options);
        if (merit > most) best = entry->path;
        if (merit > most) most = merit;
    }
    return best && fr_model_load(best, &model, NULL) == FR_OK ? model : NULL;
}
