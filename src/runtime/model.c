#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

const char *fr_version(void) { return FR_VERSION; }

fr_status fr_model_new(const void *manifest, size_t size, fr_model **model, fr_error *err) {
    *model = NULL;
    fr_model *m = calloc(1, sizeof *m);
    if (!m) return fr_fail(err, FR_E_MEMORY, "out of memory");
    atomic_init(&m->references, 1);
    fr_status status = fr_manifest_read(&m->manifest, manifest, size, err);
    if (status == FR_OK)
        *model = m;
    else
        fr_model_free(m);
    return status;
}

fr_model *fr_model_retain(const fr_model *model) {
    fr_model *shared = (fr_model *)model;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void fr_model_free(fr_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1) return;
    if (model->free_state) model->free_state(model->state);
    fr_model_unload(model);
    fr_manifest_free(&model->manifest);
    free(model);
}

int fr_model_port_count(const fr_model *model, fr_port_kind kind) {
    return (unsigned)kind < FR_PORT_KINDS ? model->manifest.port_count[kind] : 0;
}

const fr_port_info *fr_model_port(const fr_model *model, fr_port_kind kind, int index) {
    if (index < 0 || index >= fr_model_port_count(model, kind)) return NULL;
    return &model->manifest.ports[kind][index].info;
}

int fr_model_find_port(const fr_model *model, fr_port_kind kind, const char *name) {
    for (int i = 0; i < fr_model_port_count(model, kind); i++)
        if (strcmp(model->manifest.ports[kind][i].info.name, name) == 0) return i;
    return -1;
}

const fr_note *fr_model_note(const fr_model *model, int index) {
    return index >= 0 && index < model->manifest.note_count ? &model->manifest.notes[index] : NULL;
}

const char *fr_model_find_note(const fr_model *model, const char *section, const char *key) {
    for (int i = 0; i < model->manifest.note_count; i++) {
        const fr_note *note = &model->manifest.notes[i];
        if (strcmp(note->section, section) == 0 && strcmp(note->key, key) == 0) return note->value;
    }
    return NULL;
}

const fr_code_info *fr_model_code(const fr_model *model) {
    return model->manifest.has_code ? &model->manifest.code.info : NULL;
}

const fr_step_info *fr_model_step(const fr_model *model, int index) {
    const fr_manifest *m = &model->manifest;
    return index >= 0 && index < m->code.info.step_count ? &m->steps[index] : NULL;
}
