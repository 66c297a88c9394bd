#include "testing.h"

#include <dirent.h>
#include <string.h>

typedef struct test {
    void (*body)(fr_arena *arena);
} test;

static fr_status call_body(fr_arena *arena, void *context, fr_error *err) {
    ((test *)context)->body(arena);
    return FR_OK;
}

void run_in_arena(void (*body)(fr_arena *arena)) {
    fr_error err;
    assert_ok(fr_with_arena(call_body, &(test){body}, &err), &err);
}

void assert_ok(fr_status status, const fr_error *err) {
    if (status != FR_OK) fail_msg("status %d: %s", status, err->message);
}

int count_files(const char *folder) {
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    int count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count - 2;
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" is not in \"%s\"", part, text);
}

/* PoCL keeps what its compiler has made. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\n";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*)
