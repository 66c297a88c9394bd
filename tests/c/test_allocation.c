/* After the first run at a size, a run allocates nothing and takes no lock. The linker sends the
 * library's calls through the functions below. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "support/sample.h"
#include "support/testing.h"

static atomic_int calls;
static size_t largest; /* request */

static void note_call(size_t bytes) {
    calls++;
    if (bytes > largest) largest = bytes;
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)
#define COUNTED(type, name, parameters, arguments, bytes)                                          \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        note_call(bytes);                                                                          \
        return __real_##name arguments;                                                            \
    }

COUNTED(void *, malloc, (size_t size), (size), size)
COUNTED(void *, calloc, (size_t count, size_t size), (count, size), count *size)
COUNTED(void *, realloc, (void *old, size_t size), (old, size), size)
COUNTED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset),
        (at, size, access, flags, fd, offset), size)
COUNTED(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex), 0)
COUNTED(int, pthread_once, (pthread_once_t * once, void (*body)(void)), (once, body), 0)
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

static fr_model *open_sample(fr_arena *arena, const char *target) {
    scratch_path(arena, "");
    fr_bytes bytes = sample_onnx(arena, s);
    fr_options options = {sizeof options, &target, 1};
    fr_model *model;
    fr_error err;
    assert_ok(fr_model_open_memory(bytes.data, bytes.size, &options, &model, &err), &err);
    return model;
}

static void free_context(void *context) { fr_context_free(context); }

static fr_context *sample_context(fr_arena *arena, const char *target) {
    fr_model *model = open_sample(arena, target);
    fr_context *context;
    assert_int_equal(fr_context_new(model, &context, NULL), FR_OK);
    fr_model_free(model);
    fr_arena_defer(arena, free_context, context);
    return context;
}

ARENA_TEST(a_model_with_variants_settles) {
    fr_model *model = open_sample(arena, "native");
    assert_null(fr_model_code(model));
    assert_settles(arena, model);
}

ARENA_TEST(switching_between_variants_settles) {
    fr_context *context = sample_context(arena, "native");
    fr_array *inputs = sample_inputs(arena, s, 10);
    inputs[1] = sample_inputs(arena, s, 1)[1];
    for (int turn = 0; turn < 3; turn++) {
        calls = 0;
        assert_int_equal(fr_context_run(context, inputs, 2, NULL), FR_OK);
        int count = calls;
        assert_int_equal(count + calls_in_run(arena, context, 10) > 0, turn == 0);
    }
}

ARENA_TEST(an_oversized_input_is_refused_before_allocating) {
    enum { LIMIT = 1 << 20 };
    static const char *const targets[] = {"native", "reference"};
    const fr_array *inputs = sample_inputs(arena, s, 10000);
    for (int i = 0; i < FR_COUNT(targets); i++) {
        fr_context *context = sample_context(arena, targets[i]);
        fr_context_set_memory_limit(context, LIMIT);
        fr_error err;
        largest = 0;
        assert_int_equal(fr_context_run(context, inputs, 2, &err), FR_E_LIMIT);
        assert_in_range(largest, 0, LIMIT);
        assert_contains(err.message, "the workspace limit is 1048576");
        calls_in_run(arena, context, 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_artifact_settles),
        cmocka_unit_test(a_model_with_variants_settles),
        cmocka_unit_test(switching_between_variants_settles),
        cmocka_unit_test(an_oversized_input_is_refused_before_allocating),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
