#include "gpu_cases.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "draws.h"

/* Packed weights, in whole stages and not; an epilogue that reads; an operand at an odd address. */
static const char with_weights[] = "graph(%x: f32[m, 64], %skip: f32[m, 35]) {\n"
                                   "  %whole = matmul %x, f32[64, 35](random 1)\n"
                                   "  %sum = add %whole, %skip\n"
                                   "  %y = tanh %sum\n"
                                   "  %part = slice %x axis=1 start=1 count=20 step=1\n"
                                   "  %odd = matmul %part, f32[20, 3](random 2)\n"
                                   "  return %y, %odd\n"
                                   "}";

/* Either operand along either axis, with batches that broadcast. Sizes are multiples of `r`, which
 * decides whether they are read in runs. */
#define OF_VIEWS(r)                                                                                \
    "graph(%x6: f32[b, 1, m, " r ", k, " r "], %y5: f32[2, n, " r ", k, " r "], "                  \
    "%z4: f32[k, " r ", m, " r "], %w4: f32[k, " r ", n, " r "]) {\n"                              \
    "  %x = reshape %x6 shape=[b, 1, " r "*m, " r "*k]\n"                                          \
    "  %y = reshape %y5 shape=[2, " r "*n, " r "*k]\n"                                             \
    "  %z = reshape %z4 shape=[" r "*k, " r "*m]\n"                                                \
    "  %w = reshape %w4 shape=[" r "*k, " r "*n]\n"                                                \
    "  %yt = transpose %y perm=[0, 2, 1]\n"                                                        \
    "  %deep = matmul %x, %yt\n"                                                                   \
    "  %zt = transpose %z perm=[1, 0]\n"                                                           \
    "  %flat = matmul %zt, %w\n"                                                                   \
    "  return %deep, %flat\n"                                                                      \
    "}"

static const char thin_views[] = "graph(%x: f32[b, m, k], %y: f32[b, n, k], %few: f32[b, 3, k], "
                                 "%z: f32[k, 36], %v: f32[k, 1]) {\n"
                                 "  %yt = transpose %y perm=[0, 2, 1]\n"
                                 "  %deep = matmul %few, %yt\n"
                                 "  %runs = matmul %few, %z\n"
                                 "  %column = matmul %x, %v\n"
                                 "  return %deep, %runs, %column\n"
                                 "}";

static const char convolutions[] =
    "graph(%x: f32[n, h, w, 12], %cube: f32[1, 3, h, w, 3], %filter: f32[1, 2, 4, 15]) {\n"
    "  %a = conv %x, f32[3, 2, 12, 18](random 1) groups=1 "
    "strides=[2, 1] dilations=[1, 2] before=[1, 3] after=[2, 0]\n"
    "  %y = max %a, f32(0)\n"
    "  %groups = conv %x, %filter groups=3 "
    "strides=[1, 3] dilations=[1, 1] before=[0, 1] after=[0, 0]\n"
    "  %solid = conv %cube, f32[2, 3, 2, 3, 5](random 2) groups=1 "
    "strides=[1, 2, 1] dilations=[2, 1, 1] before=[1, 1, 0] after=[1, 1, 1]\n"
    "  return %y, %groups, %solid\n"
    "}";

static const char windows[] =
    "graph(%x: f32[n, h, w, 6], %cube: f32[1, 3, h, w, 2]) {\n"
    "  %a = conv %x, f32[3, 3, 1, 12](random 1) groups=6 "
    "strides=[1, 1] dilations=[1, 1] before=[1, 1] after=[1, 1]\n"
    "  %wide = conv %x, f32[1, 3, 2, 9](random 2) groups=3 "
    "strides=[2, 2] dilations=[1, 13] before=[0, 13] after=[0, 13]\n"
    "  %solid = pool %cube taps=[2, 3, 3] kind=max "
    "strides=[1, 2, 2] dilations=[1, 1, 1] before=[1, 1, 1] after=[0, 1, 1]\n"
    "  return %a, %wide, %solid\n"
    "}";

static const char winograd[] = "graph(%x: f32[n, h, w, 4], %skip: f32[n, h, w, 5]) {\n"
                               "  %a = conv %x, f32[3, 3, 4, 5](random 1) groups=1 "
                               "strides=[1, 1] dilations=[1, 1] before=[1, 0] after=[1, 2]\n"
                               "  %y = add %a, %skip\n"
                               "  return %y\n"
                               "}";

static const char rows[] = "graph(%x: f32[m, n], %gamma: f32[n], %fixed: f32[m, 70]) {\n"
                           "  %large = mul %x, f32(100)\n"
                           "  %a = softmax %large axis=1\n"
                           "  %b = softmax %fixed axis=1 log=true\n"
                           "  %shifted = add %x, f32(5)\n"
                           "  %c = layer_norm %shifted epsilon=0.01\n"
                           "  %d = mul %c, %gamma\n"
                           "  %e = layer_norm %fixed epsilon=0.01 rms=true\n"
                           "  return %a, %b, %d, %e\n"
                           "}";

static const char attention[] =
    "graph(%q: f32[b, s, 2, 6], %k: f32[b, 1, t, 6], %v: f32[b, 1, t, 36], "
    "%bias: f32[1, 2, s, t]) {\n"
    "  %heads = transpose %q perm=[0, 2, 1, 3]\n"
    "  %plain = attention %heads, %k, %v, _ scale=3\n"
    "  %causal = attention %heads, %k, %k, %bias scale=0.5 causal=t - s zero_empty_rows=true\n"
    "  return %plain, %causal\n"
    "}";

#define ACTIVATIONS " f=sigmoid g=tanh h=tanh\n"

static const char cells[] =
    "graph(%x: f32[t, n, 3], %h: f32[2, n, 12], %c: f32[2, n, 12], %lengths: i64[n]) {\n"
    "  %y, %last_h, %last_c = recurrent %x, f32[2, 3, 48](random 1), f32[2, 12, 48](random 2), "
    "f32[2, 48](random 3), _, %lengths, %h, %c, _, _ cell=lstm direction=both" ACTIVATIONS
    "  %z, %last = recurrent %x, f32[1, 3, 27](random 4), f32[1, 9, 27](random 5), _, _, _, _, _, "
    "_, _ cell=gru direction=backward" ACTIVATIONS
    "  %u, %end = recurrent %x, f32[1, 3, 27](random 4), f32[1, 9, 27](random 5), _, "
    "f32[1, 9](random 6), _, _, _, _, _ cell=gru linear_before_reset=true" ACTIVATIONS
    "  return %y, %last_h, %last_c, %z, %last, %u, %end\n"
    "}";

static const char loops[] = "graph(%x: f32[m, n], %table: f32[5, 33], %i: i64[m]) {\n"
                            "  %a = reduce %x kind=sum axes=[1]\n"
                            "  %b = reduce %x kind=min axes=[0]\n"
                            "  %c = reduce %x kind=argmax axes=[1]\n"
                            "  %d = reduce %x kind=max axes=[0, 1]\n"
                            "  %rows = gather %table, %i axis=0\n"
                            "  %both = concat %x, %rows axis=1\n"
                            "  %e = transpose %both perm=[1, 0]\n"
                            "  return %a, %b, %c, %d, %e\n"
                            "}";

static const fr_ints few_rows[] = {{1, {0}}, {1, {1}}, {1, {9}}, {0}};
static const fr_ints many_rows[] = {{1, {4}},   {1, {15}},   {1, {16}},  {1, {17}},
                                    {1, {63}},  {1, {65}},   {1, {127}}, {1, {128}},
                                    {1, {129}}, {1, {1025}}, {0}};
static const fr_ints small_views[] = {{4, {1, 3, 5, 2}}, {4, {2, 1, 1, 1}}, {4, {1, 1, 0, 1}}, {0}};
static const fr_ints large_views[] = {{4, {2, 7, 8, 9}},
                                      {4, {1, 16, 33, 15}},
                                      {4, {1, 33, 16, 32}},
                                      {4, {1, 65, 3, 67}},
                                      {4, {1, 2, 257, 1}},
                                      {4, {0, 3, 3, 0}},
                                      {0}};
static const fr_ints small_images[] = {{3, {1, 1, 1}}, {3, {2, 3, 5}}, {0}};
static const fr_ints large_images[] = {{3, {0, 2, 2}}, {3, {1, 8, 8}}, {3, {3, 13, 25}}, {0}};
static const fr_ints short_rows[] = {{2, {1, 1}}, {2, {3, 37}}, {0}};
static const fr_ints long_rows[] = {{2, {0, 5}},   {2, {33, 32}},  {2, {2, 255}},
                                    {2, {257, 3}}, {2, {5, 4100}}, {0}};
static const fr_ints few_tokens[] = {{3, {1, 1, 0}}, {3, {1, 3, 34}}, {3, {2, 5, 2}}, {0}};
static const fr_ints many_tokens[] = {{3, {1, 1, 1}},    {3, {2, 16, 64}}, {3, {1, 65, 31}},
                                      {3, {1, 33, 129}}, {3, {1, 0, 3}},   {0}};
static const fr_ints few_steps[] = {{2, {0, 1}}, {2, {3, 2}}, {0}};
static const fr_ints many_steps[] = {{2, {2, 0}}, {2, {6, 9}}, {0}};

static const gpu_case cases[] = {
    {"weights", "matmul", with_weights, 2e-5, few_rows, many_rows},
    {"views", "matmul", OF_VIEWS("1"), 1e-4, small_views, large_views},
    {"runs", "matmul", OF_VIEWS("4"), 1e-4, small_views, large_views},
    {"thin_weights", "thin_matmul", with_weights, 2e-5, few_rows, many_rows},
    {"thin_views", "thin_matmul", thin_views, 1e-4, small_views, large_views},
    {"direct", "direct", convolutions, 2e-5, small_images, large_images},
    {"windows", "depthwise", windows, 1e-5, small_images, large_images},
    {"winograd", "winograd_6", winograd, 5e-5, small_images, large_images},
    {"rows", "softmax", rows, 1e-5, short_rows, long_rows},
    {"attention", "attention", attention, 2e-5, few_tokens, many_tokens},
    {"cells", "recurrent", cells, 2e-5, few_steps, many_steps},
    {"loops", NULL, loops, 2e-5, short_rows, long_rows},
};

built build_gpu_case(fr_arena *arena, const gpu_case *c, uint64_t seed) {
    built b = seed ? build_drawn(arena, tested_device(), c->text, c->strategy, seed)
                   : build_for(arena, tested_device(), c->text, c->strategy);
    for (int i = 0; i < fr_model_code(b.model)->step_count; i++)
        assert_string_equal(fr_model_step(b.model, i)->device, tested_device());
    return b;
}

static bool is_among(fr_arena *arena, const char *name, const char *names) {
    return !names || strstr(fr_format(arena, " %s ", names), fr_format(arena, " %s ", name));
}

void for_gpu_cases(fr_arena *arena, const char *names, bool drawn, gpu_check check) {
    if (getenv("FERRULE_TEST_CASES")) names = getenv("FERRULE_TEST_CASES");
    uint64_t first = from_environment("FERRULE_TEST_SEED", 0);
    uint64_t count = drawn ? from_environment("FERRULE_TEST_DRAWS", 1) : 1;
    for (uint64_t seed = first; seed < first + count; seed++) {
        for (int i = 0; i < FR_COUNT(cases); i++) {
            const gpu_case *c = &cases[i];
            if (!is_among(arena, c->name, names) || (drawn && !c->strategy)) continue;
            print_message("%s, seed %" PRIu64 "\n", c->name, seed);
            fr_arena *scratch = fr_arena_child(arena);
            check(scratch, c, drawn ? ((seed + 1) << 8 | i) * 0x9e3779b97f4a7c15U : 0);
            fr_arena_release(scratch);
        }
    }
}
