#include "session/session.h"

#include <unistd.h>

#include "artifact/manifest_writer.h"
#include "base/handles.h"
#include "base/progress.h"
#include "ir/speculate.h"
#include "runtime/model.h"
#include "session/variant.h"

/* Keeps two threads from compiling the same variant at once. The lock is a polled word that holds
 * the owner's process ID, because a mutex would stay locked in a forked child, and waiting for it
 * could not be cancelled. */
static fr_status acquire_compile_lock(fr_session *s, fr_error *err) {
    enum { SLEEP_MICROSECONDS = 2000, SLEEPS_PER_REPORT = 50 };
    const fr_options *options = &s->source.request.options;
    fr_status status = FR_OK;
    int self = getpid(), sleeps = 0;
    while (status == FR_OK && atomic_exchange(&s->compiler, self) == self) {
        usleep(SLEEP_MICROSECONDS);
        if (++sleeps % SLEEPS_PER_REPORT == 0)
            status = fr_report_progress(options, "waiting for another thread", 0, 0, err);
    }
    if (sleeps >= SLEEPS_PER_REPORT) fr_report_progress(options, NULL, 0, 0, NULL);
    return status;
}

typedef struct variant_request {
    fr_variant_query query;
    fr_model *variant;
} variant_request;

static fr_status find_or_compile(fr_arena *arena, void *context, fr_error *err) {
    variant_request *r = context;
    fr_session *s = r->query.dispatcher->state;
    r->variant = fr_recent_find(&s->variants, &r->query);
    if (r->variant) return FR_OK;
    FR_TRY(fr_variant_for(arena, &s->source, &r->query, &r->variant, err));
    fr_recent_add(&s->variants, r->variant);
    return FR_OK;
}

static fr_status choose(const fr_model *dispatcher, const fr_array *const *fed, unsigned suspects,
                        fr_model **chosen, fr_error *err) {
    fr_variant_query query = {dispatcher, fed,
                              suspects ? fr_blame_speculation(*chosen, suspects) : 0};
    if (*chosen && fr_variant_fits(*chosen, &query)) return FR_OK;
    fr_session *s = dispatcher->state;
    variant_request r = {query, fr_recent_find(&s->variants, &query)};
    if (!r.variant) {
        FR_TRY(acquire_compile_lock(s, err));
        fr_status status = fr_with_arena(find_or_compile, &r, err);
        s->compiler = 0;
        FR_TRY(status);
    }
    *chosen = r.variant;
    return FR_OK;
}

static void free_session(void *state) {
    fr_session *s = state;
    fr_recent_free(&s->variants);
    fr_arena_release(s->arena);
}

/* The model lasts as long as the arena, unless it is retained. */
static fr_status new_dispatcher(fr_arena *arena, const fr_source *source, const fr_text *manifest,
                                fr_model **dispatcher, fr_error *err) {
    fr_arena *own = fr_arena_child(arena);
    fr_session *s = FR_NEW(own, fr_session, 1);
    s->arena = own;
    FR_TRY(fr_source_copy(own, source, &s->source, err));
    FR_TRY(fr_model_new(manifest->data, manifest->length, dispatcher, err));
    fr_arena_detach(own);
    (*dispatcher)->state = s;
    (*dispatcher)->free_state = free_session;
    (*dispatcher)->choose = choose;
    fr_free_model_with(arena, *dispatcher);
    return FR_OK;
}

static bool has_defaults(const fr_import *report) {
    FR_EACH (input, report->inputs)
        if (input->has_default) return true;
    return false;
}

static bool has_scalars(const fr_import *report) {
    FR_EACH (input, report->inputs)
        if (input->any_shape) return true;
    return false;
}

fr_status fr_open_source(fr_arena *arena, fr_source *source, fr_model **model, fr_error *err) {
    fr_imported imported;
    fr_status status = fr_import_model(arena, &source->request, &imported, err);
    if (status != FR_OK && status != FR_E_SPECIALIZE) return status;
    bool graph_decides_ports = status == FR_OK && !has_defaults(&imported.report);
    if (graph_decides_ports && !has_scalars(&imported.report) && !imported.graph->speculations &&
        !fr_has_namesakes(imported.graph))
        return fr_first_variant(arena, NULL, source, &imported, model, err);

    fr_text manifest = fr_text_in(arena);
    if (graph_decides_ports)
        fr_describe_graph(&manifest, &source->request.options, &imported);
    else
        fr_describe_declarations(&manifest, &source->request.options, &imported);
    fr_describe_properties(&manifest, imported.graph);
    fr_model *dispatcher = NULL;
    FR_TRY(new_dispatcher(arena, source, &manifest, &dispatcher, err));
    if (status == FR_OK) {
        fr_model *first = NULL;
        FR_TRY(fr_first_variant(arena, dispatcher, source, &imported, &first, err));
        fr_recent_add(&((fr_session *)dispatcher->state)->variants, first);
        fr_model_free(first);
    }
    *model = fr_model_retain(dispatcher);
    return FR_OK;
}
