/* A cache entry reaches the disk before it gets its name. The linker sends the library's calls of
 * fsync here. */
#include <errno.h>
#include <sys/stat.h>

#include "support/sample.h"
#include "support/testing.h"

static const sample s = {100, 2};
static int sync_fault;
static int64_t synced_bytes, cached_at_sync;

static void add_size(void *total, const fr_cache_entry *entry) {
    *(int64_t *)total += entry->bytes;
}

static int64_t cached_bytes(void) {
    int64_t total = 0;
    assert_int_equal(fr_cache_list(add_size, &total, NULL), FR_OK);
    return total;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*)
int __wrap_fsync(int fd);

int __wrap_fsync(int fd) {
    struct stat info;
    assert_int_equal(fstat(fd, &info), 0);
    synced_bytes = info.st_size;
    cached_at_sync = cached_bytes();
    errno = sync_fault;
    return sync_fault ? -1 : 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*)

static void open_with_empty_cache(fr_arena *arena) {
    scratch_path(arena, "unused");
    fr_bytes onnx = sample_onnx(arena, s);
    fr_model *model;
    fr_error err;
    assert_ok(fr_model_open_memory(onnx.data, onnx.size, NULL, &model, &err), &err);
    assert_runs_as_sample(arena, model, s);
    fr_model_free(model);
}

ARENA_TEST(an_entry_is_synced_whole_before_it_appears) {
    open_with_empty_cache(arena);
    assert_true(synced_bytes > 0);
    assert_int_equal(cached_at_sync, 0);
    assert_int_equal(cached_bytes(), synced_bytes);
}

ARENA_TEST(an_entry_that_cannot_be_synced_is_done_without) {
    sync_fault = EIO;
    open_with_empty_cache(arena);
    assert_int_equal(cached_bytes(), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_is_synced_whole_before_it_appears),
        cmocka_unit_test(an_entry_that_cannot_be_synced_is_done_without)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
