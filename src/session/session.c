#include "session/session.h"

#include <pthread.h>
#include <string.h>

#include "driver/describe.h"
#include "runtime/model.h"
#include "session/snapshot.h"
#include "session/variant.h"

typedef struct session {
    fr_arena *arena; /* its own */
    fr_source source;
    pthread_mutex_t list_lock;    /* never held for long */
    pthread_mutex_t compile_lock; /* so that threads do not compile one variant side by side */
    fr_model *variants[FR_MAX_VARIANTS]; /* the latest asked for first */
} session;

static void move_to_front(session *s, int place, fr_model *variant) {
    for (; place > 0; place--) s->variants[place] = s->variants[place - 1];
    s->variants[0] = variant;
}

/* A new reference, or NULL. */
static fr_model *find_variant(const fr_model *face, const fr_array *const *fed) {
    session *s = face->state;
    fr_model *found = NULL;
    pthread_mutex_lock(&s->list_lock);
    for (int i = 0; i < FR_MAX_VARIANTS && s->variants[i] && !found; i++) {
        if (!fr_variant_fits(s->variants[i], face, fed)) continue;
        found = fr_model_retain(s->variants[i]);
        move_to_front(s, i, found);
    }
    pthread_mutex_unlock(&s->list_lock);
    return found;
}

static void add_variant(session *s, const fr_model *variant) {
    pthread_mutex_lock(&s->list_lock);
    fr_model *dropped = s->variants[FR_MAX_VARIANTS - 1];
    move_to_front(s, FR_MAX_VARIANTS - 1, fr_model_retain(variant));
    pthread_mutex_unlock(&s->list_lock);
    fr_model_free(dropped);
}

typedef struct order {
    const fr_model *face;
    const fr_array *const *fed;
    fr_model *variant;
} order;

static fr_status fill_order(fr_arena *arena, void *context, fr_error *err) {
    order *o = context;
    session *s = o->face->state;
    FR_TRY(fr_variant_for(arena, o->face, &s->source, o->fed, &o->variant, err));
    add_variant(s, o->variant);
    return FR_OK;
}

static fr_status choose(const fr_model *face, const fr_array *const *fed, fr_model **chosen,
                        fr_error *err) {
    if (*chosen && fr_variant_fits(*chosen, face, fed)) return FR_OK;
    session *s = face->state;
    order o = {face, fed, find_variant(face, fed)};
    fr_status status = FR_OK;
    if (!o.variant) {
        pthread_mutex_lock(&s->compile_lock);
        o.variant = find_variant(face, fed);
        if (!o.variant) status = fr_with_arena(fill_order, &o, err);
        pthread_mutex_unlock(&s->compile_lock);
    }
    if (status == FR_OK) *chosen = o.variant;
    return status;
}

static void free_session(void *state) {
    session *s = state;
    for (int i = 0; i < FR_MAX_VARIANTS; i++) fr_model_free(s->variants[i]);
    pthread_mutex_destroy(&s->list_lock);
    pthread_mutex_destroy(&s->compile_lock);
    fr_arena_release(s->arena);
}

static void free_model(void *model) { fr_model_free(model); }

/* The model lasts as long as the arena, unless it is retained. */
static fr_status new_face(fr_arena *arena, const fr_source *source, const fr_text *manifest,
                          fr_model **face, fr_error *err) {
    fr_arena *own = fr_arena_child(arena);
    session *s = FR_NEW(own, session, 1);
    s->arena = own;
    FR_TRY(fr_source_copy(own, source, &s->source, err));
    FR_TRY(fr_model_new(manifest->data, manifest->length, face, err));
    pthread_mutex_init(&s->list_lock, NULL);
    pthread_mutex_init(&s->compile_lock, NULL);
    fr_arena_detach(own);
    (*face)->state = s;
    (*face)->free_state = free_session;
    (*face)->choose = choose;
    fr_arena_defer(arena, free_model, *face);
    return FR_OK;
}

static bool has_defaults(const fr_import *report) {
    FR_EACH (input, report->inputs)
        if (input->has_default) return true;
    return false;
}

fr_status fr_open_source(fr_arena *arena, const fr_source *source, fr_model **model,
                         fr_error *err) {
    fr_imported imported;
    fr_status status = fr_import_model(arena, &source->request, &imported, err);
    if (status != FR_OK && status != FR_E_SPECIALIZE) return status;
    bool graph_decides_ports = status == FR_OK && !has_defaults(&imported.report);
    if (graph_decides_ports && fr_find_ties(arena, imported.graph).count == 0)
        return fr_first_variant(arena, NULL, source, &imported, model, err);

    fr_text manifest = fr_text_in(arena);
    if (graph_decides_ports)
        fr_describe_graph(&manifest, &source->request, &imported);
    else
        fr_describe_declarations(&manifest, &source->request, &imported);
    fr_describe_properties(&manifest, imported.graph);
    fr_model *face = NULL;
    FR_TRY(new_face(arena, source, &manifest, &face, err));
    session *s = face->state;
    if (status == FR_OK)
        FR_TRY(fr_first_variant(arena, face, source, &imported, &s->variants[0], err));
    *model = fr_model_retain(face);
    return FR_OK;
}

/* ---- Snapshots. */

static fr_bytes image_of(const fr_model *model) {
    return (fr_bytes){(const uint8_t *)model->image, model->image_size};
}

static void add_artifact(fr_arena *arena, fr_snapshot *snapshot, fr_bytes artifact) {
    FR_EACH (known, snapshot->variants)
        if (known->size == artifact.size && memcmp(known->data, artifact.data, known->size) == 0)
            return;
    FR_PUSH(arena, snapshot->variants, artifact);
}

static void free_variants(void *variants) {
    for (int i = 0; i < FR_MAX_VARIANTS; i++) fr_model_free(((fr_model **)variants)[i]);
}

fr_status fr_take_snapshot(fr_arena *arena, const fr_model *model, fr_snapshot *snapshot,
                           fr_error *err) {
    *snapshot = (fr_snapshot){image_of(model)};
    if (model->image) return FR_OK;
    if (!model->choose)
        return fr_fail(err, FR_E_UNSUPPORTED,
                       "a model on the reference evaluator has no code to save");
    session *s = model->state;
    fr_request request;
    FR_TRY(fr_source_read(arena, &s->source, &request, err));
    *snapshot = (fr_snapshot){request.model, request.path};

    fr_model **held = FR_NEW(arena, fr_model *, FR_MAX_VARIANTS);
    fr_arena_defer(arena, free_variants, (void *)held);
    pthread_mutex_lock(&s->list_lock);
    for (int i = 0; i < FR_MAX_VARIANTS && s->variants[i]; i++)
        held[i] = fr_model_retain(s->variants[i]);
    pthread_mutex_unlock(&s->list_lock);
    for (int i = 0; i < FR_MAX_VARIANTS && held[i] && held[i]->image; i++)
        add_artifact(arena, snapshot, image_of(held[i]));
    FR_EACH (artifact, request.prebuilt) add_artifact(arena, snapshot, *artifact);
    return FR_OK;
}
