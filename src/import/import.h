/* What every importer is given, and what it reports besides the graph. */
#ifndef FR_IMPORT_IMPORT_H
#define FR_IMPORT_IMPORT_H

#include "base/file.h"
#include "ir/graph.h"
#include "ir/tensor.h"

/* What the user says about one input. */
typedef struct fr_pin {
    const char *name;
    /* With `data`, the input becomes this constant, and is no longer an input. Without, it gets
     * this shape, in which -1 is a size left open; an input that the model gives a default value
     * then becomes a real input. */
    fr_tensor tensor;
} fr_pin;

typedef enum fr_need_kind { FR_NEEDS_RANK, FR_NEEDS_SHAPE, FR_NEEDS_VALUE } fr_need_kind;

typedef struct fr_need {
    const char *name;
    fr_need_kind kind;
} fr_need;

/* An input or output as the model declares it. A size is a constant, or -1 with perhaps a name. */
typedef struct fr_declaration {
    const char *name;
    fr_dtype dtype;
    bool has_rank;
    bool has_default; /* an input that the caller may leave out: a constant, unless it is pinned */
    fr_ints shape;
    const char *size_names[FR_MAX_RANK];
} fr_declaration;

typedef struct fr_import {
    fr_bytes model;   /* must last as long as the graph: weights are not copied */
    const char *path; /* for external data; NULL if the model came from memory */
    FR_LIST(fr_pin) pins;
    bool distinct_sizes; /* do not take input sizes of the same name to be equal */

    /* Filled by the importer, in the graph's arena, also when it ends in FR_E_SPECIALIZE. */
    FR_LIST(fr_declaration) inputs, outputs;
    FR_LIST(fr_need) needs;      /* what to pin before trying again */
    FR_LIST(const char *) files; /* the external data that was mapped */
} fr_import;

typedef struct fr_imported {
    fr_import report;
    fr_graph *graph;
} fr_imported;

/* Fills an empty graph. Its `info` and `metadata` are filled also on FR_E_SPECIALIZE. */
fr_status fr_import_onnx(fr_import *import, fr_graph *g, fr_error *err);

/* The same for an archive of torch.export.save. It never asks for a pin. */
fr_status fr_import_torch(fr_import *import, fr_graph *g, fr_error *err);

#endif
