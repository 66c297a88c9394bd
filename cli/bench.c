#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "runtime/clock.h"
#include "setup.h"
#include "terminal.h"

enum { LEAST_RUNS = 3, MOST_RUNS = 1 << 22, MOST_PROFILED_RUNS = 501 };

/* A step, or several together, in one run. */
typedef struct cost {
    const char *implementation;
    double calls, ms, flops, bytes;
} cost;

typedef struct bench {
    fr_arena *arena;
    const arguments *args;
    fr_context *context;
    array_list inputs;
    int threads;
    FR_LIST(double) times; /* of each run, in milliseconds, sorted */
    FR_LIST(cost) steps;
} bench;

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool is_enough(int count, double spent, int runs, double seconds) {
    return runs ? count >= runs : count >= MOST_RUNS || (count >= LEAST_RUNS && spent >= seconds);
}

/* Makes `runs` runs; or if that is 0, runs for that long. */
static fr_status measure(bench *b, int runs, double seconds, fr_error *err) {
    b->times.count = 0;
    for (double spent = 0; !is_enough(b->times.count, spent, runs, seconds);) {
        int64_t start = fr_nanoseconds();
        FR_TRY(fr_context_run(b->context, b->inputs.at, b->inputs.count, err));
        double time = 1e-9 * (double)(fr_nanoseconds() - start);
        FR_PUSH(b->arena, b->times, 1e3 * time);
        spent += time;
    }
    qsort(b->times.at, (size_t)b->times.count, sizeof *b->times.at, ascending);
    return FR_OK;
}

static double percentile(const bench *b, int percent) {
    return b->times.at[(int64_t)(b->times.count - 1) * percent / 100];
}

static double mean(const bench *b) {
    double sum = 0;
    FR_EACH (time, b->times) sum += *time;
    return sum / b->times.count;
}

/* ---- The profile. */

static const fr_step_info *step_at(const bench *b, int index) {
    return fr_model_step(fr_context_model(b->context), index);
}

/* It has runs of its own, because reading the clock slows short steps. A step's time is its median,
 * so that one pause of the process does not make it look slow. */
static fr_status take_profile(bench *b, fr_error *err) {
    const fr_code_info *code = fr_model_code(fr_context_model(b->context));
    size_t steps = code ? (size_t)code->step_count : 0;
    int runs = b->times.count < MOST_PROFILED_RUNS ? b->times.count : MOST_PROFILED_RUNS;
    double *seconds = fr_alloc(b->arena, steps, (size_t)runs * sizeof *seconds);
    for (int run = 0; run < runs; run++) {
        fr_context_set_profiling(b->context, true);
        FR_TRY(fr_context_run(b->context, b->inputs.at, b->inputs.count, err));
        for (size_t i = 0; i < steps; i++)
            seconds[i * runs + run] = fr_context_step_time(b->context, (int)i)->seconds;
    }
    for (int i = 0; i < (int)steps; i++, seconds += runs) {
        qsort(seconds, (size_t)runs, sizeof *seconds, ascending);
        const fr_step_info *step = step_at(b, i);
        double calls = (double)fr_context_step_time(b->context, i)->calls;
        FR_PUSH(b->arena, b->steps,
                (cost){step->implementation, calls, 1e3 * seconds[runs / 2], step->flops * calls,
                       step->bytes * calls});
    }
    return FR_OK;
}

static void add_cost(cost *sum, cost part) {
    *sum = (cost){sum->implementation, sum->calls + part.calls, sum->ms + part.ms,
                  sum->flops + part.flops, sum->bytes + part.bytes};
}

static cost total_cost(const bench *b) {
    cost total = {"all"};
    for (int i = 0; i < b->steps.count; i++) add_cost(&total, b->steps.at[i]);
    return total;
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }
static double billions_a_second(double count, double ms) { return ratio(count, ms * 1e6); }

static void print_cost(const bench *b, cost c, cost total) {
    printf(" %10.2f %5.1f%% %8.1f %7.1f  %-20s", 1e3 * c.ms, 100 * ratio(c.ms, total.ms),
           billions_a_second(c.flops, c.ms), billions_a_second(c.bytes, c.ms),
           printable(b->arena, c.implementation));
}

static void print_heading(const char *first, const char *last) {
    printf("\n%6s %10s %6s %8s %7s  %-20s %s\n", first, "us", "share", "GFLOP/s", "GB/s",
           "implementation", last);
}

static void print_profile(const bench *b) {
    cost total = total_cost(b);
    FR_LIST(cost) groups = {0};
    print_heading("step", "result, operators, origin");
    for (int i = 0; i < b->steps.count; i++) {
        const fr_step_info *step = step_at(b, i);
        printf("%6d", i);
        print_cost(b, b->steps.at[i], total);
        printf(" %s\n", printable(b->arena, fr_format(b->arena, "%s  %s  %s", step->result,
                                                      step->operators, step->origin)));
        int k = 0;
        while (k < groups.count && strcmp(groups.at[k].implementation, step->implementation) != 0)
            k++;
        if (k == groups.count) FR_PUSH(b->arena, groups, (cost){step->implementation});
        add_cost(&groups.at[k], b->steps.at[i]);
    }
    FR_PUSH(b->arena, groups, total);
    print_heading("calls", "");
    FR_EACH (group, groups) {
        printf("%6.0f", group->calls);
        print_cost(b, *group, total);
        putchar('\n');
    }
}

static json_t *profile_json(const bench *b) {
    cost total = total_cost(b);
    json_t *steps = json_array();
    for (int i = 0; i < b->steps.count; i++) {
        cost c = b->steps.at[i];
        json_t *step = step_json(b->arena, step_at(b, i));
        json_object_update_new(step, json_pack("{sf sf sf sf sf}", "calls", c.calls, "time_ms",
                                               c.ms, "share", ratio(c.ms, total.ms), "gflops",
                                               billions_a_second(c.flops, c.ms), "gb_per_s",
                                               billions_a_second(c.bytes, c.ms)));
        json_array_append_new(steps, step);
    }
    return steps;
}

/* ---- Reports. */

static void print_report(const bench *b) {
    FR_EACH (input, b->inputs)
        printf("%s: %s\n", printable(b->arena, input->name), array_type_text(b->arena, input));
    printf("median %.4g ms on %d thread%s (min %.4g, mean %.4g, p90 %.4g, p99 %.4g; %d runs)\n",
           percentile(b, 50), b->threads, b->threads == 1 ? "" : "s", percentile(b, 0), mean(b),
           percentile(b, 90), percentile(b, 99), b->times.count);
    if (b->args->profile) print_profile(b);
}

static json_t *report_json(const bench *b) {
    json_t *inputs = json_array();
    FR_EACH (input, b->inputs)
        json_array_append_new(inputs,
                              port_json(b->arena, &(fr_port_info){input->name, input->dtype,
                                                                  input->rank, input->shape}));
    json_t *report =
        json_pack("{so so si si sf sf sf sf sf}", "model", text_json(b->arena, b->args->model),
                  "inputs", inputs, "threads", b->threads, "runs", b->times.count, "median_ms",
                  percentile(b, 50), "min_ms", percentile(b, 0), "mean_ms", mean(b), "p90_ms",
                  percentile(b, 90), "p99_ms", percentile(b, 99));
    if (b->args->profile) json_object_set_new(report, "profile", profile_json(b));
    return report;
}

fr_status bench_command(fr_arena *arena, const arguments *args, fr_error *err) {
    bench b = {arena, args};
    fr_model *model;
    FR_TRY(open_model(arena, args, false, &model, err));
    FR_TRY(read_inputs(arena, args, model, &b.inputs, err));
    FR_TRY(invent_inputs(arena, args, model, &b.inputs, err));
    FR_TRY(new_context(arena, args, model, &b.context, err));
    b.threads = fr_context_set_threads(b.context, args->threads);

    FR_TRY(measure(&b, args->runs ? 1 : 0, args->seconds / 10, err)); /* to warm up */
    FR_TRY(measure(&b, args->runs, args->seconds, err));
    if (args->profile) FR_TRY(take_profile(&b, err));
    if (args->json) return print_json(report_json(&b), err);
    print_report(&b);
    return FR_OK;
}
