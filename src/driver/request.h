/* What is to be compiled, and how; and the first step, from its bytes to a graph. */
#ifndef FR_DRIVER_REQUEST_H
#define FR_DRIVER_REQUEST_H

#include "base/digest.h"
#include "base/options.h"
#include "ferrule/compile.h"
#include "import/import.h"
#include "passes/passes.h"
#include "strategy/records.h"
#include "toolchain/units.h"

typedef struct fr_request {
    fr_bytes model;
    fr_digest digest;   /* of those bytes */
    const char *path;   /* NULL if they came from memory */
    fr_options options; /* as fr_read_options leaves them */
    bool distinct_sizes;
    FR_LIST(fr_bytes) prebuilt;    /* artifacts that may make compiling needless */
    const char *key, *content_key; /* as in cache/key.h; NULL outside the cache */
    fr_records winners;            /* from fr_read_tuning */
    fr_adviser adviser;            /* for each target; may be empty */
    fr_observer observer;          /* likewise */
    fr_splitter splitter;          /* likewise */
} fr_request;

/* Takes the winners from the file that the options name, if they name one. */
fr_status fr_read_tuning(fr_arena *arena, fr_request *request, fr_error *err);

/* The options, their tuning records and the mapped model; all but its digest. */
fr_status fr_request_file(fr_arena *arena, const char *path, const fr_options *options,
                          fr_request *request, fr_error *err);

/* The symbols' values, by id; -1 for one that no input gives. The arrays are in the order of the
 * graph's inputs, and one that is not known is zeroed. */
int64_t *fr_bind_symbols(fr_arena *arena, const fr_graph *g, const fr_array *inputs,
                         int input_count);

/* FR_E_LIMIT if the array has more axes than the compiler handles. The data is not copied. */
fr_status fr_tensor_of_array(const fr_array *array, fr_tensor *tensor, fr_error *err);

/* A target is a CPU, a device, or the two in either order with a comma between. Without a CPU, that
 * is native; without a device, that is NULL. */
fr_status fr_split_target(fr_arena *arena, const char *text, const char **cpu, const char **device,
                          fr_error *err);

/* The machine that the options' target number `index` names. */
fr_status fr_request_target(fr_arena *arena, const fr_request *request, int index,
                            fr_target *target, fr_error *err);

/* The passes' context for one of the request's targets, which must last as long as the result. */
fr_pass_context fr_request_passes(fr_arena *arena, const fr_request *request,
                                  const fr_target *target);

/* Picks the importer by the content. The report is filled on FR_E_SPECIALIZE too. */
fr_status fr_import_model(fr_arena *arena, const fr_request *request, fr_imported *imported,
                          fr_error *err);

#endif
