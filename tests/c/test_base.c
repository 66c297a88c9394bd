/* Arenas, text, maps and files. */
#include <stdalign.h>
#include <string.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/map.h"
#include "base/text.h"
#include "support/testing.h"

ARENA_TEST(memory_is_zeroed_aligned_and_distinct) {
    enum { COUNT = 300 };
    unsigned char *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = fr_alloc(arena, i * i, 1);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        assert_true(i == 0 || (blocks[i][0] == 0 && blocks[i][i * i - 1] == 0));
        memset(blocks[i], (int)i, i * i);
    }
    for (size_t i = 1; i < COUNT; i++) assert_int_equal(blocks[i][i * i - 1], i % 256);
}

static char cleaned[8];
static void clean(void *letter) { cleaned[strlen(cleaned)] = *(const char *)letter; }

static fr_status defer_then_exhaust(fr_arena *arena, void *context, fr_error *err) {
    fr_arena *early = fr_arena_child(arena);
    fr_arena_defer(arena, clean, "d");
    fr_arena_defer(arena, clean, "c");
    fr_arena_defer(fr_arena_child(arena), clean, "b");
    fr_arena_defer(early, clean, "a");
    fr_arena_release(early);
    fr_alloc(arena, SIZE_MAX / 2, 4);
    return FR_OK;
}

static void exhaustion_cleans_up_and_fails(void **state) {
    fr_error err;
    assert_int_equal(fr_with_arena(defer_then_exhaust, NULL, &err), FR_E_MEMORY);
    assert_string_equal(cleaned, "abcd");
}

ARENA_TEST(lists_grow) {
    FR_LIST(int) list = {0};
    for (int i = 1; i <= 1000; i++) FR_PUSH(arena, list, i);
    int sum = 0;
    FR_EACH (item, list) sum += *item;
    assert_int_equal(sum, 500500);
}

ARENA_TEST(text_grows_and_escapes) {
    fr_text text = fr_text_in(arena);
    for (int i = 0; i < 1000; i++) fr_printf(&text, "%03d", i);
    assert_int_equal(text.length, 3000);
    assert_string_equal(text.data + 2994, "998999");

    text = fr_text_in(arena);
    fr_put_literal(&text, "a\"b\\\n\377?");
    assert_string_equal(text.data, "\"a\\\"b\\\\\\012\\377\\?\"");
}

ARENA_TEST(maps_find_what_was_put) {
    fr_map map = {arena};
    static const char values[1000];
    assert_null(fr_map_find(&map, "absent"));
    for (int i = 0; i < FR_COUNT(values); i++) fr_map_put(&map, &i, sizeof i, &values[i]);
    for (int i = 0; i < FR_COUNT(values); i++)
        assert_ptr_equal(fr_map_get(&map, &i, sizeof i), &values[i]);
    fr_map_set(&map, "", values);
    fr_map_set(&map, "", values + 1);
    assert_ptr_equal(fr_map_find(&map, ""), values + 1);
    assert_null(fr_map_get(&map, values, 3));
}

ARENA_TEST(files_map_or_say_why_not) {
    fr_bytes bytes;
    fr_error err;
    assert_ok(fr_read_file(arena, FR_SOURCE_DIR "/tests/c/test_base.c", &bytes, &err), &err);
    assert_memory_equal(bytes.data, "/* Arenas", 9);
    assert_int_equal(fr_read_file(arena, FR_SOURCE_DIR, &bytes, &err), FR_E_IO);
    assert_int_equal(fr_read_file(arena, FR_SOURCE_DIR "/absent", &bytes, &err), FR_E_IO);
    assert_contains(err.message, "absent");
}

static void division_rounds_down(void **state) {
    assert_int_equal(fr_floor_div_int(-7, 2), -4);
    assert_int_equal(fr_floor_div_int(7, -2), -4);
    assert_int_equal(fr_floor_div_int(-6, 2), -3);
    assert_int_equal(fr_floor_div_int(7, 0), 0);
    assert_int_equal(fr_floor_div_int(INT64_MIN, -1), INT64_MIN);
    assert_int_equal(fr_round_up_int(17, 8), 24);
    assert_int_equal(fr_gcd_int(-12, 18), 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_zeroed_aligned_and_distinct),
        cmocka_unit_test(exhaustion_cleans_up_and_fails),
        cmocka_unit_test(lists_grow),
        cmocka_unit_test(text_grows_and_escapes),
        cmocka_unit_test(maps_find_what_was_put),
        cmocka_unit_test(files_map_or_say_why_not),
        cmocka_unit_test(division_rounds_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
