/* A variant is a program compiled under assumptions about the inputs. A model needs several
 *   - when a rank, an axis or the like depends on an input (FR_E_SPECIALIZE);
 *   - when an input has a default value, which is a constant until it is fed;
 *   - when a speculation (ir/speculate.h) turns out to be wrong.
 *
 * `dispatcher` is the model that the caller has opened, and `fed` its inputs by slot
 * (runtime/inputs.h).
 */
#ifndef FR_SESSION_VARIANT_H
#define FR_SESSION_VARIANT_H

#include "session/source.h"

/* The variant for a graph that was imported with the source's own options. */
fr_status fr_first_variant(fr_arena *arena, const fr_source *source, const fr_imported *imported,
                           fr_model **variant, fr_error *err);

/* Makes one of code that was compiled so before, given what fr_speculations_of said of it. */
void fr_make_first_variant(fr_arena *arena, fr_model *code, unsigned speculations);
unsigned fr_speculations_of(const fr_model *variant);

typedef struct fr_variant_query {
    const fr_model *dispatcher;
    const fr_array *const *fed;
    unsigned failed_speculations; /* a mask: the variant must make none of them */
} fr_variant_query;

/* The most general variant that serves the query. */
fr_status fr_variant_for(fr_arena *arena, const fr_source *source, const fr_variant_query *query,
                         fr_model **variant, fr_error *err);

bool fr_variant_fits(const fr_model *variant, const fr_variant_query *query);

/* After a run of the variant has failed with FR_E_SPECIALIZE: the speculations to do without next.
 * They are those that it did without and one of the suspects, or 0 if it made none of those. */
unsigned fr_blame_speculation(const fr_model *variant, unsigned suspects);

#endif
