#include <math.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "setup.h"
#include "steps.h"

static void print_divergence(fr_arena *arena, const fr_verdict *v) {
    printf("\nThey first diverge at %s: relative error %.1e, from operands within %.1e.\n",
           printable(arena, v->node), v->error, v->error_before);
    if (v->steps.count > 0) puts("It is computed by");
    for (int i = 0; i < v->steps.count; i++) print_step(arena, v->report, v->steps.at[i]);
    if (v->folded.count > 0)
        printf("The fault may as well lie in these, which have no value apart from it: %s.\n",
               nodes_text(arena, v->folded_nodes, v->folded.count));
    if (v->fused.count > 0)
        printf("These agree when the fused group ends with them, but that is another kernel, so "
               "the fault may lie anywhere in the group: %s.\n",
               nodes_text(arena, v->fused_nodes, v->fused.count));
}

/* The errors of different layers are nearly independent, so it is their squares that add up. */
static void print_layers(fr_arena *arena, const fr_verdict *v) {
    enum { MAX_SHOWN = 10 };
    if (v->layers_failure)
        printf("\nThe layers could not be weighed: %s\n", printable(arena, v->layers_failure));
    if (v->layer_count == 0) return;
    double squares = 0;
    for (int i = 0; i < v->layer_count; i++) squares += v->layers[i]->error * v->layers[i]->error;
    if (v->layer_count == 1)
        printf("\nOne narrow layer causes the error against float32:\n");
    else
        printf("\nOf %d narrow layers, these cause most of the error against float32:\n",
               v->layer_count);
    printf("\n    alone  share  layer\n");
    for (int i = 0; i < v->layer_count && i < MAX_SHOWN; i++) {
        double error = v->layers[i]->error,
               share = isfinite(squares) ? error * error / squares : isinf(error) != 0;
        printf("%9.1e %5.1f%%  %s\n", error, 100 * share,
               nodes_text(arena, &v->layers[i]->node, 1));
    }
    puts("\n--keep-float32 NAME leaves one as it is.");
}

/* Describes the verdict's finding, for the error message. */
static const char *finding_text(fr_arena *arena, const fr_verdict *v) {
    switch (v->finding) {
    case FR_DIVERGES_AT_NODE:
        return fr_format(arena, "they first diverge at %s", printable(arena, v->node));
    case FR_DIVERGES_AT_OUTPUT: return "every node agrees, so the fault lies in writing the output";
    case FR_NOT_REPRODUCED:
        return "compiled anew, with each step's result kept apart, the model agrees: so the "
               "artifact is damaged or was built otherwise, or a step overwrites another's memory";
    default:
        return fr_format(arena, "no node can be named: %s",
                         v->failure ? v->failure : "it has no code");
    }
}

static fr_status print_verdict(fr_arena *arena, const fr_verdict *verdict, fr_error *err) {
    const fr_output_error *wrong = NULL;
    for (int i = 0; i < verdict->output_count; i++) {
        const fr_output_error *o = verdict->outputs[i];
        bool agrees = o->error <= o->tolerance;
        printf("%s: %s, relative error %.1e, %s\n", printable(arena, o->output.name),
               array_type_text(arena, &o->output), o->error, agrees ? "ok" : "DIFFERS");
        if (!agrees && !wrong) wrong = o;
    }
    print_layers(arena, verdict);
    if (!wrong) return FR_OK;
    if (verdict->finding == FR_DIVERGES_AT_NODE) print_divergence(arena, verdict);
    return fr_fail(err, FR_E_INTERNAL,
                   "output \"%s\" differs from the reference by %.1e; the tolerance is %g; %s",
                   printable(arena, wrong->output.name), wrong->error, wrong->tolerance,
                   finding_text(arena, verdict));
}

/* An artifact is checked against the model that it came from. Flags for compiling then say how it
 * was built. */
static fr_status open_artifact(fr_arena *arena, const arguments *args, const char **source,
                               fr_model **model, fr_error *err) {
    FR_TRY(fr_model_load(args->model, model, err));
    fr_free_model_with(arena, *model);
    FR_TRY(fr_model_verify_weights(*model, err));
    FR_TRY(fr_find_source(args->model, source, err));
    free_analysis_with(arena, *source);
    const fr_note *note;
    for (int i = 0; (note = fr_model_note(*model, i)); i++) {
        bool given = strcmp(note->section, "constants") != 0;
        FR_EACH (constant, args->constants) given |= strcmp(constant->name, note->key) == 0;
        if (!given)
            return fr_fail(
                err, FR_E_ARGUMENT,
                "the artifact was compiled with a constant: give the same --const %s=FILE.npy",
                printable(arena, note->key));
    }
    printf("against %s\n", printable(arena, *source));
    return FR_OK;
}

fr_status verify_command(fr_arena *arena, const arguments *args, fr_error *err) {
    fr_options options;
    fr_verification how = {sizeof how, args->model, &options, args->tolerance, args->seed};
    bool is_compiled;
    fr_model *model;
    FR_TRY(fr_file_is_artifact(arena, args->model, &is_compiled, err));
    FR_TRY(is_compiled ? open_artifact(arena, args, &how.path, &model, err)
                       : open_model(arena, args, false, &model, err));
    FR_TRY(read_options(arena, args, &options, err));
    array_list inputs;
    FR_TRY(read_inputs(arena, args, (recipient){model}, &inputs, err));
    FR_TRY(invent_inputs(arena, args, model, &inputs, err));
    fr_context *context;
    const fr_verdict *verdict;
    FR_TRY(new_context(arena, args, model, &context, err));
    FR_TRY(fr_verify_context(context, inputs.at, inputs.count, &how, &verdict, err));
    free_analysis_with(arena, verdict);
    return print_verdict(arena, verdict, err);
}
