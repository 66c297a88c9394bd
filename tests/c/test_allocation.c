/* After the first run at a size, a run allocates nothing and takes no lock. The linker sends the
 * library's calls through the functions below. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "support/sample.h"
#include "support/testing.h"

static atomic_int calls;

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)
#define COUNTED(type, name, parameters, arguments)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        calls++;                                                                                   \
        return __real_##name arguments;                                                            \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
        (at, size, access, flags, fd, offset))
COUNTED(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))
COUNTED(int, pthread_once, (pthread_once_t * once, void (*body)(void)), (once, body))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)

static const sample s = {100, 2};

static int calls_in_run(fr_arena *arena, fr_context *context, int rows) {
    const fr_array *inputs = sample_inputs(arena, s, rows);
    fr_error err;
    calls = 0;
    assert_ok(fr_context_run(context, inputs, 2, &err), &err);
    int count = calls;
    assert_sample_output(context, s, rows);
    return count;
}

static void assert_settles(fr_arena *arena, fr_model *model) {
    for (int threads = 1; threads <= 2; threads++) {
        fr_context *context;
        assert_int_equal(fr_context_new(model, &context, NULL), FR_OK);
        fr_context_set_threads(context, threads);
        assert_true(calls_in_run(arena, context, 10) > 0);
        assert_int_equal(calls_in_run(arena, context, 10), 0);
        assert_true(calls_in_run(arena, context, 5000) > 0);
        for (int rows = 5000; rows > 0; rows /= 3)
            assert_int_equal(calls_in_run(arena, context, rows), 0);
        fr_context_trim(context);
        assert_true(calls_in_run(arena, context, 10) > 0);
        fr_context_free(context);
    }
    fr_model_free(model);
}

ARENA_TEST(an_artifact_settles) {
    const char *path = scratch_path(arena, "model.frl");
    compile_sample(arena, s, path);
    fr_model *model;
    fr_error err;
    assert_ok(fr_model_load(path, &model, &err), &err);
    assert_settles(arena, model);
}

ARENA_TEST(a_model_with_variants_settles) {
    scratch_path(arena, "");
    fr_bytes bytes = sample_onnx(arena, s);
    fr_model *model;
    fr_error err;
    assert_ok(fr_model_open_memory(bytes.data, bytes.size, NULL, &model, &err), &err);
    assert_null(fr_model_code(model));
    assert_settles(arena, model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_artifact_settles),
        cmocka_unit_test(a_model_with_variants_settles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
