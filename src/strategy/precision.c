#include "strategy/precision.h"

#include <math.h>
#include <stddef.h>

#include "ir/type.h"

static const double float32_tolerance = 1e-4, half_tolerance = 1e-2;

/* A row for each field of the policy. A row's index is its bit in the key, so add rows at the end.
 */
static const struct relaxation {
    const char *note; /* its name in an artifact */
    size_t field;
    bool by_default;
    double tolerance; /* of a model that may use it */
} relaxations[] = {
    /* target/common/winograd.c limits where each form is used, to stay within this tolerance. */
    {"winograd", offsetof(fr_precision, conv_transforms), true, 1e-4},
};

static bool *field_of(fr_precision *precision, int row) {
    return (bool *)((char *)precision + relaxations[row].field);
}

static bool allows(fr_precision precision, int row) { return *field_of(&precision, row); }

static bool is_default(fr_precision precision, int row) {
    return allows(precision, row) == relaxations[row].by_default;
}

/* ---- From and to the public options. */

fr_precision fr_precision_of(const fr_options *options) {
    fr_precision precision = {0};
    for (int row = 0; row < FR_COUNT(relaxations); row++)
        *field_of(&precision, row) = relaxations[row].by_default;
    if (options && options->no_winograd) precision.conv_transforms = false;
    return precision;
}

void fr_adopt_precision(fr_options *options, const fr_model *model) {
    fr_precision precision = fr_precision_of(options);
    for (int row = 0; row < FR_COUNT(relaxations); row++)
        if (fr_model_find_note(model, "build", relaxations[row].note))
            *field_of(&precision, row) = !relaxations[row].by_default;
    options->no_winograd = !precision.conv_transforms;
}

/* ---- What follows from a policy. */

double fr_tolerance_for(fr_precision precision, fr_dtype dtype) {
    double tolerance = fr_is_half(dtype) ? half_tolerance : float32_tolerance;
    for (int row = 0; row < FR_COUNT(relaxations); row++)
        if (allows(precision, row)) tolerance = fmax(tolerance, relaxations[row].tolerance);
    return tolerance;
}

unsigned fr_precision_key(fr_precision precision) {
    unsigned key = 0;
    for (int row = 0; row < FR_COUNT(relaxations); row++)
        if (!is_default(precision, row)) key |= 1U << row;
    return key;
}

fr_precision_notes fr_describe_precision(fr_arena *arena, fr_precision precision) {
    fr_precision_notes notes = {0};
    for (int row = 0; row < FR_COUNT(relaxations); row++)
        if (!is_default(precision, row))
            FR_PUSH(
                arena, notes,
                (fr_precision_note){relaxations[row].note, allows(precision, row) ? "on" : "off"});
    return notes;
}
