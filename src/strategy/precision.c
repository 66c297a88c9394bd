#include "strategy/precision.h"

#include <math.h>
#include <string.h>

#include "strategy/device.h"

/* target/common/winograd.c limits where each of its forms is used, to stay within the first. */
static const double float32_tolerance = 1e-4, half_tolerance = 1e-2;

/* The formats that a user can choose. What narrowing costs depends on the model, so these
 * tolerances only tell a working model from a ruined one. */
static const struct weight_choice {
    const char *name;
    double tolerance;
    fr_weight_format format;
    bool narrows_tied;
} weight_choices[] = {
    {"float32", 0, FR_WEIGHTS_FLOAT32},     {"float16", 1e-2, FR_WEIGHTS_FLOAT16},
    {"bfloat16", 0.1, FR_WEIGHTS_BFLOAT16}, {"int8", 0.2, FR_WEIGHTS_INT8},
    {"int4", 1, FR_WEIGHTS_INT4},           {"int4-all", 1, FR_WEIGHTS_INT4, true},
};

static const struct weight_choice *choice_of(fr_precision precision) {
    for (int i = 1; i < FR_COUNT(weight_choices); i++)
        if (weight_choices[i].format == precision.weights &&
            weight_choices[i].narrows_tied == precision.narrows_tied)
            return &weight_choices[i];
    return &weight_choices[0];
}

static const struct arithmetic {
    const char *name;
    double tolerance;  /* as for the weights */
    const char *needs; /* NULL if every target computes in it */
} arithmetics[] = {
    [FR_IN_DEFAULT] = {""},
    [FR_IN_FLOAT32] = {"float32"},
    [FR_IN_INT8] = {"int8", 0.2},
    [FR_IN_TF32] = {"tf32", 2e-2, "the target cuda on sm_80 or later"},
    [FR_IN_FLOAT16] = {"float16", 2e-2, "the target cuda on sm_80 or later"},
    [FR_IN_BFLOAT16] = {"bfloat16", 0.15,
                        "a CPU with AVX512-BF16, or the target cuda on sm_80 or later"},
};

/* ---- From and to the public options, in which NULL or "" is the default. */

static bool find_weights(const char *name, fr_precision *precision) {
    for (int i = 0; name && i < FR_COUNT(weight_choices); i++) {
        if (strcmp(name, weight_choices[i].name) != 0) continue;
        precision->weights = weight_choices[i].format;
        precision->narrows_tied = weight_choices[i].narrows_tied;
        return true;
    }
    return !name || !*name;
}

static bool find_arithmetic(const char *name, fr_arithmetic *found) {
    *found = FR_IN_DEFAULT;
    for (int i = 0; name && i < FR_COUNT(arithmetics); i++) {
        if (strcmp(name, arithmetics[i].name) != 0) continue;
        *found = (fr_arithmetic)i;
        return true;
    }
    return !name;
}

fr_status fr_check_precision(const fr_options *options, fr_error *err) {
    fr_precision given;
    if (!find_weights(options->weights, &given))
        return fr_fail(
            err, FR_E_ARGUMENT,
            "weights cannot be stored as \"%s\": choose float16, bfloat16, int8, int4 or int4-all",
            options->weights);
    if (!find_arithmetic(options->precision, &given.products))
        return fr_fail(
            err, FR_E_ARGUMENT,
            "there is no precision \"%s\": choose float32, tf32, float16, bfloat16 or int8",
            options->precision);
    fr_weight_format weights = fr_precision_of(options).weights;
    if (given.products == FR_IN_INT8 && !fr_has_scales(weights))
        return fr_fail(err, FR_E_ARGUMENT, "the precision int8 needs integer weights, not %s",
                       options->weights);
    return FR_OK;
}

fr_precision fr_precision_of(const fr_options *options) {
    fr_precision precision = {.allows_transforms = !options || !options->no_winograd};
    if (!options) return precision;
    find_weights(options->weights, &precision);
    find_arithmetic(options->precision, &precision.products);
    precision.kept = options->keep_float32;
    precision.kept_count = options->keep_float32_count;
    if (precision.products == FR_IN_INT8 && precision.weights == FR_WEIGHTS_FLOAT32)
        precision.weights = FR_WEIGHTS_INT8;
    return precision;
}

static void adopt_kept_nodes(fr_arena *arena, fr_options *options, const fr_model *model) {
    FR_LIST(const char *) kept = {0};
    const fr_note *note;
    for (int i = 0; (note = fr_model_note(model, i)); i++)
        if (strcmp(note->section, "build") == 0 && strcmp(note->key, "keep_float32") == 0)
            FR_PUSH(arena, kept, note->value);
    options->keep_float32 = kept.at;
    options->keep_float32_count = kept.count;
}

fr_precision fr_adopt_precision(fr_arena *arena, fr_options *options, const fr_model *model) {
    const char *weights = fr_model_find_note(model, "build", "weights"),
               *products = fr_model_find_note(model, "build", "precision");
    if (fr_model_find_note(model, "build", "winograd")) options->no_winograd = true;
    if (weights) options->weights = weights;
    if (products) options->precision = products;
    adopt_kept_nodes(arena, options, model);
    fr_precision precision = fr_precision_of(options);
    if (fr_model_find_note(model, "build", "activations")) precision.products = FR_IN_INT8;
    return precision;
}

/* ---- What follows from a policy. */

bool fr_is_kept_in_float32(fr_precision precision, const fr_node *n) {
    for (int i = 0; i < precision.kept_count; i++)
        if (fr_origin_matches(n->origin, precision.kept[i])) return true;
    return false;
}

fr_precision fr_precision_at(fr_precision precision, const fr_node *n) {
    if (!fr_is_kept_in_float32(precision, n)) return precision;
    return (fr_precision){precision.allows_transforms, FR_WEIGHTS_FLOAT32, FR_IN_FLOAT32};
}

fr_status fr_check_target_precision(const fr_target *target, fr_precision precision,
                                    fr_error *err) {
    const struct arithmetic *wanted = &arithmetics[precision.products];
    unsigned offered = target->device ? target->device->narrow_floats : target->narrow_floats;
    if (!wanted->needs || offered >> precision.products & 1) return FR_OK;
    return fr_fail(err, FR_E_ARGUMENT, "the target %s cannot compute in %s, which needs %s",
                   target->name, wanted->name, wanted->needs);
}

double fr_tolerance_for(fr_precision precision, fr_dtype dtype) {
    double tolerance = fr_is_half(dtype) ? half_tolerance : float32_tolerance;
    tolerance = fmax(tolerance, arithmetics[precision.products].tolerance);
    return fmax(tolerance, choice_of(precision)->tolerance);
}

unsigned fr_precision_key(fr_precision precision) {
    return (unsigned)!precision.allows_transforms | precision.products << 1 |
           precision.weights << 4 | (unsigned)precision.narrows_tied << 8;
}

fr_precision_notes fr_describe_precision(fr_arena *arena, fr_precision precision,
                                         bool file_allows_rounding) {
    fr_precision_notes notes = {0};
    if (!precision.allows_transforms) FR_PUSH(arena, notes, (fr_precision_note){"winograd", "off"});
    if (precision.weights != FR_WEIGHTS_FLOAT32)
        FR_PUSH(arena, notes, (fr_precision_note){"weights", choice_of(precision)->name});
    if (precision.products != FR_IN_DEFAULT)
        FR_PUSH(arena, notes,
                (fr_precision_note){"precision", arithmetics[precision.products].name});
    else if (file_allows_rounding)
        FR_PUSH(arena, notes, (fr_precision_note){"activations", "int8 where the file allows"});
    for (int i = 0; i < precision.kept_count; i++)
        FR_PUSH(arena, notes, (fr_precision_note){"keep_float32", precision.kept[i]});
    return notes;
}
