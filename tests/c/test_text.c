/* The text form, and the verifier. */
#include <string.h>

#include "ir/parse.h"
#include "ir/verify.h"
#include "ops/table.h"
#include "support/graphs.h"

static const char dump[] =
    "graph(%x: f32[batch, 64], %go: bool, %n: i64) {\n"
    "  require truth=ge0(batch - 1) message=\"a \\\"b\\\" \\012 {}\" shown=[batch]\n"
    "  %0 = f32[64, 8](...)\n"
    "  %1 = matmul %x, %0 : f32[batch, 8]\n"
    "  %2 = mul %1, f32(0.1) : f32[batch, 8]\n"
    "  %3 = reduce %2 kind=argmax axes=[1] : i64[batch, 1]\n"
    "  %4 = add %3, i64[2](div(batch + 1, 2), -9223372036854775808) : i64[batch, 2]\n"
    "  bind %n binds(limit any)\n"
    "  %5, %6 = loop %go, %2 binds(i < limit, trips) limit=limit index=i trips=trips carried=1"
    " : f32[batch, 8], i64[trips] (%7: f32[batch, 8]) {\n"
    "    %8 = layer_norm %7 epsilon=1e-05 rms=true : f32[batch, 8]\n"
    "    return bool(1), %8, i64(-2*i)\n"
    "  }\n"
    "  %9 = branch %go binds(rows) : f32[rows, 8] {\n"
    "    return %5\n"
    "  } {\n"
    "    return f32[0, 8]()\n"
    "  }\n"
    "  return %4, %6, %9, u4[3](33, 3), bf16[2](-inf, 1.5)\n"
    "}\n";

ARENA_TEST(a_dump_reads_back) {
    assert_string_equal(graph_text(arena, parse_graph(arena, dump)), dump);
}

ARENA_TEST(names_spaces_and_comments_do_not_matter) {
    fr_graph *g = parse_graph(arena, "; note\ngraph( %x :f32[n] ){ ; note\n\n"
                                     "%wide=cast %x to = f64\n return %wide }");
    assert_string_equal(graph_text(arena, g), "graph(%x: f32[n]) {\n"
                                              "  %0 = cast %x to=f64 : f64[n]\n"
                                              "  return %0\n}\n");
}

ARENA_TEST(random_literals_follow_their_seed) {
    fr_tensor *t = parse_tensors(arena, "f32[99](random 1), f32[99](random 1), f32[99](random 2)");
    assert_memory_equal(t[0].data, t[1].data, fr_tensor_bytes(t));
    assert_memory_not_equal(t[0].data, t[2].data, fr_tensor_bytes(t));
}

ARENA_TEST(faults_name_their_line) {
    assert_refused(arena, "graph() {\n%y = frob\n}", "line 2: unknown operator frob");
    assert_refused(arena, "graph() {\n\nreturn %y\n}", "line 3: %y is not defined");
    assert_refused(arena, "graph() { return f32[2](1) }", "too few elements");
    assert_refused(arena, "graph() { return i64(n) }", "unknown symbol n");
    assert_refused(arena, "graph(%x: f32) {\n%y = exp %x axis=1\n}", "exp has no attribute axis");
    assert_refused(arena, "graph(%x: f32) {\n%y = exp %x : f64\n}", "float32[], not float64[]");
}

ARENA_TEST(every_truncation_is_refused) {
    for (size_t length = 0; length < strlen(dump) - 1; length++) {
        fr_arena *scratch = fr_arena_child(arena);
        assert_refused(scratch, fr_copy_string(scratch, dump, length), "line ");
        fr_arena_release(scratch);
    }
}

static void assert_invalid(const fr_graph *g, const char *message) {
    fr_error err;
    assert_int_equal(fr_verify(g, &err), FR_E_INTERNAL);
    assert_contains(err.message, message);
}

static fr_graph *chain(fr_arena *arena) {
    return parse_graph(arena, "graph(%x: f32[m, n]) {\n%a = exp %x\n%b = neg %a\nreturn %b\n}");
}

ARENA_TEST(the_verifier_finds_damage) {
    fr_graph *g = chain(arena);
    g->body.nodes.at[0]->in[0] = g->body.results.at[0];
    assert_invalid(g, "before it is defined");

    g = chain(arena);
    g->body.nodes.at[1] = g->body.nodes.at[0];
    assert_invalid(g, "defined twice");

    g = chain(arena);
    fr_shape *shape = &g->body.results.at[0]->type.shape;
    *shape = fr_shape_permute(shape, FR_INTS(1, 0));
    assert_invalid(g, "neg: result 0 is float32[n, m], and should be float32[m, n]");

    g = chain(arena);
    g->body.nodes.at[1]->op = &fr_op_invert;
    assert_invalid(g, "invert does not take float32");

    g = chain(arena);
    g->body.results.at[0]->constant = true;
    assert_invalid(g, "marked constant");
}

ARENA_TEST(the_verifier_minds_scopes) {
    static const char *const leaks[][2] = {{"%a", "outside its block"},
                                           {"i64(k)", "k is not bound"}};
    for (int i = 0; i < FR_COUNT(leaks); i++) {
        const char *text =
            fr_format(arena,
                      "graph(%%x: bool[4], %%c: bool) {\nbranch %%c {\n"
                      "%%a = nonzero %%x binds(k)\nreturn\n} { return }\nreturn %s }",
                      leaks[i][0]);
        fr_graph *g;
        fr_error err;
        assert_ok(fr_parse_graph(arena, text, fr_op_named, &g, &err), &err);
        assert_invalid(g, leaks[i][1]);
    }
}

ARENA_TEST(the_verifier_changes_nothing) {
    fr_graph *g = parse_graph(arena, dump);
    int values = g->value_count, symbols = fr_symbol_count(g->algebra);
    fr_error err;
    assert_ok(fr_verify(g, &err), &err);
    assert_int_equal(g->value_count, values);
    assert_int_equal(fr_symbol_count(g->algebra), symbols);
    assert_string_equal(graph_text(arena, g), dump);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dump_reads_back),
        cmocka_unit_test(names_spaces_and_comments_do_not_matter),
        cmocka_unit_test(random_literals_follow_their_seed),
        cmocka_unit_test(faults_name_their_line),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(the_verifier_finds_damage),
        cmocka_unit_test(the_verifier_minds_scopes),
        cmocka_unit_test(the_verifier_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
