#include "compiled.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver/write_artifact.h"

static void remove_file(void *path) { unlink(path); }
static void free_model(void *model) { fr_model_free(model); }
static void free_context(void *context) { fr_context_free(context); }

const char *temporary_path(fr_arena *arena) {
    char *path = fr_format(arena, "%s/ferrule-test-XXXXXX", P_tmpdir);
    assert_int_equal(close(mkstemp(path)), 0);
    fr_arena_defer(arena, remove_file, path);
    return path;
}

const char *write_artifact(fr_arena *arena, fr_graph *g, const char *target) {
    const char *path = temporary_path(arena);
    fr_error err;
    fr_request request = {0};
    fr_options options = {sizeof options, &target, 1};
    fr_outfile *file;
    assert_ok(fr_read_options(arena, &options, &request.options, &err), &err);
    assert_ok(fr_outfile_open(arena, path, FR_SHARED_FILE, &file, &err), &err);
    assert_ok(fr_write_artifact(arena, &request, &(fr_imported){.graph = g}, file, &err), &err);
    return path;
}

fr_model *load_artifact(fr_arena *arena, const char *path) {
    fr_error err;
    fr_model *model;
    assert_ok(fr_model_load(path, &model, &err), &err);
    fr_arena_defer(arena, free_model, model);
    return model;
}

fr_context *new_context(fr_arena *arena, fr_model *model) {
    fr_error err;
    fr_context *context;
    assert_ok(fr_context_new(model, &context, &err), &err);
    fr_arena_defer(arena, free_context, context);
    return context;
}

fr_context *open_artifact(fr_arena *arena, const char *path) {
    return new_context(arena, load_artifact(arena, path));
}

fr_context *compile_graph(fr_arena *arena, fr_graph *g, const char *target) {
    return open_artifact(arena, write_artifact(arena, g, target));
}

void assert_runs_as(fr_arena *arena, fr_context *compiled, const fr_graph *reference,
                    const fr_tensor *inputs, double tolerance) {
    const fr_tensor *expected = evaluate_graph(arena, reference, inputs);
    fr_array *arrays = FR_NEW(arena, fr_array, reference->inputs.count);
    for (int i = 0; i < reference->inputs.count; i++)
        arrays[i] = (fr_array){NULL, inputs[i].dtype, inputs[i].shape.count, inputs[i].shape.at,
                               inputs[i].data};
    fr_error err;
    assert_ok(fr_context_run(compiled, arrays, reference->inputs.count, &err), &err);
    for (int i = 0; i < reference->outputs.count; i++) {
        fr_tensor actual;
        assert_ok(fr_tensor_of_array(fr_context_output(compiled, i), &actual, &err), &err);
        assert_tensors_close(&actual, &expected[i], tolerance);
    }
}
