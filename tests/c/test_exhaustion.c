/* Each request for memory fails in turn, through compiling, opening, loading and running. The
 * linker sends the library's calls through the functions below. jansson's own calls are
 * covered by test_json.c. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/outfile.h"
#include "base/text.h"
#include "support/sample.h"
#include "support/testing.h"

static long requests_left = -1, blocks, mapped_pages;

static bool refuses(void) {
    if (requests_left < 0 || requests_left-- > 0) return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    blocks += block != NULL;
    return block;
}

static long pages(size_t size) { return (long)(size + 4095) / 4096; }

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) { return refuses() ? NULL : counted(__real_malloc(size)); }

WRAP(void *, calloc, size_t count, size_t size) {
    return refuses() ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return refuses() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *old, size_t size) {
    if (!old) return __wrap_malloc(size);
    return refuses() ? NULL : __real_realloc(old, size);
}

WRAP(void, free, void *block) {
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, void *at, size_t size, int access, int flags, int fd, off_t offset) {
    void *mapping = refuses() ? MAP_FAILED : __real_mmap(at, size, access, flags, fd, offset);
    if (mapping != MAP_FAILED) mapped_pages += pages(size);
    return mapping;
}

WRAP(int, munmap, void *at, size_t size) {
    mapped_pages -= pages(size);
    return __real_munmap(at, size);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)

static const sample s = {100, 2};
enum { ROWS = 2000 }; /* so that the output is mapped */

typedef struct scene {
    const char *source, *artifact;
    fr_options options;
    fr_array *inputs;
} scene;

typedef fr_status (*work_fn)(const scene *scene, fr_error *err);

static void fail_each_request(work_fn work, const scene *given) {
    long held[] = {blocks, mapped_pages, count_files("/proc/self/fd")}, refusals = 0;
    for (bool refused = true; refused; refusals++) {
        fr_error err;
        requests_left = refusals;
        fr_status status = work(given, &err);
        refused = requests_left < 0;
        requests_left = -1;
        if (status != FR_OK && !(refused && status == FR_E_MEMORY))
            fail_msg("at request %ld, status %d: %s", refusals, status, err.message);
        long now[] = {blocks, mapped_pages, count_files("/proc/self/fd")};
        if (memcmp(now, held, sizeof now) != 0)
            fail_msg("at request %ld, %ld blocks, %ld pages and %ld descriptors leak", refusals,
                     now[0] - held[0], now[1] - held[1], now[2] - held[2]);
    }
    assert_true(refusals > 3);
}

/* Frees the model. A context that has run out of memory must still work afterwards. */
static fr_status run(fr_model *model, const scene *given, fr_error *err) {
    fr_context *context;
    fr_status status = fr_context_new(model, &context, err);
    fr_model_free(model);
    FR_TRY(status);
    fr_context_set_threads(context, 1);
    fr_context_set_profiling(context, true);
    if (fr_context_run(context, given->inputs, 2, err) != FR_OK) {
        assert_int_equal(err->status, FR_E_MEMORY);
        assert_ok(fr_context_run(context, given->inputs, 2, err), err);
    }
    assert_sample_output(context, s, (int)given->inputs->shape[0]);
    fr_context_free(context);
    return FR_OK;
}

static fr_status load_and_run(const scene *given, fr_error *err) {
    fr_model *model;
    FR_TRY(fr_model_load(given->artifact, &model, err));
    return run(model, given, err);
}

static fr_status compile(const scene *given, fr_error *err) {
    FR_TRY(fr_compile(given->source, given->artifact, &given->options, err));
    return load_and_run(given, err);
}

static fr_status open_and_run(const scene *given, fr_error *err) {
    fr_model *model;
    FR_TRY(fr_model_open(given->source, &given->options, &model, err));
    return run(model, given, err);
}

static fr_status open_uncached(const scene *given, fr_error *err) {
    long left = requests_left;
    requests_left = -1;
    assert_ok(fr_cache_clear(NULL, NULL, err), err);
    requests_left = left;
    return open_and_run(given, err);
}

static const char *saved(fr_arena *arena, const char *name, const void *bytes, size_t size) {
    const char *path = scratch_path(arena, name);
    assert_int_equal(fr_write_file(arena, path, bytes, size, NULL), FR_OK);
    return path;
}

static void restore_compiler(void *setting) { setenv("FERRULE_CC", setting, 1); }

/* The C compiler is not what is tested, so it runs once for each source, and is then imitated. */
static void remember_compiles(fr_arena *arena) {
    static const char script[] =
        "for word; do case $word in *.c) c=$word;; *.so) so=$word;; esac; done\n"
        "cmp -s \"$c\" \"$0.c\" && exec cp \"$0.so\" \"$so\"\n"
        "cc \"$@\" && cp \"$so\" \"$0.so\" && cp \"$c\" \"$0.c\"\n";
    const char *usual = getenv("FERRULE_CC");
    fr_arena_defer(arena, restore_compiler, fr_format(arena, "%s", usual ? usual : ""));
    setenv("FERRULE_CC", fr_format(arena, "sh %s", saved(arena, "cc", script, strlen(script))), 1);
}

static scene scene_of(fr_arena *arena, fr_bytes model, int rows) {
    remember_compiles(arena);
    scene made = {saved(arena, "model", model.data, model.size), scratch_path(arena, "model.frl"),
                  .options = {sizeof made.options}, .inputs = sample_inputs(arena, s, rows)};
    fr_error err;
    assert_ok(compile(&made, &err), &err);
    return made;
}

ARENA_TEST(loading_and_running) {
    scene given = scene_of(arena, sample_onnx(arena, s), ROWS);
    fail_each_request(load_and_run, &given);
}

ARENA_TEST(compiling) {
    scene given = scene_of(arena, sample_onnx(arena, s), 3);
    fail_each_request(compile, &given);
}

ARENA_TEST(opening_with_and_without_the_cache) {
    scene given = scene_of(arena, sample_onnx(arena, s), 3);
    fail_each_request(open_uncached, &given);
    fail_each_request(open_and_run, &given);
}

ARENA_TEST(the_reference_evaluator) {
    scene given = scene_of(arena, sample_onnx(arena, s), 3);
    given.options.targets = &(const char *){"reference"};
    given.options.target_count = 1;
    fail_each_request(open_and_run, &given);
}

ARENA_TEST(reading_tuning_records) {
    static const char record[] =
        "{\"version\": 1, \"kind\": \"winner\", \"target\": \"generic\", \"cpu\": \"\", "
        "\"threads\": 1, \"workload\": \"matmul f32[n0, 8], long enough to grow a buffer\", "
        "\"strategy\": \"matmul\", \"knobs\": {\"rows\": 4}}\n";
    const char *records = saved(arena, "records", record, strlen(record));
    scene given = scene_of(arena, sample_onnx(arena, s), 3);
    given.options.tuning = records;
    fr_error err;
    assert_ok(open_and_run(&given, &err), &err);
    fail_each_request(open_and_run, &given);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_and_running),
        cmocka_unit_test(compiling),
        cmocka_unit_test(opening_with_and_without_the_cache),
        cmocka_unit_test(the_reference_evaluator),
        cmocka_unit_test(reading_tuning_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
