#include "graphs.h"

#include <inttypes.h>
#include <math.h>

#include "ir/parse.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/eval/evaluate.h"

fr_graph *parse_graph(fr_arena *arena, const char *text) {
    fr_graph *g;
    fr_error err;
    if (fr_parse_graph(arena, text, fr_op_named, &g, &err) != FR_OK || fr_verify(g, &err) != FR_OK)
        fail_msg("%s, in:\n%s", err.message, text);
    return g;
}

const char *graph_text(fr_arena *arena, const fr_graph *g) {
    fr_text text = fr_text_in(arena);
    fr_print_graph(&text, g);
    return text.data;
}

fr_tensor *random_inputs(fr_arena *arena, const fr_graph *g, fr_ints sizes, uint64_t seed) {
    int64_t *symbols = FR_NEW(arena, int64_t, fr_symbol_count(g->algebra));
    for (int id = 0; id < fr_symbol_count(g->algebra) && sizes.count > 0; id++)
        symbols[id] = sizes.at[id % sizes.count];
    fr_tensor *inputs = FR_NEW(arena, fr_tensor, g->inputs.count);
    for (int i = 0; i < g->inputs.count; i++) {
        fr_type type = g->inputs.at[i].declared;
        for (int k = 0; k < type.shape.rank; k++) /* a symbol that must equal another does */
            type.shape.at[k] = fr_dim_refresh(type.shape.at[k]);
        inputs[i] = fr_tensor_new(arena, &type, symbols);
        fr_fill_random(&inputs[i], (seed + 1) * 1000 + (uint64_t)i);
    }
    return inputs;
}

fr_tensor *evaluate_graph(fr_arena *arena, const fr_graph *g, const fr_tensor *inputs) {
    fr_tensor *outputs = FR_NEW(arena, fr_tensor, g->outputs.count);
    fr_error err;
    assert_ok(fr_evaluate_graph(g, inputs, 0, arena, outputs, &err), &err);
    return outputs;
}

static bool is_close(double actual, double expected, double tolerance) {
    if (!isfinite(expected)) return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

void assert_tensors_close(const fr_tensor *actual, const fr_tensor *expected, double tolerance) {
    fr_dtype dtype = expected->dtype;
    assert_int_equal(actual->dtype, dtype);
    assert_int_equal(actual->shape.count, expected->shape.count);
    for (int k = 0; k < expected->shape.count; k++)
        assert_int_equal(actual->shape.at[k], expected->shape.at[k]);
    if (fr_is_storage(dtype)) {
        assert_memory_equal(actual->data, expected->data, fr_tensor_bytes(expected));
        return;
    }
    for (int64_t i = 0, count = fr_tensor_elements(expected); i < count; i++) {
        double x = fr_get_float(dtype, actual->data, i), y = fr_get_float(dtype, expected->data, i);
        if (fr_is_float(dtype)
                ? !is_close(x, y, tolerance)
                : fr_get_int(dtype, actual->data, i) != fr_get_int(dtype, expected->data, i))
            fail_msg("element %" PRId64 " is %.9g, and should be %.9g", i, x, y);
    }
}

static fr_graph *parse_literals(fr_arena *arena, const char *literals) {
    return parse_graph(arena, fr_format(arena, "graph() { return %s }", literals));
}

fr_tensor *parse_tensors(fr_arena *arena, const char *literals) {
    return evaluate_graph(arena, parse_literals(arena, literals), NULL);
}

void assert_evaluates(fr_arena *arena, const fr_graph *g, const char *inputs, const char *outputs) {
    assert_int_equal(parse_literals(arena, inputs)->outputs.count, g->inputs.count);
    assert_int_equal(parse_literals(arena, outputs)->outputs.count, g->outputs.count);
    const fr_tensor *actual = evaluate_graph(arena, g, parse_tensors(arena, inputs));
    const fr_tensor *expected = parse_tensors(arena, outputs);
    for (int i = 0; i < g->outputs.count; i++) assert_tensors_close(&actual[i], &expected[i], 1e-6);
}

void assert_refused(fr_arena *arena, const char *text, const char *message) {
    fr_graph *g;
    fr_error err;
    if (fr_parse_graph(arena, text, fr_op_named, &g, &err) == FR_OK)
        fail_msg("this should be refused:\n%s", text);
    assert_contains(err.message, message);
}
