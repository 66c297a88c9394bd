/* Inspecting runs no compiler, and none of an artifact's code. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "setup.h"
#include "terminal.h"

static const struct {
    fr_port_kind kind;
    const char *key, *heading;
} port_lists[] = {{FR_PORT_INPUT, "inputs", "inputs"},
                  {FR_PORT_DEFAULTED, "defaulted_inputs", "inputs with default values"},
                  {FR_PORT_OUTPUT, "outputs", "outputs"}};

static const char *const sections[] = {"model", "metadata", "constants", "build"};

/* A section's next note from `*index` on, or NULL. */
static const fr_note *next_note(const fr_model *model, const char *section, int *index) {
    const fr_note *note;
    while ((note = fr_model_note(model, (*index)++)))
        if (strcmp(note->section, section) == 0) break;
    return note;
}

static int kernel_count(const fr_model *model) {
    int last = -1;
    const fr_step_info *step;
    for (int i = 0; (step = fr_model_step(model, i)); i++)
        if (step->kernel > last) last = step->kernel;
    return last + 1;
}

static void print_code(fr_arena *arena, const fr_model *model, const fr_code_info *code) {
    printf("code\n  target: %s\n", printable(arena, code->target));
    printf("  needs: %s %s\n", printable(arena, code->architecture),
           printable(arena, code->features));
    printf("  size: %s in %d kernels\n", bytes_text(arena, code->code_bytes), kernel_count(model));
    printf("  weights: %s\n", bytes_text(arena, code->weight_bytes));
    printf("  workspace: %s bytes\n", printable(arena, code->workspace));
    const fr_step_info *step;
    for (int i = 0; (step = fr_model_step(model, i)); i++) {
        if (i == 0) puts("steps");
        printf("%6d  %s\n", i,
               printable(arena, fr_format(arena, "%-20s %s  %s  %s", step->implementation,
                                          step->result, step->operators, step->origin)));
    }
}

static void print_model(fr_arena *arena, const fr_model *model) {
    for (int list = 0; list < FR_COUNT(port_lists); list++) {
        const fr_port_info *port;
        for (int i = 0; (port = fr_model_port(model, port_lists[list].kind, i)); i++) {
            if (i == 0) puts(port_lists[list].heading);
            printf("  %s: %s\n", printable(arena, port->name),
                   type_text(arena, port->dtype, port->rank, port->shape, port->size_names));
        }
    }
    for (int section = 0; section < FR_COUNT(sections); section++) {
        const fr_note *note;
        for (int index = 0, shown = 0; (note = next_note(model, sections[section], &index));) {
            if (!*note->value) continue;
            if (shown++ == 0) puts(sections[section]);
            printf("  %s: %s\n", printable(arena, note->key), printable(arena, note->value));
        }
    }
    if (fr_model_code(model)) print_code(arena, model, fr_model_code(model));
}

static json_t *code_json(fr_arena *arena, const fr_model *model, const fr_code_info *code) {
    json_t *steps = json_array();
    const fr_step_info *step;
    for (int i = 0; (step = fr_model_step(model, i)); i++)
        json_array_append_new(steps, step_json(arena, step));
    return json_pack("{so so so so sI sI si so}", "target", text_json(arena, code->target),
                     "architecture", text_json(arena, code->architecture), "features",
                     text_json(arena, code->features), "workspace",
                     text_json(arena, code->workspace), "code_bytes", (json_int_t)code->code_bytes,
                     "weight_bytes", (json_int_t)code->weight_bytes, "kernels", kernel_count(model),
                     "steps", steps);
}

static json_t *model_json(fr_arena *arena, const fr_model *model) {
    json_t *report = json_object();
    for (int list = 0; list < FR_COUNT(port_lists); list++) {
        json_t *ports = json_array();
        const fr_port_info *port;
        for (int i = 0; (port = fr_model_port(model, port_lists[list].kind, i)); i++)
            json_array_append_new(ports, port_json(arena, port));
        json_object_set_new(report, port_lists[list].key, ports);
    }
    for (int section = 0; section < FR_COUNT(sections); section++) {
        json_t *notes = json_object();
        const fr_note *note;
        for (int index = 0; (note = next_note(model, sections[section], &index));)
            json_object_set_new(notes, printable(arena, note->key), text_json(arena, note->value));
        json_object_set_new(report, sections[section], notes);
    }
    if (fr_model_code(model))
        json_object_update_new(report, code_json(arena, model, fr_model_code(model)));
    return report;
}

fr_status inspect_command(fr_arena *arena, const arguments *args, fr_error *err) {
    bool compiled;
    fr_model *model;
    FR_TRY(is_artifact(arena, args->model, &compiled, err));
    if (compiled) {
        FR_TRY(fr_model_inspect(args->model, &model, err));
        free_with_arena(arena, model);
    } else {
        FR_TRY(open_model(arena, args, true, &model, err));
    }
    if (args->json) return print_json(model_json(arena, model), err);
    print_model(arena, model);
    return FR_OK;
}
