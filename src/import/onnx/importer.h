/* The importer's state, and what its files and the control-flow operators share. */
#ifndef FR_IMPORT_ONNX_IMPORTER_H
#define FR_IMPORT_ONNX_IMPORTER_H

#include "import/onnx/item.h"
#include "import/onnx/node.h"
#include "import/onnx/proto.h"

enum { FR_ONNX_NEWEST_OPSET = 27 };

typedef struct fr_onnx_importer {
    fr_import *import;
    fr_builder *b;
    fr_arena *scratch; /* lasts as long as the import */
    fr_onnx_model model;
    fr_map operators, functions; /* see table.c */
    fr_map files;                /* location -> fr_bytes */
    fr_dims loop_indices;        /* of the loops around the present node */
    int depth;                   /* of graphs and calls */
    int forks;                   /* around the present node: see ops/control.c */
    int64_t steps;               /* imported so far */
    bool damaged; /* the failure lies in the file, whichever branch a run would take */
} fr_onnx_importer;

/* ---- Walking a graph: walk.c. */

typedef struct fr_onnx_scope {
    const struct fr_onnx_scope *parent;
    fr_map names;
    const fr_onnx_function *function; /* NULL outside one */
    fr_onnx_attributes arguments;     /* of its call, then its defaults */
} fr_onnx_scope;

typedef struct fr_onnx_walk {
    fr_onnx_importer *importer;
    fr_onnx_scope *scope;
    const fr_onnx_graph *graph;
    int next;         /* step */
    fr_item *outputs; /* of the graph; a step that sets them ends the walk */
} fr_onnx_walk;

/* In a row with `containers`, the node's `in` is NULL for what is not a tensor, and a result may be
 * set here instead of in its `out`. */
typedef struct fr_onnx_site {
    fr_onnx_walk *walk;
    const fr_onnx_step *step;
    fr_item *in, *out;
} fr_onnx_site;

/* Refuses at once a model whose functions expand to too many nodes. */
fr_status fr_onnx_check_expansion(fr_onnx_importer *importer);

/* A walk at the start of a graph, in a new scope that holds its initializers. */
fr_onnx_walk fr_onnx_begin(fr_onnx_importer *importer, const fr_onnx_scope *parent,
                           const fr_onnx_graph *graph);
void fr_onnx_define(fr_onnx_walk *walk, const char *name, fr_item item);

/* Imports the remaining steps. These three return the graph's outputs; NULL if the build fails. */
fr_item *fr_onnx_finish(fr_onnx_walk *walk);

/* The same, as if node `n` had given `results`, and leaving its own walk as it is. */
fr_item *fr_onnx_continue(fr_onnx_node *n, const fr_item *results);

/* Imports one of the node's graphs where the builder stands. */
fr_item *fr_onnx_inline(fr_onnx_node *n, const fr_onnx_graph *graph, int count,
                        const fr_item *arguments);

/* ---- Operators: table.c. */

void fr_onnx_index_operators(fr_onnx_importer *importer);

/* What a step calls: one of `row` and `function`, or neither. */
typedef struct fr_onnx_callee {
    const fr_onnx_row *row;
    const fr_onnx_function *function;
    int opset;
} fr_onnx_callee;

fr_onnx_callee fr_onnx_resolve(fr_onnx_importer *importer, const fr_onnx_function *within,
                               const fr_onnx_step *step);

/* Fails with a list of all the operators that the model uses and no table has. */
fr_status fr_onnx_check_operators(fr_onnx_importer *importer, fr_error *err);

/* `node "name"`, or `the node that makes "output"`. */
const char *fr_onnx_step_label(fr_arena *arena, const fr_onnx_step *step);

/* The node's name or, if it has none, that of its first result; or "". */
const char *fr_onnx_step_name(const fr_onnx_step *step);

/* Every table, and then NULL. */
extern const fr_onnx_table *const fr_onnx_tables[];

/* ---- Attributes: attributes.c. */

/* With references to a function's attributes followed; NULL if absent. */
const fr_onnx_attribute *fr_onnx_attribute_of(const fr_onnx_site *site, const char *name);
const fr_onnx_graph *fr_onnx_subgraph(fr_onnx_node *n, const char *name); /* NULL: build failed */

/* For messages: "string", or "type 99". */
const char *fr_onnx_type_name(fr_arena *arena, fr_dtype dtype);

/* ---- Tensors: tensor.c and external.c. */

fr_val fr_onnx_load(fr_onnx_importer *importer, fr_onnx_stored *stored);

/* The whole of an external data file. */
fr_status fr_onnx_map_external(fr_onnx_importer *importer, const char *location, fr_bytes *file,
                               fr_error *err);

/* ---- The model's edges: ports.c. */

fr_status fr_onnx_declare_ports(fr_onnx_importer *importer, fr_error *err);
void fr_onnx_add_inputs(fr_onnx_walk *walk);
void fr_onnx_add_outputs(fr_onnx_importer *importer, const fr_item *outputs);

/* ---- Operands: operands.c. */

/* Fails the build, asking for the inputs that `v` follows from if pinning them could help. */
void fr_onnx_ask_for(fr_onnx_node *n, fr_val v, const char *what);

/* An operand that lists sizes, none of which may be negative. */
fr_shape fr_onnx_shape_of(fr_onnx_node *n, fr_val v);

/* A list that was the attribute `name` until it became operand `index` in opset `since`. */
fr_onnx_integers fr_onnx_moved_ints(fr_onnx_node *n, const char *name, int index, int since);
fr_onnx_sizes fr_onnx_moved_sizes(fr_onnx_node *n, const char *name, int index, int since);

/* An operand of one element, with rank 0. */
fr_val fr_onnx_scalar(fr_onnx_node *n, fr_val v);

/* For oplib/random.h: from the attribute `seed`, or else of this node and run. It differs between
 * the iterations of a loop. */
fr_val fr_onnx_seed(fr_onnx_node *n);

#endif
