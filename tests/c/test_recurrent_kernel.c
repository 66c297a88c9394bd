/* The recurrent kernel on every target. tests/python/layers compares it with ONNX Runtime. */
#include "support/targets.h"

ARENA_TEST(cells_of_ragged_sizes) {
    const fr_ints sizes[] = {FR_INTS(1, 1),
                             FR_INTS(4, 2),
                             FR_INTS(3, 9),
                             FR_INTS(0, 2),
                             FR_INTS(2, 0),
                             FR_INTS(9, 1),
                             {0}};
    assert_right_everywhere(
        arena,
        "graph(%x: f32[t, n, 3], %h: f32[2, n, 19], %c: f32[2, n, 19]) {\n"
        "  %y, %last_h, %last_c = recurrent %x, f32[2, 3, 76](random 1), f32[2, 19, 76](random 2), "
        "f32[2, 76](random 3), _, _, %h, %c, _, _ cell=lstm direction=both f=sigmoid g=tanh "
        "h=tanh\n"
        "  %r = mul f32[1, 130, 390](random 4), f32(0.15)\n"
        "  %z, %last = recurrent %x, f32[1, 3, 390](random 5), %r, f32[1, 390](random 6), "
        "_, _, _, _, _, _ cell=gru direction=backward f=sigmoid g=tanh h=tanh\n"
        "  return %y, %last_h, %last_c, %z, %last\n"
        "}",
        "recurrent", sizes, 2e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(cells_of_ragged_sizes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
