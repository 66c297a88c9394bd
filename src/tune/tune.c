/* The stages of a search, and how its budget is divided among them:
 *
 *   time the untuned model
 *   up to four cycles of: explore, confirm, check the winners, record them
 *   compare the whole tuned model with the untuned one, and keep the winners only if it is faster
 *
 * A long search has several cycles so that it leaves winners behind if it is interrupted. */
#include "ferrule/tune.h"

#include <math.h>

#include "tune/records_io.h"
#include "tune/search.h"
#include "tune/trials.h"

enum {
    MAX_CYCLES = 4,
    MIN_CYCLE_LENGTH = 15, /* as a multiple of the time that checking its winners takes */
    MAX_FINAL_COMPARISONS = 4
};

static const double share_for_exploring = 0.82, share_for_final_comparison = 0.01;
static const double seconds_between_reports = 0.1;

typedef struct tuner {
    const char *path;
    const fr_options *compile_options;
    fr_tune_options options;
    fr_tune_report report;
    fr_arena *arena;
    fr_trial_runner runner;
    fr_trials trials;
    fr_surrogate *surrogate;
    double start, last_report;
    double cutoff; /* the time at which a running trial is abandoned, or 0 */
    bool cancelled;
} tuner;

/* ---- Reports. */

static void send_report(tuner *t, const char *stage) {
    t->last_report = fr_seconds();
    t->report.stage = stage;
    t->report.elapsed = t->last_report - t->start;
    if (t->options.progress && !t->options.progress(t->options.user, &t->report))
        t->cancelled = true;
}

static bool should_continue(void *user) {
    tuner *t = user;
    double now = fr_seconds();
    if (now - t->last_report > seconds_between_reports) send_report(t, t->report.stage);
    return !t->cancelled && (t->cutoff == 0 || now < t->cutoff);
}

static fr_status begin(tuner *t, const char *stage, fr_error *err) {
    send_report(t, stage);
    return fr_arena_poll(t->arena, err);
}

static double tuned_seconds(const fr_space *space, const fr_candidate *c) {
    return space->seconds * (c ? exp(fr_posterior(c).mean) : 1);
}

/* The speed-up that the winners so far would give, going by their trials. */
static void estimate_speedup(tuner *t) {
    double seconds = t->report.untuned_seconds = t->runner.run_seconds;
    FR_EACH (space, t->runner.spaces.all)
        seconds += tuned_seconds(*space, fr_winner(*space)) - (*space)->seconds;
    t->report.speedup = seconds > 0 ? t->runner.run_seconds / seconds : 1;
}

static void report_outcome(tuner *t, fr_config winners, double speedup) {
    FR_LIST(fr_tune_winner) list = {0};
    FR_EACH (space, t->runner.spaces.all) {
        const fr_candidate *c = winners[(*space)->number];
        if (!c) continue;
        FR_PUSH(t->arena, list,
                (fr_tune_winner){(*space)->question.workload.text, c->name,
                                 tuned_seconds(*space, c), (*space)->seconds});
    }
    t->report.winners = list.at;
    t->report.winner_count = list.count;
    t->report.speedup = speedup;
    send_report(t, NULL);
}

/* ---- Searching. */

static fr_status try_next(tuner *t, bool exploring, int *count, fr_error *err) {
    int max_count = t->options.workers ? t->options.workers : 1;
    fr_arena *arena = fr_arena_child(t->arena);
    fr_config *configs = FR_NEW(arena, fr_config, max_count);
    for (*count = 0; *count < max_count; ++*count) {
        configs[*count] = exploring ? fr_propose_new(arena, &t->runner.spaces, t->surrogate)
                                    : fr_propose_repeats(arena, &t->runner.spaces);
        if (!configs[*count]) break;
    }
    fr_status status =
        *count ? fr_run_trials(arena, &t->trials, configs, *count, t->cutoff - fr_seconds(), err)
               : FR_OK;
    fr_arena_release(arena);
    estimate_speedup(t);
    return status;
}

/* Runs trials until the next would end after `until`, if it took as long as the last. */
static fr_status try_until(tuner *t, bool exploring, double until, fr_error *err) {
    FR_TRY(begin(t, exploring ? "searching" : "confirming", err));
    double now = fr_seconds(), last = t->runner.comparison_seconds;
    for (int count = 1; count > 0 && now + last < until; now += last) {
        FR_TRY(try_next(t, exploring, &count, err));
        last = fr_seconds() - now;
    }
    return FR_OK;
}

/* Even the shortest cycle keeps time for confirming, since a candidate needs two trials to win. */
static fr_status search_until(tuner *t, double until, fr_error *err) {
    double seconds = until - fr_seconds();
    double confirming = fmax((1 - share_for_exploring) * seconds, 2 * t->runner.comparison_seconds);
    t->cutoff = until + t->runner.comparison_seconds;
    fr_status status = try_until(t, true, until - confirming, err);
    if (status == FR_OK) status = try_until(t, false, until, err);
    t->cutoff = 0;
    return status == FR_E_CANCELLED && !t->cancelled ? FR_OK : status;
}

/* ---- Winners. */

/* Checks each space's winner. One that fails is rejected, and the next best is checked instead. */
static fr_status find_winners(tuner *t, fr_config winners, fr_error *err) {
    const fr_spaces *spaces = &t->runner.spaces;
    fr_config unchecked = fr_new_config(t->arena, spaces);
    FR_TRY(begin(t, "checking", err));
    do {
        for (int i = 0; i < spaces->all.count; i++) {
            fr_candidate *c = winners[i] = fr_winner(spaces->all.at[i]);
            unchecked[i] = c && !c->checked ? c : NULL;
        }
        FR_TRY(fr_check_candidates(t->arena, &t->trials, unchecked, err));
    } while (fr_config_size(spaces, unchecked) > 0);
    return FR_OK;
}

/* Appends a record for each winner that has changed. One for the default withdraws the last. */
static fr_status record_winners(tuner *t, fr_config winners, fr_error *err) {
    FR_EACH (item, t->runner.spaces.all) {
        fr_space *space = *item;
        fr_candidate *c = winners[space->number];
        if (c == space->recorded) continue;
        fr_record record = fr_record_of(t->arena, &t->runner.spaces, space, FR_WINNER, c);
        if (c) {
            fr_gaussian estimate = fr_posterior(c);
            fr_set_times(&record, space,
                         (fr_paired_time){space->seconds, estimate.mean, estimate.deviation});
        }
        FR_TRY(fr_append_record(t->arena, t->trials.records, &record, err));
        space->recorded = c;
    }
    return FR_OK;
}

/* Compares the whole tuned model with the untuned one. A result within two standard errors of a tie
 * is measured again with new builds, while the budget lasts. */
static fr_status compare_until_sure(tuner *t, fr_config winners, double *log_ratio, fr_error *err) {
    double budget = t->options.budget, now = fr_seconds();
    fr_candidate whole = {0};
    for (;;) {
        fr_comparison_result *result;
        FR_TRY(fr_run_final_comparison(t->arena, &t->runner, winners,
                                       share_for_final_comparison * budget, &result, err));
        fr_add_timing(&whole, result->whole);
        t->report.untuned_seconds = result->whole.baseline;
        fr_gaussian estimate = fr_mean_of_trials(&whole);
        double last = fr_seconds() - now;
        now += last;
        *log_ratio = estimate.mean;
        if (fabs(estimate.mean) > 2 * estimate.deviation || whole.trials == MAX_FINAL_COMPARISONS ||
            now + last > t->start + budget)
            return FR_OK;
    }
}

/* The speed-up is 1 if the model with all the winners fails its check, or is no faster. */
static fr_status measure_speedup(tuner *t, fr_config winners, double *speedup, fr_error *err) {
    *speedup = 1;
    if (fr_config_size(&t->runner.spaces, winners) == 0) return FR_OK;
    FR_TRY(begin(t, "racing the untuned model", err));
    double log_ratio;
    fr_status status = compare_until_sure(t, winners, &log_ratio, err);
    if (status == FR_OK) *speedup = fmax(exp(-log_ratio), 1);
    if (!fr_is_candidate_fault(status)) return status;
    fr_tune_warn(&t->runner.model,
                 fr_format(t->arena, "dropped the tuned model: %s", err->message));
    return FR_OK;
}

/* ---- The whole search. */

static fr_status search(tuner *t, fr_config winners, fr_error *err) {
    const fr_trial_runner *runner = &t->runner;
    double checking = runner->reference_seconds + runner->build_seconds;
    double comparing =
        3 * runner->comparison_seconds + 2 * share_for_final_comparison * t->options.budget;
    double end = t->start + t->options.budget - comparing, seconds = end - fr_seconds();
    if (seconds < checking + 3 * runner->comparison_seconds && !t->report.resumed)
        fr_tune_warn(&runner->model, "the budget is too short to try anything on this model");
    int cycles = (int)fmax(fmin(seconds / checking / MIN_CYCLE_LENGTH, MAX_CYCLES), 1);
    for (; cycles > 0; cycles--) {
        double now = fr_seconds();
        FR_TRY(search_until(t, now + (end - now) / cycles - checking, err));
        FR_TRY(find_winners(t, winners, err));
        if (cycles > 1) FR_TRY(record_winners(t, winners, err));
    }
    return FR_OK;
}

static fr_status prepare(tuner *t, fr_error *err) {
    FR_TRY(begin(t, "timing the untuned model", err));
    FR_TRY(fr_prepare_trial_runner(&t->runner, err));
    t->surrogate = fr_surrogate_new(t->arena, &t->runner.spaces);
    estimate_speedup(t);
    if (t->runner.untuned_differs)
        fr_tune_warn(&t->runner.model,
                     "the untuned model's outputs are not the reference evaluator's, "
                     "so the tuned model must give the untuned one's");
    return FR_OK;
}

static fr_status tune(fr_arena *arena, void *context, fr_error *err) {
    tuner *t = context;
    const fr_spaces *spaces = &t->runner.spaces;
    t->arena = arena;
    fr_arena_watch(arena, should_continue, t);
    FR_TRY(begin(t, "reading the model", err));
    FR_TRY(fr_open_trial_runner(arena, t->path, t->compile_options, &t->options, &t->runner, err));
    FR_TRY(fr_resume_search(spaces, t->trials.records, &t->report.resumed, err));
    t->report.threads = t->runner.model.request.options.threads;
    FR_EACH (space, spaces->all) t->report.workloads += (*space)->tunable;

    fr_config winners = fr_new_config(arena, spaces);
    double speedup = 1;
    if (t->report.workloads > 0) {
        FR_TRY(prepare(t, err));
        FR_TRY(search(t, winners, err));
        FR_TRY(measure_speedup(t, winners, &speedup, err));
        if (speedup == 1) winners = fr_new_config(arena, spaces);
        FR_TRY(record_winners(t, winners, err));
    }
    report_outcome(t, winners, speedup);
    return FR_OK;
}

fr_status fr_tune(const char *path, const char *records, const fr_options *options,
                  const fr_tune_options *tune_options, fr_error *err) {
    if (!path || !records) return fr_fail(err, FR_E_ARGUMENT, "a path is NULL");
    tuner t = {path, options, .report = {.speedup = 1}, .start = fr_seconds()};
    FR_TRY(fr_read_tune_options(tune_options, &t.options, err));
    t.trials = (fr_trials){&t.runner, records, &t.options, &t.report};
    fr_error fault; /* `err` may be NULL, and rejecting a candidate needs the failure's message */
    fr_status status = fr_with_arena(tune, &t, &fault);
    if (status == FR_OK) return FR_OK;
    send_report(&t, NULL);
    return fr_fail(err, status, "%s",
                   status == FR_E_CANCELLED ? "the search was stopped; another will resume it"
                                            : fault.message);
}
