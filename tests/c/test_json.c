/* Parsing JSON when memory is short. As a host program may, this one gives jansson an allocator.
 * That and the library's malloc, which the linker sends here, draw on one budget of bytes. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "support/testing.h"

enum { MALLOC_OVERHEAD = 16 };

static int64_t in_use, budget = INT64_MAX;
static long jansson_requests, jansson_refusals;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*)
void *__real_malloc(size_t size);
void __real_free(void *block);
void *__wrap_malloc(size_t size);
void __wrap_free(void *block);

void *__wrap_malloc(size_t size) {
    if (in_use + (int64_t)size + MALLOC_OVERHEAD > budget) return NULL;
    void *block = __real_malloc(size);
    if (block) in_use += (int64_t)malloc_usable_size(block) + MALLOC_OVERHEAD;
    return block;
}

void __wrap_free(void *block) {
    if (block) in_use -= (int64_t)malloc_usable_size(block) + MALLOC_OVERHEAD;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*)

static void *hosts_malloc(size_t size) {
    void *block = __wrap_malloc(size);
    jansson_requests++;
    jansson_refusals += !block;
    return block;
}

static fr_status parse(fr_arena *arena, void *text, fr_error *err) {
    assert_non_null(fr_json_load(arena, (fr_bytes){text, strlen(text)}, 0, NULL));
    return FR_OK;
}

/* Bisects to the smallest budget that the text is parsed with, where jansson has least room. */
static void assert_jansson_never_runs_short(char *text) {
    int64_t before = in_use, too_little = 0, enough = 1 << 30;
    while (enough - too_little > 1) {
        int64_t tried = too_little + (enough - too_little) / 2;
        budget = before + tried;
        fr_status status = fr_with_arena(parse, text, NULL);
        budget = INT64_MAX;
        assert_true(status == FR_OK || status == FR_E_MEMORY);
        assert_int_equal(jansson_refusals, 0);
        assert_int_equal(in_use, before);
        *(status == FR_OK ? &enough : &too_little) = tried;
    }
    assert_true(too_little > 0 && enough < 1 << 30);
}

/* One more than a power of two, where jansson's tables and buffers have just doubled. */
enum { REPEATS = (1 << 14) + 1 };

static char *repeated(fr_arena *arena, const char *start, const char *item, const char *end) {
    fr_text text = fr_text_in(arena);
    fr_put(&text, start);
    for (int i = 0; i < REPEATS; i++) fr_put(&text, item);
    fr_put(&text, end);
    return text.data;
}

ARENA_TEST(a_lack_of_memory_is_found_before_the_parse) {
    static const char *const items[] = {"{},", "[],", "0,", "\"\",", "{\"\":[{}]},", "[[[\"\"]]],"};
    for (int i = 0; i < FR_COUNT(items); i++)
        assert_jansson_never_runs_short(repeated(arena, "[", items[i], "12345678901234567]"));
    assert_jansson_never_runs_short(repeated(arena, "{\"", "a very long key ", "\":0}"));

    fr_text keys = fr_text_in(arena);
    for (int i = 0; i < REPEATS; i++) fr_printf(&keys, "%c\"%x\":\"\"", i ? ',' : '{', i);
    fr_put(&keys, "}");
    assert_jansson_never_runs_short(keys.data);
}

ARENA_TEST(the_hosts_allocator_stays_in_place) {
    static const char text[] = "[12345678901234567]";
    long before = jansson_requests;
    const json_t *list =
        fr_json_load(arena, (fr_bytes){(const uint8_t *)text, strlen(text)}, 0, NULL);
    assert_int_equal(json_integer_value(json_array_get(list, 0)), 12345678901234567);
    assert_true(jansson_requests > before);
    json_malloc_t allocate;
    json_free_t release;
    json_get_alloc_funcs(&allocate, &release);
    assert_true(allocate == hosts_malloc && release == __wrap_free);
}

ARENA_TEST(invalid_text_is_no_lack_of_memory) {
    static const char *const texts[] = {"", "[1,", "{\"a\":}", "[\"\xff\"]", "[1e999]", "3"};
    for (int i = 0; i < FR_COUNT(texts); i++)
        assert_null(
            fr_json_load(arena, (fr_bytes){(const uint8_t *)texts[i], strlen(texts[i])}, 0, NULL));
}

int main(void) {
    json_set_alloc_funcs(hosts_malloc, __wrap_free);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lack_of_memory_is_found_before_the_parse),
        cmocka_unit_test(the_hosts_allocator_stays_in_place),
        cmocka_unit_test(invalid_text_is_no_lack_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
