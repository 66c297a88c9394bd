/* What `code_weights` must know of a constant's other uses. */
#ifndef FR_PASSES_WEIGHT_SURVEY_H
#define FR_PASSES_WEIGHT_SURVEY_H

#include "ops/table.h"

typedef struct fr_weight_use {
    /* A large table is both looked up and multiplied by, as a language model's embedding often is.
     * This is set for the results of the gather and of the matmul. */
    bool tied;
    /* The rows of a gather multiply another tensor, as a table of rotations does. */
    bool scales_data;
} fr_weight_use;

/* By value id. */
const fr_weight_use *fr_survey_weights(fr_graph *g, fr_arena *arena);

/* Whether the node looks up rows of a constant matrix of floats. */
bool fr_is_table_lookup(const fr_node *n);

#endif
