/* Times an operator or a small graph with each implementation. The candidates are the default
 * build, and one for each other strategy of each workload, with all other workloads left at their
 * defaults. Each is checked against the reference evaluator, and all are then timed in turns. */
#include <math.h>
#include <string.h>

#include "measure/build.h"
#include "measure/compare.h"
#include "measure/paired_timer.h"
#include "opbench/one_node.h"
#include "profile/report.h"
#include "runtime/context.h"
#include "strategy/choose.h"

/* A candidate, with what is needed to build and run it. */
typedef struct runner {
    fr_op_candidate *candidate;
    const char *target;   /* as the caller named it */
    const char *workload; /* that `choice` is for; NULL for the default build */
    fr_choice choice;
    fr_context *context; /* NULL after a failure */
    fr_report *report;
} runner;

typedef struct benchmark {
    const fr_op_benchmark *settings;
    const fr_op_results **results;
    fr_arena *arena, *result_arena;
    fr_reference_run reference;
    FR_LIST(runner) runners;
} benchmark;

/* ---- Finding the candidates. */

/* A workload to which several strategies apply: the default one, and the others. */
typedef struct decision {
    const char *workload, *taken;
    FR_LIST(const char *) others;
} decision;

typedef struct decisions {
    fr_arena *arena;
    FR_LIST(decision) list;
    const char *first_taken; /* the strategy of the first workload, even if it had no rival */
} decisions;

static void note_decision(void *context, const fr_question *q, const fr_answer *answer) {
    decisions *seen = context;
    if (!seen->first_taken) seen->first_taken = answer->strategy->name;
    FR_EACH (known, seen->list)
        if (strcmp(known->workload, q->workload.text) == 0) return;
    decision d = {fr_format(seen->arena, "%s", q->workload.text), answer->strategy->name};
    FR_EACH (option, q->options)
        if (option->strategy != answer->strategy)
            FR_PUSH(seen->arena, d.others, option->strategy->name);
    if (d.others.count > 0) FR_PUSH(seen->arena, seen->list, d);
}

static const fr_choice *force_choice(void *context, const fr_question *q) {
    const runner *r = context;
    return r->workload && strcmp(r->workload, q->workload.text) == 0 ? &r->choice : NULL;
}

static void add_candidate(benchmark *c, const char *target, const char *workload,
                          const char *name) {
    fr_op_candidate *candidate = FR_NEW(c->result_arena, fr_op_candidate, 1);
    *candidate = (fr_op_candidate){fr_format(c->result_arena, "%s", target), name,
                                   fr_format(c->result_arena, "%s", workload ? workload : ""),
                                   !workload, ""};
    FR_PUSH(c->arena, c->runners, (runner){candidate, target, workload, {name}});
}

static const char *name_of_default(const decisions *seen) {
    if (seen->list.count > 0) return seen->list.count > 1 ? "defaults" : seen->list.at[0].taken;
    return seen->first_taken ? seen->first_taken : "loop";
}

/* Lowers the model without compiling it, to see which strategies apply to each workload. */
static fr_status find_candidates(benchmark *c, const char *target, fr_error *err) {
    fr_arena *scratch = fr_arena_child(c->arena);
    decisions seen = {c->arena};
    fr_request request = fr_request_for(scratch, &c->reference.request, target);
    request.observer = (fr_observer){note_decision, &seen};
    fr_imported imported;
    fr_model *plan;
    FR_TRY(fr_import_model(scratch, &request, &imported, err));
    FR_TRY(fr_plan_graph(scratch, &request, &imported, &(fr_target_build){0}, &plan, err));
    fr_arena_release(scratch);
    add_candidate(c, target, NULL, name_of_default(&seen));
    FR_EACH (d, seen.list)
        FR_EACH (other, d->others) add_candidate(c, target, d->workload, *other);
    return FR_OK;
}

/* ---- Building and checking the candidates. */

static fr_status build_and_check(benchmark *c, runner *r, fr_error *err) {
    const fr_reference_run *reference = &c->reference;
    fr_request request = fr_request_for(c->arena, &reference->request, r->target);
    request.adviser = (fr_adviser){force_choice, r};
    fr_imported imported;
    fr_model *model;
    fr_context *context;
    FR_TRY(fr_import_model(c->arena, &request, &imported, err));
    FR_TRY(fr_build_graph(c->arena, &request, &imported, &model, err));
    FR_TRY(fr_context_in(c->arena, model, request.options.threads, &context, err));
    fr_context_set_seed(context, 0);
    FR_TRY(fr_context_run(context, reference->inputs, reference->input_count, err));
    r->candidate->agrees = true;
    const fr_array *got;
    for (int i = 0; (got = fr_context_output(context, i)); i++) {
        double error = fr_relative_error(got, fr_context_output(reference->context, i));
        r->candidate->error = fmax(r->candidate->error, error);
        r->candidate->agrees &=
            error <= fr_tolerance_for(fr_precision_of(&request.options), got->dtype);
    }
    r->context = context;
    return FR_OK;
}

/* A candidate that fails gets its message, and the others go on. A failure of the first, which is
 * the default build, fails the benchmark: its cause, such as a missing C compiler, would stop them
 * all. */
static fr_status check_all(benchmark *c, fr_error *err) {
    FR_EACH (r, c->runners) {
        fr_error fault;
        fr_status status = build_and_check(c, r, &fault);
        if (status == FR_OK) continue;
        if (status == FR_E_CANCELLED || r == c->runners.at)
            return fr_fail(err, status, "%s", fault.message);
        r->candidate->failure = fr_format(c->result_arena, "%s", fault.message);
    }
    return FR_OK;
}

/* ---- Timing the candidates. */

/* Makes the runner's report, from one profiled run. Each step is a group of its own for the timer.
 */
static fr_status prepare_timing(benchmark *c, runner *r, fr_timed_model *m, fr_error *err) {
    *m = (fr_timed_model){r->context, c->reference.inputs, c->reference.input_count};
    fr_context_set_profiling(r->context, true);
    FR_TRY(fr_context_run(r->context, m->inputs, m->input_count, err));
    r->candidate->report = r->report = FR_NEW(c->result_arena, fr_report, 1);
    fr_fill_report(c->result_arena, fr_context_model(r->context), r->context->operands, r->report);
    int *groups = FR_NEW(c->arena, int, r->report->step_count);
    for (int i = 0; i < r->report->step_count; i++) {
        groups[i] = i;
        ((fr_step_report *)r->report->steps[i])->calls =
            (double)fr_context_step_time(r->context, i)->calls;
    }
    m->group_count = r->report->step_count;
    m->group_of_step = groups;
    return FR_OK;
}

/* In each round, the time of all steps but the copies to and from a device. */
static fr_round_times compute_times(const fr_report *report, const fr_timed_model *m) {
    fr_round_times sums = {m->whole->count};
    for (int i = 0; i < report->step_count; i++)
        for (int round = 0; !report->steps[i]->transfer && round < sums.count; round++)
            sums.at[round] += m->groups[i].at[round];
    return sums;
}

/* A candidate's time is the baseline's, times their paired ratio, so the times of any two
 * candidates can be compared. Its steps' medians are scaled to add up to that. */
static void set_times(const runner *r, const fr_timed_model *m, const fr_round_times *baseline) {
    fr_round_times times = compute_times(r->report, m);
    fr_paired_time paired = fr_compare_times(baseline, &times);
    double medians = 0, kernel_ms = 0;
    for (int i = 0; i < r->report->step_count; i++)
        if (!r->report->steps[i]->transfer) medians += fr_median_time(&m->groups[i]);
    bool is_paired = paired.baseline > 0 && medians > 0;
    double scale = is_paired ? paired.baseline * exp(paired.log_ratio) / medians : 1;
    for (int i = 0; i < r->report->step_count; i++) {
        fr_step_report *step = (fr_step_report *)r->report->steps[i];
        step->ms = 1e3 * scale * fr_median_time(&m->groups[i]);
        if (step->transfer) continue;
        r->candidate->ms += step->ms;
        if (strcmp(step->info->implementation, "loop") != 0) kernel_ms += step->ms;
    }
    r->candidate->kernel_ms = kernel_ms > 0 ? kernel_ms : r->candidate->ms;
}

/* The effort is for each candidate, and the timer's budget for all of them. */
static fr_timer_budget budget_for(fr_effort effort, int candidates) {
    enum { MIN_ROUNDS = 4, MAX_ROUNDS_FOR_RUNS = 12 };
    if (effort.runs <= 0) return (fr_timer_budget){MIN_ROUNDS, effort.seconds * candidates};
    int rounds = effort.runs < MAX_ROUNDS_FOR_RUNS ? effort.runs : MAX_ROUNDS_FOR_RUNS;
    return (fr_timer_budget){rounds, 0, 1 + (effort.runs - 1) / rounds};
}

/* The baseline is the first candidate: the default build for the first target. */
static fr_status time_all(benchmark *c, fr_error *err) {
    fr_timed_model *models = FR_NEW(c->arena, fr_timed_model, c->runners.count);
    int count = 0;
    FR_EACH (r, c->runners)
        if (r->context) FR_TRY(prepare_timing(c, r, &models[count++], err));
    FR_TRY(fr_time_in_turns(c->arena, models, count, budget_for(c->settings->effort, count), err));
    fr_round_times baseline = compute_times(c->runners.at[0].report, models);
    FR_EACH (r, c->runners)
        if (r->context) set_times(r, models++, &baseline);
    return FR_OK;
}

/* ---- The whole benchmark. */

static void fill_results(const benchmark *c, fr_op_results *results) {
    const fr_options *options = &c->reference.request.options;
    fr_arrays inputs = {0}, constants = {0}, outputs = {0};
    const fr_array *output;
    for (int i = 0; i < c->reference.input_count; i++)
        FR_PUSH(c->result_arena, inputs, fr_without_data(c->result_arena, &c->reference.inputs[i]));
    for (int i = 0; i < options->pin_count; i++)
        if (options->pins[i].data)
            FR_PUSH(c->result_arena, constants,
                    fr_without_data(c->result_arena, &options->pins[i]));
    for (int i = 0; (output = fr_context_output(c->reference.context, i)); i++)
        FR_PUSH(c->result_arena, outputs, fr_without_data(c->result_arena, output));
    const fr_op_candidate **candidates =
        FR_NEW(c->result_arena, const fr_op_candidate *, c->runners.count);
    for (int i = 0; i < c->runners.count; i++) candidates[i] = c->runners.at[i].candidate;
    *results = (fr_op_results){inputs.at,
                               constants.at,
                               outputs.at,
                               inputs.count,
                               constants.count,
                               outputs.count,
                               fr_context_set_threads(c->reference.context, options->threads),
                               candidates,
                               c->runners.count};
}

static fr_status run_reference(benchmark *c, fr_error *err) {
    const fr_op_benchmark *settings = c->settings;
    fr_request request = {.path = settings->path};
    fr_arrays inputs = {0};
    FR_TRY(fr_read_options(c->arena, settings->options, &request.options, err));
    FR_TRY(fr_read_tuning(c->arena, &request, err));
    if (settings->path) {
        FR_TRY(fr_read_model(c->arena, &request, err));
        inputs = (fr_arrays){(fr_array *)settings->inputs, settings->input_count};
    } else {
        FR_TRY(fr_write_one_node(c->arena, settings, &request, &inputs, err));
    }
    return fr_run_reference(c->arena, &request, inputs.at, inputs.count, 0, &c->reference, err);
}

static fr_status run_benchmark(fr_arena *arena, void *context, fr_error *err) {
    benchmark *c = context;
    c->arena = arena;
    fr_op_results *results = fr_analysis_new(arena, sizeof *results, &c->result_arena);
    FR_TRY(run_reference(c, err));
    const fr_options *options = &c->reference.request.options;
    for (int i = 0; i < options->target_count; i++)
        FR_TRY(find_candidates(c, options->targets[i], err));
    FR_TRY(check_all(c, err));
    FR_TRY(time_all(c, err));
    fill_results(c, results);
    *c->results = fr_analysis_detach(results);
    return FR_OK;
}

fr_status fr_run_op_benchmark(const fr_op_benchmark *settings, const fr_op_results **results,
                              fr_error *err) {
    if (!settings || !results)
        return fr_fail(err, FR_E_ARGUMENT, "the benchmark or the result is NULL");
    *results = NULL;
    if (settings->size < sizeof *settings || !settings->op == !settings->path)
        return fr_fail(err, FR_E_ARGUMENT,
                       "the benchmark needs its size, and an operator or a path");
    if ((settings->input_count > 0 && !settings->inputs) ||
        (settings->attributes.count > 0 && !settings->attributes.at))
        return fr_fail(err, FR_E_ARGUMENT, "a list in the benchmark does not match its count");
    return fr_with_arena(run_benchmark, &(benchmark){settings, results}, err);
}
