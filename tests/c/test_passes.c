/* Runs the cases in tests/passes. A file holds any number of them:
 *
 *     ; pass: NAME...
 *     graph(...) { ... }
 *     ; expect
 *     graph(...) { ... }
 *
 * or `; expect unchanged` with no second graph. The result must have the expected structure, and
 * give what the first graph gives at several sizes. */
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "ops/eval/evaluate.h"
#include "passes/passes.h"
#include "support/graphs.h"
#include "target/cpu/cpu.h"
#include "target/gpu/gpu.h"

#define PASS_MARK "; pass:"
#define EXPECT_MARK "; expect"

/* The text without entry checks, and with the names of unnamed symbols in order of appearance. */
static const char *structure_of(fr_arena *arena, fr_graph *g) {
    fr_sweep(g);
    fr_graph unchecked = *g;
    unchecked.checks.count = 0;
    fr_text out = fr_text_in(arena);
    fr_map renamed = {arena};
    for (const char *start = graph_text(arena, &unchecked), *c = start; *c;) {
        bool starts_word = c > start && strchr(" ([=*-", c[-1]);
        size_t digits = starts_word && *c == 's' ? strspn(c + 1, "0123456789") : 0;
        if (digits > 0 && !fr_map_get(&renamed, c, 1 + digits))
            fr_map_put(&renamed, c, 1 + digits, fr_format(arena, "s%zu", renamed.count));
        if (digits > 0)
            fr_put(&out, fr_map_get(&renamed, c, 1 + digits));
        else
            fr_put_bytes(&out, c, 1);
        c += 1 + digits;
    }
    return out.data;
}

static void run_passes(fr_arena *arena, char *names, fr_graph *g) {
    fr_error err;
    fr_target target;
    assert_ok(fr_cpu_target(arena, "x86-64-v3", &target, &err), &err);
    fr_device_target device;
    assert_ok(fr_gpu_target(arena, "cuda", &device, &err), &err);
    device.units = 16; /* whatever GPU is here */
    char *rest;
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        const fr_pass *pass = fr_pass_named(name);
        if (!pass) fail_msg("there is no pass named %s", name);
        target.device = pass && pass->needs_device ? &device : NULL;
        assert_ok(fr_pass_run(pass, g, &(fr_pass_context){&target, fr_precision_of(NULL)}, &err),
                  &err);
    }
}

/* Sizes at which the first graph fails one of its checks are passed over, but not all may be. */
static void assert_same_results(fr_arena *arena, const fr_graph *before, const fr_graph *after) {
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
static void run_case(fr_arena *arena, const char *text) {
    const char *body = text + strcspn(text, "\n"), *expect = strstr(body, EXPECT_MARK);
    assert_non_null(expect);
    const char *before = fr_copy_string(arena, body, (size_t)(expect - body));
    bool unchanged = strstr(expect, EXPECT_MARK " unchanged") == expect;

    fr_graph *g = parse_graph(arena, before);
    run_passes(arena, fr_copy_string(arena, text, (size_t)(body - text)), g);
    const char *actual = structure_of(arena, g);
    const char *expected = structure_of(arena, parse_graph(arena, unchanged ? before : expect));
    if (strcmp(actual, expected) != 0) {
        print_error("%s", before);
        print_error("gives\n%s", actual);
        fail_msg("and should give\n%s", expected);
    }
    assert_same_results(arena, parse_graph(arena, before), g);
}

static const char *current_path;

static void run_file(fr_arena *arena) {
    fr_bytes bytes;
    fr_error err;
    assert_ok(fr_map_file(arena, current_path, &bytes, &err), &err);
    const char *at = strstr(fr_copy_string(arena, (const char *)bytes.data, bytes.size), PASS_MARK);
    assert_non_null(at);
    while (at) {
        const char *start = at + strlen(PASS_MARK);
        at = strstr(start, PASS_MARK);
        run_case(arena, at ? fr_copy_string(arena, start, (size_t)(at - start)) : start);
    }
}

static void test_file(void **path) {
    current_path = *path;
    run_in_arena(run_file);
}

int main(void) {
    glob_t files;
    if (glob(FR_SOURCE_DIR "/tests/passes/*.ir", 0, NULL, &files) != 0) return 1;
    int failures = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = files.gl_pathv[i];
        const struct CMUnitTest test[] = {{strrchr(path, '/') + 1, test_file, NULL, NULL, path}};
        failures += cmocka_run_group_tests(test, NULL, NULL);
    }
    globfree(&files);
    return failures != 0;
}
