/* Operands that an operator needs as sizes, or needs to know at compile time. */
#include <string.h>

#include "import/onnx/fork.h"
#include "oplib/float_sizes.h"
#include "oplib/random.h"
#include "oplib/slicing.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/eval/evaluate.h"
#include "ops/view.h"

enum { MAX_LIST = 1 << 20, MAX_ARITHMETIC_DEPTH = 4 };

/* ---- Finding the inputs that a value depends on. */

typedef struct trace {
    bool *values, *symbols; /* by id */
} trace;

static void mark_dim(fr_dim *dim, void *context) {
    if (*dim) fr_dim_mark_symbols(*dim, ((trace *)context)->symbols);
}

static void mark_value(trace *t, fr_val v) {
    if (!v) return;
    t->values[v->id] = true;
    int64_t count = v->kind == FR_SIZES ? fr_static_elements(&v->type.shape) : 0;
    for (int64_t i = 0; i < count; i++) mark_dim(&v->sizes[i], t);
}

static bool is_marked(const trace *t, fr_dim dim) {
    const fr_symbol *symbol = fr_dim_as_symbol(dim);
    return symbol && t->symbols[symbol->id];
}

static void trace_block(trace *t, const fr_block *block) {
    for (int k = block->nodes.count - 1; k >= 0; k--) {
        const fr_node *node = block->nodes.at[k];
        bool needed = false;
        for (int i = 0; i < node->n_out; i++) needed |= t->values[node->out[i]->id];
        FR_EACH (symbol, node->bound) needed |= is_marked(t, *symbol);
        if (!needed) continue;
        for (int i = 0; i < node->n_in; i++) mark_value(t, node->in[i]);
        fr_each_attr_dim(node, mark_dim, t);
        for (int i = 0; i < node->n_blocks; i++) {
            FR_EACH (result, node->blocks[i]->results) mark_value(t, *result);
            trace_block(t, node->blocks[i]);
        }
    }
}

void fr_onnx_ask_for(fr_onnx_node *n, fr_val v, const char *what) {
    fr_builder *b = n->b;
    if (fr_failed(b)) return;
    fr_onnx_importer *importer = n->site->walk->importer;
    trace t = {FR_NEW(importer->scratch, bool, b->graph->value_count),
               FR_NEW(importer->scratch, bool, fr_symbol_count(b->algebra))};
    mark_value(&t, v);
    for (const fr_block *block = b->block; block; block = block->parent) trace_block(&t, block);

    fr_text asked = fr_text_in(importer->scratch);
    /* It depends on the data of a matrix or larger tensor. Pinning that would compile a variant for
     * every image or sentence. */
    bool bulk = false;
    for (int i = 0; i < b->graph->inputs.count; i++) {
        const fr_port *port = &b->graph->inputs.at[i];
        bool value = t.values[b->graph->body.parameters.at[i]->id], shape = false;
        for (int axis = 0; axis < port->declared.shape.rank; axis++)
            shape |= is_marked(&t, port->declared.shape.at[axis]);
        if (!value && !shape) continue;
        bulk |= value && port->declared.shape.rank > 1;
        fr_need need = {port->name, value ? FR_NEEDS_VALUE : FR_NEEDS_SHAPE};
        FR_PUSH(b->arena, importer->import->needs, need);
        fr_printf(&asked, "%sthe %s of input \"%s\"", asked.length ? " and " : "",
                  value ? "value" : "shape", port->name);
    }
    if (asked.length && !bulk) {
        fr_build_fail(b, FR_E_SPECIALIZE, "%s cannot be known without %s", what, asked.data);
        return;
    }
    importer->import->needs.count = 0;
    fr_onnx_unsupported(n, "%s cannot be known until the model runs, which is not supported", what);
}

/* ---- Constants. */

int64_t fr_onnx_constant_size(fr_onnx_node *n, fr_dim size, const char *what) {
    if (fr_failed(n->b)) return 1;
    size = fr_dim_refresh(size);
    if (fr_dim_is_const(size)) return fr_dim_value(size);
    fr_onnx_ask_for(n, fr_from_size(n->b, size), what);
    return 1;
}

/* Simplifies a tensor of sizes again, with the assumptions made since it was built. */
static fr_val refreshed(fr_builder *b, fr_val v) {
    if (v->kind != FR_SIZES) return v;
    fr_dim sizes[FR_MAX_SIZES];
    int64_t count = fr_static_elements(&v->type.shape);
    for (int64_t i = 0; i < count; i++) sizes[i] = fr_dim_refresh(v->sizes[i]);
    return fr_from_sizes(b, v->type, sizes);
}

fr_val fr_onnx_constant(fr_onnx_node *n, fr_val v, const char *what) {
    if (!v || fr_failed(n->b)) return NULL;
    if (fr_static_elements(&v->type.shape) == 0) return fr_literal(n->b, v->type, "");
    v = refreshed(n->b, v);
    fr_val literal = fr_as_literal(n->b, v);
    if (!literal) fr_onnx_ask_for(n, v, what);
    return fr_failed(n->b) ? NULL : literal;
}

/* A length that depends on data decides a rank, since such lists have an entry for each axis. */
int64_t fr_onnx_list_length(fr_onnx_node *n, fr_dim length, const char *what) {
    if (!fr_dim_uses_kind(fr_dim_refresh(length), FR_SYMBOL_LATE))
        return fr_onnx_constant_size(n, length, what);
    return fr_onnx_decide_size(n, length, (fr_range){0, FR_MAX_RANK}, "a list's length");
}

static int list_length(fr_onnx_node *n, fr_val v, const char *what) {
    if (!v) return 0;
    int64_t count = fr_onnx_list_length(n, fr_elements(n->b, v), what);
    if (count > MAX_LIST)
        fr_build_fail(n->b, FR_E_LIMIT, "%s: more than %d values are given", what, MAX_LIST);
    if (count && fr_is_storage(fr_dtype_of(v)))
        fr_build_fail(n->b, FR_E_SHAPE, "%s cannot be %s", what, fr_dtype_name(fr_dtype_of(v)));
    return fr_failed(n->b) ? 0 : (int)count;
}

fr_onnx_integers fr_onnx_constant_ints(fr_onnx_node *n, fr_val v, const char *what) {
    v = fr_onnx_constant(n, v, what);
    int count = list_length(n, v, what);
    int64_t *values = FR_NEW(n->b->arena, int64_t, count);
    for (int i = 0; i < count; i++) values[i] = fr_get_int(fr_dtype_of(v), v->data, i);
    return (fr_onnx_integers){count, values};
}

fr_onnx_reals fr_onnx_constant_floats(fr_onnx_node *n, fr_val v, const char *what) {
    v = fr_onnx_constant(n, v, what);
    int count = list_length(n, v, what);
    double *values = FR_NEW(n->b->arena, double, count);
    for (int i = 0; i < count; i++) values[i] = fr_get_float(fr_dtype_of(v), v->data, i);
    return (fr_onnx_reals){count, values};
}

fr_onnx_integers fr_onnx_axis_list(fr_onnx_node *n, fr_val v, const char *what) {
    if (fr_failed(n->b)) return (fr_onnx_integers){0};
    fr_onnx_integers known = fr_onnx_constant_ints(n, v, what);
    if (n->b->status != FR_E_UNSUPPORTED) return known;
    fr_builder_recover(n->b);
    fr_onnx_sizes sizes = fr_onnx_sizes_of(n, v);
    int64_t *axes = FR_NEW(n->b->arena, int64_t, sizes.count);
    int most = fr_rank(n->in[0]) + sizes.count; /* Unsqueeze counts the axes of its result */
    for (int i = 0; i < sizes.count; i++)
        axes[i] = fr_onnx_decide_size(n, sizes.at[i], (fr_range){-most, most - 1}, "an axis");
    return (fr_onnx_integers){fr_failed(n->b) ? 0 : sizes.count, axes};
}

fr_onnx_integers fr_onnx_moved_ints(fr_onnx_node *n, const char *name, int index, int since) {
    if (n->opset < since) return fr_onnx_int_list(n, name);
    return fr_onnx_axis_list(n, n->in[index], fr_format(n->b->arena, "the %s", name));
}

/* ---- Sizes. */

static fr_onnx_sizes sizes_from(fr_builder *b, fr_onnx_integers values) {
    fr_dim *sizes = FR_NEW(b->arena, fr_dim, values.count);
    for (int i = 0; i < values.count; i++) sizes[i] = fr_int(b, values.at[i]);
    return (fr_onnx_sizes){values.count, sizes};
}

/* Recomputes elementwise arithmetic on a partly known list, such as Where(Equal(s, -1), 1, s), on
 * symbolic sizes, so that the known elements stay known. NULL if `v` is not of that form. */
static fr_val as_partly_known_sizes(fr_builder *b, fr_val v, int depth) {
    if (fr_known_sizes(b, v)) return v;
    int64_t count = fr_static_elements(&v->type.shape);
    const fr_node *maker = v->node;
    if (!maker || count < 0 || count > FR_MAX_SIZES) return NULL;
    if (maker->op == &fr_op_concat && fr_dtype_of(v) == FR_I64) {
        const fr_dim *sizes = fr_sizes_of(b, v);
        return sizes ? fr_from_sizes(b, v->type, sizes) : NULL;
    }
    if (!(maker->op->flags & FR_ELEMENTWISE) || depth == MAX_ARITHMETIC_DEPTH) return NULL;
    fr_val *operands = FR_NEW(b->arena, fr_val, maker->n_in);
    for (int i = 0; i < maker->n_in; i++) {
        operands[i] = as_partly_known_sizes(b, maker->in[i], depth + 1);
        if (!operands[i]) return NULL;
    }
    return fr_apply(b, maker->op, maker->attrs, maker->n_in, operands);
}

fr_onnx_sizes fr_onnx_sizes_of(fr_onnx_node *n, fr_val v) {
    fr_builder *b = n->b;
    int count = list_length(n, v, "the length of a list of sizes");
    if (count == 0) return (fr_onnx_sizes){0};
    if (v->constant || count > FR_MAX_SIZES)
        return sizes_from(b, fr_onnx_constant_ints(n, v, "a long list of sizes"));
    if (!fr_shape_is_static(&v->type.shape)) v = fr_reshape(b, v, FR_SHAPE(fr_int(b, count)));
    if (fr_is_float(fr_dtype_of(v))) v = fr_cast_keeping_sizes(b, v, FR_I64);
    fr_val redone = as_partly_known_sizes(b, v, 0);
    const fr_dim *sizes = fr_sizes_of(b, refreshed(b, redone ? redone : v));
    return (fr_onnx_sizes){sizes ? count : 0, sizes};
}

fr_dim fr_onnx_size_of(fr_onnx_node *n, fr_val v) {
    fr_onnx_sizes sizes = fr_onnx_sizes_of(n, fr_onnx_scalar(n, v));
    return sizes.count ? sizes.at[0] : fr_int(n->b, 0);
}

fr_onnx_sizes fr_onnx_moved_sizes(fr_onnx_node *n, const char *name, int index, int since) {
    if (n->opset < since) return sizes_from(n->b, fr_onnx_int_list(n, name));
    return fr_onnx_sizes_of(n, n->in[index]);
}

fr_shape fr_onnx_shape_of(fr_onnx_node *n, fr_val v) {
    fr_onnx_sizes sizes = fr_onnx_sizes_of(n, v);
    fr_shape shape = {0};
    if (sizes.count > FR_MAX_RANK)
        fr_build_fail(n->b, FR_E_LIMIT, "a tensor has more than %d axes", FR_MAX_RANK);
    for (int i = 0; i < sizes.count && !fr_failed(n->b); i++)
        shape.at[shape.rank++] = fr_as_extent(n->b, sizes.at[i]);
    return shape;
}

fr_val fr_onnx_scalar(fr_onnx_node *n, fr_val v) {
    if (!v) return fr_onnx_invalid(n, "an operand is missing");
    if (fr_rank(v) == 0) return v;
    fr_dim count = fr_elements(n->b, v);
    fr_require(n->b, fr_dim_eqi(count, 1), "an operand must have one element, and has {}",
               FR_SHAPE(count));
    return fr_reshape(n->b, v, (fr_shape){0});
}

fr_val fr_onnx_seed(fr_onnx_node *n) {
    fr_builder *b = n->b;
    const fr_onnx_importer *importer = n->site->walk->importer;
    fr_val seed;
    const fr_onnx_attribute *stated = fr_onnx_attribute_of(n->site, "seed");
    /* Dropout's seed is an integer, and other operators' is a float */
    if (stated && stated->type == FR_ONNX_INT) {
        seed = fr_scalar_int(b, FR_U64, fr_onnx_int(n, "seed", 0));
    } else if (stated) {
        double given = fr_onnx_float(n, "seed", 0);
        int64_t bits;
        memcpy(&bits, &given, sizeof bits);
        seed = fr_scalar_int(b, FR_U64, bits);
    } else {
        seed = fr_derive_seed(b, fr_seed(b), fr_int(b, importer->node_count));
    }
    FR_EACH (index, importer->loop_indices) seed = fr_derive_seed(b, seed, *index);
    return seed;
}
