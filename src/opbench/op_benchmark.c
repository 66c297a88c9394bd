/* Times an operator or a small graph with each implementation. A candidate differs from the default
 * in the strategy of one workload. */
#include <math.h>
#include <string.h>

#include "measure/build.h"
#include "measure/compare.h"
#include "opbench/one_node.h"
#include "profile/timing.h"
#include "strategy/choose.h"

/* The candidates take turns, and each keeps its best, so that a slow spell does not decide. */
enum { ROUNDS = 4 };

typedef struct runner {
    fr_op_candidate *candidate;
    const char *target, *workload; /* as asked for; the latter is NULL for the default */
    fr_choice choice;
    fr_context *context; /* NULL after a failure */
} runner;

typedef struct benchmark {
    const fr_op_benchmark *rules;
    const fr_op_results **results;
    fr_arena *arena, *own;
    fr_reference_run reference;
    FR_LIST(runner) runners;
} benchmark;

/* ---- Finding the candidates. */

typedef struct decision {
    const char *workload, *taken;
    FR_LIST(const char *) others;
} decision;

typedef struct decisions {
    fr_arena *arena;
    FR_LIST(decision) list;
    const char *first_taken;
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

static const fr_choice *force(void *context, const fr_question *q) {
    const runner *r = context;
    return r->workload && strcmp(r->workload, q->workload.text) == 0 ? &r->choice : NULL;
}

static void enter(benchmark *c, const char *target, const char *workload, const char *name) {
    fr_op_candidate *e = FR_NEW(c->own, fr_op_candidate, 1);
    *e = (fr_op_candidate){fr_format(c->own, "%s", target), name,
                           fr_format(c->own, "%s", workload ? workload : ""), !workload, ""};
    FR_PUSH(c->arena, c->runners, (runner){e, target, workload, {name}});
}

static const char *name_of_default(const decisions *seen) {
    if (seen->list.count > 0) return seen->list.count > 1 ? "defaults" : seen->list.at[0].taken;
    return seen->first_taken ? seen->first_taken : "loop";
}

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
    enter(c, target, NULL, name_of_default(&seen));
    FR_EACH (d, seen.list)
        FR_EACH (other, d->others) enter(c, target, d->workload, *other);
    return FR_OK;
}

/* ---- Running them. */

static fr_status check(benchmark *c, runner *r, fr_error *err) {
    const fr_reference_run *reference = &c->reference;
    fr_request request = fr_request_for(c->arena, &reference->request, r->target);
    request.adviser = (fr_adviser){force, r};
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

static void keep_if_best(fr_op_candidate *e, const fr_report *report) {
    double ms = 0, kernel_ms = 0;
    for (int i = 0; i < report->step_count; i++) {
        const fr_step_report *step = report->steps[i];
        if (step->transfer) continue;
        ms += step->ms;
        if (strcmp(step->info->implementation, "loop") != 0) kernel_ms += step->ms;
    }
    if (e->report && e->ms <= ms) return;
    e->ms = ms;
    e->kernel_ms = kernel_ms > 0 ? kernel_ms : ms;
    e->report = report;
}

static fr_status race(benchmark *c, fr_error *err) {
    fr_effort effort = c->rules->effort;
    effort =
        (fr_effort){effort.runs / ROUNDS + (effort.runs % ROUNDS > 0), effort.seconds / ROUNDS};
    for (int round = 0; round < ROUNDS; round++) {
        FR_EACH (r, c->runners) {
            if (!r->context) continue;
            fr_report *report = FR_NEW(c->own, fr_report, 1);
            fr_timed_run subject = {r->context, c->reference.inputs, c->reference.input_count};
            FR_TRY(fr_time_steps(c->own, subject, effort, report, err));
            keep_if_best(r->candidate, report);
        }
    }
    return FR_OK;
}

/* One that fails is reported, so that the others still are. If the first does, they all would. */
static fr_status check_all(benchmark *c, fr_error *err) {
    FR_EACH (r, c->runners) {
        fr_error fault;
        fr_status status = check(c, r, &fault);
        if (status == FR_OK) continue;
        if (status == FR_E_CANCELLED || r == c->runners.at)
            return fr_fail(err, status, "%s", fault.message);
        r->candidate->failure = fr_format(c->own, "%s", fault.message);
    }
    return FR_OK;
}

static void sum_up(const benchmark *c, fr_op_results *s) {
    const fr_options *options = &c->reference.request.options;
    fr_arrays inputs = {0}, constants = {0}, outputs = {0};
    const fr_array *output;
    for (int i = 0; i < c->reference.input_count; i++)
        FR_PUSH(c->own, inputs, fr_without_data(c->own, &c->reference.inputs[i]));
    for (int i = 0; i < options->pin_count; i++)
        if (options->pins[i].data)
            FR_PUSH(c->own, constants, fr_without_data(c->own, &options->pins[i]));
    for (int i = 0; (output = fr_context_output(c->reference.context, i)); i++)
        FR_PUSH(c->own, outputs, fr_without_data(c->own, output));
    const fr_op_candidate **candidates = FR_NEW(c->own, const fr_op_candidate *, c->runners.count);
    for (int i = 0; i < c->runners.count; i++) candidates[i] = c->runners.at[i].candidate;
    *s = (fr_op_results){inputs.at,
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
    const fr_op_benchmark *rules = c->rules;
    fr_request request = {.path = rules->path};
    fr_arrays inputs = {0};
    FR_TRY(fr_read_options(c->arena, rules->options, &request.options, err));
    FR_TRY(fr_read_tuning(c->arena, &request, err));
    if (rules->path) {
        FR_TRY(fr_map_file(c->arena, rules->path, &request.model, err));
        inputs = (fr_arrays){(fr_array *)rules->inputs, rules->input_count};
    } else {
        FR_TRY(fr_write_one_node(c->arena, rules, &request, &inputs, err));
    }
    return fr_run_reference(c->arena, &request, inputs.at, inputs.count, 0, &c->reference, err);
}

static fr_status run_benchmark(fr_arena *arena, void *context, fr_error *err) {
    benchmark *c = context;
    c->arena = arena;
    fr_op_results *results = fr_analysis_new(arena, sizeof *results, &c->own);
    FR_TRY(run_reference(c, err));
    const fr_options *options = &c->reference.request.options;
    for (int i = 0; i < options->target_count; i++)
        FR_TRY(find_candidates(c, options->targets[i], err));
    FR_TRY(check_all(c, err));
    FR_TRY(race(c, err));
    sum_up(c, results);
    *c->results = fr_hand_over(results);
    return FR_OK;
}

fr_status fr_run_op_benchmark(const fr_op_benchmark *rules, const fr_op_results **results,
                              fr_error *err) {
    if (!rules || !results)
        return fr_fail(err, FR_E_ARGUMENT, "the benchmark or the result is NULL");
    *results = NULL;
    if (rules->size < sizeof *rules || !rules->op == !rules->path)
        return fr_fail(err, FR_E_ARGUMENT,
                       "the benchmark needs its size, and an operator or a path");
    if ((rules->input_count > 0 && !rules->inputs) ||
        (rules->attributes.count > 0 && !rules->attributes.at))
        return fr_fail(err, FR_E_ARGUMENT, "a list in the benchmark does not match its count");
    return fr_with_arena(run_benchmark, &(benchmark){rules, results}, err);
}
