/* Applies the user's pins to a model's inputs. Errors go to the builder. */
#ifndef FR_IMPORT_PINS_H
#define FR_IMPORT_PINS_H

#include "import/import.h"
#include "ir/builder.h"

/* The pin on the named input, or NULL. */
const fr_pin *fr_pin_of(const fr_import *import, const char *name);

/* The declared shape, with the sizes that the pin fixes. The pin may be NULL. */
fr_ints fr_pinned_shape(fr_builder *b, const fr_declaration *declared, const fr_pin *pin);

fr_val fr_pinned_value(fr_builder *b, const char *name, fr_type type, const fr_tensor *value);

#endif
