/* Finding values in a constant list. */
#ifndef FR_OPLIB_LOOKUP_H
#define FR_OPLIB_LOOKUP_H

#include "ops/compose.h"

typedef struct fr_find_rules {
    bool takes_last; /* of equal keys */
    bool finds_nan;
} fr_find_rules;

/* The int64 position of each element of x among `keys`, or their number if it is not there. `keys`
 * is a literal vector of x's type. */
fr_val fr_find_among(fr_builder *b, fr_val x, fr_val keys, fr_find_rules rules);

#endif
