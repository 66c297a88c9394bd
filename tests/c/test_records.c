/* Tuning records: their file, which of them count, and what following one may change. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "passes/passes.h"
#include "strategy/tuning.h"
#include "support/compiled.h"
#include "target/cpu/cpu.h"

/* As version 1 wrote them. These must always load. */
static const char version_1[] =
    "{\"version\":1,\"kind\":\"winner\",\"target\":\"generic\",\"cpu\":\"Some CPU\",\"threads\":2,"
    "\"workload\":\"matmul f32[n0, 64], const f32[64, 48] : f32[n0, 48]\",\"sizes\":[61],"
    "\"strategy\":\"matmul\",\"knobs\":{\"vectors\":4,\"unroll\":4},\"seconds\":2.5e-6,"
    "\"default_seconds\":3e-6,\"noise\":0.01}\n"
    "{\"version\":1,\"kind\":\"trial\",\"target\":\"generic\",\"threads\":1,\"workload\":\"w\","
    "\"fault\":\"wrong\"}\n";

static void note(void *warnings, const char *message) { fr_printf(warnings, "%s\n", message); }

static fr_records parse(fr_arena *arena, const char *text, const char *expected_warnings) {
    fr_text warnings = fr_text_in(arena);
    fr_bytes bytes = {(const uint8_t *)text, strlen(text)};
    fr_records records = fr_parse_records(arena, bytes, "f", (fr_warner){note, &warnings});
    assert_string_equal(warnings.data, expected_warnings);
    return records;
}

static const char *lines_of(fr_arena *arena, fr_records records) {
    fr_error err;
    fr_text text = fr_text_in(arena);
    FR_EACH (r, records) assert_ok(fr_put_record(&text, r, &err), &err);
    return text.data;
}

/* ---- The file. */

ARENA_TEST(version_1_is_read_and_written_again) {
    fr_records records = parse(arena, version_1, "");
    for (int round = 0; round < 2; round++) {
        assert_int_equal(records.count, 2);
        const fr_record *r = records.at;
        assert_true(r->kind == FR_WINNER && r->threads == 2 && r->sizes.at[0] == 61);
        assert_true(r->seconds == 2.5e-6 && r->default_seconds == 3e-6 && r->noise == 0.01);
        assert_string_equal(r->cpu, "Some CPU");
        assert_string_equal(r->choice.settings.at[1].name, "unroll");
        assert_int_equal(r->choice.settings.at[1].value, 4);
        assert_true(r[1].kind == FR_TRIAL && !r[1].choice.strategy && !*r[1].cpu);
        assert_string_equal(r[1].fault, "wrong");
        records = parse(arena, lines_of(arena, records), "");
    }
}

#define LINE(members) "{\"version\":1,\"target\":\"t\",\"workload\":\"w\"," members "}\n"

ARENA_TEST(damaged_lines_get_one_warning) {
    static const char *const damaged[] = {
        "not JSON\n",
        "[1]\n",
        "{}\n",
        "{\"version\":0}\n",
        LINE("\"kind\":\"winner\""),
        LINE("\"kind\":\"other\",\"threads\":1"),
        LINE("\"kind\":\"winner\",\"threads\":0"),
        LINE("\"kind\":\"winner\",\"threads\":4294967297"),
        LINE("\"kind\":\"winner\",\"threads\":1,\"knobs\":{\"rows\":\"6\"}"),
        LINE("\"kind\":\"winner\",\"threads\":1,\"knobs\":[6]"),
        LINE("\"kind\":\"winner\",\"threads\":1,\"sizes\":[1.5]"),
        LINE("\"kind\":\"winner\",\"threads\":1,\"strategy\":7"),
    };
    fr_text text = fr_text_in(arena);
    fr_printf(&text, "%s \r\n", version_1);
    for (int i = 0; i < FR_COUNT(damaged); i++) fr_put(&text, damaged[i]);
    fr_put(&text, LINE("\"kind\":\"winner\",\"threads\":1,\"unknown\":[]"));
    const char *warning =
        "skipped line 4 and 11 more of the tuning records \"f\": damaged, or not a record\n";
    assert_int_equal(parse(arena, text.data, warning).count, 3);
}

ARENA_TEST(a_later_version_is_named) {
    const char *text = fr_format(arena, "{\"version\":2}\n%s", version_1);
    const char *warning =
        "skipped line 1 of the tuning records \"f\": written by a later Ferrule than " FR_VERSION
        "\n";
    assert_int_equal(parse(arena, text, warning).count, 2);
}

ARENA_TEST(a_torn_line_costs_only_itself) {
    const char *warning = "skipped line 1 of the tuning records \"f\": damaged, or not a record\n";
    for (int length = 1; version_1[length] != '\n'; length++) {
        const char *joined = fr_format(arena, "%.*s%s", length, version_1, version_1);
        assert_int_equal(parse(arena, joined, warning).count, 2);
    }

    fr_error err;
    const char *path = temporary_path(arena);
    const fr_record *record = parse(arena, version_1, "").at;
    assert_ok(fr_append_record(arena, path, record, &err), &err);
    assert_int_equal(truncate(path, 50), 0);
    assert_ok(fr_append_record(arena, path, record, &err), &err);
    fr_bytes file;
    assert_ok(fr_read_file(arena, path, &file, &err), &err);
    assert_int_equal(file.data[50], '\n');
    assert_int_equal(fr_parse_records(arena, file, "f", (fr_warner){0}).count, 1);
}

ARENA_TEST(processes_append_at_once) {
    enum { WRITERS = 4, EACH = 200 };
    const char *path = temporary_path(arena);
    const fr_record *record = parse(arena, version_1, "").at;
    for (int writer = 0; writer < WRITERS; writer++) {
        if (fork() != 0) continue;
        for (int i = 0; i < EACH; i++) fr_append_record(arena, path, record, NULL);
        _exit(0);
    }
    while (wait(NULL) > 0) continue;
    fr_error err;
    fr_records records;
    assert_ok(fr_read_records(arena, path, (fr_warner){0}, &records, &err), &err);
    assert_int_equal(records.count, WRITERS * EACH);
}

ARENA_TEST(a_failed_write_names_its_cause) {
    fr_error err;
    const char *path = fr_format(arena, "%s/below", temporary_path(arena));
    assert_int_equal(fr_append_record(arena, path, parse(arena, version_1, "").at, &err), FR_E_IO);
    assert_contains(err.message, "Not a directory");
}

/* ---- Which count. */

#define WINNER(cpu, threads, name)                                                                 \
    {                                                                                              \
        FR_WINNER, "t", cpu, threads, "w", .choice = { name }                                      \
    }
#define TRIAL(cpu, threads)                                                                        \
    {                                                                                              \
        FR_TRIAL, "t", cpu, threads, "w", .choice = { "tried" }                                    \
    }
#define SELECTED(threads, ...)                                                                     \
    selected(arena, threads,                                                                       \
             (fr_records){(fr_record[]){__VA_ARGS__}, FR_COUNT(((fr_record[]){__VA_ARGS__}))})

static const char *selected(fr_arena *arena, int threads, fr_records records) {
    fr_records winners = fr_select_winners(arena, &records, "here", threads);
    assert_in_range(winners.count, 0, 1);
    return winners.count ? winners.at->choice.strategy : "none";
}

ARENA_TEST(the_last_winner_of_the_nearest_machine_counts) {
    assert_string_equal(
        SELECTED(2, WINNER("here", 2, "a"), WINNER("here", 2, "b"), TRIAL("here", 2)), "b");
    assert_string_equal(SELECTED(2, WINNER("here", 2, "a"), WINNER("here", 2, NULL)), "none");
    assert_string_equal(SELECTED(2, WINNER("here", 2, "a"), WINNER("here", 1, NULL)), "a");
    assert_string_equal(SELECTED(6, WINNER("here", 8, "a"), WINNER("here", 4, "b")), "a");
    assert_string_equal(SELECTED(2, TRIAL("here", 2), WINNER("here", 1, "a")), "none");
    assert_string_equal(SELECTED(2, WINNER("here", 1, "a"), WINNER("there", 2, "b")), "a");
    assert_string_equal(SELECTED(2, WINNER("there", 16, "a")), "a");
}

/* ---- Following them. */

typedef struct outcome {
    const char *workload;
    fr_answer answer;
    int used;
} outcome;

static void keep_first(void *context, const fr_question *q, const fr_answer *answer) {
    outcome *o = context;
    if (!o->workload) *o = (outcome){q->workload.text, *answer};
}

static outcome lower(fr_arena *arena, const char *text, fr_records winners, bool winograd) {
    fr_error err;
    fr_target t;
    outcome o = {0};
    assert_ok(fr_cpu_target(arena, "generic", &t, &err), &err);
    fr_pass_context context = {
        &t,
        {.allows_transforms = winograd},
        {.tuning = fr_tuning_of(arena, &winners), .observer = {keep_first, &o}}};
    assert_ok(fr_pass_run(&fr_pass_lower, parse_graph(arena, text), &context, &err), &err);
    o.used = fr_records_used(context.hooks.tuning);
    return o;
}

static const char *workload_of(fr_arena *arena, const char *inputs, const char *nodes) {
    const char *text = fr_format(arena, "graph(%s) {\n%s\nreturn %%y\n}", inputs, nodes);
    return lower(arena, text, (fr_records){0}, true).workload;
}

ARENA_TEST(a_workload_has_nothing_of_its_model) {
    const char *product = "%y = matmul %x, f32[64, 48](random 1)";
    const char *known = parse(arena, version_1, "").at->workload;
    assert_string_equal(workload_of(arena, "%x: f32[tokens, 64]", product), known);
    assert_string_equal(workload_of(arena, "%other: f32[a], %x: f32[b, 64]", product), known);
    assert_string_equal(workload_of(arena, "%z: f32[k, m], %w: f32[k, 5]",
                                    "%x = transpose %z perm=[1, 0]\n%y = matmul %x, %w"),
                        "matmul f32[n0, n1] by [1, n0], f32[n1, 5] : f32[n0, 5]");
}

ARENA_TEST(settings_outside_the_choices_are_ignored) {
    const char *text =
        "graph(%x: f32[n, 64]) {\n%y = matmul %x, f32[64, 48](random 1)\nreturn %y\n}";
    fr_records records = parse(arena, version_1, "");
    outcome o = lower(arena, text, records, true);
    assert_int_equal(o.used, 1);
    assert_int_equal(fr_changed_settings(arena, &o.answer.knobs).count, 2);

    records.at->choice.settings.at[0].value = 99;
    records.at->choice.settings.at[1].name = "no such knob";
    o = lower(arena, text, records, true);
    assert_int_equal(fr_changed_settings(arena, &o.answer.knobs).count, 0);

    records.at->target = "aarch64 neon";
    assert_int_equal(lower(arena, text, records, true).used, 0);
}

static const char *convolutions(fr_arena *arena, int count) {
    fr_text text = fr_text_in(arena);
    fr_put(&text, "graph(%x0: f32[1, 12, 12, 8]) {\n%w = f32[3, 3, 8, 8](random 1)\n");
    for (int i = 0; i < count; i++)
        fr_printf(&text,
                  "%%x%d = conv %%x%d, %%w strides=[1, 1] dilations=[1, 1] before=[1, 1] "
                  "after=[1, 1] groups=1\n",
                  i + 1, i);
    fr_printf(&text, "return %%x%d\n}", count);
    return text.data;
}

/* The record has the very key of the first node, as after editing by hand. */
static bool gets_winograd_8(fr_arena *arena, int layers, bool winograd) {
    const char *text = convolutions(arena, layers);
    fr_record winner = {FR_WINNER, "generic", "", 1, .choice = {"winograd_8"}};
    winner.workload = lower(arena, text, (fr_records){0}, winograd).workload;
    outcome o = lower(arena, text, (fr_records){&winner, 1}, winograd);
    return strcmp(o.answer.strategy->name, "winograd_8") == 0;
}

ARENA_TEST(no_record_overrules_accuracy) {
    assert_true(gets_winograd_8(arena, 1, true));
    assert_false(gets_winograd_8(arena, 1, false));
    assert_false(gets_winograd_8(arena, 30, true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_read_and_written_again),
        cmocka_unit_test(damaged_lines_get_one_warning),
        cmocka_unit_test(a_later_version_is_named),
        cmocka_unit_test(a_torn_line_costs_only_itself),
        cmocka_unit_test(processes_append_at_once),
        cmocka_unit_test(a_failed_write_names_its_cause),
        cmocka_unit_test(the_last_winner_of_the_nearest_machine_counts),
        cmocka_unit_test(a_workload_has_nothing_of_its_model),
        cmocka_unit_test(settings_outside_the_choices_are_ignored),
        cmocka_unit_test(no_record_overrules_accuracy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
