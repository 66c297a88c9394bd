/* What the translation of one PyTorch operator is written with.
 *
 * A file leaves out the arguments that have their default, so a function asks for each by name and
 * says the default. An argument that it never asks for refuses the model: an overload that nobody
 * thought of cannot give a wrong answer. Faults go to the builder, and what is returned after one
 * is harmless.
 *
 * The file records the type of every result, which is how PyTorch's promotion reaches us. A
 * function may return a wider type; the walk casts it, and checks its shape against the record. */
#ifndef FR_IMPORT_TORCH_NODE_H
#define FR_IMPORT_TORCH_NODE_H

#include "import/torch/json.h"
#include "ops/compose.h"

typedef struct fr_torch_node fr_torch_node;
typedef struct fr_torch_value fr_torch_value;

typedef enum fr_torch_kind {
    FR_TORCH_NONE,
    FR_TORCH_TENSOR,
    FR_TORCH_NUMBER, /* Python's int, float or bool: an int64, float64 or bool of rank 0 */
    FR_TORCH_LIST,
    FR_TORCH_OTHER /* a string, a graph, a device, ... */
} fr_torch_kind;

struct fr_torch_value {
    fr_torch_kind kind;
    fr_val val;                      /* of a tensor or number. Read it with fr_torch_read */
    const json_t *json;              /* a tensor's meta, or the content of any other kind */
    FR_LIST(fr_torch_value *) items; /* of a list */

    fr_val imaginary; /* if not NULL, the tensor is complex, and `val` is its real part */
    bool sealed;      /* it is complex, or shares memory with such a tensor: no write is followed */

    /* A view is result `index` of `maker`, whose first argument is `base`. */
    fr_torch_value *base;
    const fr_torch_node *maker;
    int index;
    int writes; /* to a tensor that is no view; for a view, how many of those `val` has seen */
};

typedef struct fr_torch_argument {
    const char *name;
    fr_torch_value *value;
    bool asked;
} fr_torch_argument;

enum { FR_TORCH_MAX_OPERANDS = 4, FR_TORCH_MIN_RESULTS = 4 };

enum {
    FR_TORCH_VIEW = 1,       /* the results share the first operand's memory */
    FR_TORCH_MAYBE_VIEW = 2, /* they do if its type and strides allow */
    FR_TORCH_ANY_RANK = 4,   /* a scalar counts as a vector of one element */
    FR_TORCH_MOVES = 8,      /* it only moves the first operand's elements, as the views do */
    FR_TORCH_COMPLEX = 16    /* it knows about complex tensors */
};

typedef struct fr_torch_row {
    /* Separated by spaces. A name without an overload serves all that have no row of their own,
     * and also the form that works in place. */
    const char *names;
    fr_val (*translate)(fr_torch_node *n); /* returns the first result, if there is one */
    int operands;                          /* the leading arguments that are tensors or numbers */
    int least_rank;                        /* of the first */
    unsigned flags;
    int variant;
    const fr_op *op;
    const char *ignored; /* arguments that cannot change the result */
} fr_torch_row;

typedef struct fr_torch_table {
    const char *title;
    const fr_torch_row *rows;
    int count;
} fr_torch_table;

#define FR_TORCH_TABLE(name) extern const fr_torch_table fr_torch_table_##name;
#include "import/torch/tables.def"
#undef FR_TORCH_TABLE

#define FR_TORCH_ROWS(name, title, ...)                                                            \
    static const fr_torch_row rows[] = {__VA_ARGS__};                                              \
    const fr_torch_table fr_torch_table_##name = {title, rows, FR_COUNT(rows)}

struct fr_torch_node {
    fr_builder *b;
    struct fr_torch_importer *importer;
    const fr_torch_row *row;
    int variant;
    FR_LIST(fr_torch_argument) arguments;
    fr_val in[FR_TORCH_MAX_OPERANDS];

    int n_out;
    fr_val *out;       /* with room for FR_TORCH_MIN_RESULTS. One left NULL may not be used */
    fr_val *imaginary; /* the other parts of complex results */
    fr_torch_value **results; /* if not NULL, they stand in for `out` */
    fr_dtype dtype;           /* of the first result */
    const json_t *meta;       /* likewise, if it is a tensor */
};

/* ---- Arguments. None counts as absent. */

fr_torch_value *fr_torch_find(fr_torch_node *n, const char *name); /* NULL if it is absent */
fr_torch_value *fr_torch_at(fr_torch_node *n, int position);       /* never NULL */

/* A tensor's or number's present contents. */
fr_val fr_torch_read(fr_builder *b, fr_torch_value *value);

/* These take a number too. */
fr_val fr_torch_optional(fr_torch_node *n, const char *name); /* NULL if it is absent */
fr_val fr_torch_tensor(fr_torch_node *n, const char *name);
fr_val fr_torch_tensor_or(fr_torch_node *n, const char *name, double otherwise);

/* None becomes NULL only if that is `allowed`; otherwise the list is not empty either. */
fr_vals fr_torch_tensors(fr_torch_node *n, const char *name, bool allowed);

fr_dim fr_torch_as_size(fr_builder *b, fr_val number);
fr_dim fr_torch_size(fr_torch_node *n, const char *name, int64_t otherwise);
fr_dims fr_torch_sizes(fr_torch_node *n, const char *name); /* one number is a list of one */
fr_shape fr_torch_shape(fr_torch_node *n, const char *name);

/* These must be known now. */
int64_t fr_torch_int(fr_torch_node *n, const char *name, int64_t otherwise);
double fr_torch_float(fr_torch_node *n, const char *name, double otherwise);
bool fr_torch_flag(fr_torch_node *n, const char *name, bool otherwise);
fr_ints fr_torch_ints(fr_torch_node *n, const char *name);

/* `count` of them, where one stands for all. */
fr_ints fr_torch_each(fr_torch_node *n, const char *name, int count, int64_t otherwise);

/* The position of a string among `choices`, which end with NULL; 0 if it is absent. */
int fr_torch_choice(fr_torch_node *n, const char *name, const char *const *choices);

int fr_torch_wrap_axis(fr_builder *b, int64_t axis, int rank);
int fr_torch_axis(fr_torch_node *n, const char *name, int64_t otherwise, int rank);
int fr_torch_input_axis(fr_torch_node *n, const char *name, int64_t otherwise); /* of in[0] */
fr_axes fr_torch_axes(fr_torch_node *n, const char *name, int rank);            /* none means all */

/* ---- Types. */

/* The type in which the node's arithmetic is done: that of its result, or float32 for 16 bits. */
fr_dtype fr_torch_working_type(const fr_torch_node *n);
fr_val fr_torch_working(const fr_torch_node *n, fr_val v);

/* What the first two operands promote to, for results that do not show it. */
fr_dtype fr_torch_common_type(fr_torch_node *n);

/* ---- Results. */

int fr_torch_result_rank(const fr_torch_node *n);

/* Refuses the model, of which `what` shows that it was exported for training. */
fr_val fr_torch_refuse_training(fr_torch_node *n, const char *what);

/* ---- Images. PyTorch lets them lack the batch axis. */

/* The first operand as [batch, channels, spatial...], and a result as it then has to be. */
fr_val fr_torch_batched(fr_torch_node *n, int spatial);
fr_val fr_torch_unbatched(fr_torch_node *n, fr_val y);

#endif
