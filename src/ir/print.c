#include "ir/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/builder.h"
#include "runtime/abi.h"

typedef struct printer {
    fr_text *out;
    fr_arena *scratch;
    const char **names; /* by value id */
    int next_number;
} printer;

void fr_print_dtype(fr_text *out, fr_dtype dtype) {
    const char *name = fr_dtype_name(dtype) ? fr_dtype_name(dtype) : "none";
    const char *width = strpbrk(name, "123468");
    if (width)
        fr_printf(out, "%.*s%s", dtype == FR_BF16 ? 2 : 1, name, width);
    else
        fr_put(out, name);
}

static const char *comma(int64_t position) { return position > 0 ? ", " : ""; }

static void print_shape(fr_text *out, const fr_shape *shape) {
    fr_put(out, "[");
    for (int k = 0; k < shape->rank; k++) {
        fr_put(out, comma(k));
        fr_dim_print(out, shape->at[k]);
    }
    fr_put(out, "]");
}

void fr_print_type(fr_text *out, const fr_type *type) {
    fr_print_dtype(out, type->dtype);
    if (type->shape.rank > 0) print_shape(out, &type->shape);
}

/* Prints a float with the fewest digits, but at least six, that read back as the same value of
 * `dtype`. */
static void print_float(fr_text *out, fr_dtype dtype, double value) {
    enum { USUAL_DIGITS = 6, EXACT_DIGITS = 17 };
    char text[32];
    for (int digits = USUAL_DIGITS; digits <= EXACT_DIGITS; digits++) {
        double element;
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        fr_set_float(dtype, &element, 0, strtod(text, NULL));
        if (fr_get_float(dtype, &element, 0) == value) break;
    }
    fr_put(out, text);
}

/* ---- Values. */

static bool is_large_literal(fr_val v) {
    return v && v->kind == FR_LITERAL && fr_static_elements(&v->type.shape) > FR_MAX_SIZES;
}

static void print_element(fr_text *out, fr_val v, int64_t i) {
    fr_dtype dtype = fr_dtype_of(v);
    if (v->kind == FR_SIZES)
        fr_dim_print(out, v->sizes[i]);
    else if (fr_is_float(dtype))
        print_float(out, dtype, fr_get_float(dtype, v->data, i));
    else if (dtype == FR_U64)
        fr_printf(out, "%" PRIu64, (uint64_t)fr_get_int(dtype, v->data, i));
    else
        fr_printf(out, "%" PRId64, fr_get_int(fr_is_storage(dtype) ? FR_U8 : dtype, v->data, i));
}

static void print_contents(fr_text *out, fr_val v) {
    fr_tensor t = fr_tensor_over(&v->type, NULL, NULL);
    int64_t count = fr_is_storage(t.dtype) ? (int64_t)fr_tensor_bytes(&t) : fr_tensor_elements(&t);
    fr_print_type(out, &v->type);
    fr_put(out, "(");
    for (int64_t i = 0; i < count; i++) {
        fr_put(out, comma(i));
        print_element(out, v, i);
    }
    fr_put(out, ")");
}

static void print_value(printer *p, fr_val v) {
    if (!v) {
        fr_put(p->out, "_");
    } else if (v->kind == FR_SIZES || (v->kind == FR_LITERAL && !is_large_literal(v))) {
        print_contents(p->out, v);
    } else {
        if (!p->names[v->id]) p->names[v->id] = fr_format(p->scratch, "%d", p->next_number++);
        fr_printf(p->out, "%%%s", p->names[v->id]);
    }
}

static void print_values(printer *p, int count, const fr_val *values) {
    for (int i = 0; i < count; i++) {
        fr_put(p->out, comma(i));
        print_value(p, values[i]);
    }
}

static void declare_if_large(printer *p, fr_val v) {
    if (!is_large_literal(v) || p->names[v->id]) return;
    fr_put(p->out, "  ");
    print_value(p, v);
    fr_put(p->out, " = ");
    fr_print_type(p->out, &v->type);
    fr_put(p->out, "(...)\n");
}

static void declare_large_literals(printer *p, const fr_block *block) {
    FR_EACH (n, block->nodes) {
        for (int i = 0; i < (*n)->n_in; i++) declare_if_large(p, (*n)->in[i]);
        for (int i = 0; i < (*n)->n_blocks; i++) declare_large_literals(p, (*n)->blocks[i]);
    }
    FR_EACH (result, block->results) declare_if_large(p, *result);
}

/* ---- Attributes. */

static void print_ints(fr_text *out, const fr_ints *ints) {
    fr_put(out, "[");
    for (int k = 0; k < ints->count; k++) fr_printf(out, "%s%" PRId64, comma(k), ints->at[k]);
    fr_put(out, "]");
}

static void print_axes(fr_text *out, fr_axes axes) {
    fr_ints ints = {0};
    for (int k = 0; k < FR_MAX_RANK; k++)
        if (axes & FR_AXIS(k)) ints.at[ints.count++] = k;
    print_ints(out, &ints);
}

static void print_field(fr_text *out, const fr_field *f, const void *member) {
    if (f->kind == FR_FIELD_DIM && !*(const fr_dim *)member) return;
    if (f->omits_zero &&
        (f->kind == FR_FIELD_INT ? *(const int *)member == 0 : *(const double *)member == 0))
        return;
    if (f->kind == FR_FIELD_TEXT && !*(const char *const *)member) return;
    fr_printf(out, " %s=", f->name);
    switch (f->kind) {
    case FR_FIELD_INT: fr_printf(out, "%d", *(const int *)member); break;
    case FR_FIELD_BOOL: fr_put(out, *(const bool *)member ? "true" : "false"); break;
    case FR_FIELD_ENUM: fr_put(out, f->names[*(const int *)member]); break;
    case FR_FIELD_DTYPE: fr_print_dtype(out, *(const fr_dtype *)member); break;
    case FR_FIELD_AXES: print_axes(out, *(const fr_axes *)member); break;
    case FR_FIELD_FLOAT: print_float(out, FR_F64, *(const double *)member); break;
    case FR_FIELD_INTS: print_ints(out, member); break;
    case FR_FIELD_DIM: fr_dim_print(out, *(const fr_dim *)member); break;
    case FR_FIELD_SHAPE: print_shape(out, member); break;
    case FR_FIELD_TEXT: fr_put_literal(out, *(const char *const *)member); break;
    }
}

void fr_print_fields(fr_text *out, const fr_op *op, const void *attrs) {
    for (const fr_field *f = op->fields; f && f->name; f++)
        print_field(out, f, (const char *)attrs + f->offset);
}

static void print_bound(fr_text *out, const fr_dims *bound) {
    for (int i = 0; i < bound->count; i++) {
        fr_dim limit = fr_dim_as_symbol(bound->at[i])->limit;
        fr_range range = fr_dim_range(bound->at[i]);
        fr_put(out, i == 0 ? " binds(" : ", ");
        fr_dim_print(out, bound->at[i]);
        if (limit) {
            fr_put(out, " < ");
            fr_dim_print(out, limit);
        } else if (range.low == INT64_MIN && range.high == INT64_MAX) {
            fr_put(out, " any");
        } else if (range.low != 0 || range.high != FR_MAX_EXTENT) {
            fr_printf(out, " in [%" PRId64 ", %" PRId64 "]", range.low, range.high);
        }
    }
    if (bound->count > 0) fr_put(out, ")");
}

/* ---- Nodes and blocks. */

static void print_statements(printer *p, const fr_block *block, int indent);

void fr_print_label(fr_text *out, const char *label) {
    for (const char *c = label; *c; c++) fr_put_bytes(out, *c >= ' ' && *c <= '~' ? c : "?", 1);
}

static void print_parameter(printer *p, int position, fr_val v, const fr_type *type) {
    fr_put(p->out, comma(position));
    print_value(p, v);
    fr_put(p->out, ": ");
    fr_print_type(p->out, type);
}

static void print_nested(printer *p, const fr_block *block, int indent) {
    if (block->parameters.count > 0) fr_put(p->out, " (");
    for (int i = 0; i < block->parameters.count; i++)
        print_parameter(p, i, block->parameters.at[i], &block->parameters.at[i]->type);
    fr_put(p->out, block->parameters.count > 0 ? ") {\n" : " {\n");
    print_statements(p, block, indent + 2);
    fr_printf(p->out, "%*s}", indent, "");
}

static void print_node(printer *p, const fr_node *n, int indent) {
    fr_printf(p->out, "%*s", indent, "");
    print_values(p, n->n_out, n->out);
    fr_printf(p->out, "%s%s%s", n->n_out ? " = " : "", n->op->name, n->n_in ? " " : "");
    print_values(p, n->n_in, n->in);
    print_bound(p->out, &n->bound);
    fr_print_fields(p->out, n->op, n->attrs);
    for (int i = 0; i < n->n_out; i++) {
        fr_put(p->out, i == 0 ? " : " : ", ");
        fr_print_type(p->out, &n->out[i]->type);
    }
    for (int i = 0; i < n->n_blocks; i++) print_nested(p, n->blocks[i], indent);
    const char *label = fr_origin_label(n->origin, NULL);
    if (label) {
        fr_put(p->out, " ; ");
        fr_print_label(p->out, label);
    }
    fr_put(p->out, "\n");
}

static void print_statements(printer *p, const fr_block *block, int indent) {
    FR_EACH (n, block->nodes) print_node(p, *n, indent);
    fr_printf(p->out, "%*sreturn%s", indent, "", block->results.count ? " " : "");
    print_values(p, block->results.count, block->results.at);
    fr_put(p->out, "\n");
}

/* Whether an input's name can be printed as it is. It may not start with a digit, since unnamed
 * values are printed as numbers. */
static bool is_plain_name(const char *name) {
    if (!name || !*name || isdigit((unsigned char)*name)) return false;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        if (*c > '~' || !(isalnum(*c) || *c == '_')) return false;
    return true;
}

void fr_print_graph(fr_text *out, const fr_graph *g) {
    fr_arena *scratch = fr_arena_child(out->arena);
    printer p = {out, scratch, FR_NEW(scratch, const char *, g->value_count)};
    fr_put(out, "graph(");
    for (int i = 0; i < g->inputs.count; i++) {
        const fr_port *port = &g->inputs.at[i];
        if (is_plain_name(port->name)) p.names[g->body.parameters.at[i]->id] = port->name;
        print_parameter(&p, i, g->body.parameters.at[i], &port->declared);
    }
    fr_put(out, ") {\n");
    FR_EACH (check, g->checks) {
        fr_put(out, "  require");
        fr_print_fields(out, &fr_op_check, check);
        fr_put(out, "\n");
    }
    declare_large_literals(&p, &g->body);
    print_statements(&p, &g->body, 2);
    fr_put(out, "}\n");
    fr_arena_release(scratch);
}
