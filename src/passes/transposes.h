/* Rules that move a transpose down past other views, so that it can meet the next and cancel. */
#ifndef FR_PASSES_TRANSPOSES_H
#define FR_PASSES_TRANSPOSES_H

#include "ops/view.h"

static inline fr_ints fr_perm_of(const fr_node *transpose) {
    return ((const fr_transpose_attrs *)transpose->attrs)->perm;
}

fr_val fr_merge_transposes(fr_builder *b, const fr_node *n);
fr_val fr_sink_through_slice(fr_builder *b, const fr_node *n);
fr_val fr_sink_through_broadcast(fr_builder *b, const fr_node *n);
fr_val fr_sink_through_reshape(fr_builder *b, const fr_node *n);

#endif
