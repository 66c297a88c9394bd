/* The precision policy: which arithmetic a compile may use in place of plain float32 sums.
 *
 * Strategies ask it whether they may apply, the cache key includes it, and `verify` and the tuner
 * take their tolerances from it. Only this module reads the options that set it.
 *
 * To allow a new kind of arithmetic, add a field here, and a row to a table in precision.c. */
#ifndef FR_STRATEGY_PRECISION_H
#define FR_STRATEGY_PRECISION_H

#include "ferrule/compile.h"
#include "ops/coded.h"
#include "strategy/target.h"

typedef struct fr_precision {
    /* A convolution may be transformed into one that mixes neighbouring pixels (Winograd's, and
     * `narrow`). That can round more, and spreads a NaN or an infinity over a whole tile. So may
     * a product become one that adds before it multiplies (`paired`, `strassen`). */
    bool allows_transforms;
    fr_weight_format weights; /* wider weights are narrowed to this */
    fr_arithmetic products;
    const char *const *kept; /* the names of nodes that stay in float32 */
    int kept_count;
    /* Otherwise a tied embedding keeps 8 bits: at 4, it causes about a third of a small model's
     * error. */
    bool narrows_tied;
} fr_precision;

/* Whether a product with integer weights may round its other operand to 8 bits. */
static inline bool fr_may_round(fr_precision precision, bool file_allows) {
    return precision.products == FR_IN_DEFAULT ? file_allows : precision.products == FR_IN_INT8;
}

/* Whether the user has asked for less than float32, in the weights or in the products. */
static inline bool fr_asks_for_narrow(fr_precision precision) {
    return precision.weights != FR_WEIGHTS_FLOAT32 || precision.products > FR_IN_FLOAT32;
}

/* Fails if the options name a format or a precision that there is not. */
fr_status fr_check_precision(const fr_options *options, fr_error *err);

/* The policy that the options ask for. NULL gives the default policy. */
fr_precision fr_precision_of(const fr_options *options);

bool fr_is_kept_in_float32(fr_precision precision, const fr_node *n);

/* The policy for one node: float32 if the user keeps it so. */
fr_precision fr_precision_at(fr_precision precision, const fr_node *n);

/* Fails if the target cannot compute in the policy's precision. Where it has a device, that
 * decides, and the CPU stays in float32. */
fr_status fr_check_target_precision(const fr_target *target, fr_precision precision, fr_error *err);

/* The relative error, in the L2 norm, that a correct result of this type stays within. */
double fr_tolerance_for(fr_precision precision, fr_dtype dtype);

/* A number that differs between policies, and is 0 for the default. Exported stores are looked up
 * by it, so a policy's number is the same in every release. It leaves out the kept nodes. */
unsigned fr_precision_key(fr_precision precision);

/* An artifact records its policy in its "build" notes: one for each departure from the default. */
typedef struct fr_precision_note {
    const char *name, *value;
} fr_precision_note;

typedef FR_LIST(fr_precision_note) fr_precision_notes;

/* `file_allows_rounding` is the imported graph's. */
fr_precision_notes fr_describe_precision(fr_arena *arena, fr_precision precision,
                                         bool file_allows_rounding);

/* Adds the departures that the model's notes record to the options, so that a compile with those
 * options uses the model's arithmetic. They then point into the model. Returns the policy by which
 * to judge the model's results, which counts a file's own leave to round. */
fr_precision fr_adopt_precision(fr_arena *arena, fr_options *options, const fr_model *model);

#endif
