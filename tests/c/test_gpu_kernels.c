/* The GPU templates on the tested device, at sizes below, at and just past each tile.
 * The other kernel tests run there too, with the knobs at their defaults. */
#include "support/gpu_cases.h"

static void check(fr_arena *arena, const gpu_case *c, uint64_t seed) {
    built b = build_gpu_case(arena, c, seed);
    assert_built_right(arena, &b, c->small, c->tolerance);
    assert_built_right(arena, &b, c->large, c->tolerance);
}

ARENA_TEST(random_settings_give_right_answers) { for_gpu_cases(arena, NULL, true, check); }

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_settings_give_right_answers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
