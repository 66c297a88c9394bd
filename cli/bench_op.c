#include "bench_op.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "profile.h"
#include "setup.h"

static void print_arrays(fr_arena *arena, const fr_array *arrays, int count, const char *role) {
    for (int i = 0; i < count; i++)
        printf("%s: %s, %s\n", printable(arena, arrays[i].name), array_type_text(arena, &arrays[i]),
               role);
}

static double gflops_of(const fr_entrant *e) {
    double flops = 0;
    for (int i = 0; i < e->report->step_count; i++)
        flops += e->report->steps[i]->flops * e->report->steps[i]->calls;
    return e->ms > 0 ? flops / (1e6 * e->ms) : 0;
}

/* Its steps in short; or where several nodes have a choice, the one that it is for. */
static const char *steps_text(fr_arena *arena, const fr_entrant *e, bool among_several) {
    enum { MOST = 6 };
    if (among_several && *e->workload) return printable(arena, e->workload);
    if (e->report->step_count > MOST) return fr_format(arena, "%d steps", e->report->step_count);
    fr_text out = fr_text_in(arena);
    for (int i = 0; i < e->report->step_count; i++)
        fr_printf(&out, "%s%.40s", i ? ", " : "", e->report->steps[i]->info->operators);
    return printable(arena, out.data);
}

static void print_standings(fr_arena *arena, const arguments *args, const fr_standings *s) {
    print_arrays(arena, s->inputs, s->input_count, "input");
    print_arrays(arena, s->constants, s->constant_count, "constant");
    print_arrays(arena, s->outputs, s->output_count, "output");
    printf("\n%-10s %-18s %10s %10s %8s %8s  %s\n", "target", "implementation", "us", "kernel us",
           "GFLOP/s", "error", "steps");
    bool among_several = false;
    for (int i = 0; i < s->entrant_count; i++) {
        const fr_entrant *e = s->entrants[i];
        if (e->is_default) among_several = strcmp(e->implementation, "defaults") == 0;
        printf("%-10s %-18s", printable(arena, e->target),
               fr_format(arena, "%s%s", e->implementation, e->is_default ? " *" : ""));
        if (e->report)
            printf(" %10.2f %10.2f %8.1f %8.1e  %s%s\n", 1e3 * e->ms, 1e3 * e->kernel_ms,
                   gflops_of(e), e->error, e->agrees ? "" : "DIFFERS  ",
                   steps_text(arena, e, among_several));
        else
            printf(" failed: %s\n", printable(arena, e->failure));
    }
    printf("\nOn %d thread%s; * is the default.\n", s->threads, s->threads == 1 ? "" : "s");
    for (int i = 0; args->profile && i < s->entrant_count; i++) {
        if (!s->entrants[i]->report) continue;
        printf("\n%s:\n", s->entrants[i]->implementation);
        print_profile(arena, s->entrants[i]->report);
    }
}

static json_t *entrant_json(fr_arena *arena, const fr_entrant *e) {
    json_t *object = json_pack("{so ss so sb}", "target", text_json(arena, e->target),
                               "implementation", e->implementation, "workload",
                               text_json(arena, e->workload), "default", e->is_default);
    json_object_update_new(
        object, !e->report
                    ? json_pack("{so}", "failure", text_json(arena, e->failure))
                    : json_pack("{sf sf sf so sb so}", "time_ms", e->ms, "kernel_ms", e->kernel_ms,
                                "gflops", gflops_of(e), "error",
                                isfinite(e->error) ? json_real(e->error) : json_null(), "agrees",
                                e->agrees, "profile", profile_json(arena, e->report)));
    return object;
}

static json_t *standings_json(fr_arena *arena, const arguments *args, const fr_standings *s) {
    json_t *entrants = json_array();
    for (int i = 0; i < s->entrant_count; i++)
        json_array_append_new(entrants, entrant_json(arena, s->entrants[i]));
    return json_pack("{so so so so si so}", "op", text_json(arena, args->op), "inputs",
                     arrays_json(arena, s->inputs, s->input_count), "constants",
                     arrays_json(arena, s->constants, s->constant_count), "outputs",
                     arrays_json(arena, s->outputs, s->output_count), "threads", s->threads,
                     "implementations", entrants);
}

static bool names_a_file(const char *op) {
    const char *dot = strrchr(op, '.');
    return strchr(op, '/') || (dot && (strcmp(dot, ".onnx") == 0 || strcmp(dot, ".pt2") == 0));
}

static fr_status take_graph(fr_arena *arena, const arguments *args, fr_contest *contest,
                            array_list *inputs, fr_error *err) {
    if (args->input_shapes.count || args->attributes.count)
        return fr_fail(err, FR_E_ARGUMENT,
                       "a model's file takes --shape, not --input-shapes or --attr");
    arguments of_model = *args;
    contest->path = of_model.model = args->op;
    fr_model *model;
    FR_TRY(open_model(arena, &of_model, true, &model, err));
    FR_TRY(read_inputs(arena, args, model, inputs, err));
    return invent_inputs(arena, args, model, inputs, err);
}

static fr_status take_operator(fr_arena *arena, const arguments *args, fr_contest *contest,
                               array_list *inputs, fr_error *err) {
    fr_text operands = fr_text_in(arena);
    FR_EACH (word, args->input_shapes) fr_printf(&operands, "%s ", *word);
    contest->op = args->op;
    contest->operands = operands.data;
    contest->attributes = (fr_names){args->attributes.at, args->attributes.count};
    return read_inputs(arena, args, NULL, inputs, err);
}

fr_status contest_command(fr_arena *arena, const arguments *args, fr_error *err) {
    if (args->trace) return fr_fail(err, FR_E_ARGUMENT, "--trace is for a model, not for --op");
    fr_options options;
    FR_TRY(read_options(arena, args, &options, err));
    fr_contest contest = {sizeof contest, .options = &options,
                          .effort = {args->runs, args->seconds}};
    array_list inputs = {0};
    FR_TRY(
        (names_a_file(args->op) ? take_graph : take_operator)(arena, args, &contest, &inputs, err));
    contest.inputs = inputs.at;
    contest.input_count = inputs.count;
    const fr_standings *standings;
    FR_TRY(fr_run_contest(&contest, &standings, err));
    free_analysis_with(arena, standings);
    if (args->json) return print_json(standings_json(arena, args, standings), err);
    print_standings(arena, args, standings);
    return FR_OK;
}
