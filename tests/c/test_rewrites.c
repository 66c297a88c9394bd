/* The limit on rewrites, rules that never settle, and the graphs that the pipeline dumps. */
#include <string.h>

#include "codegen/program.h"
#include "driver/pipeline.h"
#include "ops/elementwise.h"
#include "passes/rewrite.h"
#include "support/pass_cases.h"

/* ---- Every limit, on every case of tests/passes. */

typedef struct watcher {
    fr_arena *arena;
    const fr_graph *original; /* NULL to compare no results */
    bool lowered;
    int fences;
} watcher;

/* The evaluator cannot run a kernel, so only the graphs before lowering are checked. */
static fr_status check_dump(void *context, const char *pass, const fr_graph *g, fr_error *err) {
    watcher *w = context;
    w->lowered |= strcmp(pass, "lower") == 0;
    if (w->lowered) return FR_OK;
    const char *text = graph_text(w->arena, g);
    w->fences += strstr(text, "= fence ") != NULL;
    const fr_graph *read = parse_graph(w->arena, text);
    assert_int_equal(read->body.nodes.count, g->body.nodes.count);
    if (w->original && strcmp(pass, "fold_scales") == 0)
        assert_same_results(w->arena, w->original, g);
    return FR_OK;
}

static const fr_rewrite_log *compile_with_limit(fr_arena *arena, const char *text, bool with_device,
                                                int64_t limit) {
    fr_error err;
    fr_target target = pass_target(arena, with_device);
    fr_pass_context context = {&target, fr_precision_of(NULL),
                               .log = fr_rewrite_log_new(arena, limit)};
    fr_graph *g = parse_graph(arena, text);
    watcher w = {arena, with_device ? NULL : parse_graph(arena, text)};
    assert_ok(fr_run_pipeline(g, &context, (fr_pass_hook){check_dump, &w}, &err), &err);
    assert_ok(fr_generate(g, &target, &(fr_program){0}, &err), &err);
    assert_int_equal(context.log->warnings.count, 0);
    return context.log;
}

static void check_every_limit(fr_arena *arena, const pass_case *c) {
    for (int with_device = 0; with_device < 2; with_device++) {
        const fr_rewrite_log *all = compile_with_limit(arena, c->before, with_device, 0);
        for (int limit = 0; limit < all->rewrites.count; limit++) {
            fr_arena *scratch = fr_arena_child(arena);
            const fr_rewrite_log *some =
                compile_with_limit(scratch, c->before, with_device, limit ? limit : FR_NO_REWRITES);
            assert_int_equal(some->rewrites.count, limit);
            for (int i = 0; i < limit; i++)
                assert_string_equal(some->rewrites.at[i].rule, all->rewrites.at[i].rule);
            fr_arena_release(scratch);
        }
    }
}

ARENA_TEST(fences_read_back_and_are_removed_under_any_limit) {
    fr_graph *g = parse_graph(arena, "graph(%x: f32[n, 8]) {\n"
                                     "  %a = exp %x\n"
                                     "  %b = softmax %a axis=1\n"
                                     "  %c = neg %b\n"
                                     "  return %c\n"
                                     "}\n");
    g->body.nodes.at[1]->origin = fr_origin_new(arena, "s", "Softmax", "node \"s\" (Softmax)");
    fr_error err;
    fr_target target = pass_target(arena, true);
    fr_pass_context context = {&target, fr_precision_of(NULL), .on_cpu = (const char *[]){"s"},
                               .on_cpu_count = 1, .log = fr_rewrite_log_new(arena, FR_NO_REWRITES)};
    watcher w = {arena};
    assert_ok(fr_run_pipeline(g, &context, (fr_pass_hook){check_dump, &w}, &err), &err);
    assert_true(w.fences > 0);
    assert_null(strstr(graph_text(arena, g), "fence"));
}

/* ---- No fixed point. */

static fr_val swap_operands(fr_builder *b, const fr_node *n) {
    return fr_binary(b, n->op, n->in[1], n->in[0]);
}

static fr_val drop_inner_abs(fr_builder *b, const fr_node *n) {
    return fr_producer(n->in[0], &fr_op_abs) ? n->in[0] : NULL;
}

static fr_status run_restless(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_abs, drop_inner_abs, FR_EXACT),
        FR_RULE(&fr_op_add, swap_operands, FR_EXACT),
        FR_RULE(&fr_op_mul, swap_operands, FR_EXACT),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

ARENA_TEST(rules_that_never_settle_are_named_and_the_graph_stays_right) {
    static const char text[] = "graph(%x: f32[n], %y: f32[n]) {\n"
                               "  %a = abs %x\n"
                               "  %b = abs %a\n"
                               "  %c = add %b, %y\n"
                               "  %d = mul %c, %x\n"
                               "  return %d\n"
                               "}\n";
    fr_error err;
    fr_graph *g = parse_graph(arena, text);
    fr_pass_context context = {.log = fr_rewrite_log_new(arena, 0)};
    assert_ok(fr_pass_run(&(fr_pass){"restless", run_restless}, g, &context, &err), &err);
    assert_string_equal(context.log->rewrites.at[0].rule, "drop_inner_abs");
    assert_int_equal(context.log->warnings.count, 1);
    assert_string_equal(context.log->warnings.at[0],
                        "the pass restless reached no fixed point in 32 rounds, so the code may be "
                        "slower than it could be; rules that still fire: swap_operands");
    assert_same_results(arena, parse_graph(arena, text), g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fences_read_back_and_are_removed_under_any_limit),
        cmocka_unit_test(rules_that_never_settle_are_named_and_the_graph_stays_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + run_pass_cases(check_every_limit) != 0;
}
