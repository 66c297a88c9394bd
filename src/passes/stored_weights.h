/* Finds the narrow form in which a model stores a float32 constant, behind the views and concats
 * that importers and passes have applied to it. */
#ifndef FR_PASSES_STORED_WEIGHTS_H
#define FR_PASSES_STORED_WEIGHTS_H

#include "ops/coded.h"

/* `rows` has its depth along the last axis. If it is stored narrow, `*found` decodes to it. */
bool fr_find_stored_weights(fr_builder *b, fr_val rows, fr_coded *found);

/* Whether the constant may come from a narrow form. This builds nothing. */
bool fr_is_stored_narrow(fr_val v);

/* Whether a concat of the two constants is stored no wider than they are apart. */
bool fr_can_share_storage(fr_val x, fr_val y);

#endif
