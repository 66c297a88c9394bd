/* Every implementation, at random sizes and with random settings of its knobs, beside the reference
 * evaluator. FERRULE_TEST_DRAWS makes more draws of each, and FERRULE_TEST_SEED other ones. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "strategy/strategy.h"
#include "support/draws.h"
#include "target/cpu/cpu.h"

/* In the text, $a, $b, ... are sizes from 1 up to those of `most`. A draw may leave the lower-case
 * ones open, so they come first, and appear in their order. */
typedef struct subject {
    const char *strategy, *text;
    fr_ints most;
    double tolerance;
} subject;

#define IMAGE(dtype, channels) "graph(%x: " dtype "[$a, $b, $c, " channels "]) {\n"
#define WINDOW(strides, pad)                                                                       \
    " strides=" strides " dilations=[1, 1] before=[" pad ", " pad "] after=[" pad ", " pad "]"
#define CONV(weights, strides, pad) "%y = conv %x, f32[" weights "](random 1)" WINDOW(strides, pad)
#define RELU "\n%z = max %y, f32(0)\nreturn %z\n}"
#define RETURN "\nreturn %y\n}"
/* A filter of very few weights may have one sign by chance, and would then count as a mask. */
#define WINOGRAD(taps)                                                                             \
    IMAGE("f32", "6 + $D") CONV(taps ", 6 + $D, $E", "[1, 1]", "2") " groups=1" RELU
#define STRIDED(taps, strides)                                                                     \
    IMAGE("f32", "1 + $D") CONV(taps ", 1 + $D, $E", strides, "3") " groups=1" RELU
/* Strassen's product takes 64 rows or more. */
#define BALANCED                                                                                   \
    "graph(%x: f32[$a, 65, 32 + $B]) {\n%y = matmul %x, f32[32 + $B, 32 + $C](random 1)" RELU
#define BALANCED_CONV                                                                              \
    "graph(%x: f32[$a, 16 + $B, 16 + $C, 16 + 16*$D]) {\n" CONV("3, 3, 16 + 16*$D, 32 + $E",       \
                                                                "[2, 2]", "1") " groups=1" RELU
/* The evaluator does not round, so the input is of -1 and 1, which rounding keeps. */
#define SIGNS "%t = mul %x, f32(1e30)\n%u = min %t, f32(1)\n%s = max %u, f32(-1)\n"
#define BYTES(shape) "%w = mul i8[" shape "](random 1), i8(32)\n%q = mul %x, u8(31)\n"
#define CELLS(results, directions, gates, attributes)                                              \
    "graph(%x: f32[$a, $b, 5]) {\n"                                                                \
    "%r = mul f32[" directions ", $C, " gates "*$C](random 1), f32(0.1)\n" results                 \
    " = recurrent %x, f32[" directions ", 5, " gates "*$C](random 2), %r, "                        \
    "f32[" directions ", " gates "*$C](random 3), _, _, _, _, _, _ " attributes                    \
    " f=sigmoid g=tanh h=tanh\nreturn " results "\n}"

static const subject subjects[] = {
    {"matmul",
     "graph(%x: f32[$a, $B]) {\n%y = matmul %x, f32[$B, $C](random 1)" RELU,
     {3, {130, 600, 150}},
     2e-4},
    {"matmul",
     "graph(%x: f32[$a, $b, $c], %w: f32[$a, $c, $d]) {\n%s = matmul %x, %w\n"
     "%y = tanh %s" RETURN,
     {4, {3, 40, 400, 70}},
     2e-4},
    {"pointwise",
     IMAGE("f32", "$D") CONV("1, 1, $D, $E", "[1, 1]", "0") " groups=1" RELU,
     {5, {2, 9, 9, 40, 70}},
     2e-5},
    {"direct",
     IMAGE("f32", "$D") CONV("3, 3, $D, $E", "[$F, 2]", "1") " groups=1" RELU,
     {6, {2, 20, 20, 70, 70, 2}},
     2e-4},
    {"direct",
     IMAGE("f32", "3*$D") CONV("2, 3, $D, 3*$E", "[1, 1]", "1") " groups=3" RETURN,
     {5, {2, 12, 12, 20, 40}},
     2e-4},
    {"narrow",
     "graph(%x: f32[$a, $b, 32 + $C, $D]) {\n" CONV("3, 3, $D, $E", "[1, 1]", "1") " groups=1" RELU,
     {5, {2, 9, 20, 20, 2}},
     2e-4},
    {"winograd_4", WINOGRAD("3, $F"), {6, {2, 30, 30, 24, 80, 3}}, 2e-4},
    {"winograd_6", WINOGRAD("$F, 3"), {6, {2, 40, 40, 24, 80, 5}}, 2e-4},
    {"winograd_8", WINOGRAD("3, 3"), {5, {2, 50, 50, 90, 80}}, 1e-3},
    {"winograd_4", STRIDED("3, 4", "[$F, 3]"), {6, {2, 30, 30, 20, 40, 4}}, 2e-4},
    {"winograd_6", STRIDED("7, 7", "[2, 2]"), {5, {2, 40, 40, 4, 40}}, 2e-4},
    {"depthwise",
     IMAGE("f32", "1$D") CONV("$E, 3, 1, 1$D", "[$F, $F]", "2") " groups=1$D" RELU,
     {6, {2, 20, 30, 12, 5, 2}},
     2e-5},
    {"pool",
     IMAGE("f32", "$D") "%y = pool %x taps=[3, $E] kind=max" WINDOW("[$F, $F]", "1") RETURN,
     {6, {2, 20, 30, 40, 3, 2}},
     0},
    {"attention",
     "graph(%q: f32[$a, 2, $b, $D], %k: f32[$a, 2, $c, $D], %v: f32[$a, 2, $c, 8*$E], "
     "%mask: f32[$a, 1, $b, $c]) {\n"
     "%y = attention %q, %k, %v, %mask scale=0.5 causal=$F" RETURN,
     {6, {2, 80, 200, 24, 8, 200}},
     2e-5},
    {"coded_matmul",
     "graph(%x: f32[$a, $B]) {\n%y = coded_matmul %x, f16[$C, $B](random 1), _, _, _ "
     "format=float16" RELU,
     {3, {60, 600, 150}},
     2e-4},
    {"rounded_matmul",
     "graph(%x: f32[$a, 32*$B]) {\n" SIGNS "%w = min u8[$C, 32*$B](random 1), u8(15)\n"
     "%y = coded_matmul %s, %w, f32[$C, $B](random 2), _, _ format=int4 block=32 "
     "may_round=true" RELU,
     {3, {60, 12, 150}},
     2e-4},
    {"coded_conv",
     IMAGE("f32", "$D") "%y = coded_conv %x, bf16[$E, 6*$D](random 1), _, _ format=bfloat16 "
                        "taps=[2, 3]" WINDOW("[1, 2]", "1") RELU,
     {5, {2, 14, 14, 40, 70}},
     2e-4},
    {"rounded_conv",
     IMAGE("f32", "32*$D") SIGNS
     "%w = min u8[$E, 192*$D](random 1), u8(15)\n"
     "%y = coded_conv %s, %w, f32[$E, 6*$D](random 2), _ format=int4 block=32 "
     "may_round=true taps=[2, 3]" WINDOW("[1, 2]", "1") RELU,
     {5, {2, 14, 14, 2, 70}},
     2e-4},
    {"recurrent", CELLS("%y, %h", "2", "3", "cell=gru direction=both"), {3, {5, 2, 100}}, 2e-5},
    {"recurrent",
     CELLS("%y, %h", "1", "3", "cell=gru linear_before_reset=true"),
     {3, {5, 14, 100}},
     2e-5},
    {"recurrent", CELLS("%y, %h, %c", "2", "4", "cell=lstm direction=both"), {3, {5, 9, 70}}, 2e-5},
    {"integer_matmul",
     "graph(%x: u8[$a, $B]) {\n" BYTES(
         "$B, $C") "%y = integer_matmul %q, %w, u8(9), i8[$C](random 2)" RETURN,
     {3, {60, 700, 70}},
     0},
    {"integer_conv",
     IMAGE("u8", "$D") BYTES("3, 3, $D, $E") "%y = integer_conv %q, %w, u8(200), i8(3)" WINDOW(
         "[2, 1]", "1") " groups=1" RETURN,
     {5, {2, 12, 12, 40, 50}},
     0},
    {"integer_depthwise",
     IMAGE("u8", "19") BYTES("3, 3, 1, 19") "%y = integer_conv %q, %w, u8(200), i8(3)" WINDOW(
         "[1, 1]", "1") " groups=19" RETURN,
     {3, {2, 12, 20}},
     0},
    {"byte_pool",
     IMAGE("u8", "$D") "%y = pool %x taps=[3, 3] kind=max" WINDOW("[2, 2]", "1") RETURN,
     {4, {2, 12, 20, 40}},
     0},
    {"paired", BALANCED, {3, {5, 600, 150}}, 2e-4},
    {"strassen", BALANCED, {3, {5, 600, 150}}, 2e-4},
    {"paired_conv", BALANCED_CONV, {5, {2, 20, 20, 2, 70}}, 2e-4},
    {"strassen_conv", BALANCED_CONV, {5, {2, 20, 20, 2, 70}}, 2e-4},
};

/* These have no knobs. Other tests run them. */
static const char without_knobs[] =
    " softmax layer_norm gelu extremes scan scatter nonzero top_k update_cache coded_gather "
    "plane_conv plane_pool few_rows swapped_matmul typed_matmul winograd_parts trees ";

/* These have the knobs of `matmul` and `direct`, and need a precision and a CPU that a draw may not
 * have. tests/python/test_precisions.py runs them. */
static const char in_bfloat16[] = "bfloat16_matmul bfloat16_conv ";

static const char *fill_in(fr_arena *arena, const char *pattern, fr_ints sizes, bool open) {
    fr_text text = fr_text_in(arena);
    for (const char *c = pattern; *c; c++) {
        bool is_size = *c == '$';
        c += is_size;
        if (!is_size || (open && islower(*c)))
            fr_put_bytes(&text, c, 1);
        else
            fr_printf(&text, "%" PRId64, sizes.at[tolower(*c) - 'a']);
    }
    return text.data;
}

static const char *draw_target(fr_arena *arena, uint64_t *state) {
    const char *const *targets = testable_targets(arena);
    int count = 1;
    while (targets[count]) count++;
    return targets[draw_below(state, count)];
}

static void try_draw(fr_arena *arena, const subject *s, uint64_t seed, bool open) {
    uint64_t state = seed;
    fr_ints sizes = s->most;
    for (int i = 0; i < sizes.count; i++) sizes.at[i] = 1 + draw_below(&state, s->most.at[i]);
    const char *text = fill_in(arena, s->text, sizes, open), *name = draw_target(arena, &state);
    print_message("%s sizes %s, ", open ? "open" : "fixed",
                  fill_in(arena, "$A $B $C", sizes, false));
    built b = build_drawn(arena, name, text, s->strategy, state);
    const fr_tensor *inputs = random_inputs(arena, b.reference, sizes, seed);
    const fr_tensor *expected = evaluate_graph(arena, b.reference, inputs);
    const fr_tensor *actual = run_built(arena, &b, inputs);
    for (int i = 0; i < b.reference->outputs.count; i++)
        assert_tensors_close(&actual[i], &expected[i], s->tolerance);
}

ARENA_TEST(random_settings_give_right_answers) {
    uint64_t first = from_environment("FERRULE_TEST_SEED", 0);
    for (uint64_t seed = first; seed < first + from_environment("FERRULE_TEST_DRAWS", 1); seed++) {
        for (int i = 0; i < FR_COUNT(subjects); i++) {
            fr_arena *scratch = fr_arena_child(arena);
            print_message("seed %" PRIu64 ": ", seed);
            try_draw(scratch, &subjects[i], (seed << 8 | i) * 0x9e3779b97f4a7c15U, (seed + i) % 2);
            fr_arena_release(scratch);
        }
    }
}

ARENA_TEST(no_implementation_is_left_out) {
    fr_error err;
    fr_target target;
    assert_ok(fr_cpu_target(arena, "generic", &target, &err), &err);
    fr_text known = fr_text_in(arena);
    fr_printf(&known, "%s%s", without_knobs, in_bfloat16);
    for (int i = 0; i < FR_COUNT(subjects); i++) fr_printf(&known, "%s ", subjects[i].strategy);
    for (const fr_strategy *const *s = target.strategies; *s; s++)
        assert_contains(known.data, fr_format(arena, " %s ", (*s)->name));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_settings_give_right_answers),
                                       cmocka_unit_test(no_implementation_is_left_out)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
