#include "tune/remote.h"

#include <string.h>

#include "base/integer.h"
#include "runtime/os/cores.h"
#include "tune/records_io.h"

static fr_records parse(fr_arena *arena, const char *text) {
    return fr_parse_records(arena, (fr_bytes){(const uint8_t *)text, strlen(text)}, "",
                            (fr_warner){0});
}

/* ---- In the tuner. */

fr_status fr_write_trial(fr_arena *arena, const fr_spaces *spaces, fr_config config,
                         const char **text, fr_error *err) {
    fr_text lines = fr_text_in(arena);
    FR_EACH (space, spaces->all) {
        const fr_candidate *c = config[(*space)->number];
        fr_record record = fr_record_of(arena, spaces, *space, FR_TRIAL, c);
        if (c) FR_TRY(fr_put_record(&lines, &record, err));
    }
    *text = lines.data;
    return FR_OK;
}

fr_status fr_read_result(fr_arena *arena, const fr_spaces *spaces, const char *text,
                         fr_comparison_result **result, fr_error *err) {
    *result = fr_new_comparison_result(arena, spaces->all.count);
    fr_records records = parse(arena, text);
    FR_EACH (record, records) {
        const fr_space *space = fr_space_of(spaces, record);
        if (record->fault) return fr_fail(err, FR_E_INTERNAL, "%s", record->fault);
        if (space) (*result)->spaces[space->number] = fr_timing_in(record, space);
    }
    return FR_OK;
}

/* ---- In a worker. */

static fr_status read_config(fr_trial_runner *runner, fr_records records, fr_config config,
                             fr_error *err) {
    fr_workload_model *model = &runner->model;
    FR_EACH (record, records) {
        model->request.options.threads = (int)fr_min_int(record->threads, fr_cpu_count());
        fr_space *space = fr_space_of(&runner->spaces, record);
        if (space)
            config[space->number] = fr_candidate_for(&runner->spaces, space, &record->choice);
        if (space && config[space->number]) continue;
        return fr_fail(err, FR_E_TARGET,
                       "this worker (%s, %d threads) cannot time %s for %s (%s, %d threads)",
                       model->cpu, model->request.options.threads, record->workload, record->target,
                       record->cpu, record->threads);
    }
    return FR_OK;
}

/* A failure that the candidates caused goes into the answer, which lives in the arena. Any other
 * ends the worker. */
static fr_status serve_trial(fr_arena *arena, fr_trial_runner *runner, const char *trial,
                             const char **answer, fr_error *err) {
    fr_records records = parse(arena, trial);
    fr_config config = fr_new_config(arena, &runner->spaces);
    FR_TRY(read_config(runner, records, config, err));
    if (runner->comparison_seconds == 0) FR_TRY(fr_prepare_trial_runner(runner, err));
    fr_comparison_result *result = NULL;
    fr_error fault;
    fr_status status = fr_run_trial(arena, runner, config, &result, &fault);
    if (status != FR_OK && !fr_is_candidate_fault(status))
        return fr_fail(err, status, "%s", fault.message);
    fr_text lines = fr_text_in(arena);
    FR_EACH (record, records) {
        const fr_space *space = fr_space_of(&runner->spaces, record);
        if (status == FR_OK)
            fr_set_times(record, space, result->spaces[space->number]);
        else
            record->fault = fr_fault_text(arena, &fault);
        FR_TRY(fr_put_record(&lines, record, err));
    }
    *answer = lines.data;
    return FR_OK;
}

typedef struct call {
    const char *path;
    const fr_options *options;
    const fr_tune_options *tune_options;
    fr_tune_exchange exchange;
} call;

static bool should_continue(void *user) {
    const fr_tune_options *options = user;
    return !options->progress || options->progress(options->user, &(fr_tune_report){"measuring"});
}

static fr_status serve(fr_arena *arena, void *context, fr_error *err) {
    const call *c = context;
    fr_tune_options *options = FR_NEW(arena, fr_tune_options, 1);
    fr_trial_runner *runner = FR_NEW(arena, fr_trial_runner, 1);
    FR_TRY(fr_read_tune_options(c->tune_options, options, err));
    fr_arena_watch(arena, should_continue, options);
    FR_TRY(fr_open_trial_runner(arena, c->path, c->options, options, runner, err));
    for (const char *trial = c->exchange(options->user, NULL), *result = NULL; trial;) {
        fr_arena *scratch = fr_arena_child(arena);
        FR_TRY(serve_trial(scratch, runner, trial, &result, err));
        trial = c->exchange(options->user, result);
        fr_arena_release(scratch);
    }
    return FR_OK;
}

fr_status fr_tune_serve(const char *path, const fr_options *options,
                        const fr_tune_options *tune_options, fr_tune_exchange exchange,
                        fr_error *err) {
    if (!path || !exchange) return fr_fail(err, FR_E_ARGUMENT, "the path or the exchange is NULL");
    return fr_with_arena(serve, &(call){path, options, tune_options, exchange}, err);
}
