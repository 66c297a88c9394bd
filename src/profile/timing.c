#include "profile/timing.h"

#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "profile/peak.h"
#include "profile/report.h"
#include "runtime/context.h"
#include "runtime/os/clock.h"

enum { LEAST_RUNS = 3, MOST_RUNS = 1 << 22, MOST_PROFILED_RUNS = 501 };

typedef FR_LIST(double) samples;

static void sort(samples *s) { fr_sort_doubles(s->at, s->count); }

static double percentile(const samples *sorted, int percent) {
    return sorted->at[(int64_t)(sorted->count - 1) * percent / 100];
}

static bool is_enough(int runs, double spent_ms, fr_effort effort) {
    if (effort.runs > 0) return runs >= effort.runs;
    return runs >= MOST_RUNS || (runs >= LEAST_RUNS && spent_ms >= 1e3 * effort.seconds);
}

static fr_status time_run(fr_timed_run s, double *ms, fr_error *err) {
    int64_t start = fr_nanoseconds();
    FR_TRY(fr_context_run(s.context, s.inputs, s.input_count, err));
    *ms = 1e-6 * (double)(fr_nanoseconds() - start);
    return FR_OK;
}

/* The first run may compile a variant, so its time does not count. */
static fr_status warm_up(fr_timed_run s, fr_effort effort, fr_error *err) {
    double ms, spent = 0;
    FR_TRY(time_run(s, &ms, err));
    for (int runs = 1; effort.runs <= 0 && !is_enough(runs, 10 * spent, effort); runs++) {
        FR_TRY(time_run(s, &ms, err));
        spent += ms;
    }
    return FR_OK;
}

typedef struct call {
    fr_timed_run subject;
    fr_effort effort;
    const fr_latency **latency;
    const fr_report **report;
} call;

static fr_status measure_latency(fr_arena *arena, void *context, fr_error *err) {
    const call *c = context;
    FR_TRY(warm_up(c->subject, c->effort, err));
    samples times = {0};
    double ms, spent = 0;
    do {
        FR_TRY(time_run(c->subject, &ms, err));
        FR_PUSH(arena, times, ms);
        spent += ms;
    } while (!is_enough(times.count, spent, c->effort));
    sort(&times);
    fr_arena *own;
    fr_latency *latency = fr_analysis_new(arena, sizeof *latency, &own);
    *latency = (fr_latency){times.count,         percentile(&times, 0),  percentile(&times, 50),
                            spent / times.count, percentile(&times, 90), percentile(&times, 99)};
    *c->latency = fr_hand_over(latency);
    return FR_OK;
}

fr_status fr_measure_latency(fr_context *context, const fr_array *inputs, int count,
                             fr_effort effort, const fr_latency **latency, fr_error *err) {
    if (!context || !latency)
        return fr_fail(err, FR_E_ARGUMENT, "the context or the result is NULL");
    *latency = NULL;
    return fr_with_arena(measure_latency, &(call){{context, inputs, count}, effort, latency}, err);
}

/* ---- Profiles. They have runs of their own, because reading the clock slows short steps. A step's
 * time is its median, so that one pause of the process does not make it look slow. */

static void stop_profiling(void *context) { fr_context_set_profiling(context, false); }

fr_status fr_time_steps(fr_arena *arena, fr_timed_run subject, fr_effort effort, fr_report *report,
                        fr_error *err) {
    fr_context *context = subject.context;
    FR_TRY(warm_up(subject, effort, err));
    fr_fill_report(arena, fr_context_model(context), context->operands, report);
    fr_arena *scratch = fr_arena_child(arena);
    fr_arena_defer(scratch, stop_profiling, context);
    samples *times = FR_NEW(scratch, samples, report->step_count);
    double ms, spent = 0;
    for (int runs = 0; runs < MOST_PROFILED_RUNS && !is_enough(runs, spent, effort); runs++) {
        fr_context_set_profiling(context, true);
        FR_TRY(time_run(subject, &ms, err));
        spent += ms;
        for (int i = 0; i < report->step_count; i++)
            FR_PUSH(scratch, times[i], 1e3 * fr_context_step_time(context, i)->seconds);
    }
    for (int i = 0; i < report->step_count; i++) {
        fr_step_report *step = (fr_step_report *)report->steps[i];
        sort(&times[i]);
        step->ms = percentile(&times[i], 50);
        step->calls = (double)fr_context_step_time(context, i)->calls;
    }
    fr_arena_release(scratch);
    return FR_OK;
}

static void compare_with_roof(fr_step_report *step, const fr_roof *roof) {
    if (step->ms <= 0 || step->guessed || step->transfer || strcmp(step->info->device, "cpu") != 0)
        return;
    if (step->integer && step->flops > 0) return; /* its limit is one that is not measured */
    double billions = step->calls / (1e6 * step->ms);
    double fma = step->arithmetic * billions / roof->peak.gflops;
    double memory = step->bytes * billions / fr_bandwidth_for(roof, step->bytes);
    step->peak_share = fma > memory ? fma : memory;
    step->peak_kind = fma > memory ? "fma" : "memory";
}

static fr_status measure_profile(fr_arena *arena, void *context, fr_error *err) {
    const call *c = context;
    fr_arena *own;
    fr_report *report = fr_analysis_new(arena, sizeof *report, &own);
    FR_TRY(fr_time_steps(own, c->subject, c->effort, report, err));
    fr_roof roof = fr_measure_roof(arena, c->subject.context->run.threads);
    for (int i = 0; i < report->step_count; i++)
        compare_with_roof((fr_step_report *)report->steps[i], &roof);
    report->peak = fr_copy(own, &roof.peak, sizeof roof.peak);
    *c->report = fr_hand_over(report);
    return FR_OK;
}

fr_status fr_measure_profile(fr_context *context, const fr_array *inputs, int count,
                             fr_effort effort, const fr_report **report, fr_error *err) {
    if (!context || !report)
        return fr_fail(err, FR_E_ARGUMENT, "the context or the result is NULL");
    *report = NULL;
    return fr_with_arena(measure_profile, &(call){{context, inputs, count}, effort, NULL, report},
                         err);
}
