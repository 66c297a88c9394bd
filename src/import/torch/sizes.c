/* An exported graph is valid only under the assumptions that tracing made about sizes. The file
 * states those in three ways: an expression for each open size, a range for each symbol, and
 * guards (guards.c). All become run-time checks. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "import/torch/importer.h"

enum { MAX_STEPS = 512 };

typedef struct parser {
    fr_torch_importer *importer;
    fr_map symbols;
    const char *at;
    int steps; /* the work done so far; its limit also bounds the recursion */
    bool failed;
    const char *unknown; /* the name of a symbol that has no size yet */
    fr_dim stand_in;     /* a temporary symbol that stands for it */
} parser;

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " ");
    if (p->failed || strncmp(p->at, token, strlen(token)) != 0) return false;
    p->at += strlen(token);
    return true;
}

static fr_dim give_up(parser *p) {
    p->failed = true;
    return fr_int(p->importer->b, 1);
}

static fr_dim closed(parser *p, fr_dim inner) { return accept(p, ")") ? inner : give_up(p); }

static fr_dim integer(parser *p) {
    char *end;
    errno = 0;
    long long value = strtoll(p->at, &end, 10);
    if (end == p->at || errno) return give_up(p);
    p->at = end;
    return fr_int(p->importer->b, value);
}

static fr_dim parse(parser *p, const char *text, fr_dim (*rule)(parser *)) {
    *p = (parser){p->importer, p->symbols, text};
    fr_dim value = rule(p);
    bool overflowed = fr_algebra_take_overflow(p->importer->b->algebra);
    return p->failed || *p->at || overflowed ? NULL : value;
}

/* ---- SymPy: Add(Mul(Integer(2), Symbol('s7', integer=True)), Integer(1)) */

const char *fr_torch_symbol_name(fr_arena *arena, const char *expression) {
    if (strncmp(expression, "Symbol('", 8) != 0) return NULL;
    return fr_copy_string(arena, expression + 8, strcspn(expression + 8, "'"));
}

static fr_dim symbol(parser *p, const char *name) {
    p->at += strcspn(p->at, ")");
    fr_dim known = fr_map_find(&p->symbols, name);
    if (known) return closed(p, known);
    if (p->unknown && strcmp(p->unknown, name) != 0) return give_up(p);
    if (!p->unknown) p->stand_in = fr_new_extent(p->importer->b, FR_SYMBOL_LATE, NULL);
    p->unknown = name;
    return closed(p, p->stand_in);
}

typedef struct function {
    const char *token;
    fr_dim (*apply)(fr_dim, fr_dim);
} function;

static fr_dim call(parser *p, const function *functions, fr_dim (*argument)(parser *)) {
    while (functions->token && !accept(p, functions->token)) functions++;
    if (!functions->token) return NULL;
    fr_dim value = argument(p);
    while (value && accept(p, ",")) value = functions->apply(value, argument(p));
    return value ? closed(p, value) : give_up(p);
}

static fr_dim power(fr_dim base, fr_dim exponent) {
    enum { MAX_EXPONENT = 8 };
    fr_dim product = base;
    for (int k = 1; k <= MAX_EXPONENT; k++, product = fr_dim_mul(product, base))
        if (fr_dim_is(exponent, k)) return product;
    return NULL;
}

static fr_dim sympy(parser *p) {
    static const function heads[] = {{"Add(", fr_dim_add},      {"Mul(", fr_dim_mul},
                                     {"FloorDiv(", fr_dim_div}, {"Min(", fr_dim_min},
                                     {"Max(", fr_dim_max},      {"CleanDiv(", fr_dim_div},
                                     {"Mod(", fr_dim_mod},      {"PythonMod(", fr_dim_mod},
                                     {"Pow(", power},           {0}};
    if (++p->steps > MAX_STEPS) return give_up(p);
    if (accept(p, "Integer(")) return closed(p, integer(p));
    const char *name = fr_torch_symbol_name(p->importer->scratch, p->at);
    if (name) return symbol(p, name);
    fr_dim value = call(p, heads, sympy);
    return value ? value : give_up(p);
}

/* ---- The sizes of the program's tensors. */

typedef struct extent_set {
    fr_map seen;
    fr_dims list;
} extent_set;

/* Adds the product of each subset of a tensor's open sizes. */
static void add_extents(parser *p, const json_t *sizes, extent_set *set) {
    fr_arena *scratch = p->importer->scratch;
    fr_dims products = {0};
    FR_PUSH(scratch, products, fr_int(p->importer->b, 1));
    for (size_t axis = 0; axis < json_array_size(sizes) && axis < FR_MAX_RANK; axis++) {
        fr_dim size =
            parse(p, fr_json_text(json_array_get(sizes, axis), "as_expr.expr_str"), sympy);
        for (int i = products.count - 1; size && !p->unknown && i >= 0; i--) {
            fr_dim product = fr_dim_mul(products.at[i], size);
            if (fr_algebra_take_overflow(p->importer->b->algebra)) continue;
            FR_PUSH(scratch, products, product);
            if (fr_map_get(&set->seen, &product, sizeof(void *))) continue;
            fr_map_put(&set->seen, &product, sizeof(void *), product);
            FR_PUSH(scratch, set->list, product);
        }
    }
}

/* The JSON parser limits a document's depth, which bounds this recursion. */
static void collect_extents(parser *p, const json_t *graph, extent_set *set) {
    const char *name;
    const json_t *meta, *node, *argument;
    size_t i, k;
    json_object_foreach((json_t *)fr_json_at(graph, "tensor_values"), name, meta)
        add_extents(p, fr_json_at(meta, "sizes"), set);
    json_array_foreach (fr_json_at(graph, "nodes"), i, node)
        json_array_foreach (fr_json_at(node, "inputs"), k, argument)
            collect_extents(p, fr_json_at(argument, "arg.as_graph.graph"), set);
}

/* ---- The checks. */

/* Requires that a size is within its symbol's range. Like PyTorch, it does not enforce a lower
 * bound of 2 or less. */
static void require_range(parser *p, const char *name, const char *place, fr_dim size) {
    fr_builder *b = p->importer->b;
    const json_t *ranges = fr_json_at(p->importer->archive.program, "range_constraints");
    const json_t *range = json_object_get(ranges, name), *most = fr_json_at(range, "max_val");
    fr_dim low = fr_int(b, json_integer_value(fr_json_at(range, "min_val")));
    fr_dim high = fr_int(b, json_integer_value(most));
    if (fr_dim_value(low) > 2)
        fr_require(b, fr_dim_le(low, size),
                   fr_format(b->arena, "%s is {}, but was exported for at least {}", place),
                   FR_SHAPE(size, low));
    if (json_is_integer(most))
        fr_require(b, fr_dim_le(size, high),
                   fr_format(b->arena, "%s is {}, but was exported for at most {}", place),
                   FR_SHAPE(size, high));
}

/* Requires that an open size equals its expression. The first size that uses a symbol defines it:
 * size = 2 * symbol + 1 is solved for the symbol. An expression that cannot be read or solved came
 * from a guard, which is checked in its place. */
static void require_expression(parser *p, const fr_torch_open_size *open) {
    fr_builder *b = p->importer->b;
    fr_dim expected = parse(p, open->expression, sympy);
    if (!expected) return;
    if (p->unknown) {
        fr_dim slope = fr_dim_slope(expected, p->stand_in);
        if (!slope || !fr_dim_is_const(slope) || fr_dim_value(slope) <= 0) return;
        fr_dim rest = fr_dim_substitute(expected, p->stand_in, fr_int(b, 0));
        fr_dim value = fr_dim_div(fr_dim_sub(open->size, rest), slope);
        fr_map_set(&p->symbols, p->unknown, value);
        expected = fr_dim_substitute(expected, p->stand_in, value);
        const char *place = value == open->size
                                ? open->place
                                : fr_format(b->arena, "the dimension behind %s", open->place);
        require_range(p, p->unknown, place, value);
    }
    fr_require(b, fr_dim_eq(open->size, expected),
               fr_format(b->arena, "%s is {}, but the export needs it to be {}", open->place),
               FR_SHAPE(open->size, expected));
}

void fr_torch_require_assumptions(fr_torch_importer *importer, const fr_torch_open_sizes *sizes) {
    parser p = {importer, {importer->scratch}};
    FR_EACH (open, *sizes)
        if (fr_torch_symbol_name(importer->scratch, open->expression)) require_expression(&p, open);
    FR_EACH (open, *sizes)
        if (!fr_torch_symbol_name(importer->scratch, open->expression))
            require_expression(&p, open);
    const json_t *program = importer->archive.program;
    if (json_array_size(fr_json_at(program, "guards_code")) == 0) return;
    extent_set extents = {{importer->scratch}};
    collect_extents(&p, fr_json_at(program, "graph_module.graph"), &extents);
    fr_torch_require_guards(importer, sizes, &extents.list);
}
