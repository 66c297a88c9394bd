#include "passes/encode_weights.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "ops/eval/evaluate.h"

enum { BLOCK = FR_ENCODED_BLOCK, LANES = 4, FLOAT16_MAX = 65504 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t lane_masks __attribute__((vector_size(LANES * sizeof(float))));

/* A block of weights, filled up with zeros. */
typedef union block {
    float at[BLOCK];
    lanes vectors[BLOCK / LANES];
} block;

static block block_at(const fr_tensor *t, int64_t first, int64_t count) {
    block w = {{0}};
    memcpy(w.at, (const char *)t->data + first * (int64_t)sizeof(float),
           (size_t)fr_min_int(count, BLOCK) * sizeof(float));
    return w;
}

static lanes where(lane_masks mask, float yes, lanes no) {
    return (lanes)((mask & (lane_masks)(yes + (lanes){0})) | (~mask & (lane_masks)no));
}

/* The nearest integers from -half to half - 1. Adding and subtracting 1.5 * 2^23 rounds. */
static lanes nearest_levels(lanes steps, float half) {
    steps = where(steps < -half, -half, where(steps > half - 1, half - 1, steps));
    return steps + 0x1.8p23f - 0x1.8p23f;
}

static double total(lanes v) { return (double)v[0] + v[1] + v[2] + v[3]; }

/* Each weight's square plus the mean of those, in units of the extreme's. */
static block importance_of(const block *w, float extreme) {
    block squares;
    lanes sum = {0};
    for (int v = 0; v < BLOCK / LANES; v++) {
        lanes relative = w->vectors[v] / extreme;
        sum += squares.vectors[v] = relative * relative;
    }
    for (int v = 0; v < BLOCK / LANES; v++) squares.vectors[v] += (float)total(sum) / BLOCK;
    return squares;
}

/* The scale with the least squared error, among those that put the block's extreme weight near the
 * lowest level. That level has no positive counterpart, so the scale may be negative. Each trial
 * rounds the weights, and then fits the scale to those levels by least squares. The error of a
 * large weight counts for more: plain least squares clips those, which matter most to a model. */
static float best_scale(const block *w, float half) {
    static const float overshoots[] = {0, -0.25f, 0.25f, -0.5f, 0.5f, -0.75f, 0.75f, -1, 1};
    float extreme = 0;
    for (int i = 0; i < BLOCK; i++)
        if (fabsf(w->at[i]) > fabsf(extreme)) extreme = w->at[i];
    if (fabsf(extreme) < 1e-30f) return 0;
    block importance = importance_of(w, extreme);
    double best = 0, best_gain = 0;
    for (int trial = 0; trial < FR_COUNT(overshoots); trial++) {
        float per_step = -(half + overshoots[trial]) / extreme;
        lanes cross = {0}, squares = {0};
        for (int v = 0; v < BLOCK / LANES; v++) {
            lanes steps = w->vectors[v] * per_step, levels = nearest_levels(steps, half);
            cross += importance.vectors[v] * steps * levels;
            squares += importance.vectors[v] * levels * levels;
        }
        double scale = total(cross) / total(squares) / per_step;
        double gain = scale * scale * total(squares);
        if (gain > best_gain) best = scale, best_gain = gain;
    }
    return (float)best;
}

/* A target stores scales in 16 bits if that loses nothing. So they are rounded to float16, unless
 * the row's are too small or too large for it. */
static void round_scales(float *scales, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(scales[i]));
    for (int64_t i = 0; i < count && largest >= 0x1p-16f && largest <= FLOAT16_MAX; i++) {
        uint16_t half;
        fr_set_float(FR_F16, &half, 0, scales[i]);
        scales[i] = (float)fr_get_float(FR_F16, &half, 0);
    }
}

static void encode_row(const fr_tensor *t, int64_t row, float half, uint8_t *codes, float *scales) {
    int64_t depth = t->shape.at[t->shape.count - 1], blocks = fr_ceil_div_int(depth, BLOCK);
    for (int64_t i = 0; i < blocks; i++) {
        block w = block_at(t, row * depth + i * BLOCK, depth - i * BLOCK);
        scales[i] = best_scale(&w, half);
    }
    round_scales(scales, blocks);
    for (int64_t i = 0; i < blocks; i++) {
        block w = block_at(t, row * depth + i * BLOCK, depth - i * BLOCK);
        float per_step = scales[i] != 0 ? 1 / scales[i] : 0;
        for (int v = 0; v < BLOCK / LANES; v++)
            w.vectors[v] = nearest_levels(w.vectors[v] * per_step, half) + half;
        for (int64_t k = 0; k < fr_min_int(BLOCK, depth - i * BLOCK); k++)
            codes[i * BLOCK + k] = (uint8_t)w.at[k];
    }
}

static fr_coded encode_blocks(fr_builder *b, fr_val rows, const fr_tensor *t,
                              fr_weight_format format) {
    int last = fr_rank(rows) - 1;
    int64_t depth = t->shape.at[last], blocks = fr_ceil_div_int(depth, BLOCK);
    int64_t count = fr_tensor_elements(t) / depth;
    uint8_t *codes = fr_alloc_raw(b->arena, (size_t)count, (size_t)depth);
    float *scales = fr_alloc_raw(b->arena, (size_t)(count * blocks), sizeof(float));
    for (int64_t row = 0; row < count; row++)
        encode_row(t, row, (float)fr_default_zero(format), codes + row * depth,
                   scales + row * blocks);
    fr_type scale_type = rows->type;
    scale_type.shape.at[last] = fr_int(b, blocks);
    return (fr_coded){{format, BLOCK},
                      fr_literal(b, (fr_type){FR_U8, rows->type.shape}, codes),
                      fr_literal(b, scale_type, scales)};
}

/* Whether no weight is above `high`, and the largest is at least `low` or is 0. Smaller ones may
 * underflow, since they then err no more than the largest does. */
static bool is_within(const fr_tensor *t, float low, float high) {
    bool within = true, reaches = false, is_zero = true;
    for (int64_t i = 0, count = fr_tensor_elements(t); i < count; i += BLOCK) {
        block w = block_at(t, i, count - i);
        for (int k = 0; k < BLOCK; k++) {
            within &= fabsf(w.at[k]) <= high;
            reaches |= fabsf(w.at[k]) >= low;
            is_zero &= w.at[k] == 0;
        }
    }
    return within && (reaches || is_zero);
}

bool fr_encode_weights(fr_builder *b, fr_val rows, fr_weight_format format, fr_coded *coded) {
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_tensor t;
    fr_error ignored; /* writing the weights fails the same way, and reports it */
    bool fits = fr_evaluate_constant(rows, scratch, &t, &ignored) == FR_OK &&
                (format == FR_WEIGHTS_FLOAT16 ? is_within(&t, 0x1p-14f, FLOAT16_MAX)
                                              : is_within(&t, 0x1p-80f, FLT_MAX / 2));
    if (fits && fr_has_scales(format))
        *coded = encode_blocks(b, rows, &t, format);
    else if (fits)
        *coded = (fr_coded){{format}, fr_cast(b, rows, fr_weight_formats[format].code_type)};
    fr_arena_release(scratch);
    return fits;
}
