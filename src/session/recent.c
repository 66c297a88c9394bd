#include "session/recent.h"

#include <stdlib.h>

#include "runtime/model.h"

typedef struct fr_dropped {
    struct fr_dropped *next;
    fr_model *model;
} dropped;

fr_model *fr_recent_find(fr_recent *recent, const fr_variant_query *query) {
    fr_model *found = NULL;
    recent->readers++;
    for (int i = 0; i < FR_MAX_VARIANTS && !found; i++) {
        const fr_model *variant = recent->models[i];
        if (!variant || !fr_variant_fits(variant, query)) continue;
        found = fr_model_retain(variant);
        recent->used[i] = ++recent->clock;
    }
    recent->readers--;
    return found;
}

void fr_recent_retain_all(fr_recent *recent, fr_model *held[FR_MAX_VARIANTS]) {
    recent->readers++;
    for (int i = 0; i < FR_MAX_VARIANTS; i++) {
        const fr_model *variant = recent->models[i];
        held[i] = variant ? fr_model_retain(variant) : NULL;
    }
    recent->readers--;
}

/* The list is detached before it is freed, so that a forked child never frees a model twice. */
static void free_dropped(fr_recent *recent) {
    for (dropped *d = atomic_exchange(&recent->dropped, NULL), *next; d; d = next) {
        next = d->next;
        fr_model_free(d->model);
        free(d);
    }
}

void fr_recent_add(fr_recent *recent, const fr_model *variant) {
    int oldest = 0;
    for (int i = 1; i < FR_MAX_VARIANTS; i++)
        if (recent->used[i] < recent->used[oldest]) oldest = i;
    dropped *d = malloc(sizeof *d);
    if (!d) return;
    recent->used[oldest] = ++recent->clock;
    *d = (dropped){recent->dropped,
                   atomic_exchange(&recent->models[oldest], fr_model_retain(variant))};
    recent->dropped = d;
    if (recent->readers == 0) free_dropped(recent);
}

void fr_recent_free(fr_recent *recent) {
    for (int i = 0; i < FR_MAX_VARIANTS; i++) fr_model_free(recent->models[i]);
    free_dropped(recent);
}
