#include "artifact/step_metadata.h"

#include <string.h>

#include "base/json.h"
#include "base/quote.h"
#include "passes/transposes.h"

typedef FR_LIST(int) numbers;

typedef struct detailer {
    fr_arena *arena;
    const fr_graph *graph;
    const fr_schedule *schedule;
    fr_dims symbols, names; /* the inputs' open sizes, and what details call them */
    int *writer;            /* by value id: 1 + the latest step to have written it, or 0 */
    int *visit, visits;     /* by value id: the search that last came by */
} detailer;

const char *fr_input_size_name(fr_arena *arena, int input, int axis) {
    return fr_format(arena, "in%d_%d", input, axis);
}

/* ---- What a step reads from. */

typedef struct feeders {
    numbers steps, inputs;
} feeders;

static void add_number(fr_arena *arena, numbers *list, int number) {
    FR_EACH (known, *list)
        if (*known == number) return;
    FR_PUSH(arena, *list, number);
}

/* Goes back through what has no step of its own: aliases, concats, branches and loops. */
static void find_feeders(detailer *d, fr_val start, feeders *found) {
    const fr_vals *inputs = &d->graph->body.parameters;
    fr_vals pending = {0};
    FR_PUSH(d->arena, pending, start);
    for (d->visits++; pending.count > 0;) {
        fr_val v = pending.at[--pending.count];
        if (!v || v->constant || d->visit[v->id] == d->visits) continue;
        d->visit[v->id] = d->visits;
        if (d->writer[v->id]) {
            add_number(d->arena, &found->steps, d->writer[v->id] - 1);
            continue;
        }
        for (int i = 0; !v->node && i < inputs->count; i++)
            if (inputs->at[i] == v) add_number(d->arena, &found->inputs, i);
        for (int i = 0; v->node && i < v->node->n_in; i++)
            FR_PUSH(d->arena, pending, v->node->in[i]);
        for (int k = 0; v->node && k < v->node->n_blocks; k++)
            FR_EACH (result, v->node->blocks[k]->results) FR_PUSH(d->arena, pending, *result);
    }
}

static feeders read_and_write(detailer *d, int index) {
    const fr_step_facts *step = &d->schedule->facts.at[index];
    const fr_node *kernel = step->anchor;
    feeders found = {0};
    FR_EACH (v, step->operands)
        if (!kernel || (*v)->node != kernel) find_feeders(d, *v, &found);
    for (int i = 0; kernel && i < kernel->n_out; i++) d->writer[kernel->out[i]->id] = 1 + index;
    d->writer[step->value->id] = 1 + index;
    return found;
}

static void put_numbers(fr_text *out, const char *key, numbers list) {
    for (int i = 0; i < list.count; i++)
        fr_printf(out, "%s%d", i ? "," : fr_format(out->arena, ",\"%s\":[", key), list.at[i]);
    if (list.count) fr_put(out, "]");
}

/* ---- Its work. */

static void name_input_sizes(detailer *d) {
    const fr_graph *g = d->graph;
    for (int input = 0; input < g->inputs.count; input++) {
        const fr_shape *shape = &g->inputs.at[input].declared.shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            if (!fr_dim_as_symbol(shape->at[axis])) continue;
            FR_PUSH(d->arena, d->symbols, shape->at[axis]);
            FR_PUSH(d->arena, d->names,
                    fr_dim_symbol(g->algebra, FR_SYMBOL_ENTRY,
                                  fr_input_size_name(g->arena, input, axis),
                                  fr_dim_range(shape->at[axis])));
        }
    }
}

/* Returns whether it is exact. */
static bool put_size(const detailer *d, fr_text *out, const char *key, fr_dim size) {
    if (!size) return true;
    bool exact = !fr_dim_uses_kind(size, FR_SYMBOL_LATE);
    if (!exact) size = fr_dim_const(d->graph->algebra, fr_dim_guess(size));
    for (int i = 0; i < d->symbols.count; i++)
        if (fr_dim_uses(size, d->symbols.at[i]))
            size = fr_dim_substitute(size, d->symbols.at[i], d->names.at[i]);
    fr_printf(out, ",\"%s\":\"%s\"", key, fr_dim_str(size));
    return exact;
}

static void put_work(const detailer *d, fr_text *out, const fr_step_facts *step) {
    fr_work_count w = step->work;
    fr_text text = fr_text_in(d->arena);
    bool exact = put_size(d, &text, "flops", w.flops);
    exact &= put_size(d, &text, "arithmetic", w.arithmetic);
    exact &= put_size(d, &text, "bytes", w.bytes);
    if (!exact) fr_put(&text, ",\"guessed\":true");
    if (!fr_algebra_take_overflow(d->graph->algebra)) fr_put(out, text.data);
    if (w.integer) fr_put(out, ",\"integer\":true");
}

/* ---- Its layout: the transposes that lie between its result and the file's. */

static const char *layout_name(fr_arena *arena, fr_ints order) {
    static const char *const channels_last[] = {[3] = "NWC", "NHWC", "NDHWC"};
    bool is_channels_last = order.count >= 3 && order.count < FR_COUNT(channels_last);
    fr_text axes = fr_text_in(arena);
    for (int i = 0; i < order.count; i++) {
        is_channels_last &= order.at[i] == (i == 0 ? 0 : i == order.count - 1 ? 1 : i + 1);
        fr_printf(&axes, "%s%d", i ? "," : "axes ", (int)order.at[i]);
    }
    if (fr_perm_is_identity(order)) return NULL;
    return is_channels_last ? channels_last[order.count] : axes.data;
}

/* By value id. */
static const char **layouts_of(const detailer *d, const fr_source_map *source_map) {
    const char **layouts = FR_NEW(d->arena, const char *, d->graph->value_count);
    for (int k = 0, count = source_map->ancestors.count; k < count; k++) {
        const fr_ancestor *ancestor = &source_map->ancestors.at[k];
        if (!ancestor->source->computes) continue;
        fr_val v = fr_descendant(ancestor->node->out[0]);
        if (k < count - 1 && ancestor[1].source == ancestor->source) { /* not the node's result */
            bool is_first = k == 0 || ancestor[-1].source != ancestor->source;
            bool turns_operand = is_first && ancestor->node->op == &fr_op_transpose;
            if (turns_operand && fr_producer(v, &fr_op_transpose))
                layouts[v->id] = layout_name(d->arena, fr_perm_of(ancestor->node));
            continue;
        }
        for (fr_ints perm = fr_perm_identity(fr_rank(v));; v = fr_viewed(v)) {
            layouts[v->id] = layout_name(d->arena, fr_perm_inverse(perm));
            if (!fr_producer(v, &fr_op_transpose)) break;
            perm = fr_perm_compose(fr_perm_of(v->node), perm);
        }
    }
    return layouts;
}

static const char *layout_of(const char **layouts, const fr_step_facts *step) {
    bool is_transfer = step->kernel < 0;
    return layouts[(is_transfer ? step->operands.at[0] : step->value)->id];
}

/* ---- The whole. */

static numbers *outputs_of_steps(detailer *d) {
    numbers *outputs = FR_NEW(d->arena, numbers, d->schedule->facts.count);
    for (int i = 0; i < d->graph->body.results.count; i++) {
        feeders found = {0};
        find_feeders(d, d->graph->body.results.at[i], &found);
        FR_EACH (step, found.steps) FR_PUSH(d->arena, outputs[*step], i);
    }
    return outputs;
}

static numbers links_among(fr_arena *arena, fr_file_nodes sources) {
    numbers links = {0};
    for (int to = 0; to < sources.count; to++) {
        numbers from = {0};
        FR_EACH (feeder, sources.at[to]->feeders)
            for (int i = 0; i < to; i++)
                if (sources.at[i] == *feeder) add_number(arena, &from, i);
        FR_EACH (place, from) {
            FR_PUSH(arena, links, *place);
            FR_PUSH(arena, links, to);
        }
    }
    return links;
}

static void put_node(fr_text *out, const char *before, const fr_origin *origin) {
    fr_printf(out, "%s[", before);
    fr_put_json(out, origin->name);
    fr_put(out, ",");
    fr_put_json(out, origin->op);
    fr_put(out, "]");
}

static void put_main_node(fr_text *out, const fr_origin *origin) {
    if (origin) put_node(out, ",\"node\":", origin);
    if (origin && origin->tag) fr_printf(out, ",\"tag\":%d", origin->tag->number);
}

static void put_sources(fr_text *out, fr_file_nodes sources) {
    fr_put(out, "\"sources\":[");
    for (int i = 0; i < sources.count; i++) {
        if (i) fr_put(out, ",");
        fr_put_json(out, fr_origin_label(sources.at[i]->origin, ""));
    }
    fr_put(out, "],\"nodes\":[");
    for (int i = 0; i < sources.count; i++) put_node(out, i ? "," : "", sources.at[i]->origin);
    fr_put(out, "]");
    put_numbers(out, "links", links_among(out->arena, sources));
}

void fr_add_step_metadata(const fr_source_map *source_map, fr_schedule *schedule) {
    const fr_graph *g = schedule->graph;
    fr_arena *arena = fr_arena_child(source_map->arena);
    detailer d = {arena, g, schedule, .writer = FR_NEW(arena, int, g->value_count),
                  .visit = FR_NEW(arena, int, g->value_count)};
    name_input_sizes(&d);
    feeders *reads = FR_NEW(arena, feeders, schedule->facts.count);
    for (int k = 0; k < schedule->facts.count; k++) reads[k] = read_and_write(&d, k);
    const numbers *outputs = outputs_of_steps(&d);
    const fr_file_nodes *sources = fr_sources_of_steps(source_map, schedule);
    const char **layouts = layouts_of(&d, source_map);
    for (int k = 0; k < schedule->facts.count; k++) {
        fr_text out = fr_text_in(arena);
        put_sources(&out, sources[k]);
        put_main_node(&out, schedule->facts.at[k].origin);
        put_numbers(&out, "steps", reads[k].steps);
        put_numbers(&out, "inputs", reads[k].inputs);
        put_numbers(&out, "outputs", outputs[k]);
        const char *layout = layout_of(layouts, &schedule->facts.at[k]);
        if (layout) fr_printf(&out, ",\"layout\":\"%s\"", layout);
        put_work(&d, &out, &schedule->facts.at[k]);
        schedule->facts.at[k].details = fr_format(g->arena, "{%s}", out.data);
    }
    fr_arena_release(arena);
}

int fr_step_tag(fr_arena *arena, const fr_step_info *step) {
    fr_bytes text = {(const uint8_t *)step->details, strlen(step->details)};
    const json_t *tag = json_object_get(fr_json_load(arena, text, 0, NULL), "tag");
    return tag ? (int)json_integer_value(tag) : -1;
}
