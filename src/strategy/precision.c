#include "strategy/precision.h"

#include <math.h>
#include <string.h>

/* target/common/winograd.c limits where each of its forms is used, to stay within the first. */
static const double float32_tolerance = 1e-4, half_tolerance = 1e-2, rounding_tolerance = 0.2;

/* The formats that a user can choose. What narrowing costs depends on the model, so these
 * tolerances only tell a working model from a ruined one. */
static const struct weight_choice {
    fr_weight_format format;
    double tolerance;
} weight_choices[] = {{FR_WEIGHTS_FLOAT32, 0},
                      {FR_WEIGHTS_FLOAT16, 1e-2},
                      {FR_WEIGHTS_BFLOAT16, 0.1},
                      {FR_WEIGHTS_INT8, 0.2},
                      {FR_WEIGHTS_INT4, 1}};

static const char *const rounding_names[] = {
    [FR_ROUND_IF_FILE_ALLOWS] = "", [FR_ROUND_NEVER] = "float32", [FR_ROUND_ALWAYS] = "int8"};

/* ---- From and to the public options, in which NULL or "" is the default. */

static bool find_weights(const char *name, fr_weight_format *format) {
    *format = FR_WEIGHTS_FLOAT32;
    for (int i = 0; name && *name && i < FR_COUNT(weight_choices); i++) {
        if (strcmp(name, fr_weight_format_names[weight_choices[i].format]) != 0) continue;
        *format = weight_choices[i].format;
        return true;
    }
    return !name || !*name;
}

static bool find_rounding(const char *name, fr_rounding_policy *policy) {
    *policy = FR_ROUND_IF_FILE_ALLOWS;
    for (int i = 0; name && i < FR_COUNT(rounding_names); i++) {
        if (strcmp(name, rounding_names[i]) != 0) continue;
        *policy = (fr_rounding_policy)i;
        return true;
    }
    return !name;
}

fr_status fr_check_precision(const fr_options *options, fr_error *err) {
    fr_precision given;
    if (!find_weights(options->weights, &given.weights))
        return fr_fail(err, FR_E_ARGUMENT,
                       "weights cannot be stored as \"%s\": choose float16, bfloat16, int8 or int4",
                       options->weights);
    if (!find_rounding(options->precision, &given.rounding))
        return fr_fail(err, FR_E_ARGUMENT,
                       "the target cannot compute in the precision \"%s\": choose float32 or int8",
                       options->precision);
    fr_weight_format weights = fr_precision_of(options).weights;
    if (given.rounding == FR_ROUND_ALWAYS && !fr_has_scales(weights))
        return fr_fail(err, FR_E_ARGUMENT, "the precision int8 needs integer weights, not %s",
                       options->weights);
    return FR_OK;
}

fr_precision fr_precision_of(const fr_options *options) {
    fr_precision precision = {.conv_transforms = !options || !options->no_winograd};
    if (!options) return precision;
    find_weights(options->weights, &precision.weights);
    find_rounding(options->precision, &precision.rounding);
    if (precision.rounding == FR_ROUND_ALWAYS && precision.weights == FR_WEIGHTS_FLOAT32)
        precision.weights = FR_WEIGHTS_INT8;
    return precision;
}

fr_precision fr_adopt_precision(fr_options *options, const fr_model *model) {
    const char *weights = fr_model_find_note(model, "build", "weights"),
               *rounding = fr_model_find_note(model, "build", "precision");
    if (fr_model_find_note(model, "build", "winograd")) options->no_winograd = true;
    if (weights) options->weights = weights;
    if (rounding) options->precision = rounding;
    fr_precision precision = fr_precision_of(options);
    if (fr_model_find_note(model, "build", "activations")) precision.rounding = FR_ROUND_ALWAYS;
    return precision;
}

/* ---- What follows from a policy. */

double fr_tolerance_for(fr_precision precision, fr_dtype dtype) {
    double tolerance = fr_is_half(dtype) ? half_tolerance : float32_tolerance;
    if (precision.rounding == FR_ROUND_ALWAYS) tolerance = rounding_tolerance;
    for (int i = 0; i < FR_COUNT(weight_choices); i++)
        if (weight_choices[i].format == precision.weights)
            tolerance = fmax(tolerance, weight_choices[i].tolerance);
    return tolerance;
}

unsigned fr_precision_key(fr_precision precision) {
    return (unsigned)!precision.conv_transforms | precision.rounding << 1 | precision.weights << 4;
}

fr_precision_notes fr_describe_precision(fr_arena *arena, fr_precision precision,
                                         bool file_allows_rounding) {
    fr_precision_notes notes = {0};
    if (!precision.conv_transforms) FR_PUSH(arena, notes, (fr_precision_note){"winograd", "off"});
    if (precision.weights != FR_WEIGHTS_FLOAT32)
        FR_PUSH(arena, notes,
                (fr_precision_note){"weights", fr_weight_format_names[precision.weights]});
    if (precision.rounding != FR_ROUND_IF_FILE_ALLOWS)
        FR_PUSH(arena, notes, (fr_precision_note){"precision", rounding_names[precision.rounding]});
    else if (file_allows_rounding)
        FR_PUSH(arena, notes, (fr_precision_note){"activations", "int8 where the file allows"});
    return notes;
}
