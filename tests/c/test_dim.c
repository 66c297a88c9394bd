/* The size algebra against plain integers, on random expressions.
 *
 *     test_dim [ROUNDS] */
#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "ir/dim.h"
#include "support/testing.h"

/* Each expression is also computed at every point of a small grid: two extents, a signed symbol,
 * and a counter below the first extent. */
enum { SYMBOLS = 4, SIDE = 6, POINTS = SIDE * SIDE * SIDE * SIDE };

static int rounds = 3000;

typedef struct sample {
    fr_dim dim;
    int64_t at[POINTS];
} sample;

typedef struct world {
    fr_arena *arena;
    fr_algebra *algebra;
    unsigned random;
    fr_dim symbols[SYMBOLS];
    int64_t points[POINTS][SYMBOLS];
    bool excluded[POINTS];
} world;

static int pick(world *w, int count) {
    w->random = w->random * 1664525 + 1013904223;
    return (int)((w->random >> 12) % (unsigned)count);
}

static world *new_world(fr_arena *arena, unsigned seed) {
    world *w = FR_NEW(arena, world, 1);
    w->arena = arena;
    w->algebra = fr_algebra_new(arena);
    w->random = seed * 2654435761U;
    w->symbols[0] = fr_dim_symbol(w->algebra, FR_SYMBOL_ENTRY, "a", (fr_range){0, INT32_MAX});
    w->symbols[1] = fr_dim_symbol(w->algebra, FR_SYMBOL_ENTRY, "b", (fr_range){0, SIDE - 1});
    w->symbols[2] =
        fr_dim_symbol(w->algebra, FR_SYMBOL_LATE, "c", (fr_range){INT64_MIN, INT64_MAX});
    w->symbols[3] = fr_dim_counter(FR_SYMBOL_INDEX, fr_dim_addi(w->symbols[0], 1));
    for (int p = 0; p < POINTS; p++) {
        int64_t *point = w->points[p];
        for (int k = 0, rest = p; k < SYMBOLS; k++, rest /= SIDE) point[k] = rest % SIDE;
        point[2] -= SIDE / 2;
        w->excluded[p] = point[3] > point[0];
    }
    return w;
}

typedef enum operation {
    ADD,
    SUB,
    MUL,
    DIV,
    MOD,
    MIN,
    MAX,
    SELECT,
    EQ,
    LE,
    LT,
    OPERATIONS
} operation;

static int64_t on_integers(operation op, int64_t x, int64_t y, int64_t z) {
    switch (op) {
    case ADD: return x + y;
    case SUB: return x - y;
    case MUL: return x * y;
    case DIV: return fr_floor_div_int(x, y);
    case MOD: return x - y * fr_floor_div_int(x, y);
    case MIN: return fr_min_int(x, y);
    case MAX: return fr_max_int(x, y);
    case SELECT: return z ? x : y;
    case EQ: return x == y;
    case LE: return x <= y;
    default: return x < y;
    }
}

static fr_dim on_sizes(operation op, fr_dim x, fr_dim y, fr_dim z) {
    static fr_dim (*const binary[])(fr_dim, fr_dim) = {
        fr_dim_add, fr_dim_sub, fr_dim_mul, fr_dim_div, fr_dim_mod, fr_dim_min,
        fr_dim_max, NULL,       fr_dim_eq,  fr_dim_le,  fr_dim_lt};
    return op == SELECT ? fr_dim_select(z, x, y) : binary[op](x, y);
}

static sample *random_size(world *w, int depth);
static sample *random_truth(world *w, int depth);

static sample *combine(world *w, operation op, int depth) {
    sample *x = random_size(w, depth - 1), *y = random_size(w, depth - 1);
    const sample *z = op == SELECT ? random_truth(w, depth) : y;
    x->dim = on_sizes(op, x->dim, y->dim, z->dim);
    for (int p = 0; p < POINTS; p++) {
        /* a * b / b is a by definition, so nothing is promised where a divisor is 0 */
        if ((op == DIV || op == MOD) && y->at[p] == 0) w->excluded[p] = true;
        x->at[p] = on_integers(op, x->at[p], y->at[p], z->at[p]);
    }
    return x;
}

static sample *random_truth(world *w, int depth) { return combine(w, EQ + pick(w, 3), depth); }

static sample *random_size(world *w, int depth) {
    if (depth > 0 && pick(w, 6) > 0) return combine(w, (operation)pick(w, OPERATIONS), depth);
    sample *s = FR_NEW(w->arena, sample, 1);
    int symbol = pick(w, SYMBOLS + 3), constant = pick(w, 9) - 2;
    s->dim = symbol < SYMBOLS ? w->symbols[symbol] : fr_dim_const(w->algebra, constant);
    for (int p = 0; p < POINTS; p++) s->at[p] = symbol < SYMBOLS ? w->points[p][symbol] : constant;
    return s;
}

static void assert_matches(const world *w, fr_dim dim, const sample *s, int round) {
    fr_range range = fr_dim_range(dim);
    if (fr_algebra_take_overflow(w->algebra)) return;
    for (int p = 0; p < POINTS; p++) {
        if (w->excluded[p]) continue;
        int64_t value = fr_dim_evaluate(dim, w->points[p]);
        if (value != s->at[p] || value < range.low || value > range.high)
            fail_msg("round %d, point %d: %s is %" PRId64 " in [%" PRId64 ", %" PRId64
                     "], and should be %" PRId64,
                     round, p, fr_dim_str(dim), value, range.low, range.high, s->at[p]);
    }
}

ARENA_TEST(values_and_ranges_are_right) {
    for (int round = 0; round < rounds; round++) {
        world *w = new_world(fr_arena_child(arena), (unsigned)round);
        const sample *s = random_size(w, 1 + round % 4);
        assert_matches(w, s->dim, s, round);
        fr_arena_release(w->arena);
    }
}

ARENA_TEST(facts_change_nothing_where_they_hold) {
    for (int round = 0; round < rounds; round++) {
        world *w = new_world(fr_arena_child(arena), (unsigned)round);
        const sample *before = random_size(w, 3);
        for (int facts = 0; facts < 2; facts++) {
            const sample *fact = random_truth(w, 1 + round % 2);
            fr_dim_assume(fact->dim);
            for (int p = 0; p < POINTS; p++) w->excluded[p] |= !fact->at[p];
        }
        const sample *after = random_size(w, 3);
        assert_matches(w, fr_dim_refresh(before->dim), before, round);
        assert_matches(w, after->dim, after, round);
        fr_arena_release(w->arena);
    }
}

ARENA_TEST(what_shapes_need_is_proved) {
    world *w = new_world(arena, 0);
    fr_dim a = w->symbols[0], b = w->symbols[1], four = fr_dim_const(w->algebra, 4);
    assert_ptr_equal(fr_dim_add(fr_dim_muli(fr_dim_divi(a, 4), 4), fr_dim_mod(a, four)), a);
    assert_ptr_equal(fr_dim_exact_div(fr_dim_mul(fr_dim_muli(a, 8), b), fr_dim_muli(b, 8)), a);
    assert_ptr_equal(fr_dim_mini(a, INT64_MAX), a);
    assert_int_equal(fr_dim_holds(fr_dim_le(w->symbols[3], a)), FR_YES);
    assert_int_equal(fr_dim_equal(a, fr_dim_addi(a, 1)), FR_NO);
    assert_int_equal(fr_dim_equal(a, b), FR_UNKNOWN);
    fr_dim_assume(fr_dim_eq(a, b));
    assert_int_equal(fr_dim_equal(a, b), FR_YES);
}

/* Each round uses the last one's result three times, so the tree has 3^200 leaves. */
ARENA_TEST(long_expressions_keep_their_values) {
    world *w = new_world(arena, 0);
    fr_dim a = w->symbols[0], b = w->symbols[1], c = w->symbols[2], x = a, product = a;
    int64_t at[SYMBOLS] = {5, 2, -3}, value = at[0], product_value = at[0];
    for (int i = 0; i < 200; i++) {
        x = fr_dim_add(fr_dim_min(x, fr_dim_addi(b, i)), fr_dim_max(fr_dim_sub(x, c), b));
        x = fr_dim_divi(fr_dim_add(x, fr_dim_mul(a, b)), 2);
        value = fr_min_int(value, at[1] + i) + fr_max_int(value - at[2], at[1]);
        value = fr_floor_div_int(value + at[0] * at[1], 2);
    }
    for (int i = 0; i < 24; i++) {
        product = fr_dim_mul(product, fr_dim_addi(fr_dim_add(fr_dim_add(a, b), c), i % 3 - 2));
        product_value *= at[0] + at[1] + at[2] + i % 3 - 2;
    }
    assert_int_equal(fr_dim_evaluate(x, at), value);
    assert_int_equal(fr_dim_evaluate(product, at), product_value);
    fr_dim without_c = fr_dim_substitute(x, c, fr_dim_const(w->algebra, at[2]));
    assert_false(fr_dim_uses(without_c, c));
    assert_int_equal(fr_dim_evaluate(without_c, at), value);
    assert_contains(fr_dim_str(x), "...");
    assert_false(fr_algebra_take_overflow(w->algebra));
}

ARENA_TEST(overflow_is_reported_once) {
    world *w = new_world(arena, 0);
    fr_dim_muli(fr_dim_muli(w->symbols[0], INT64_MAX), 2);
    assert_true(fr_algebra_take_overflow(w->algebra));
    assert_false(fr_algebra_take_overflow(w->algebra));
}

int main(int argc, char **argv) {
    if (argc > 1) rounds = (int)strtol(argv[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_ranges_are_right),
        cmocka_unit_test(facts_change_nothing_where_they_hold),
        cmocka_unit_test(what_shapes_need_is_proved),
        cmocka_unit_test(long_expressions_keep_their_values),
        cmocka_unit_test(overflow_is_reported_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
