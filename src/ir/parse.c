#include "ir/parse.h"

#include <ctype.h>
#include <string.h>

#include "ir/random_data.h"
#include "ir/scanner.h"
#include "ir/speculate.h"

typedef struct parser {
    fr_scanner *s;
    fr_builder *b;
    fr_op_lookup lookup;
    fr_map values; /* by name */
    uint64_t unseeded_literals;
} parser;

typedef FR_LIST(const char *) name_list;
typedef FR_LIST(fr_type) type_list;

/* ---- Values. */

/* The number of items in a literal's text: its elements or, for a storage type, its bytes. */
static int64_t item_count(const fr_tensor *t) {
    return fr_is_storage(t->dtype) ? (int64_t)fr_tensor_bytes(t) : fr_tensor_elements(t);
}

void fr_fill_random(fr_tensor *t, uint64_t seed) {
    /* erand48 starts alike from states that are close, so the seed is scrambled first. */
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15;
    bits ^= bits >> 32;
    unsigned short state[3] = {(uint16_t)bits, (uint16_t)(bits >> 16), (uint16_t)(bits >> 48)};
    fr_fill_uniform(t, fr_data_range_for(t->dtype, FR_SMALL_INTEGERS), state);
}

static fr_val parse_items(parser *p, fr_type type, fr_tensor *t) {
    fr_dims sizes = {0};
    bool symbolic = false;
    int64_t count = 0;
    for (; fr_scan_more(p->s, count, ")"); count++) {
        if (count == item_count(t)) return fr_build_fail(p->b, FR_E_FORMAT, "too many elements");
        if (fr_is_float(type.dtype)) {
            fr_set_float(type.dtype, t->data, count, fr_scan_float(p->s));
            continue;
        }
        fr_dim size = fr_scan_size(p->s);
        FR_PUSH(p->b->arena, sizes, size);
        if (fr_dim_is_const(size))
            fr_set_int(fr_is_storage(t->dtype) ? FR_U8 : t->dtype, t->data, count,
                       fr_dim_value(size));
        else
            symbolic = true;
    }
    if (count != item_count(t)) return fr_build_fail(p->b, FR_E_FORMAT, "too few elements");
    return symbolic ? fr_from_sizes(p->b, type, sizes.at) : fr_literal(p->b, type, t->data);
}

static fr_val parse_literal(parser *p) {
    fr_type type = fr_scan_type(p->s);
    fr_scan_expect(p->s, "(");
    if (fr_failed(p->b) || !fr_shape_is_static(&type.shape))
        return fr_build_fail(p->b, FR_E_FORMAT, "a literal's shape must be static");
    fr_tensor t = fr_tensor_new(p->b->arena, &type, NULL);
    if (fr_scan_accept(p->s, "random"))
        fr_fill_random(&t, (uint64_t)fr_scan_int(p->s));
    else if (fr_scan_accept(p->s, "..."))
        fr_fill_random(&t, ~p->unseeded_literals++);
    else
        return parse_items(p, type, &t);
    fr_scan_expect(p->s, ")");
    return fr_literal(p->b, type, t.data);
}

static const char *parse_name(parser *p) {
    fr_scan_expect(p->s, "%");
    return fr_scan_word(p->s);
}

static void define(parser *p, const char *name, fr_val v) {
    if (fr_map_find(&p->values, name))
        fr_build_fail(p->b, FR_E_FORMAT, "%%%s is defined twice", name);
    fr_map_set(&p->values, name, v);
}

static fr_val parse_value(parser *p) {
    if (fr_scan_peek(p->s) != '%') return parse_literal(p);
    const char *name = parse_name(p);
    fr_val v = fr_map_find(&p->values, name);
    return v ? v : fr_build_fail(p->b, FR_E_FORMAT, "%%%s is not defined", name);
}

static fr_vals parse_values(parser *p, bool may_be_absent) {
    fr_vals values = {0};
    char next = fr_scan_peek(p->s);
    if (next != '%' && next != '_' && !fr_scan_at_dtype(p->s)) return values;
    do {
        bool absent = may_be_absent && fr_scan_accept(p->s, "_");
        FR_PUSH(p->b->arena, values, absent ? NULL : parse_value(p));
    } while (fr_scan_accept(p->s, ","));
    return values;
}

/* ---- Attributes and symbols. */

static int parse_choice(parser *p, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (fr_scan_accept(p->s, names[i])) return i;
    fr_scan_fail(p->s, fr_format(p->b->arena, "a word such as %s", names[0]));
    return 0;
}

static fr_axes parse_axes(parser *p) {
    fr_ints ints = fr_scan_ints(p->s);
    fr_axes axes = 0;
    for (int k = 0; k < ints.count; k++) {
        if (ints.at[k] < 0 || ints.at[k] >= FR_MAX_RANK)
            fr_build_fail(p->b, FR_E_FORMAT, "an axis is out of range");
        else
            axes |= FR_AXIS(ints.at[k]);
    }
    return axes;
}

static void parse_field(parser *p, const fr_field *f, void *member) {
    static const char *const truths[] = {"false", "true", NULL};
    switch (f->kind) {
    case FR_FIELD_INT: *(int *)member = (int)fr_scan_int(p->s); break;
    case FR_FIELD_BOOL: *(bool *)member = parse_choice(p, truths); break;
    case FR_FIELD_ENUM: *(int *)member = parse_choice(p, f->names); break;
    case FR_FIELD_DTYPE: *(fr_dtype *)member = fr_scan_dtype(p->s); break;
    case FR_FIELD_AXES: *(fr_axes *)member = parse_axes(p); break;
    case FR_FIELD_FLOAT: *(double *)member = fr_scan_float(p->s); break;
    case FR_FIELD_INTS: *(fr_ints *)member = fr_scan_ints(p->s); break;
    case FR_FIELD_DIM: *(fr_dim *)member = fr_scan_size(p->s); break;
    case FR_FIELD_SHAPE: *(fr_shape *)member = fr_scan_shape(p->s); break;
    case FR_FIELD_TEXT: *(const char **)member = fr_scan_string(p->s); break;
    }
}

static void parse_fields(parser *p, const fr_op *op, void *attrs) {
    while (isalpha((unsigned char)fr_scan_peek(p->s))) {
        const char *name = fr_scan_word(p->s);
        const fr_field *f = op->fields;
        while (f && f->name && strcmp(f->name, name) != 0) f++;
        if (!f || !f->name) {
            fr_build_fail(p->b, FR_E_FORMAT, "%s has no attribute %s", op->name, name);
            return;
        }
        fr_scan_expect(p->s, "=");
        parse_field(p, f, (char *)attrs + f->offset);
    }
}

static fr_dim parse_late_symbol(parser *p, const char *name) {
    fr_algebra *algebra = p->b->algebra;
    if (fr_scan_accept(p->s, "any"))
        return fr_dim_symbol(algebra, FR_SYMBOL_LATE, name, (fr_range){INT64_MIN, INT64_MAX});
    if (fr_scan_accept(p->s, "in")) {
        fr_ints ends = fr_scan_ints(p->s);
        if (ends.count != 2 || ends.at[0] > ends.at[1]) fr_scan_fail(p->s, "a range before this");
        return fr_dim_symbol(algebra, FR_SYMBOL_LATE, name, (fr_range){ends.at[0], ends.at[1]});
    }
    if (!fr_scan_accept(p->s, "<")) return fr_new_extent(p->b, FR_SYMBOL_LATE, name);
    fr_dim counter = fr_dim_counter(FR_SYMBOL_LATE, fr_scan_size(p->s));
    ((fr_symbol *)fr_dim_as_symbol(counter))->name = name;
    return counter;
}

static void parse_bound(parser *p, fr_node *n) {
    if (!fr_scan_accept(p->s, "binds")) return;
    for (fr_scan_expect(p->s, "("); fr_scan_more(p->s, n->bound.count, ")");) {
        const char *name = fr_scan_word(p->s);
        fr_dim symbol = parse_late_symbol(p, name);
        fr_map_set(&p->s->symbols, name, symbol);
        FR_PUSH(p->b->arena, n->bound, symbol);
    }
}

/* ---- Nodes and blocks. */

static fr_vals parse_statements(parser *p);

static void parse_parameters(parser *p, bool of_graph) {
    for (int count = 0; fr_scan_more(p->s, count, ")"); count++) {
        const char *name = parse_name(p);
        fr_scan_expect(p->s, ":");
        fr_type type = fr_scan_type(p->s);
        define(p, name, of_graph ? fr_add_input(p->b, name, type) : fr_add_parameter(p->b, type));
    }
}

static fr_block *parse_block(parser *p) {
    fr_block *block = fr_open_block(p->b);
    if (fr_scan_accept(p->s, "(")) parse_parameters(p, false);
    fr_vals results = fr_scan_enter(p->s) ? parse_statements(p) : (fr_vals){0};
    fr_scan_leave(p->s);
    FR_EACH (result, results) fr_yield(p->b, *result);
    fr_close_block(p->b);
    return block;
}

static type_list parse_result_types(parser *p) {
    type_list types = {0};
    while (fr_scan_accept(p->s, types.count == 0 ? ":" : ","))
        FR_PUSH(p->b->arena, types, fr_scan_type(p->s));
    return types;
}

static void check_stated_type(parser *p, const fr_type *stated, fr_val v) {
    bool agrees = stated->dtype == fr_dtype_of(v) && stated->shape.rank == fr_rank(v);
    for (int k = 0; agrees && k < fr_rank(v); k++)
        agrees = fr_dim_equal(stated->shape.at[k], fr_extent(v, k)) != FR_NO;
    if (!agrees)
        fr_build_fail(p->b, FR_E_SHAPE, "the result is %s, not %s",
                      fr_type_str(p->b->arena, &v->type), fr_type_str(p->b->arena, stated));
}

static void parse_node(parser *p, const name_list *names) {
    fr_builder *b = p->b;
    const char *name = fr_scan_word(p->s);
    const fr_op *op = p->lookup(name);
    if (!op) {
        fr_build_fail(b, FR_E_FORMAT, "unknown operator %s", name);
        return;
    }
    fr_vals in = parse_values(p, true);
    fr_node *n = fr_node_new(b, op, NULL, in.count, in.at);
    parse_bound(p, n);
    parse_fields(p, op, n->attrs);
    type_list types = parse_result_types(p);
    while ((fr_scan_peek(p->s) == '{' || fr_scan_peek(p->s) == '(') &&
           n->n_blocks < FR_COUNT(n->blocks))
        n->blocks[n->n_blocks++] = parse_block(p);
    if (op->flags & FR_TYPED)
        FR_EACH (type, types) fr_add_result(b, n, *type);

    b->trusting = types.count > 0;
    n = fr_add_node(b, n);
    b->trusting = false;
    if (n->n_out != names->count || (types.count > 0 && types.count != n->n_out))
        fr_build_fail(b, FR_E_FORMAT, "%s has %d results here", name, n->n_out);
    for (int i = 0; i < names->count && !fr_failed(b); i++) {
        if (types.count > 0) check_stated_type(p, &types.at[i], n->out[i]);
        define(p, names->at[i], n->out[i]);
    }
}

static void parse_requirement(parser *p) {
    fr_check check = {fr_int(p->b, 1), "a requirement does not hold"};
    parse_fields(p, &fr_op_check, &check);
    fr_require(p->b, check.truth, check.message, check.shown);
}

static void parse_statement(parser *p) {
    name_list names = {0};
    while (names.count == 0 ? fr_scan_peek(p->s) == '%' : fr_scan_accept(p->s, ","))
        FR_PUSH(p->b->arena, names, parse_name(p));
    if (names.count > 0) fr_scan_expect(p->s, "=");
    if (names.count == 1 && fr_scan_at_dtype(p->s))
        define(p, names.at[0], parse_literal(p));
    else if (names.count == 0 && fr_scan_accept(p->s, "require"))
        parse_requirement(p);
    else
        parse_node(p, &names);
    if (fr_scan_peek(p->s) != '\n') fr_scan_fail(p->s, "the end of the line");
}

/* Parses a block's statements with their braces, and returns its results. */
static fr_vals parse_statements(parser *p) {
    fr_scan_expect(p->s, "{");
    for (fr_scan_blank_lines(p->s); !fr_failed(p->b) && !fr_scan_accept(p->s, "return");
         fr_scan_blank_lines(p->s))
        parse_statement(p);
    fr_vals results = parse_values(p, false);
    fr_scan_blank_lines(p->s);
    fr_scan_expect(p->s, "}");
    return results;
}

fr_status fr_parse_graph(fr_arena *arena, const char *text, fr_op_lookup lookup, fr_graph **graph,
                         fr_error *err) {
    fr_error fault;
    *graph = fr_graph_new(arena);
    (*graph)->allowed_speculations = FR_SIZES_FIT; /* as an importer would */
    fr_builder *b = fr_builder_new(*graph, arena, &fault);
    fr_scanner s = {b, text, .line = 1, .symbols = {arena}, .declaring = true};
    parser p = {&s, b, lookup, {arena}};
    fr_scan_blank_lines(&s);
    fr_scan_expect(&s, "graph");
    fr_scan_expect(&s, "(");
    parse_parameters(&p, true);
    s.declaring = false;
    fr_vals results = parse_statements(&p);
    for (int i = 0; i < results.count; i++)
        fr_add_output(b, fr_format(arena, "out%d", i), results.at[i]);
    fr_scan_blank_lines(&s);
    if (fr_scan_peek(&s)) fr_scan_fail(&s, "nothing more");
    (*graph)->allowed_speculations = 0;
    return fr_failed(b) ? fr_fail(err, b->status, "line %d: %s", s.line, fault.message) : FR_OK;
}
