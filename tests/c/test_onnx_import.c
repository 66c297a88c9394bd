/* What the Python tests cannot see of the importer: the graph that it makes, and how it takes
 * damaged files and a lack of memory under the sanitizers. */
#include <glob.h>

#include "import/import.h"
#include "ir/verify.h"
#include "support/graphs.h"

static fr_import open_case(fr_arena *arena, const char *name) {
    fr_import import = {.path = fr_format(arena, FR_SOURCE_DIR "/tests/cases/%s/model.onnx", name)};
    fr_error err;
    assert_ok(fr_read_file(arena, import.path, &import.model, &err), &err);
    return import;
}

static fr_graph *imported(fr_arena *arena, fr_import *import) {
    fr_graph *g = fr_graph_new(arena);
    fr_error err;
    assert_ok(fr_import_onnx(import, g, &err), &err);
    assert_ok(fr_verify(g, &err), &err);
    return g;
}

ARENA_TEST(shape_subgraphs_fold_to_sizes) {
    const char *const names[] = {"reshape_zero_and_minus_one", "slice_extreme_bounds",
                                 "unfold_dynamic_size"};
    for (int i = 0; i < FR_COUNT(names); i++) {
        fr_import import = open_case(arena, names[i]);
        const fr_graph *g = imported(arena, &import);
        FR_EACH (node, g->body.nodes) assert_int_equal((*node)->bound.count, 0);
    }
}

ARENA_TEST(weights_stay_in_the_file) {
    fr_import import = open_case(arena, "conv_broadcast_constants_concat");
    int weights = 0;
    const fr_graph *g = imported(arena, &import);
    FR_EACH (node, g->body.nodes) {
        for (int i = 0; i < (*node)->n_in; i++) {
            fr_val v = (*node)->in[i];
            if (v->kind != FR_LITERAL || fr_static_elements(&v->type.shape) <= FR_MAX_SIZES)
                continue;
            assert_in_range((const uint8_t *)v->data - import.model.data, 0, import.model.size);
            weights++;
        }
    }
    assert_true(weights > 0);
}

ARENA_TEST(a_pinned_shape_makes_the_graph_static) {
    fr_import open = open_case(arena, "unfold_dynamic_size"), pinned = open;
    assert_false(fr_shape_is_static(&imported(arena, &open)->body.results.at[0]->type.shape));
    fr_pin pin = {open.inputs.at[0].name, {.shape = open.inputs.at[0].shape}};
    for (int axis = 0; axis < pin.tensor.shape.count; axis++)
        if (pin.tensor.shape.at[axis] < 0) pin.tensor.shape.at[axis] = 9;
    FR_PUSH(arena, pinned.pins, pin);
    assert_true(fr_shape_is_static(&imported(arena, &pinned)->body.results.at[0]->type.shape));
}

/* ---- Faults. */

static fr_status import_and_verify(fr_arena *arena, void *model, fr_error *err) {
    fr_graph *g = fr_graph_new(arena);
    FR_TRY(fr_import_onnx(&(fr_import){*(fr_bytes *)model}, g, err));
    return fr_verify(g, err);
}

static void damage(fr_arena *arena, const char *path, int rounds) {
    fr_bytes file;
    fr_error err;
    assert_ok(fr_read_file(arena, path, &file, &err), &err);
    uint8_t *copy = fr_copy(arena, file.data, file.size);
    uint64_t state = 1;
    for (int round = 0; round < rounds; round++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        size_t at = (size_t)(state >> 33) % file.size;
        copy[at] = (uint8_t)(round % 2 ? state >> 20 : copy[at] + (state >> 20) % 5 - 2);
        fr_status status = fr_with_arena(import_and_verify, &(fr_bytes){copy, file.size}, &err);
        if (status == FR_E_INTERNAL) fail_msg("%s, byte %zu: %s", path, at, err.message);
        copy[at] = file.data[at];
    }
}

ARENA_TEST(a_changed_byte_gives_a_graph_or_an_error) {
    glob_t models;
    assert_int_equal(glob(FR_SOURCE_DIR "/tests/cases/*/model.onnx", 0, NULL, &models), 0);
    for (size_t i = 0; i < models.gl_pathc; i++) damage(arena, models.gl_pathv[i], 300);
    globfree(&models);
}

typedef struct shortage {
    fr_bytes model;
    long allowed;
} shortage;

static fr_status import_in_shortage(fr_arena *arena, void *context, fr_error *err) {
    shortage *s = context;
    fr_arena_fail_after(arena, s->allowed);
    return import_and_verify(arena, &s->model, err);
}

ARENA_TEST(memory_may_run_out_anywhere) {
    shortage s = {open_case(arena, "loop_carried_and_scan_outputs").model};
    fr_error err;
    fr_status status;
    while ((status = fr_with_arena(import_in_shortage, &s, &err)) == FR_E_MEMORY) s.allowed++;
    assert_ok(status, &err);
    assert_true(s.allowed > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shape_subgraphs_fold_to_sizes),
        cmocka_unit_test(weights_stay_in_the_file),
        cmocka_unit_test(a_pinned_shape_makes_the_graph_static),
        cmocka_unit_test(a_changed_byte_gives_a_graph_or_an_error),
        cmocka_unit_test(memory_may_run_out_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
