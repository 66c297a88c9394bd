/* A variant is a program compiled under assumptions about the inputs. A model needs several
 *   - when a rank, an axis or the like depends on an input (FR_E_SPECIALIZE);
 *   - when an input has a default value, which is a constant until it is fed;
 *   - when sizes share a name. They are taken to be equal, but a file does not promise it.
 *
 * `dispatcher` is the model that the caller has opened, and `fed` its inputs by slot
 * (runtime/inputs.h).
 */
#ifndef FR_SESSION_VARIANT_H
#define FR_SESSION_VARIANT_H

#include "session/source.h"

/* The variant for a graph that was imported with the source's own options. `dispatcher` is NULL if
 * there will be no other. */
fr_status fr_first_variant(fr_arena *arena, const fr_model *dispatcher, const fr_source *source,
                           const fr_imported *imported, fr_model **variant, fr_error *err);

/* The most general variant that serves these inputs. */
fr_status fr_variant_for(fr_arena *arena, const fr_model *dispatcher, const fr_source *source,
                         const fr_array *const *fed, fr_model **variant, fr_error *err);

bool fr_variant_fits(const fr_model *variant, const fr_model *dispatcher,
                     const fr_array *const *fed);

#endif
