/* What defines an operator. The definitions are in src/ops. */
#ifndef FR_IR_OP_H
#define FR_IR_OP_H

#include "ir/graph.h"
#include "ir/tensor.h"

typedef struct fr_builder fr_builder;

typedef enum fr_field_kind {
    FR_FIELD_INT,   /* int */
    FR_FIELD_BOOL,  /* bool */
    FR_FIELD_ENUM,  /* an enumeration, spelled by `names` */
    FR_FIELD_DTYPE, /* fr_dtype */
    FR_FIELD_AXES,  /* fr_axes */
    FR_FIELD_FLOAT, /* double */
    FR_FIELD_INTS,  /* fr_ints */
    FR_FIELD_DIM,   /* fr_dim; may be NULL */
    FR_FIELD_SHAPE, /* fr_shape */
    FR_FIELD_TEXT   /* const char * */
} fr_field_kind;

/* Describes one member of an operator's attributes. Attributes are compared, printed, parsed and
 * simplified from these descriptions, so no operator needs code for that. */
typedef struct fr_field {
    const char *name;
    fr_field_kind kind;
    size_t offset;
    const char *const *names; /* ends with NULL */
    /* A number that is not printed when it is 0. Tuning records hold printed attributes, so a new
     * one must leave the text of existing nodes as it was. */
    bool omits_zero;
} fr_field;

#define FR_FIELD(type, member, kind)                                                               \
    { #member, FR_FIELD_##kind, offsetof(type, member), NULL }
#define FR_OPTIONAL_FIELD(type, member, kind)                                                      \
    { #member, FR_FIELD_##kind, offsetof(type, member), NULL, true }
#define FR_ENUM_FIELD(type, member, names)                                                         \
    { #member, FR_FIELD_ENUM, offsetof(type, member), names }
#define FR_ATTRS(type, ...)                                                                        \
    .attrs_size = sizeof(type), .fields = (const fr_field[]) {                                     \
        __VA_ARGS__, { 0 }                                                                         \
    }

enum {
    FR_ELEMENTWISE = 1, /* element by element, with NumPy's broadcasting */
    /* each element of the result is an element of the operand: see ops/view.h */
    FR_VIEW = 2,
    FR_EFFECT = 4, /* kept although nothing uses its results */
    FR_UNIQUE = 8, /* never merged with an equal node, and never constant */
    /* whoever builds the node gives its result types, and `infer` only checks them */
    FR_TYPED = 16,
    FR_ROUNDS = 32 /* its 16-bit result is rounded even where the graph `carries_halves` */
};

/* A node being evaluated: its operands, and its results, which are allocated already. */
typedef struct fr_evaluation {
    const fr_node *node;
    const fr_tensor *in; /* an absent operand has dtype FR_NO_DTYPE */
    fr_tensor *out;
    const int64_t *symbols; /* by id, for fr_dim_evaluate; NULL if every size is constant */
    fr_arena *scratch;
    fr_error *err;
} fr_evaluation;

struct fr_op {
    const char *name;
    unsigned flags;
    size_t attrs_size;
    const fr_field *fields; /* ends with a nameless one; NULL without attributes */

    /* Validates the operands and attributes, which may come from an untrusted file, and calls
     * fr_add_result for each result. It reports an error with fr_build_fail, and passes a condition
     * that it cannot prove to fr_require. */
    void (*infer)(fr_builder *b, fr_node *n);

    /* Optional, for an operator with one result: returns an existing value or a tensor of sizes
     * that equals the result, or NULL. The builder tries this before it adds a node. */
    fr_val (*fold)(fr_builder *b, const fr_node *n);

    /* Optional: whether evaluating the node, whose operands are constants, would fail. */
    bool (*fails)(fr_builder *b, const fr_node *n);

    /* Optional: how many terms are summed for each element of the result, given static operands. It
     * limits the work of constant folding. */
    double (*terms)(const fr_node *n);

    /* Primitives only: the reference implementation. */
    fr_status (*evaluate)(const fr_evaluation *e);

    /* Builds the same results from simpler operators. Every composite has an expansion. So do
     * matmul, conv and pool, for the element types that a target has no kernel for. */
    void (*expand)(fr_builder *b, const fr_node *n, fr_val *out);
};

/* Calls `visit` with the address of each size among a node's attributes. */
void fr_each_attr_dim(const fr_node *n, void (*visit)(fr_dim *dim, void *context), void *context);

/* Appends bytes that are equal for two nodes exactly when operator, operands and attributes are. */
void fr_node_key(fr_text *key, const fr_node *n);

#endif
