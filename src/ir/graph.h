/* The graph: values in single-assignment form, and nodes in the order in which they run. A nested
 * block may use any value or symbol that is defined before the node that owns it. */
#ifndef FR_IR_GRAPH_H
#define FR_IR_GRAPH_H

#include "base/map.h"
#include "ferrule/runtime.h"
#include "ir/origin.h"
#include "ir/type.h"

typedef struct fr_node fr_node;
typedef struct fr_op fr_op;

/* The most elements in a tensor of sizes (FR_SIZES): an integer or boolean tensor whose elements
 * are symbolic expressions. */
enum { FR_MAX_SIZES = 64 };

typedef enum fr_value_kind {
    FR_PARAMETER, /* of the graph or of a loop's body */
    FR_RESULT,    /* of a node */
    FR_LITERAL,   /* data that is known at compile time */
    FR_SIZES      /* a small tensor of sizes, not all of them constant */
} fr_value_kind;

typedef struct fr_value {
    fr_value_kind kind;
    int id; /* counts from 0 within the graph */
    fr_type type;
    fr_node *node;    /* FR_RESULT */
    const void *data; /* FR_LITERAL. May lie unaligned in a mapped file: read it with memcpy */
    fr_dim *sizes;    /* FR_SIZES */

    /* It is a literal, or is computed from literals alone. Large constants stay as nodes, and are
     * computed one at a time when the artifact is written. */
    bool constant;

    /* Its location (passes/placement.h). Constants and sizes have none. */
    bool on_device;

    int uses;                     /* as of the last fr_sweep, plus those added since */
    struct fr_value *replacement; /* the equal value that a rewrite put in its place, or NULL */
} * fr_val;

typedef FR_LIST(fr_val) fr_vals;
typedef FR_LIST(fr_dim) fr_dims;

typedef struct fr_block {
    fr_vals parameters, results;
    FR_LIST(fr_node *) nodes;
    struct fr_block *parent;
    bool open;                            /* a builder is adding to it or to a block within it */
    FR_LIST(const fr_symbol *) namesakes; /* for fr_tie_namesakes_in_block: one for each name */
} fr_block;

struct fr_node {
    const fr_op *op;
    void *attrs; /* the structure that the operator's header declares, or NULL */
    int n_in, n_out, n_blocks;
    fr_val *in; /* an optional operand that is absent is NULL */
    fr_val *out;
    fr_block *blocks[2];
    fr_dims bound;           /* the late symbols that this node gives values to */
    fr_block *block;         /* the block that contains it */
    const fr_origin *origin; /* NULL for a node that the compiler added */
};

/* A condition on sizes that a run must meet. If it does not, the run fails with the message, in
 * which each "{}" stands for the next size of `shown`. */
typedef struct fr_check {
    fr_dim truth;
    const char *message;
    fr_shape shown;
    unsigned speculation; /* its kind (ir/speculate.h); 0 if inputs that fail it are invalid */
} fr_check;

static inline fr_status fr_check_status(const fr_check *check) {
    return check->speculation ? FR_E_SPECIALIZE : FR_E_INPUT;
}

typedef struct fr_port {
    const char *name;
    /* The type as the model declares it, for inputs only. Each size is a constant or an entry
     * symbol. It is never simplified, because a run binds the symbols by matching it against the
     * input. */
    fr_type declared;
    /* For an output whose rank only the run knows: that rank. Its value in the graph has leading
     * axes of size 1 besides, which the caller does not see. NULL for any other port. */
    fr_dim rank;
} fr_port;

typedef struct fr_property {
    const char *key, *value;
} fr_property;

typedef struct fr_graph {
    fr_arena *arena;
    fr_algebra *algebra;
    fr_block body;
    FR_LIST(fr_port) inputs, outputs; /* parallel to the body's parameters and results */
    FR_LIST(fr_check) checks;      /* on entry symbols; tested in order before anything else runs */
    FR_LIST(fr_property) info;     /* producer_name, graph_name, graph_description, domain, ... */
    FR_LIST(fr_property) metadata; /* the author's own keys */
    FR_LIST(fr_property) states; /* outputs, with the inputs that they update (fr_options.state) */
    FR_LIST(fr_note) notes;      /* how tensors stand for strings, sequences, maps and optionals */
    unsigned allowed_speculations,
        speculations; /* masks (ir/speculate.h): the second, those made */
    int value_count;
    int64_t literal_elements; /* the total size of its large literals */
    bool lowered;             /* it has been through the pipeline */
    bool allows_rounding;     /* its file lets some product round its input (ops/coded.h) */
    bool keeps_denormals; /* its runs must not flush them to zero: see passes/find_denormals.c */
    /* It is being imported, and fr_carry_halves is still to come. Until then, a 16-bit float that a
     * node computes stands for a float32 value, and must not be folded, which would round it. */
    bool carries_halves;
    /* Its framework rounds every 16-bit result, so those that a decision reads are not carried. */
    bool decides_on_halves;
    fr_map small_values; /* interns small literals and tensors of sizes */
} fr_graph;

fr_graph *fr_graph_new(fr_arena *arena);
fr_val fr_value_new(fr_graph *g, fr_value_kind kind, fr_type type);

/* Dead-code elimination. It also recounts each value's uses. */
void fr_sweep(fr_graph *g);

/* Marks `old` as replaced by `by`. The rewrite in progress rewires each user when it reaches it. */
static inline void fr_replace(fr_val old, fr_val by) {
    old->replacement = by;
    by->uses += old->uses;
}

static inline int fr_rank(fr_val v) { return v->type.shape.rank; }
static inline fr_dtype fr_dtype_of(fr_val v) { return v->type.dtype; }

/* The size of an axis, which must exist. Negative axes count from the end. */
static inline fr_dim fr_extent(fr_val v, int axis) {
    return v->type.shape.at[axis < 0 ? axis + fr_rank(v) : axis];
}

/* The node that made `v`, if there is one and it is an `op`. */
static inline fr_node *fr_producer(fr_val v, const fr_op *op) {
    return v && v->node && v->node->op == op ? v->node : NULL;
}

#endif
