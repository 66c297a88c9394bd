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

/* One member of an operator's attributes. Comparing, printing, parsing and simplifying attributes
 * all go by these, so no operator has code for any of it. */
typedef struct fr_field {
    const char *name;
    fr_field_kind kind;
    size_t offset;
    const char *const *names; /* ends with NULL */
} fr_field;

#define FR_FIELD(type, member, kind)                                                               \
    { #member, FR_FIELD_##kind, offsetof(type, member), NULL }
#define FR_ENUM_FIELD(type, member, names)                                                         \
    { #member, FR_FIELD_ENUM, offsetof(type, member), names }
#define FR_ATTRS(type, ...)                                                                        \
    .attrs_size = sizeof(type), .fields = (const fr_field[]) {                                     \
        __VA_ARGS__, { 0 }                                                                         \
    }

enum {
    FR_ELEMENTWISE = 1, /* element by element, with NumPy's broadcasting */
    FR_VIEW = 2,        /* only picks elements of its operand: see ops/view.h */
    FR_EFFECT = 4,      /* kept although nothing uses its results */
    FR_UNIQUE = 8,      /* never merged with an equal node, and never constant */
    FR_TYPED = 16       /* its maker gives the result types, and `infer` only checks them */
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

    /* Checks the operands and attributes, and calls fr_add_result for each result. It trusts
     * nothing: a fault goes to fr_build_fail, an unproved condition to fr_require. */
    void (*infer)(fr_builder *b, fr_node *n);

    /* Optional, for an operator with one result: an existing value, or a tensor of sizes, that
     * makes the node needless; or NULL. The builder asks before it adds a node. */
    fr_val (*fold)(fr_builder *b, const fr_node *n);

    /* Optional: whether evaluating the node, whose operands are constants, would fail. */
    bool (*fails)(fr_builder *b, const fr_node *n);

    /* Optional: how many terms make one element of the result, for static operands. */
    double (*terms)(const fr_node *n);

    /* Primitives only: the plain reference. */
    fr_status (*evaluate)(const fr_evaluation *e);

    /* Writes the same results in terms of simpler operators. Every composite has one, and so do
     * matmul, conv and pool, for the types that a target has no kernel for. */
    void (*expand)(fr_builder *b, const fr_node *n, fr_val *out);
};

/* Calls `visit` with the address of each size among a node's attributes. */
void fr_each_attr_dim(const fr_node *n, void (*visit)(fr_dim *dim, void *context), void *context);

/* Appends bytes that are equal for two nodes exactly when operator, operands and attributes are. */
void fr_node_key(fr_text *key, const fr_node *n);

#endif
