/* Conditions on sizes. Each is proved at compile time, or becomes a run-time check. */
#include <string.h>

#include "base/integer.h"
#include "ir/polynomial.h"
#include "ir/speculate.h"

static void infer_check(fr_builder *b, fr_node *n) {
    const fr_check *check = n->attrs;
    if (!check->truth || !check->message || n->n_in != 0)
        fr_build_fail(b, FR_E_SHAPE, "a check takes a truth and a message, and no operands");
}

const fr_op fr_op_check = {
    .name = "check",
    .flags = FR_EFFECT,
    FR_ATTRS(fr_check, FR_FIELD(fr_check, truth, DIM), FR_FIELD(fr_check, message, TEXT),
             FR_FIELD(fr_check, shown, SHAPE)),
    .infer = infer_check,
};

static void fail_now(fr_builder *b, const char *message, const fr_shape *shown) {
    fr_text text = fr_text_in(b->arena);
    for (int i = 0; i < shown->rank && strstr(message, "{}"); i++) {
        const char *hole = strstr(message, "{}");
        fr_put_bytes(&text, message, (size_t)(hole - message));
        fr_dim_print(&text, shown->at[i]);
        message = hole + 2;
    }
    fr_build_fail(b, FR_E_SHAPE, "%s%s", text.data, message);
}

static bool known_on_entry(const fr_check *check) {
    for (int i = 0; i < check->shown.rank; i++)
        if (fr_dim_uses_kind(check->shown.at[i], FR_SYMBOL_LATE)) return false;
    return !fr_dim_uses_kind(check->truth, FR_SYMBOL_LATE);
}

const char *fr_without_holes(fr_arena *arena, const char *text) {
    fr_text safe = fr_text_in(arena);
    for (const char *c = text; *c; c++) {
        fr_put_bytes(&safe, c, 1);
        if (c[0] == '{' && c[1] == '}') fr_put(&safe, " ");
    }
    return safe.data;
}

static const char *with_origin(fr_builder *b, const char *message) {
    const char *label = fr_without_holes(b->arena, fr_origin_label(b->origin, ""));
    return fr_format(b->arena, "%s%s%s", label, *label ? ": " : "", message);
}

void fr_add_check(fr_builder *b, fr_check check) {
    if (fr_failed(b) || b->trusting) return;
    check.truth = fr_dim_refresh(check.truth);
    fr_fail_on_overflow(b);
    if (fr_dim_is(check.truth, 0)) fail_now(b, check.message, &check.shown);
    if (fr_dim_is_const(check.truth) || fr_failed(b)) return;

    check.message = with_origin(b, check.message);
    if (fr_is_nested(b) || !known_on_entry(&check)) {
        fr_add_node(b, fr_node_new(b, &fr_op_check, &check, 0, NULL));
        return;
    }
    FR_PUSH(b->arena, b->graph->checks, check);
    fr_dim_assume(check.truth);
}

/* An equation such as b * s = b' * s', from which the algebra cannot learn that b = b'. One
 * between two symbols needs no speculation: it makes them aliases. */
static bool is_compound_equation(fr_dim truth) {
    const fr_atom *equation = fr_as_atom(truth, FR_ATOM_EQ0);
    enum { WEIGHT_OF_TWO_SYMBOLS = 4 };
    return equation && fr_dim_weight(equation->arg[0]) > WEIGHT_OF_TWO_SYMBOLS;
}

void fr_require(fr_builder *b, fr_dim truth, const char *message, fr_shape shown) {
    if (!b->trusting && is_compound_equation(fr_dim_refresh(truth))) fr_tie_namesakes(b, truth);
    fr_add_check(b, (fr_check){truth, message, shown});
}

static fr_dim simpler(fr_dim x, fr_dim y) {
    x = fr_dim_refresh(x);
    y = fr_dim_refresh(y);
    if (fr_dim_is_const(x) || fr_dim_is_const(y)) return fr_dim_is_const(x) ? x : y;
    return fr_dim_uses_kind(x, FR_SYMBOL_LATE) && !fr_dim_uses_kind(y, FR_SYMBOL_LATE) ? y : x;
}

fr_dim fr_require_equal(fr_builder *b, fr_dim x, fr_dim y, const char *what) {
    if (x != y)
        fr_require(b, fr_dim_eq(x, y), fr_format(b->arena, "%s differ: {} and {}", what),
                   FR_SHAPE(x, y));
    return simpler(x, y);
}

static fr_dim broadcast_sizes(fr_builder *b, fr_dim x, fr_dim y) {
    if (x != y) fr_tie_namesakes(b, fr_dim_eq(x, y));
    x = fr_dim_refresh(x);
    y = fr_dim_refresh(y);
    if (x == y || fr_dim_is(y, 1)) return x;
    if (fr_dim_is(x, 1)) return y;
    const char *message = "sizes do not broadcast: {} and {}";
    fr_dim x_is_one = fr_dim_eqi(x, 1), y_is_one = fr_dim_eqi(y, 1);
    if (x_is_one == y_is_one) { /* so neither is broadcast, and they must be equal */
        fr_require(b, fr_dim_eq(x, y), message, FR_SHAPE(x, y));
        return simpler(x, y);
    }
    fr_require(b, fr_dim_or(fr_dim_eq(x, y), fr_dim_or(x_is_one, y_is_one)), message,
               FR_SHAPE(x, y));
    return fr_dim_broadcast(x, y);
}

fr_shape fr_broadcast_shapes(fr_builder *b, const fr_shape *x, const fr_shape *y) {
    fr_shape result = {(int)fr_max_int(x->rank, y->rank)};
    for (int back = 1; back <= result.rank; back++) {
        fr_dim from_x = back <= x->rank ? x->at[x->rank - back] : fr_int(b, 1);
        fr_dim from_y = back <= y->rank ? y->at[y->rank - back] : fr_int(b, 1);
        result.at[result.rank - back] = broadcast_sizes(b, from_x, from_y);
    }
    return result;
}
