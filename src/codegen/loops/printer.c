#include "codegen/loops/printer.h"

#include <inttypes.h>
#include <string.h>

#include "codegen/loops/dialect.h"
#include "ir/polynomial.h"

fr_printer fr_printer_in(fr_arena *arena, bool on_device) {
    return (fr_printer){arena, fr_text_in(arena),
                        .call = {.destination = -1, .on_device = on_device}};
}

void fr_line(fr_text *out, int *depth, const char *line) {
    if (line[0] == '}') --*depth;
    fr_printf(out, "%*s%s\n", 4 * *depth, "", line);
    if (line[0] && line[strlen(line) - 1] == '{') ++*depth;
}

void fr_print_line(fr_printer *p, const char *format, ...) {
    fr_text line = fr_text_in(p->arena);
    va_list args;
    va_start(args, format);
    fr_vprintf(&line, format, args);
    va_end(args);
    fr_line(&p->out, &p->depth, line.data);
}

void fr_print_macro(fr_printer *p, const char *name, const char *parameters, const char *text) {
    fr_printf(&p->out, "#define %s%s %s\n", name, parameters, text);
    fr_add_distinct(p->arena, &p->call.source.macros, name);
}

void fr_print_define(fr_printer *p, const char *name, const char *text) {
    fr_print_macro(p, name, "", text);
}

void fr_add_kernel_name(fr_printer *p, const char *name) {
    fr_add_distinct(p->arena, &p->call.source.names, name);
}

const char *fr_c_integer(fr_arena *arena, int64_t value) {
    if (value == INT64_MIN) return "INT64_MIN";
    return fr_format(arena, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

void fr_begin_body(fr_printer *p, const fr_body *body) {
    p->call.body = body;
    p->first_buffer = p->call.buffers.count;
    FR_EACH (v, body->buffers) FR_PUSH(p->arena, p->call.buffers, *v);
    FR_EACH (s, body->statements)
        if (s->kind == FR_LOOK_UP && !p->call.looks_up) p->call.looks_up = s->value->node;
}

void fr_add_destination(fr_printer *p) {
    p->call.destination = p->call.buffers.count;
    FR_PUSH(p->arena, p->call.buffers, NULL);
}

/* ---- Indices. */

/* The cast from a 64-bit size or looked-up index to fr_index, which is narrower on a device. */
static const char *as_index(const fr_printer *p) { return p->call.on_device ? "(fr_index)" : ""; }

static const char *size_text(fr_printer *p, fr_dim size, const char *cast) {
    if (fr_dim_is_const(size) && p->least_hole && fr_dim_value(size) >= p->least_hole)
        return fr_add_hole(p->arena, &p->call.holes, FR_OPEN_HOLE, size);
    if (fr_dim_is_const(size)) return fr_c_integer(p->arena, fr_dim_value(size));
    if (!p->call.on_device) return fr_add_hole(p->arena, &p->call.holes, FR_SYMBOLIC_HOLE, size);
    int k = 0;
    while (k < p->call.sizes.count && p->call.sizes.at[k] != size) k++;
    if (k == p->call.sizes.count) FR_PUSH(p->arena, p->call.sizes, size);
    return fr_format(p->arena, "%sa->size[%d]", cast, k);
}

static const char *variable_text(fr_printer *p, fr_dim symbol) {
    const fr_body *body = p->call.body;
    for (int k = 0; k < body->loops.count; k++)
        if (body->loops.at[k].counter == symbol) return fr_format(p->arena, "i%d", k);
    for (int k = 0; k < body->statements.count; k++)
        if (body->statements.at[k].kind == FR_LOOK_UP && body->statements.at[k].index == symbol)
            return fr_format(p->arena, "%sv%d", as_index(p), k);
    p->call.fault = "an index uses a counter of another kernel";
    return "0";
}

/* Prints a factor that contains a loop counter. It is the counter itself or a quotient, since the
 * other kinds of atom are only ever built from sizes. */
static const char *atom_text(fr_printer *p, const fr_atom *atom) {
    if (atom->symbol) return variable_text(p, atom->dim);
    if (atom->kind == FR_ATOM_BRACKETS)
        return fr_format(p->arena, "(%s)", fr_index_text(p, atom->arg[0]));
    if (atom->kind != FR_ATOM_DIV) p->call.fault = "an index is not a sum of quotients";
    if (p->call.fault) return "0";
    const char *x = fr_index_text(p, atom->arg[0]), *y = fr_fixed_index_text(p, atom->arg[1]);
    bool plain = fr_dim_range(atom->arg[0]).low >= 0 && fr_dim_range(atom->arg[1]).low > 0;
    return fr_format(p->arena, "%s(%s, %s)", plain ? "fr_plain_div" : "fr_floor_div", x, y);
}

/* The product of the factors that hold a counter, in the first term that has any; or NULL. */
static fr_dim first_variable_part(fr_dim a) {
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        fr_term part = {1};
        for (int i = 0; i < t->degree; i++)
            if (fr_dim_uses_kind(t->factor[i]->dim, FR_SYMBOL_INDEX))
                part.factor[part.degree++] = t->factor[i];
        if (part.degree > 0) return fr_term_dim(a->algebra, &part);
    }
    return NULL;
}

const char *fr_index_text(fr_printer *p, fr_dim index) {
    fr_text text = fr_text_in(p->arena);
    for (fr_dim part; (part = first_variable_part(index));) {
        fr_dim step = fr_long_divide(index, part, &index);
        if (text.length) fr_put(&text, " + ");
        for (int i = 0; i < part->term[0].degree; i++)
            fr_printf(&text, "%s%s", i ? " * " : "", atom_text(p, part->term[0].factor[i]));
        if (!fr_dim_is(step, 1)) fr_printf(&text, " * (%s)", fr_index_text(p, step));
    }
    if (text.length == 0) return size_text(p, index, as_index(p));
    if (!fr_dim_is(index, 0)) fr_printf(&text, " + %s", size_text(p, index, as_index(p)));
    return text.data;
}

const char *fr_fixed_index_text(fr_printer *p, fr_dim index) {
    int64_t least_hole = p->least_hole;
    p->least_hole = 0;
    const char *text = fr_index_text(p, index);
    p->least_hole = least_hole;
    return text;
}

fr_digit fr_loop_digit(const fr_printer *p, int loop) {
    return (fr_digit){fr_format(p->arena, "i%d", loop), p->call.body->loops.at[loop].extent};
}

/* ---- Statements. */

static const char *address_space(const fr_printer *p) {
    return p->call.on_device ? "FR_GLOBAL " : "";
}

static const char *operand_text(fr_printer *p, int statement, bool vector) {
    const fr_statement *s = &p->call.body->statements.at[statement];
    if (!vector || s->varies) return fr_format(p->arena, "v%d", statement);
    return fr_format(p->arena, "fr_splat%s(v%d)", fr_lane_suffix(s->dtype), statement);
}

const char *fr_result_text(fr_printer *p) {
    return operand_text(p, p->call.body->result, p->call.body->vectorized);
}

static const char *load_text(fr_printer *p, const fr_statement *s, bool vector) {
    const char *base = fr_format(p->arena, "(const %s%s *)a->at[%d]", address_space(p),
                                 fr_c_type(s->dtype), p->first_buffer + s->buffer);
    const char *index = fr_index_text(p, s->index), *suffix = fr_vector_suffix(s->dtype);
    if (p->call.on_device) return fr_format(p->arena, "fr_fetch(%s + (%s))", base, index);
    if (!vector) return fr_format(p->arena, "(%s)[%s]", base, index);
    fr_dim step = fr_dim_slope(s->index, fr_inner_loop(p->call.body)->counter);
    if (fr_dim_is(step, 1))
        return fr_format(p->arena, "fr_load_some%s(%s + (%s), n)", suffix, base, index);
    return fr_format(p->arena, "fr_load_every%s(%s + (%s), %s, n)", suffix, base, index,
                     fr_fixed_index_text(p, step));
}

static const char *position_text(fr_printer *p, const fr_statement *s, bool vector) {
    const char *first = fr_index_text(p, s->index);
    if (!vector) return first;
    fr_dim step = fr_dim_slope(s->index, fr_inner_loop(p->call.body)->counter);
    return fr_format(p->arena, "fr_ramp_i64(%s, %s)", first, fr_fixed_index_text(p, step));
}

static const char *immediate_text(fr_printer *p, const fr_statement *s) {
    if (s->dtype == FR_F32 || s->dtype == FR_F64)
        return fr_c_float(p->arena, s->dtype, fr_get_float(s->dtype, s->value->data, 0));
    fr_dtype bits = fr_is_half(s->dtype) ? FR_U16 : s->dtype;
    return fr_c_integer(p->arena, fr_get_int(bits, s->value->data, 0));
}

static const char *compute_text(fr_printer *p, const fr_statement *s, bool vector) {
    const fr_node *n = s->value->node;
    const char *spelling =
        p->call.on_device ? fr_device_spelling(p->arena, n) : fr_spelling(p->arena, n, vector);
    if (!spelling)
        p->call.fault = fr_format(p->arena, "no code for %s on %s", n->op->name,
                                  fr_dtype_name(fr_dtype_of(n->in[0])));
    const char *math = p->call.on_device ? NULL : fr_math_function(n);
    if (math) fr_add_distinct(p->arena, &p->call.source.math, math);
    fr_text text = fr_text_in(p->arena);
    for (const char *c = spelling; c && *c; c++) {
        if (*c == '$')
            fr_put(&text, operand_text(p, s->args[*++c - '0'], vector));
        else
            fr_put_bytes(&text, c, 1);
    }
    return text.data;
}

static const char *statement_text(fr_printer *p, const fr_statement *s, bool vector) {
    switch (s->kind) {
    case FR_LOAD: return load_text(p, s, vector);
    case FR_INDEX: return s->value ? position_text(p, s, vector) : size_text(p, s->index, "");
    case FR_IMMEDIATE: return immediate_text(p, s);
    case FR_COMPUTE: return compute_text(p, s, vector);
    case FR_LOOK_UP:
        return fr_format(p->arena, "fr_look_up(v%d, %s, a->fault)", s->args[0],
                         fr_index_text(p, s->limit));
    default: return "streamed";
    }
}

void fr_print_statements(fr_printer *p, bool varying) {
    const fr_body *body = p->call.body;
    bool vector = varying && body->vectorized;
    for (int k = 0; k < body->statements.count; k++) {
        const fr_statement *s = &body->statements.at[k];
        if (s->varies != varying) continue;
        fr_print_line(p, "const %s v%d = %s;",
                      vector ? fr_vector_type(s->dtype) : fr_c_type(s->dtype), k,
                      statement_text(p, s, vector));
    }
}

void fr_print_all_statements(fr_printer *p) {
    fr_print_statements(p, false);
    fr_print_statements(p, true);
}

void fr_print_store(fr_printer *p, fr_dtype dtype, const char *value, bool vector) {
    const char *base = fr_format(p->arena, "(%s%s *)a->at[%d]", address_space(p), fr_c_type(dtype),
                                 p->call.destination);
    const char *index = fr_index_text(p, p->call.body->destination);
    if (vector)
        fr_print_line(p, "fr_store_some%s(%s + (%s), %s, n);", fr_vector_suffix(dtype), base, index,
                      value);
    else
        fr_print_line(p, "(%s)[%s] = %s;", base, index, value);
}

fr_call fr_finish_call(fr_printer *p) {
    fr_add_kernel_name(p, "k_args");
    fr_add_kernel_name(p, "k_run");
    fr_add_kernel_name(p, "k_entry");
    p->call.source.text = p->call.on_device ? fr_device_kernel_text(p) : p->out.data;
    p->call.source.buffers = p->call.buffers.count;
    return p->call;
}
