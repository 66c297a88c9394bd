#include "pass_cases.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "ops/eval/evaluate.h"
#include "target/cpu/cpu.h"
#include "target/gpu/gpu.h"

#define PASS_MARK "; pass:"
#define EXPECT_MARK "; expect"

fr_target pass_target(fr_arena *arena, bool with_device) {
    fr_error err;
    fr_target target;
    assert_ok(fr_cpu_target(arena, "x86-64-v3", &target, &err), &err);
    if (!with_device) return target;
    fr_device_target *device = FR_NEW(arena, fr_device_target, 1);
    assert_ok(fr_gpu_target(arena, "cuda", device, &err), &err);
    device->units = 16; /* whatever GPU is here */
    target.device = device;
    return target;
}

void assert_same_results(fr_arena *arena, const fr_graph *before, const fr_graph *after) {
    const fr_ints sizes[] = {FR_INTS(1), FR_INTS(3, 5, 2), FR_INTS(8), FR_INTS(2, 17, 1)};
    fr_tensor *expected = FR_NEW(arena, fr_tensor, before->outputs.count);
    fr_error err = {0};
    int compared = 0;
    for (int k = 0; k < FR_COUNT(sizes); k++) {
        const fr_tensor *inputs = random_inputs(arena, before, sizes[k], (uint64_t)k);
        if (fr_evaluate_graph(before, inputs, 0, arena, expected, &err) != FR_OK) continue;
        const fr_tensor *actual = evaluate_graph(arena, after, inputs);
        for (int i = 0; i < before->outputs.count; i++)
            assert_tensors_close(&actual[i], &expected[i], 1e-4);
        compared++;
    }
    if (compared == 0) fail_msg("the graph runs at none of the sizes: %s", err.message);
}

/* `text` starts after the mark of the pass. */
static pass_case read_case(fr_arena *arena, const char *text) {
    const char *body = text + strcspn(text, "\n"), *expect = strstr(body, EXPECT_MARK);
    assert_non_null(expect);
    const char *before = fr_copy_string(arena, body, (size_t)(expect - body));
    bool unchanged = strstr(expect, EXPECT_MARK " unchanged") == expect;
    return (pass_case){fr_copy_string(arena, text, (size_t)(body - text)), before,
                       unchanged ? before : expect};
}

static void (*current_check)(fr_arena *arena, const pass_case *c);
static const char *current_path;

static void run_file(fr_arena *arena) {
    fr_bytes bytes;
    fr_error err;
    assert_ok(fr_read_file(arena, current_path, &bytes, &err), &err);
    const char *at = strstr(fr_copy_string(arena, (const char *)bytes.data, bytes.size), PASS_MARK);
    assert_non_null(at);
    while (at) {
        const char *start = at + strlen(PASS_MARK);
        at = strstr(start, PASS_MARK);
        pass_case c =
            read_case(arena, at ? fr_copy_string(arena, start, (size_t)(at - start)) : start);
        current_check(arena, &c);
    }
}

static void test_file(void **path) {
    current_path = *path;
    run_in_arena(run_file);
}

int run_pass_cases(void (*check)(fr_arena *arena, const pass_case *c)) {
    current_check = check;
    glob_t files;
    if (glob(FR_SOURCE_DIR "/tests/passes/*.ir", 0, NULL, &files) != 0) return 1;
    int failures = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        const struct CMUnitTest test[] = {{strrchr(path, '/') + 1, test_file, NULL, NULL, path}};
        failures += cmocka_run_group_tests(test, NULL, NULL);
    }
    globfree(&files);
    return failures;
}
