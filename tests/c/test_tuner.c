/* The search on made-up timings, and the parts of tuning that only C can reach. tests/python has
 * the rest. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "support/graphs.h"
#include "support/sample.h"
#include "tune/search.h"

/* ---- The search. */

static const char four_products[] =
    "graph(%a: f32[200, 64], %b: f32[200, 80], %c: f32[200, 96], %d: f32[200, 112],\n"
    "      %p: f32[64, 96], %q: f32[80, 96], %r: f32[96, 96], %s: f32[112, 96]) {\n"
    "  %w = matmul %a, %p\n  %x = matmul %b, %q\n  %y = matmul %c, %r\n  %z = matmul %d, %s\n"
    "  return %w, %x, %y, %z\n}";

typedef struct simulation {
    fr_workload_model model;
    fr_spaces spaces;
    fr_surrogate *surrogate;
} simulation;

static simulation *simulate(fr_arena *arena, const double *seconds) {
    simulation *s = FR_NEW(arena, simulation, 1);
    const char *target = "x86-64-v3";
    fr_options options = {sizeof options, &target, 1};
    fr_error err;
    s->model = (fr_workload_model){arena, .graph = parse_graph(arena, four_products)};
    assert_ok(fr_read_options(arena, &options, &s->model.request.options, &err), &err);
    assert_ok(fr_collect_spaces(&s->model, &s->spaces, &err), &err);
    assert_int_equal(s->spaces.all.count, 4);
    FR_EACH (space, s->spaces.all) (*space)->seconds = *seconds++;
    s->surrogate = fr_surrogate_new(arena, &s->spaces);
    return s;
}

/* Two settings gain 5% each, and every other change loses 3%. */
static double true_change(const fr_candidate *c) {
    double change = 0;
    FR_EACH (knob, c->knobs.asked) {
        bool gains = strcmp(knob->name, "unroll") == 0 ? knob->value == knob->choices.at[0]
                                                       : strcmp(knob->name, "by_columns") == 0;
        if (knob->value != knob->preferred) change += gains ? -0.05 : 0.03;
    }
    return change;
}

static void try_config(simulation *s, fr_config config, double (*change)(const fr_candidate *c)) {
    for (int i = 0; config && i < s->spaces.all.count; i++) {
        double noise = 0.06 * (erand48(s->model.random_state) - 0.5);
        if (config[i])
            fr_add_timing(config[i], (fr_paired_time){1, change(config[i]) + noise, 0.015});
    }
}

static void search(simulation *s, int trials, double (*change)(const fr_candidate *c)) {
    fr_arena *arena = s->model.arena;
    for (int i = 0; i < trials; i++)
        try_config(s, fr_propose_new(arena, &s->spaces, s->surrogate), change);
    for (int i = 0; i < trials / 2; i++)
        try_config(s, fr_propose_repeats(arena, &s->spaces), change);
}

static int tried(const fr_space *space) {
    int count = 0;
    FR_EACH (c, space->candidates) count += (*c)->trials > 0;
    return count;
}

ARENA_TEST(a_few_noisy_trials_find_the_best_of_hundreds) {
    simulation *s = simulate(arena, (double[]){1, 1, 1, 1});
    search(s, 25, true_change);
    FR_EACH (space, s->spaces.all) {
        int settings = 1;
        FR_EACH (knob, (*space)->candidates.at[0]->knobs.asked) settings *= knob->choices.count;
        assert_true(settings > 200);
        assert_non_null(fr_winner(*space));
        assert_true(true_change(fr_winner(*space)) < -0.099);
    }
}

ARENA_TEST(trials_go_where_the_time_is_and_teach_the_other_layers) {
    simulation *s = simulate(arena, (double[]){1, 1, 1e-4, 1});
    search(s, 25, true_change);
    fr_space *light = s->spaces.all.at[2];
    assert_int_equal(tried(light), 0);
    fr_candidate *best =
        fr_candidate_for(&s->spaces, light, &fr_winner(s->spaces.all.at[0])->choice);
    fr_surrogate *untaught = fr_surrogate_new(arena, &s->spaces);
    assert_true(fr_surrogate_predict(untaught, light, best).mean > 0);
    assert_true(fr_surrogate_predict(s->surrogate, light, best).mean < 0);
}

static double always_a_loss(const fr_candidate *c) { return 0.015; }

ARENA_TEST(luck_makes_no_winner) {
    simulation *s = simulate(arena, (double[]){1, 1, 1, 1});
    search(s, 25, always_a_loss);
    FR_EACH (space, s->spaces.all) assert_null(fr_winner(*space));
}

/* ---- Children. */

static fr_status answer(fr_arena *arena, void *context, fr_error *err) {
    int *number = context;
    if (*number == 1) return fr_fail(err, FR_E_INPUT, "no");
    if (*number == 2) (void)raise(SIGSEGV);
    while (*number == 3) pause();
    *number = 42;
    return FR_OK;
}

static bool never(void *user) { return false; }

ARENA_TEST(a_child_answers_fails_crashes_hangs_or_is_stopped) {
    static const char *const messages[] = {"", "no", "it crashed", "did not end"};
    fr_error err = {0};
    for (int way = 0; way < FR_COUNT(messages); way++) {
        int number = way;
        fr_child child = {answer, &number, &number, sizeof number, way == 3 ? 0.1 : 0};
        assert_int_equal(fr_run_child(arena, &child, &err) == FR_OK, way == 0);
        assert_int_equal(number, way ? way : 42);
        assert_contains(err.message, messages[way]);
    }
    fr_arena_watch(arena, never, NULL);
    assert_int_equal(fr_run_child(arena, &(fr_child){answer, &(int){3}}, &err), FR_E_CANCELLED);
    assert_int_equal(wait(NULL), -1);
}

/* ---- The public functions. */

static const char model[] = FR_SOURCE_DIR "/examples/digits/digits.onnx";
static const fr_array image = {"image", .rank = 4, .shape = (const int64_t[]){2, -1, -1, -1}};

static bool until_a_candidate(void *user, const fr_tune_report *report) {
    *(fr_tune_report *)user = *report;
    return report->candidates == 0;
}

ARENA_TEST(a_search_stops_and_resumes_without_an_error_to_fill) {
    const char *records = scratch_path(arena, "records.jsonl");
    fr_tune_report last;
    fr_tune_options options = {sizeof options, 1e4, &image, 0, until_a_candidate, &last};
    assert_int_equal(fr_tune(model, records, NULL, &options, NULL), FR_E_INPUT);
    options.input_count = 1;
    assert_int_equal(fr_tune(model, records, NULL, &options, NULL), FR_E_CANCELLED);
    assert_null(last.stage);
    int candidates = last.candidates;
    options.budget = 1e-3;
    assert_int_equal(fr_tune(model, records, NULL, &options, NULL), FR_OK);
    assert_int_equal(last.resumed, candidates);
    options.size--;
    assert_int_equal(fr_tune(model, records, NULL, &options, NULL), FR_E_ARGUMENT);
}

static void lose_trials(void *user, const char *const *trials, const char **results, int count,
                        double seconds) {
    assert_contains(trials[count - 1], "\"workload\"");
}

static void note_warning(void *user, const char *message) { fr_put(user, message); }

static const char *foreign_trial(void *user, const char *result) {
    return "{\"version\":1,\"kind\":\"trial\",\"target\":\"generic\",\"cpu\":\"abacus\","
           "\"threads\":1,\"workload\":\"matmul\"}";
}

ARENA_TEST(a_worker_refuses_another_processor_s_trial_and_the_search_goes_on_alone) {
    fr_tune_report last;
    fr_tune_options options = {sizeof options, 1e4, &image, 1, NULL, &last, 2, lose_trials};
    fr_error err;
    assert_int_equal(fr_tune_serve(model, NULL, &options, foreign_trial, &err), FR_E_TARGET);
    assert_contains(err.message, "abacus");
    fr_text warnings = fr_text_in(arena);
    fr_options compiling = {sizeof compiling, .progress_user = &warnings, .warn = note_warning};
    options.progress = until_a_candidate;
    assert_int_equal(fr_tune(model, scratch_path(arena, "records"), &compiling, &options, &err),
                     FR_E_CANCELLED);
    assert_contains(warnings.data, "no worker answers");
    assert_true(last.candidates > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_noisy_trials_find_the_best_of_hundreds),
        cmocka_unit_test(trials_go_where_the_time_is_and_teach_the_other_layers),
        cmocka_unit_test(luck_makes_no_winner),
        cmocka_unit_test(a_child_answers_fails_crashes_hangs_or_is_stopped),
        cmocka_unit_test(a_search_stops_and_resumes_without_an_error_to_fill),
        cmocka_unit_test(a_worker_refuses_another_processor_s_trial_and_the_search_goes_on_alone),
    };
    setenv("FERRULE_CC", "cc -O0", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
