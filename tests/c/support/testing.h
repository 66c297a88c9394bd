/* What every C test includes. */
#ifndef FR_TESTS_TESTING_H
#define FR_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

/* Defines a test whose body has an `arena`. List it with cmocka_unit_test. */
#define ARENA_TEST(name)                                                                           \
    static void name##_body(fr_arena *arena);                                                      \
    static void name(void **state) { run_in_arena(name##_body); }                                  \
    static void name##_body(fr_arena *arena)

void run_in_arena(void (*body)(fr_arena *arena));

/* Fails the test with the error's message unless `status` is FR_OK. */
void assert_ok(fr_status status, const fr_error *err);

int count_files(const char *folder);

void assert_contains(const char *text, const char *part);

#endif
