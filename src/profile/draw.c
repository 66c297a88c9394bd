/* Draws a model's steps in Graphviz's DOT language. A step is a cluster with a box for each source
 * node that is fused into it, and an edge is labelled with the type and layout of a result. */
#include <string.h>

#include "base/quote.h"
#include "profile/report.h"

typedef struct drawing {
    fr_arena *arena;
    const fr_report *report;
    fr_text out;
} drawing;

/* Escapes text for a quoted label. A long text keeps only its end, which is where names differ. */
static const char *escaped(fr_arena *arena, const char *text) {
    enum { MAX_LENGTH = 56 };
    fr_text out = fr_text_in(arena);
    const char *c = fr_printable(arena, text);
    if (strlen(c) > MAX_LENGTH) {
        fr_put(&out, "...");
        for (c += strlen(c) - MAX_LENGTH; (*c & 0xc0) == 0x80;) c++;
    }
    for (; *c; c++) {
        if (*c == '"' || *c == '\\') fr_put(&out, "\\");
        fr_put_bytes(&out, c, 1);
        if (*c == '&') fr_put(&out, "amp;"); /* Graphviz reads entities in any label */
    }
    return out.data;
}

static bool is_on_device(const fr_step_report *step) {
    return strcmp(step->info->device, "cpu") != 0;
}

static const char *colour_of(const fr_step_report *step) {
    if (step->transfer) return "#ffe0b2";
    if (is_on_device(step)) return "#d5efd0";
    return strcmp(step->info->implementation, "loop") == 0 ? "#eeeeee" : "#d6e6f7";
}

/* A step without source nodes, such as a change of layout, has one box that lists its operators. */
static int box_count(const fr_step_report *step) {
    return step->sources.count > 0 ? step->sources.count : 1;
}

static const char *box_label(const drawing *d, const fr_step_report *step, int box) {
    if (step->sources.count == 0) return escaped(d->arena, step->info->operators);
    fr_node_name node = step->nodes[box];
    return fr_format(d->arena, "%s\\n%s", escaped(d->arena, node.op), escaped(d->arena, node.name));
}

static void draw_step(drawing *d, int k) {
    const fr_step_report *step = d->report->steps[k];
    const char *title = step->info->implementation;
    if (strcmp(title, "loop") == 0 && !strchr(step->info->operators, ' '))
        title = step->info->operators;
    const char *device = is_on_device(step) ? escaped(d->arena, step->info->device) : "";
    fr_printf(&d->out,
              "  subgraph cluster_%d {\n    label=\"%d: %s%s%s\"; style=filled; fillcolor=\"%s\"; "
              "color=gray60;\n",
              k, k, escaped(d->arena, title), *device ? ", " : "", device, colour_of(step));
    for (int box = 0; box < box_count(step); box++)
        fr_printf(&d->out, "    n%d_%d [label=\"%s\"];\n", k, box, box_label(d, step, box));
    for (int i = 0; i < step->links.count; i += 2)
        fr_printf(&d->out, "    n%d_%d -> n%d_%d [color=gray50];\n", k, step->links.at[i], k,
                  step->links.at[i + 1]);
    fr_put(&d->out, "  }\n");
}

/* An edge from step `k` to the Graphviz node `destination`. */
static void draw_result(drawing *d, int k, const char *destination, const char *attributes) {
    const fr_step_report *step = d->report->steps[k];
    fr_printf(&d->out, "  n%d_%d -> %s [ltail=cluster_%d%s, label=\" %s%s%s\"];\n", k,
              box_count(step) - 1, destination, k, attributes,
              escaped(d->arena, step->info->result), *step->layout ? " " : "",
              escaped(d->arena, step->layout));
}

static void draw_edges(drawing *d, int k) {
    const fr_step_report *step = d->report->steps[k];
    const char *destination = fr_format(d->arena, "n%d_0", k);
    for (int i = 0; i < step->inputs.count; i++)
        fr_printf(&d->out, "  input%d -> %s [lhead=cluster_%d];\n", step->inputs.at[i], destination,
                  k);
    for (int i = 0; i < step->steps.count; i++)
        draw_result(d, step->steps.at[i], destination,
                    fr_format(d->arena, ", lhead=cluster_%d", k));
    for (int i = 0; i < step->outputs.count; i++)
        draw_result(d, k, fr_format(d->arena, "output%d", step->outputs.at[i]), "");
}

static void draw_ports(drawing *d, fr_port_kind kind, const char *prefix) {
    const fr_port_info *port;
    for (int i = 0; (port = fr_model_port(d->report->model, kind, i)); i++)
        fr_printf(&d->out, "  %s%d [shape=ellipse, label=\"%s\"];\n", prefix, i,
                  escaped(d->arena, port->name));
}

typedef struct call {
    const fr_model *model;
    const char **dot;
} call;

static fr_status draw(fr_arena *arena, void *context, fr_error *err) {
    const call *c = context;
    fr_report report;
    fr_fill_report(arena, c->model, NULL, &report);
    drawing d = {arena, &report, fr_text_in(arena)};
    fr_put(&d.out, "digraph model {\n"
                   "  graph [compound=true, newrank=true, ranksep=0.25, labeljust=l, "
                   "fontname=Helvetica, fontsize=11];\n"
                   "  node [shape=box, style=filled, fillcolor=white, height=0.3, "
                   "fontname=Helvetica, fontsize=10];\n"
                   "  edge [arrowsize=0.7, fontname=Helvetica, fontsize=9];\n");
    draw_ports(&d, FR_PORT_INPUT, "input");
    draw_ports(&d, FR_PORT_OUTPUT, "output");
    for (int k = 0; k < report.step_count; k++) draw_step(&d, k);
    for (int k = 0; k < report.step_count; k++) draw_edges(&d, k);
    fr_put(&d.out, "}\n");
    fr_arena *result_arena;
    char *text = fr_analysis_new(arena, d.out.length + 1, &result_arena);
    *c->dot = fr_analysis_detach(memcpy(text, d.out.data, d.out.length + 1));
    return FR_OK;
}

fr_status fr_model_draw(const fr_model *model, const char **dot, fr_error *err) {
    if (!model || !dot) return fr_fail(err, FR_E_ARGUMENT, "the model or the result is NULL");
    *dot = NULL;
    if (!fr_model_code(model))
        return fr_fail(err, FR_E_ARGUMENT, "the model has no steps of its own to draw");
    return fr_with_arena(draw, &(call){model, dot}, err);
}
