#include "steps.h"

#include <stdio.h>
#include <string.h>

static void free_analysis(void *result) { fr_analysis_free(result); }

void free_analysis_with(fr_arena *arena, const void *result) {
    fr_arena_defer(arena, free_analysis, (void *)result);
}

const char *nodes_text(fr_arena *arena, const fr_node_name *nodes, int count) {
    fr_text out = fr_text_in(arena);
    for (int i = 0; i < count; i++)
        fr_printf(&out, "%s%s \"%s\"", i ? ", " : "", nodes[i].op, nodes[i].name);
    return printable(arena, out.data);
}

bool is_on_device(const fr_step_info *step) { return strcmp(step->device, "cpu") != 0; }

const char *implementation_text(fr_arena *arena, const fr_step_info *step) {
    if (!is_on_device(step)) return printable(arena, step->implementation);
    return printable(arena, fr_format(arena, "%s %s", step->device, step->implementation));
}

const char *step_text(fr_arena *arena, const fr_step_report *step) {
    enum { MAX_WIDTH = 40 };
    const char *operators = step->info->operators;
    return printable(arena, fr_format(arena, "%s%s%s  %.*s%s  %s", step->info->result,
                                      *step->layout ? " " : "", step->layout, MAX_WIDTH, operators,
                                      strlen(operators) > MAX_WIDTH ? "..." : "",
                                      nodes_text(arena, step->nodes, step->sources.count)));
}

void print_step(fr_arena *arena, const fr_report *report, int index) {
    const fr_step_report *step = report->steps[index];
    printf("%6d  %-20s %s\n", index, implementation_text(arena, step->info),
           step_text(arena, step));
}

static json_t *numbers_json(fr_numbers numbers) {
    json_t *list = json_array();
    for (int i = 0; i < numbers.count; i++)
        json_array_append_new(list, json_integer(numbers.at[i]));
    return list;
}

json_t *step_report_json(fr_arena *arena, const fr_step_report *step) {
    json_t *sources = json_array(), *object = step_json(arena, step->info);
    for (int i = 0; i < step->sources.count; i++)
        json_array_append_new(sources, text_json(arena, step->sources.at[i]));
    json_object_update_new(object, json_pack("{so so so so so so sf sf sf sb sb}", "device",
                                             text_json(arena, step->info->device), "sources",
                                             sources, "layout", text_json(arena, step->layout),
                                             "from_steps", numbers_json(step->steps), "from_inputs",
                                             numbers_json(step->inputs), "to_outputs",
                                             numbers_json(step->outputs), "flops", step->flops,
                                             "arithmetic", step->arithmetic, "bytes", step->bytes,
                                             "guessed", step->guessed, "integer", step->integer));
    return object;
}

json_t *arrays_json(fr_arena *arena, const fr_array *arrays, int count) {
    json_t *list = json_array();
    for (const fr_array *a = arrays; a && a < arrays + count; a++)
        json_array_append_new(
            list, port_json(arena, &(fr_port_info){a->name, a->dtype, a->rank, a->shape}));
    return list;
}
