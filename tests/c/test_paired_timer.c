/* The statistics of the paired timer on made-up times, and what it runs. */
#include <math.h>
#include <stdlib.h>

#include "base/handles.h"
#include "base/text.h"
#include "ferrule/analyze.h"
#include "measure/paired_timer.h"
#include "support/testing.h"

static void drift_and_a_pause_do_not_move_the_ratio(void **state) {
    fr_round_times baseline = {5, {10, 12, 20, 20, 10}}, other = {5, {9, 11, 18, 18, 30}};
    fr_paired_time time = fr_compare_times(&baseline, &other);
    assert_true(time.baseline == 12);
    assert_true(fabs(exp(time.log_ratio) - 0.9) < 1e-12);
    assert_true(time.noise < 1e-12);
}

static void scattered_ratios_are_noisy(void **state) {
    fr_round_times baseline = {5, {1, 1, 1, 1, 1}}, other = {5, {0.25, 0.5, 1, 2, 4}};
    fr_paired_time time = fr_compare_times(&baseline, &other);
    assert_true(time.log_ratio == 0);
    assert_true(fabs(time.noise - 1.86 * log(2) / 2) < 1e-12);
}

static void one_round_or_a_step_that_did_not_run_gives_finite_results(void **state) {
    fr_round_times two = {1, {2}}, zero = {1, {0}};
    assert_true(fr_compare_times(&two, &two).noise == 0);
    assert_true(fr_compare_times(&two, &zero).baseline == 0);
    assert_true(fr_compare_times(&zero, &two).log_ratio == 0);
}

typedef struct traced {
    fr_text *order;
    const char *name;
} traced;

static void note_run(void *user, int step, int64_t start, int64_t end) {
    const traced *t = user;
    if (step == 0) fr_put(t->order, t->name);
}

ARENA_TEST(models_take_turns_and_each_round_starts_with_another) {
    fr_model *model;
    const fr_invented_inputs *inputs;
    fr_error err;
    assert_ok(fr_model_open(FR_SOURCE_DIR "/examples/digits/digits.onnx", NULL, &model, &err),
              &err);
    fr_free_model_with(arena, model);
    assert_ok(fr_invent_inputs(model, NULL, 0, NULL, 0, &inputs, &err), &err);
    fr_text order = fr_text_in(arena);
    traced names[] = {{&order, "a"}, {&order, "b"}};
    const int all_in_group_0[64] = {0};
    fr_timed_model models[2];
    for (int i = 0; i < 2; i++) {
        models[i] = (fr_timed_model){NULL, inputs->at, inputs->count, 2, all_in_group_0};
        assert_ok(fr_context_in(arena, model, 1, &models[i].context, &err), &err);
        fr_context_set_tracer(models[i].context, note_run, &names[i]);
    }
    assert_ok(fr_time_in_turns(arena, models, 2, (fr_timer_budget){3, 0, 1}, &err), &err);
    assert_string_equal(order.data, "aabbbbaaaabb");
    assert_int_equal(models[1].whole->count, 3);
    assert_true(fr_median_time(&models[1].groups[0]) > 0);
    assert_true(fr_median_time(&models[1].groups[1]) == 0);
    fr_analysis_free(inputs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drift_and_a_pause_do_not_move_the_ratio),
        cmocka_unit_test(scattered_ratios_are_noisy),
        cmocka_unit_test(one_round_or_a_step_that_did_not_run_gives_finite_results),
        cmocka_unit_test(models_take_turns_and_each_round_starts_with_another),
    };
    setenv("FERRULE_CC", "cc -O0", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
