/* Chooses a token from logits. */
#ifndef FR_GENERATE_SAMPLER_H
#define FR_GENERATE_SAMPLER_H

#include "ferrule/generate.h"
#include "runtime/os/region.h"

/* Start from zeros, and then set `settings`, whose seed moves on with each draw. */
typedef struct fr_sampler {
    fr_sampling settings;
    fr_region scores, candidates;
} fr_sampler;

fr_status fr_check_sampling(const fr_sampling *settings, fr_error *err);

/* Draws from the last row of `logits`, given the tokens so far. */
fr_status fr_sample(fr_sampler *s, const fr_array *logits, const int32_t *history, int64_t count,
                    int32_t *token, fr_error *err);

void fr_sampler_free(fr_sampler *s);

#endif
