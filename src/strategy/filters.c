#include "strategy/filters.h"

#include <math.h>

#include "ops/eval/walk.h"

enum { FEW_MAGNITUDES = 4 };

/* The weights of one output channel, without their zeros. */
typedef struct filter {
    bool positive, negative, fractional;
    int count; /* of different magnitudes; it stops at FEW_MAGNITUDES + 1 */
    double magnitudes[FEW_MAGNITUDES + 1];
} filter;

static void note_weight(filter *f, double weight) {
    if (weight == 0) return;
    f->positive |= weight > 0;
    f->negative |= weight < 0;
    f->fractional |= weight != floor(weight);
    for (int i = 0; i < f->count; i++)
        if (f->magnitudes[i] == fabs(weight)) return;
    if (f->count <= FEW_MAGNITUDES) f->magnitudes[f->count++] = fabs(weight);
}

/* Integers count; weights of one sign blur or dilate a mask; and a few magnitudes pick, average or
 * take differences. */
static bool looks_learnt(const filter *f) {
    return f->fractional && f->positive && f->negative && f->count > FEW_MAGNITUDES;
}

bool fr_has_designed_filter(const fr_tensor *w, int axis) {
    const int64_t elements = fr_tensor_elements(w), outputs = w->shape.at[axis];
    const int64_t run = fr_ints_product(&w->shape, axis + 1, w->shape.count);
    for (int64_t channel = 0; channel < outputs; channel++) {
        filter f = {0};
        for (int64_t i = 0; i < elements / outputs && !looks_learnt(&f); i++)
            note_weight(
                &f, fr_get_float(w->dtype, w->data, (i / run * outputs + channel) * run + i % run));
        if (f.count > 0 && !looks_learnt(&f)) return true;
    }
    return false;
}
