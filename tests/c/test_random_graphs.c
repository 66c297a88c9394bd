/* Random graphs through the whole compiler, against the reference evaluator.
 *
 *     test_random_graphs [FIRST_SEED COUNT [TARGET]]     a failure prints its seed and graph */
#include <stdlib.h>

#include "ir/verify.h"
#include "support/compiled.h"
#include "support/random_graph.h"

static unsigned first_seed = 0, seed_count = 60;
static const char *target = "native";
static char *under_test; /* outlives a failure, for the message */

static fr_graph *graph_for(fr_arena *arena, unsigned seed) {
    return random_graph(arena, seed, 3 + (int)(seed % 14));
}

static void for_each_seed(fr_arena *arena, void (*check)(fr_arena *arena, unsigned seed)) {
    for (unsigned seed = first_seed; seed < first_seed + seed_count; seed++) {
        fr_arena *scratch = fr_arena_child(arena);
        under_test =
            fr_format(scratch, "seed %u:\n%s", seed, graph_text(scratch, graph_for(scratch, seed)));
        check(scratch, seed);
        under_test = NULL;
        fr_arena_release(scratch);
    }
}

static int show_failure(void **state) {
    if (under_test) print_error("%s", under_test);
    under_test = NULL;
    return 0;
}

static void check_text(fr_arena *arena, unsigned seed) {
    fr_graph *g = graph_for(arena, seed);
    fr_error err;
    assert_ok(fr_verify(g, &err), &err);
    fr_graph *parsed = parse_graph(arena, graph_text(arena, g));
    assert_int_equal(parsed->body.nodes.count, g->body.nodes.count);
    const fr_tensor *inputs = random_inputs(arena, g, FR_INTS(2, 3), seed);
    const fr_tensor *expected = evaluate_graph(arena, g, inputs);
    const fr_tensor *actual = evaluate_graph(arena, parsed, inputs);
    for (int i = 0; i < g->outputs.count; i++) /* large weights are not kept */
        assert_memory_equal(actual[i].shape.at, expected[i].shape.at, sizeof actual[i].shape.at);
}

static void check_code(fr_arena *arena, unsigned seed) {
    const fr_ints sizes[] = {FR_INTS(1, 1), FR_INTS(2, RANDOM_GRAPH_LARGEST_SIZE), FR_INTS(16, 5)};
    const fr_graph *reference = graph_for(arena, seed);
    fr_context *compiled = compile_graph(arena, graph_for(arena, seed), target);
    for (int i = 0; i < FR_COUNT(sizes); i++)
        assert_runs_as(arena, compiled, reference,
                       random_inputs(arena, reference, sizes[i], seed + (unsigned)i), 2e-4);
}

ARENA_TEST(they_verify_and_read_back) { for_each_seed(arena, check_text); }
ARENA_TEST(their_code_is_right) { for_each_seed(arena, check_code); }

int main(int argc, char **argv) {
    if (argc > 2) {
        first_seed = (unsigned)strtoul(argv[1], NULL, 10);
        seed_count = (unsigned)strtoul(argv[2], NULL, 10);
    }
    if (argc > 3) target = argv[3];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(they_verify_and_read_back, show_failure),
        cmocka_unit_test_teardown(their_code_is_right, show_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
