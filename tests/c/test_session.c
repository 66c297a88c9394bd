/* What of compiling and caching only C can reach. tests/python has the rest. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "cache/store.h"
#include "session/session.h"
#include "support/sample.h"
#include "support/testing.h"

static const sample s = {5, 2};

typedef struct watcher {
    int calls_left, endings;
} watcher;

static bool stop_in_time(void *user, const char *stage, int64_t done, int64_t total) {
    watcher *w = user;
    w->endings += !stage;
    return !stage || w->calls_left-- > 0;
}

ARENA_TEST(a_compile_cancelled_at_any_point_leaves_nothing) {
    const char *folder = scratch_path(arena, "");
    const char *source = fr_format(arena, "%smodel.onnx", folder);
    const char *output = fr_format(arena, "%smodel.frl", folder);
    fr_bytes bytes = sample_onnx(arena, s);
    assert_int_equal(fr_write_file(arena, source, bytes.data, bytes.size, NULL), FR_OK);
    const char *usual = getenv("TMPDIR");
    usual = fr_format(arena, "%s", usual ? usual : "");
    setenv("TMPDIR", folder, 1);
    fr_status status = FR_E_CANCELLED;
    int calls = 0;
    for (; status == FR_E_CANCELLED; calls++) {
        watcher w = {calls};
        fr_options options = {sizeof options, .progress = stop_in_time, .progress_user = &w};
        status = fr_compile(source, output, &options, NULL);
        assert_int_equal(w.endings, 1);
        assert_int_equal(access(output, F_OK) == 0, status == FR_OK);
        assert_int_equal(count_files(folder), status == FR_OK ? 2 : 1);
    }
    setenv("TMPDIR", usual, 1);
    assert_int_equal(status, FR_OK);
    assert_true(calls > 2);
}

typedef struct attempt {
    fr_bytes bytes;
    long requests;
    fr_model *model;
} attempt;

static fr_status open_with_little_memory(fr_arena *arena, void *context, fr_error *err) {
    attempt *a = context;
    fr_source source = {{a->bytes, fr_digest_of(a->bytes.data, a->bytes.size)}};
    source.request.file_set = fr_file_set_new(arena);
    fr_arena_fail_after(arena, a->requests);
    FR_TRY(fr_read_options(arena, NULL, &source.request.options, err));
    return fr_open_source(arena, &source, &a->model, &(fr_opening){0}, err);
}

ARENA_TEST(running_out_of_memory_is_an_error_and_leaks_no_descriptor) {
    scratch_path(arena, "");
    attempt a = {sample_onnx(arena, s)};
    int descriptors = count_files("/proc/self/fd");
    fr_error err;
    fr_status status;
    while ((status = fr_with_arena(open_with_little_memory, &a, &err)) == FR_E_MEMORY) {
        assert_int_equal(count_files("/proc/self/fd"), descriptors);
        a.requests += 1 + a.requests / 64;
    }
    assert_ok(status, &err);
    assert_runs_as_sample(arena, a.model, s);
    fr_model_free(a.model);
    assert_int_equal(count_files("/proc/self/fd"), descriptors);
}

ARENA_TEST(a_pin_on_one_input_holds_the_sizes_that_share_its_name) {
    scratch_path(arena, "");
    fr_bytes bytes = sample_onnx(arena, s);
    fr_options options = {sizeof options, .pins = sample_inputs(arena, s, 3) + 1, .pin_count = 1};
    fr_model *model;
    fr_context *context;
    fr_error err;
    assert_ok(fr_model_open_memory(bytes.data, bytes.size, &options, &model, &err), &err);
    assert_int_equal(fr_model_port_count(model, FR_PORT_INPUT), 1);
    assert_ok(fr_context_new(model, &context, &err), &err);
    assert_ok(fr_context_run(context, sample_inputs(arena, s, 3), 1, &err), &err);
    assert_sample_output(context, s, 3);
    assert_int_equal(fr_context_run(context, sample_inputs(arena, s, 2), 1, &err), FR_E_INPUT);
    fr_context_free(context);
    fr_model_free(model);
}

ARENA_TEST(options_of_a_later_release_are_refused_only_if_used) {
    struct {
        fr_options known;
        int64_t later;
    } given = {{sizeof given}};
    fr_options options;
    fr_error err;
    assert_ok(fr_read_options(arena, &given.known, &options, &err), &err);
    given.later = 1;
    assert_int_equal(fr_read_options(arena, &given.known, &options, &err), FR_E_ARGUMENT);
    assert_int_equal(fr_read_options(arena, &(fr_options){0}, &options, &err), FR_E_ARGUMENT);
}

ARENA_TEST(trimming_removes_the_entries_used_longest_ago) {
    const char *folder = scratch_path(arena, ""), *paths[4];
    static const time_t used[] = {3000, 1000, 2000, 500};
    for (int i = 0; i < 4; i++) {
        paths[i] = fr_format(arena, i < 3 ? "%s%032d.frl" : "%smine%d.frl", folder, i);
        assert_int_equal(fr_write_file(arena, paths[i], "0123456789", 10, NULL), FR_OK);
        utimensat(AT_FDCWD, paths[i], (struct timespec[]){{used[i]}, {0}}, 0);
    }
    fr_cache_trim(arena, folder, 25);
    for (int i = 0; i < 4; i++) assert_int_equal(access(paths[i], F_OK) == 0, i != 1);
    fr_cache_trim(arena, folder, 0);
    for (int i = 0; i < 4; i++) assert_int_equal(access(paths[i], F_OK) == 0, i == 0 || i == 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compile_cancelled_at_any_point_leaves_nothing),
        cmocka_unit_test(running_out_of_memory_is_an_error_and_leaks_no_descriptor),
        cmocka_unit_test(a_pin_on_one_input_holds_the_sizes_that_share_its_name),
        cmocka_unit_test(options_of_a_later_release_are_refused_only_if_used),
        cmocka_unit_test(trimming_removes_the_entries_used_longest_ago),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
