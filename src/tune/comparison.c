#include "tune/comparison.h"

#include "artifact/step_metadata.h"
#include "base/child.h"
#include "measure/compare.h"

enum { UNTUNED, TUNED, ARTIFACT_COUNT };

/* A step's search space is its tag (fr_tag_answer). An untagged loop counts with the kernel before
 * it, since one strategy may fuse work that another leaves to a loop. */
static const int *spaces_of_steps(fr_arena *arena, const fr_model *model) {
    int count = fr_model_code(model)->step_count, *spaces = FR_NEW(arena, int, count);
    for (int i = 0, last = -1; i < count; i++) {
        int space = fr_step_tag(arena, fr_model_step(model, i));
        spaces[i] = last = space >= 0 ? space : last;
    }
    return spaces;
}

/* The model and its context are never freed, since the child process is about to end. */
static fr_status load_and_run(fr_arena *arena, const fr_comparison *c, const char *path,
                              fr_timed_model *m, fr_error *err) {
    fr_model *model;
    FR_TRY(fr_model_load(path, &model, err));
    *m = (fr_timed_model){NULL, c->data->inputs.at, c->data->inputs.count, c->spaces,
                          spaces_of_steps(arena, model)};
    FR_TRY(fr_context_new(model, &m->context, err));
    fr_context_set_threads(m->context, c->threads);
    fr_context_set_seed(m->context, 1);
    return fr_context_run(m->context, m->inputs, m->input_count, err);
}

/* ---- Checking. */

static fr_status check_output(const fr_comparison *c, const fr_array *got, const fr_array *expected,
                              fr_error *err) {
    double error = fr_relative_error(got, expected);
    if (error <= fr_tolerance_for(c->precision, got->dtype)) return FR_OK;
    return fr_fail(err, FR_E_INTERNAL, "it is wrong: output \"%s\" has a relative error of %.1e",
                   got->name, error);
}

static fr_status check_tuned(const fr_comparison *c, const fr_timed_model *models,
                             fr_comparison_result *result, fr_error *err) {
    for (int i = 0; i < c->data->outputs.count; i++) {
        const fr_array *expected = &c->data->outputs.at[i];
        const fr_array *untuned = fr_context_output(models[UNTUNED].context, i);
        if (check_output(c, untuned, expected, NULL) != FR_OK) {
            result->untuned_differs = true;
            expected = untuned;
        }
        FR_TRY(check_output(c, fr_context_output(models[TUNED].context, i), expected, err));
    }
    return FR_OK;
}

static fr_status check_in_child(fr_arena *arena, void *context, fr_error *err) {
    const fr_comparison *c = context;
    fr_timed_model m;
    FR_TRY(load_and_run(arena, c, c->tuned, &m, err));
    for (int i = 0; i < c->data->outputs.count; i++)
        FR_TRY(check_output(c, fr_context_output(m.context, i), &c->data->outputs.at[i], err));
    return FR_OK;
}

fr_status fr_check_artifact(fr_arena *arena, const fr_comparison *c, fr_error *err) {
    return fr_run_child(arena, &(fr_child){check_in_child, (void *)c, .seconds = c->timeout}, err);
}

/* ---- Timing. */

typedef struct call {
    const fr_comparison *comparison;
    fr_comparison_result *result;
} call;

static fr_status compare_in_child(fr_arena *arena, void *context, fr_error *err) {
    const fr_comparison *c = ((const call *)context)->comparison;
    fr_comparison_result *result = ((const call *)context)->result;
    fr_timed_model models[ARTIFACT_COUNT];
    FR_TRY(load_and_run(arena, c, c->untuned, &models[UNTUNED], err));
    FR_TRY(load_and_run(arena, c, c->tuned, &models[TUNED], err));
    FR_TRY(check_tuned(c, models, result, err));
    FR_TRY(fr_time_in_turns(arena, models, ARTIFACT_COUNT, c->budget, err));
    for (int i = 0; i < c->spaces; i++)
        result->spaces[i] = fr_compare_times(&models[UNTUNED].groups[i], &models[TUNED].groups[i]);
    result->whole = fr_compare_times(models[UNTUNED].whole, models[TUNED].whole);
    return FR_OK;
}

static size_t result_size(int spaces) {
    return sizeof(fr_comparison_result) + (size_t)spaces * sizeof(fr_paired_time);
}

fr_comparison_result *fr_new_comparison_result(fr_arena *arena, int spaces) {
    return fr_alloc(arena, 1, result_size(spaces));
}

fr_status fr_compare_artifacts(fr_arena *arena, const fr_comparison *c,
                               fr_comparison_result **result, fr_error *err) {
    *result = fr_new_comparison_result(arena, c->spaces);
    fr_child child = {compare_in_child, &(call){c, *result}, *result, result_size(c->spaces),
                      c->timeout};
    return fr_run_child(arena, &child, err);
}
