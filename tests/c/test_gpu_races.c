/* A device's kernels under Oclgrind, which reports races, barriers that not all threads reach, and
 * accesses that are out of bounds or not aligned. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "support/gpu_cases.h"

/* Each tensor gets a buffer of its own, whose ends the simulator can see. */
#define OWN_BUFFERS "-DFR_IN_DEVICE_SLOT(n,bytes)=run->device->buffer(run,100+__COUNTER__,bytes,0)"

static char log_path[] = P_tmpdir "/ferrule-oclgrind-XXXXXX";

static void check(fr_arena *arena, const gpu_case *c, uint64_t seed) {
    built b = build_gpu_case(arena, c, seed);
    assert_built_right(arena, &b, c->small, c->tolerance);
    fr_error err;
    fr_bytes log;
    assert_ok(fr_read_file(arena, log_path, &log, &err), &err);
    if (log.size) fail_msg("%s", fr_copy_string(arena, (const char *)log.data, log.size));
}

/* The simulator is slow, so random settings of the knobs wait for FERRULE_TEST_DRAWS. */
ARENA_TEST(kernels_are_clean) {
    for_gpu_cases(arena, NULL, getenv("FERRULE_TEST_DRAWS") != NULL, check);
}

int main(void) {
    int log = mkstemp(log_path);
    if (log < 0) return 1;
    close(log);
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", 1);
    setenv("OCLGRIND_LOG", log_path, 1);
    setenv("OCLGRIND_DATA_RACES", "1", 1);
    setenv("OCLGRIND_UNIFORM_WRITES", "1", 1);
    setenv("OCLGRIND_MAX_ERRORS", "3", 1);
    setenv("FERRULE_CC", "cc -O0 " OWN_BUFFERS, 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_are_clean)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(log_path);
    return failures;
}
