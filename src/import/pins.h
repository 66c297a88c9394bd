/* What the user's pins make of a model's inputs. Faults go to the builder. */
#ifndef FR_IMPORT_PINS_H
#define FR_IMPORT_PINS_H

#include "import/import.h"
#include "ir/builder.h"

/* NULL if the input has none. */
const fr_pin *fr_pin_of(const fr_import *import, const char *name);

/* The declared shape, with what the pin adds to it. The pin may be NULL. */
fr_ints fr_pinned_shape(fr_builder *b, const fr_declaration *declared, const fr_pin *pin);

fr_val fr_pinned_value(fr_builder *b, const char *name, fr_type type, const fr_tensor *value);

#endif
