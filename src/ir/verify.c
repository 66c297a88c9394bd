#include "ir/verify.h"

#include "ir/builder.h"

typedef enum scope { UNDEFINED, IN_SCOPE, OUT_OF_SCOPE } scope;

/* The verifier records its first error in a builder. That builder works on a shallow copy of the
 * graph, so re-running `infer` does not change the graph itself. */
typedef struct verifier {
    fr_builder *b;
    int value_count;
    scope *values, *symbols; /* by id */
    bool has_checks;         /* a run-time check has been seen */
} verifier;

#define FAULT(v, ...) fr_build_fail((v)->b, FR_E_INTERNAL, __VA_ARGS__)

static void use_symbol(const fr_symbol *symbol, void *context) {
    verifier *v = context;
    if (symbol->kind != FR_SYMBOL_INDEX && v->symbols[symbol->id] != IN_SCOPE)
        FAULT(v, "symbol %s is not bound here", fr_dim_str(symbol->dim));
}

static void use_size(verifier *v, fr_dim size) { fr_dim_each_symbol(size, use_symbol, v); }

static void use_attr(fr_dim *size, void *context) { use_size(context, *size); }

static void use_shape(verifier *v, const fr_shape *shape) {
    for (int k = 0; k < shape->rank; k++) use_size(v, shape->at[k]);
}

static bool is_ours(verifier *v, fr_val value) {
    if (!value || value->id < 0 || value->id >= v->value_count)
        FAULT(v, "a value is missing, or is of another graph");
    return !fr_failed(v->b);
}

static void use_value(verifier *v, fr_val value) {
    if (!is_ours(v, value) || value->kind == FR_LITERAL) return;
    if (value->kind == FR_SIZES) {
        for (int64_t i = 0; i < fr_static_elements(&value->type.shape); i++)
            use_size(v, value->sizes[i]);
    } else if (v->values[value->id] != IN_SCOPE) {
        FAULT(v, "value %d is used %s", value->id,
              v->values[value->id] == UNDEFINED ? "before it is defined" : "outside its block");
    }
}

static void define_value(verifier *v, fr_val value, const fr_node *maker) {
    if (!is_ours(v, value)) return;
    if (v->values[value->id] != UNDEFINED) FAULT(v, "value %d is defined twice", value->id);
    if (value->kind != (maker ? FR_RESULT : FR_PARAMETER) || value->node != maker)
        FAULT(v, "value %d does not point back to what defines it", value->id);
    use_shape(v, &value->type.shape);
    v->values[value->id] = IN_SCOPE;
}

static void bind_symbols(verifier *v, const fr_node *n) {
    FR_EACH (size, n->bound) {
        const fr_symbol *symbol = fr_dim_as_symbol(*size);
        if (!symbol || symbol->kind != FR_SYMBOL_LATE || v->symbols[symbol->id] != UNDEFINED)
            FAULT(v, "%s is not a new late symbol", fr_dim_str(*size));
        else
            v->symbols[symbol->id] = IN_SCOPE;
    }
}

/* Whether a node's stored type is the one that `infer` gives now. Sizes that cannot be proved equal
 * pass if the graph has run-time checks, since a check can make them equal without the algebra
 * knowing. */
static bool types_agree(const verifier *v, const fr_type *stored, const fr_type *inferred) {
    if (stored->dtype != inferred->dtype || stored->shape.rank != inferred->shape.rank)
        return false;
    for (int k = 0; k < stored->shape.rank; k++) {
        fr_truth equal = fr_dim_equal(stored->shape.at[k], inferred->shape.at[k]);
        if (equal == FR_NO || (equal == FR_UNKNOWN && !v->has_checks)) return false;
    }
    return true;
}

static void infer_again(verifier *v, const fr_node *n) {
    fr_node copy = *n;
    copy.bound.capacity = copy.bound.count;
    if (!(n->op->flags & FR_TYPED)) copy.n_out = 0;
    n->op->infer(v->b, &copy);
    if (copy.n_out != n->n_out || copy.bound.count != n->bound.count)
        FAULT(v, "it has the wrong number of results or symbols");
    for (int i = 0; i < n->n_out && !fr_failed(v->b); i++)
        if (!types_agree(v, &n->out[i]->type, &copy.out[i]->type))
            FAULT(v, "result %d is %s, and should be %s", i,
                  fr_type_str(v->b->arena, &n->out[i]->type),
                  fr_type_str(v->b->arena, &copy.out[i]->type));
}

static void verify_block(verifier *v, const fr_block *block);

static void verify_node(verifier *v, const fr_node *n) {
    const fr_origin *outer = v->b->origin;
    const char *label = fr_origin_label(n->origin, NULL);
    label = label ? fr_format(v->b->arena, "%s of %s", n->op->name, label) : n->op->name;
    v->b->origin = fr_origin_new(v->b->arena, "", n->op->name, label);
    v->has_checks |= n->op == &fr_op_check;
    for (int i = 0; i < n->n_in; i++) {
        if (!n->in[i]) continue;
        use_value(v, n->in[i]);
        if (n->n_out > 0 && n->out[0]->constant && !n->in[i]->constant)
            FAULT(v, "it is marked constant, and operand %d is not", i);
    }
    bind_symbols(v, n);
    fr_each_attr_dim(n, use_attr, v);
    for (int i = 0; i < n->n_blocks; i++) verify_block(v, n->blocks[i]);
    for (int i = 0; i < n->n_out; i++) define_value(v, n->out[i], n);
    if (!fr_failed(v->b)) infer_again(v, n);
    v->b->origin = outer;
}

static void verify_block(verifier *v, const fr_block *block) {
    FR_EACH (parameter, block->parameters) define_value(v, *parameter, NULL);
    for (int i = 0; i < block->nodes.count && !fr_failed(v->b); i++)
        verify_node(v, block->nodes.at[i]);
    FR_EACH (result, block->results) use_value(v, *result);
    if (fr_failed(v->b)) return;

    FR_EACH (parameter, block->parameters) v->values[(*parameter)->id] = OUT_OF_SCOPE;
    FR_EACH (n, block->nodes) {
        for (int i = 0; i < (*n)->n_out; i++) v->values[(*n)->out[i]->id] = OUT_OF_SCOPE;
        FR_EACH (size, (*n)->bound) v->symbols[fr_dim_as_symbol(*size)->id] = OUT_OF_SCOPE;
    }
}

static void verify_entry(verifier *v, const fr_graph *g) {
    if (g->inputs.count != g->body.parameters.count || g->outputs.count != g->body.results.count)
        FAULT(v, "the ports do not match the body");
    FR_EACH (port, g->inputs) {
        for (int k = 0; k < port->declared.shape.rank; k++) {
            fr_dim size = port->declared.shape.at[k];
            const fr_symbol *symbol = fr_dim_as_symbol(size);
            if (symbol && symbol->kind == FR_SYMBOL_ENTRY)
                v->symbols[symbol->id] = IN_SCOPE;
            else if (!fr_dim_is_const(size))
                FAULT(v, "input \"%s\" has the size %s", port->name, fr_dim_str(size));
        }
    }
    FR_EACH (check, g->checks) {
        use_size(v, check->truth);
        use_shape(v, &check->shown);
    }
}

fr_status fr_verify(const fr_graph *g, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    fr_graph header = {.arena = scratch, .algebra = g->algebra, .small_values = {scratch}};
    fr_error fault;
    verifier v = {fr_builder_new(&header, scratch, &fault), g->value_count,
                  FR_NEW(scratch, scope, g->value_count),
                  FR_NEW(scratch, scope, fr_symbol_count(g->algebra)), g->checks.count > 0};
    v.b->trusting = true;
    verify_entry(&v, g);
    verify_block(&v, &g->body);
    fr_algebra_take_overflow(g->algebra);
    bool failed = fr_failed(v.b);
    fr_arena_release(scratch);
    return failed ? fr_fail(err, FR_E_INTERNAL, "invalid graph: %s", fault.message) : FR_OK;
}
