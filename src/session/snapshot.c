/* Takes a snapshot of an open model (ferrule/compile.h). open.c opens one. */
#include <string.h>

#include "base/handles.h"
#include "runtime/model.h"
#include "session/session.h"

/* The arena holds this structure, and references to the models whose bytes it points to. */
typedef struct owned_snapshot {
    fr_snapshot snapshot;
    fr_arena *arena;
} owned_snapshot;

typedef FR_LIST(fr_blob) blob_list;

static fr_blob artifact_of(const fr_model *model) {
    return (fr_blob){model->image, model->image_size};
}

static void add_once(fr_arena *arena, blob_list *list, fr_blob artifact) {
    FR_EACH (known, *list)
        if (known->size == artifact.size && memcmp(known->data, artifact.data, known->size) == 0)
            return;
    FR_PUSH(arena, *list, artifact);
}

static void free_variants(void *variants) {
    for (int i = 0; i < FR_MAX_VARIANTS; i++) fr_model_free(((fr_model **)variants)[i]);
}

/* Snapshots a dispatcher: the model's file, the loaded variants, and the variants of any snapshot
 * that it was opened from. */
static fr_status save_session(fr_arena *arena, fr_session *s, fr_snapshot *snapshot,
                              fr_error *err) {
    fr_request request;
    FR_TRY(fr_source_read(arena, &s->source, &request, err));
    fr_model **held = FR_NEW(arena, fr_model *, FR_MAX_VARIANTS);
    fr_arena_defer(arena, free_variants, (void *)held);
    fr_recent_retain_all(&s->variants, held);

    blob_list variants = {0};
    for (int i = 0; i < FR_MAX_VARIANTS && held[i] && held[i]->image; i++) {
        FR_TRY(fr_model_verify_weights(held[i], err));
        add_once(arena, &variants, artifact_of(held[i]));
    }
    FR_EACH (artifact, request.prebuilt)
        add_once(arena, &variants, (fr_blob){artifact->data, artifact->size});
    *snapshot = (fr_snapshot){sizeof *snapshot,
                              {request.model.data, request.model.size},
                              request.path,
                              variants.at,
                              variants.count};
    return FR_OK;
}

typedef struct call {
    const fr_model *model;
    const fr_snapshot **snapshot;
} call;

static fr_status take_snapshot(fr_arena *root, void *context, fr_error *err) {
    const call *c = context;
    fr_arena *arena = fr_arena_child(root);
    fr_free_model_with(arena, fr_model_retain(c->model));
    owned_snapshot *result = FR_NEW(arena, owned_snapshot, 1);
    *result = (owned_snapshot){{sizeof(fr_snapshot), artifact_of(c->model)}, arena};
    FR_TRY(c->model->image ? fr_model_verify_weights(c->model, err)
                           : save_session(arena, c->model->state, &result->snapshot, err));
    fr_arena_detach(arena);
    *c->snapshot = &result->snapshot;
    return FR_OK;
}

fr_status fr_model_snapshot(const fr_model *model, const fr_snapshot **snapshot, fr_error *err) {
    if (!model || !snapshot) return fr_fail(err, FR_E_ARGUMENT, "the model or the result is NULL");
    *snapshot = NULL;
    if (!model->entry && !model->choose)
        return fr_fail(err, FR_E_ARGUMENT, "the model was only inspected, and has no code to save");
    if (!model->image && !model->choose)
        return fr_fail(err, FR_E_UNSUPPORTED,
                       "a model on the reference evaluator has no code to save");
    return fr_with_arena(take_snapshot, &(call){model, snapshot}, err);
}

void fr_snapshot_free(const fr_snapshot *snapshot) {
    if (snapshot) fr_arena_release(((const owned_snapshot *)snapshot)->arena);
}
