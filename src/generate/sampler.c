/* The steps come in the order that transformers has: the penalty, the temperature, top-k, top-p. */
#include "generate/sampler.h"

#include <math.h>
#include <string.h>

#include "ir/tensor.h"
#include "runtime/error.h"
#include "runtime/random.h"

typedef struct candidate {
    float weight; /* in proportion to its probability */
    int32_t token;
} candidate;

fr_status fr_check_sampling(const fr_sampling *s, fr_error *err) {
    const char *fault = NULL;
    if (!(s->temperature >= 0 && isfinite(s->temperature))) fault = "temperature must be 0 or more";
    if (s->top_k < 0) fault = "top_k must be 0 or more";
    if (!(s->top_p >= 0 && s->top_p <= 1)) fault = "top_p must be from 0 to 1";
    if (!(s->repetition_penalty > 0 && isfinite(s->repetition_penalty)))
        fault = "repetition_penalty must be more than 0";
    if (s->stop_count < 0 || (s->stop_count > 0 && !s->stop))
        fault = "the stop tokens do not match their count";
    return fault ? fr_fail(err, FR_E_ARGUMENT, "%s", fault) : FR_OK;
}

/* Each penalty starts from the logit, so a token that comes often is penalised only once. */
static void fill_scores(const fr_sampler *s, const fr_array *logits, int64_t width,
                        const int32_t *history, int64_t count) {
    float *scores = (float *)s->scores.data, penalty = (float)s->settings.repetition_penalty;
    int64_t bytes = width * fr_dtype_bits(logits->dtype) / 8;
    const char *row = (const char *)logits->data + fr_array_bytes(logits) - bytes;
    if (logits->dtype == FR_F32)
        memcpy(scores, row, (size_t)bytes);
    else
        for (int64_t i = 0; i < width; i++) scores[i] = (float)fr_get_float(logits->dtype, row, i);
    for (int64_t i = 0; penalty != 1 && i < count; i++) {
        if (history[i] >= width) continue;
        float logit = (float)fr_get_float(logits->dtype, row, history[i]);
        scores[history[i]] = logit > 0 ? logit / penalty : logit * penalty;
    }
}

/* The first of the greatest scores, or the first NaN. The branch is rarely taken, so the loop has
 * no chain of dependent comparisons. */
static int32_t likeliest(const float *scores, int64_t width) {
    int32_t best = 0;
    float greatest = -INFINITY;
    for (int32_t i = 0; i < width; i++) {
        if (__builtin_expect(scores[i] <= greatest, 1)) continue;
        if (isnan(scores[i])) return i;
        greatest = scores[best = i];
    }
    return best;
}

/* ---- A heap with the likeliest on top, since only its first few are usually needed. */

static void sift_down(candidate *heap, int64_t count, int64_t at) {
    candidate moving = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].weight > heap[child].weight;
        if (heap[child].weight <= moving.weight) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Moves the likeliest to the end, until `limit` are there or their weights reach `enough`. Returns
 * how many are there, with the likeliest last. */
static int64_t take_likeliest(candidate *all, int64_t count, int64_t limit, double enough) {
    for (int64_t at = count / 2; at-- > 0;) sift_down(all, count, at);
    int64_t left = count;
    for (double taken = 0; left > 0 && count - left < limit && (left == count || taken < enough);) {
        candidate top = all[0];
        all[0] = all[--left];
        sift_down(all, left, 0);
        all[left] = top;
        taken += top.weight;
    }
    return count - left;
}

static double total_weight(const candidate *all, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++) total += all[i].weight;
    return total;
}

static int32_t draw(fr_sampler *s, int64_t width, float greatest) {
    static const float negligible = -30; /* e^-30 of the likeliest token's probability */
    const fr_sampling *settings = &s->settings;
    const float *scores = (const float *)s->scores.data;
    candidate *end = (candidate *)s->candidates.data;
    int64_t count = 0;
    for (int32_t i = 0; i < width; i++) {
        float exponent = (float)((scores[i] - greatest) / settings->temperature);
        if (exponent > negligible) end[count++] = (candidate){expf(exponent), i};
    }
    end += count;
    if (settings->top_k > 0) count = take_likeliest(end - count, count, settings->top_k, INFINITY);
    if (settings->top_p < 1)
        count = take_likeliest(end - count, count, count,
                               settings->top_p * total_weight(end - count, count));
    double left = (double)(fr_next_random(&s->settings.seed) >> 11) * 0x1p-53 *
                  total_weight(end - count, count);
    while (--count > 0 && (left -= end[-1].weight) >= 0) end--;
    return end[-1].token;
}

fr_status fr_sample(fr_sampler *s, const fr_array *logits, const int32_t *history, int64_t count,
                    int32_t *token, fr_error *err) {
    int64_t width = logits->rank > 0 ? logits->shape[logits->rank - 1] : 0;
    if (!fr_is_float(logits->dtype) || fr_array_bytes(logits) == 0 || width == 0 ||
        width > INT32_MAX)
        return fr_fail(err, FR_E_UNSUPPORTED, "the model's logits are not rows of floats");
    bool draws = s->settings.temperature > 0;
    if (!fr_region_reserve(&s->scores, (size_t)width * sizeof(float), 0) ||
        (draws && !fr_region_reserve(&s->candidates, (size_t)width * sizeof(candidate), 0)))
        return fr_fail(err, FR_E_MEMORY, "out of memory");
    fill_scores(s, logits, width, history, count);
    const float *scores = (const float *)s->scores.data;
    *token = likeliest(scores, width);
    if (!isfinite(scores[*token]))
        return fr_fail(err, FR_E_INPUT, "the model's logits are not finite");
    if (draws) *token = draw(s, width, scores[*token]);
    return FR_OK;
}

void fr_sampler_free(fr_sampler *s) {
    fr_region_free(&s->scores);
    fr_region_free(&s->candidates);
}
