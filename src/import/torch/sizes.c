/* An exported graph is valid only under the assumptions that tracing made about sizes. The file
 * states those in three ways: an expression for each open size, a range for each symbol, and
 * guards. All become run-time checks.
 *
 * Guards are Python expressions. They are parsed here as arithmetic on sizes, and a guard of any
 * other form is ignored. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "import/torch/importer.h"

enum { MAX_STEPS = 512 };

typedef struct parser {
    fr_torch_importer *importer;
    const fr_torch_open_sizes *sizes;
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
    *p = (parser){p->importer, p->sizes, p->symbols, text};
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
    while (accept(p, ",")) value = functions->apply(value, argument(p));
    return closed(p, value);
}

static fr_dim sympy(parser *p) {
    static const function heads[] = {{"Add(", fr_dim_add},      {"Mul(", fr_dim_mul},
                                     {"FloorDiv(", fr_dim_div}, {"Min(", fr_dim_min},
                                     {"Max(", fr_dim_max},      {0}};
    if (++p->steps > MAX_STEPS) return give_up(p);
    if (accept(p, "Integer(")) return closed(p, integer(p));
    const char *name = fr_torch_symbol_name(p->importer->scratch, p->at);
    if (name) return symbol(p, name);
    fr_dim value = call(p, heads, sympy);
    return value ? value : give_up(p);
}

/* ---- Python: L['x'].size()[0] % 2 == 0 */

static fr_dim disjunction(parser *p);

static fr_dim size_of(const parser *p, const char *input, int64_t axis) {
    FR_EACH (open, *p->sizes)
        if (open->axis == axis && strcmp(open->input, input) == 0) return open->size;
    return NULL;
}

/* Parses a reference to an input's size: L['batch']['ids'].size()[1] is a size of the input
 * batch_ids. For an input that came through **kwargs, the name starts at the second key. */
static fr_dim input_size(parser *p) {
    fr_text name = fr_text_in(p->importer->scratch);
    size_t second = 0;
    do {
        if (name.length) fr_put(&name, "_");
        if (!second) second = name.length;
        size_t length = strcspn(p->at, "']");
        fr_put_bytes(&name, p->at, length);
        p->at += length;
        if (!accept(p, "']") && !accept(p, "]")) return give_up(p);
    } while (accept(p, "['") || accept(p, "["));
    int64_t axis = accept(p, ".size()[") ? fr_dim_value(integer(p)) : -1;
    if (axis >= 0 && !accept(p, "]")) return give_up(p);
    fr_dim size = size_of(p, name.data, axis);
    if (!size) size = size_of(p, name.data + second, axis);
    return size ? size : give_up(p);
}

static fr_dim atom(parser *p) {
    static const function functions[] = {{"min(", fr_dim_min},
                                         {"max(", fr_dim_max},
                                         {"torch.sym_min(", fr_dim_min},
                                         {"torch.sym_max(", fr_dim_max},
                                         {0}};
    if (++p->steps > MAX_STEPS) return give_up(p);
    if (accept(p, "(")) return closed(p, disjunction(p));
    if (accept(p, "-")) return fr_dim_muli(atom(p), -1);
    if (accept(p, "L['")) return input_size(p);
    fr_dim value = call(p, functions, disjunction);
    return value ? value : integer(p);
}

static fr_dim chain(parser *p, const function *operators, fr_dim (*operand)(parser *)) {
    fr_dim value = operand(p);
    for (const function *o = operators; o->token;) {
        bool found = accept(p, o->token);
        if (found) value = o->apply(value, operand(p));
        o = found ? operators : o + 1;
    }
    return value;
}

static fr_dim product(parser *p) {
    static const function operators[] = {
        {"*", fr_dim_mul}, {"//", fr_dim_div}, {"%", fr_dim_mod}, {0}};
    return chain(p, operators, atom);
}

static fr_dim sum(parser *p) {
    static const function operators[] = {{"+", fr_dim_add}, {"-", fr_dim_sub}, {0}};
    return chain(p, operators, product);
}

/* The guard x != y. The tracer assumes that every open size differs from 1, and writes such guards
 * for derived sizes. They are treated as true, as PyTorch does for inputs, since the translated
 * graph broadcasts correctly either way. */
static fr_dim differs(fr_dim x, fr_dim y) {
    bool of_one = fr_dim_is(x, 1) || fr_dim_is(y, 1);
    return of_one ? fr_dim_const(fr_algebra_of(x), 1) : fr_dim_not(fr_dim_eq(x, y));
}

static fr_dim at_least(fr_dim x, fr_dim y) { return fr_dim_le(y, x); }
static fr_dim exceeds(fr_dim x, fr_dim y) { return fr_dim_lt(y, x); }

static fr_dim comparison(parser *p) {
    static const function operators[] = {{"==", fr_dim_eq},
                                         {"!=", differs},
                                         {"<=", fr_dim_le},
                                         {">=", at_least},
                                         {"<", fr_dim_lt},
                                         {">", exceeds},
                                         {0}};
    fr_dim left = sum(p);
    for (const function *o = operators; o->token; o++)
        if (accept(p, o->token)) return o->apply(left, sum(p));
    return left;
}

static fr_dim conjunction(parser *p) {
    static const function operators[] = {{"and ", fr_dim_and}, {0}};
    return chain(p, operators, comparison);
}

static fr_dim disjunction(parser *p) {
    static const function operators[] = {{"or ", fr_dim_or}, {0}};
    return chain(p, operators, conjunction);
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
 * size = 2 * symbol + 1 is solved for the symbol. */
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
    fr_builder *b = importer->b;
    parser p = {importer, sizes, {importer->scratch}};
    FR_EACH (open, *sizes)
        if (fr_torch_symbol_name(importer->scratch, open->expression)) require_expression(&p, open);
    FR_EACH (open, *sizes)
        if (!fr_torch_symbol_name(importer->scratch, open->expression))
            require_expression(&p, open);
    size_t i;
    const json_t *guard;
    json_array_foreach (fr_json_at(importer->archive.program, "guards_code"), i, guard) {
        const char *text = json_string_value(guard);
        fr_dim truth = text ? parse(&p, text, disjunction) : NULL;
        if (truth)
            fr_require(b, fr_dim_not(fr_dim_eqi(truth, 0)),
                       fr_format(b->arena, "the model was exported only for sizes where %s", text),
                       (fr_shape){0});
    }
}
