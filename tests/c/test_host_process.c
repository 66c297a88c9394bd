/* The library is a guest in its host's process: using it changes no process-wide setting. */
#include <fenv.h>
#include <jansson.h>
#include <limits.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/handles.h"
#include "base/outfile.h"
#include "base/text.h"
#include "ferrule/analyze.h"
#include "runtime/float_mode.h"
#include "support/sample.h"
#include "support/testing.h"

static void describe_signals(fr_text *out) {
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        fr_printf(out, "signal %d: %p %x %d\n", number, (void *)action.sa_handler,
                  (unsigned)action.sa_flags, sigismember(&blocked, number));
    }
}

static const char *describe_settings(fr_arena *arena) {
    enum { EXCEPTION_FLAGS = 0x3f }; /* of x86's MXCSR: results of arithmetic, not settings */
    fr_text out = fr_text_in(arena);
    json_malloc_t allocate;
    json_free_t release;
    json_get_alloc_funcs(&allocate, &release);
    mode_t mask = umask(0);
    umask(mask);
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    char folder[PATH_MAX];
    fr_printf(&out, "jansson %p %p\numask %o\nlocale %s %p\nfloats %d %x\ncores %d\nfolder %s\n",
              (void *)allocate, (void *)release, mask, setlocale(LC_ALL, NULL),
              (void *)uselocale((locale_t)0), fegetround(),
              (unsigned)fr_get_float_mode() & ~(unsigned)EXCEPTION_FLAGS, CPU_COUNT(&cores),
              getcwd(folder, sizeof folder));
    for (unsigned resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        fr_printf(&out, "limit %u: %ju\n", resource, (uintmax_t)limit.rlim_cur);
    }
    for (char **variable = environ; *variable; variable++) fr_printf(&out, "%s\n", *variable);
    describe_signals(&out);
    return out.data;
}

static const char *saved(fr_arena *arena, const char *name, const void *bytes, size_t size) {
    const char *path = scratch_path(arena, name);
    assert_int_equal(fr_write_file(arena, path, bytes, size, NULL), FR_OK);
    return path;
}

/* Reading the records and the report parses JSON, and the run is large enough to start threads. */
ARENA_TEST(compiling_running_and_verifying_change_no_setting) {
    enum { ROWS = 4000 };
    static const char record[] = "{\"version\":1,\"kind\":\"trial\",\"target\":\"generic\","
                                 "\"threads\":1,\"workload\":\"w\"}\n";
    const sample s = {100, 2};
    fr_bytes onnx = sample_onnx(arena, s);
    const char *path = saved(arena, "model", onnx.data, onnx.size);
    fr_options options = {sizeof options,
                          .tuning = saved(arena, "records", record, strlen(record))};
    const fr_array *inputs = sample_inputs(arena, s, ROWS);
    const char *before = describe_settings(arena);

    fr_error err;
    fr_model *model;
    fr_context *context;
    const fr_report *report;
    const fr_verdict *verdict;
    assert_ok(fr_model_open(path, &options, &model, &err), &err);
    fr_free_model_with(arena, model);
    assert_ok(fr_context_in(arena, model, 0, &context, &err), &err);
    assert_ok(fr_context_run(context, inputs, 2, &err), &err);
    assert_sample_output(context, s, ROWS);
    assert_ok(fr_model_report(fr_context_model(context), &report, &err), &err);
    fr_analysis_free(report);
    fr_verification how = {sizeof how, path, &options};
    assert_ok(fr_verify_context(context, inputs, 2, &how, &verdict, &err), &err);
    fr_analysis_free(verdict);

    assert_string_equal(describe_settings(arena), before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiling_running_and_verifying_change_no_setting)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
