/* The interface for importing one ONNX operator, and the tables that list the import functions.
 *
 * An import function reads operands and attributes, calls the builder, and fills `out`. Every
 * helper here reports an error through the builder and returns a harmless default, so a function
 * need test fr_failed only before it indexes by a rank or a count. The node's name is put before
 * each message. */
#ifndef FR_IMPORT_ONNX_NODE_H
#define FR_IMPORT_ONNX_NODE_H

#include "ops/table.h"

typedef struct fr_onnx_node {
    fr_builder *b;
    int opset;   /* the model's version of this operator's domain */
    int variant; /* from the operator's row */

    /* `n_in` and `n_out` are as in the file. `in` can be read up to the row's `max_in`: an absent
     * operand is NULL, and the first `min_in` are present. `out` has room for at least
     * FR_ONNX_RESULTS; results that the node does not name may be set or left NULL. */
    int n_in, n_out;
    fr_val *in, *out;

    struct fr_onnx_site *site; /* see importer.h */
} fr_onnx_node;

enum { FR_ONNX_RESULTS = 8, FR_ONNX_MANY = -1 };

/* One version of an operator. It applies from opset `since` up to that of the next row with the
 * same name. */
typedef struct fr_onnx_row {
    const char *name;
    int since;
    void (*import)(fr_onnx_node *n);
    int min_in, max_in; /* max_in may be FR_ONNX_MANY, and then no operand may be absent */
    const char *limits; /* what is not supported, for docs/operators.md; NULL if nothing */
    int variant;        /* for a function that serves several rows */
    /* It only moves the elements of its first operand, and so can be given those of under a byte
     * with a byte each. */
    bool moves;
    bool containers; /* operands may be sequences or optionals: see importer.h */
} fr_onnx_row;

typedef struct fr_onnx_table {
    const char *domain; /* "" for the default one */
    const fr_onnx_row *rows;
    int count;
} fr_onnx_table;

/* Defines a file's table, which also needs a line in tables.def: FR_ONNX_ROWS(pooling, "",
 * {"MaxPool", 1, max_pool, 1, 1}, ...); */
#define FR_ONNX_ROWS(name, domain, ...)                                                            \
    static const fr_onnx_row name##_rows[] = {__VA_ARGS__};                                        \
    const fr_onnx_table fr_onnx_##name##_table = {domain, name##_rows, FR_COUNT(name##_rows)}

#define FR_ONNX_TABLE(name) extern const fr_onnx_table fr_onnx_##name##_table;
#include "import/onnx/tables.def"
#undef FR_ONNX_TABLE

/* ---- Errors. Both fail the build, and return the builder's placeholder. */

#define fr_onnx_unsupported(n, ...) fr_build_fail((n)->b, FR_E_UNSUPPORTED, __VA_ARGS__)
#define fr_onnx_invalid(n, ...) fr_build_fail((n)->b, FR_E_FORMAT, __VA_ARGS__)

/* Whether the model names result `index` of the node, so that it must be computed. */
bool fr_onnx_wants(const fr_onnx_node *n, int index);

/* ---- Attributes. One that is absent gives `fallback` or an empty list; one of the wrong type
 * fails the build. What they return lasts as long as the graph.
 *
 * If a node has an attribute that its function never reads, the model is refused: see unread.c. */

typedef struct fr_onnx_integers {
    int count;
    const int64_t *at;
} fr_onnx_integers;

typedef struct fr_onnx_reals {
    int count;
    const double *at;
} fr_onnx_reals;

typedef struct fr_onnx_strings {
    int count;
    const char *const *at;
} fr_onnx_strings;

bool fr_onnx_has(const fr_onnx_node *n, const char *name);
bool fr_onnx_needs(fr_onnx_node *n, const char *name); /* the same, but fails the build if not */

/* Accepts an attribute that cannot change this node's result. */
void fr_onnx_ignore(fr_onnx_node *n, const char *name);

int64_t fr_onnx_int(fr_onnx_node *n, const char *name, int64_t fallback);
bool fr_onnx_flag(fr_onnx_node *n, const char *name, bool fallback);
double fr_onnx_float(fr_onnx_node *n, const char *name, double fallback);
const char *fr_onnx_string(fr_onnx_node *n, const char *name, const char *fallback);
/* a value of 0 counts as absent */
fr_dtype fr_onnx_dtype(fr_onnx_node *n, const char *name, fr_dtype fallback);
fr_val fr_onnx_tensor(fr_onnx_node *n, const char *name); /* a literal, or NULL */

/* The position of a string attribute among `choices`, which ends with NULL; 0 if it is absent. */
int fr_onnx_choice(fr_onnx_node *n, const char *name, const char *const *choices);

fr_onnx_integers fr_onnx_int_list(fr_onnx_node *n, const char *name);
fr_onnx_reals fr_onnx_float_list(fr_onnx_node *n, const char *name);
fr_onnx_strings fr_onnx_string_list(fr_onnx_node *n, const char *name);

/* Reads a list of exactly `count` integers, where `count` is at most FR_MAX_RANK. If the attribute
 * is absent, they are all `fill`. */
fr_ints fr_onnx_ints(fr_onnx_node *n, const char *name, int count, int64_t fill);

/* ---- Axes. */

/* Normalises an axis from -rank to rank - 1 so that it is not negative. Any other fails the build,
 * and gives 0. */
int fr_onnx_axis(fr_onnx_node *n, int64_t axis, int rank);
fr_axes fr_onnx_axes(fr_onnx_node *n, fr_onnx_integers axes, int rank); /* none may repeat */

/* The same where ONNX Runtime lets an axis be listed twice. */
fr_axes fr_onnx_axis_set(fr_onnx_node *n, fr_onnx_integers axes, int rank);

/* ---- Operands that are read as sizes or constants. An absent one (NULL) gives an empty list. */

typedef struct fr_onnx_sizes {
    int count;
    const fr_dim *at;
} fr_onnx_sizes;

/* The elements of a small integer operand as sizes, read at run time if necessary. Prefer this to
 * fr_onnx_constant, which may force the user to pin an input. */
fr_onnx_sizes fr_onnx_sizes_of(fr_onnx_node *n, fr_val v);
fr_dim fr_onnx_size_of(fr_onnx_node *n, fr_val v); /* of one element; 0 if the build fails */

/* The value of an operand that must be known at compile time, such as a list of axes, as a literal.
 * If it depends on the model's inputs, the build fails with FR_E_SPECIALIZE and asks for them to be
 * pinned. `what` names the operand in that message: "the axes". These give NULL or an empty list if
 * the build fails. */
fr_val fr_onnx_constant(fr_onnx_node *n, fr_val v, const char *what);
fr_onnx_integers fr_onnx_constant_ints(fr_onnx_node *n, fr_val v, const char *what);
fr_onnx_reals fr_onnx_constant_floats(fr_onnx_node *n, fr_val v, const char *what);

/* The value of a size that must be known at compile time; 1 if the build fails. */
int64_t fr_onnx_constant_size(fr_onnx_node *n, fr_dim size, const char *what);

/* The same for the length of a list with an entry for each axis, and for a list of axes of the
 * first operand. These may depend on data: the node is then imported for each value (fork.h). */
int64_t fr_onnx_list_length(fr_onnx_node *n, fr_dim length, const char *what);
fr_onnx_integers fr_onnx_axis_list(fr_onnx_node *n, fr_val v, const char *what);

#endif
