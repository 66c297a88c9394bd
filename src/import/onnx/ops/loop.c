/* Loop, Scan and SequenceMap.
 *
 * The IR must be told which sizes of the carried values change between iterations, and files do not
 * say. So the body is first imported on the guess that none do, nor any rank or the length of a
 * list. Wherever its results contradict the guess, the guess is widened and the body is imported
 * again. */
#include <string.h>

#include "import/onnx/importer.h"
#include "ops/compose.h"
#include "ops/control.h"

/* One value that the loop carries from an iteration to the next, or scans into a stack. */
typedef struct slot {
    fr_item initial;  /* NULL for a scanned value that the loop itself can stack */
    fr_axes *growing; /* for each part of the item, the axes whose sizes change */
    fr_item parameter, next;
    fr_item result; /* for a carried value: `next` as the body gave it */
    /* a sequence that starts empty and gains one element each time, so it is scanned */
    bool collects;
    bool repack; /* `initial` must be converted to `form` before the next attempt */
    fr_item_form form;
} slot;

typedef enum loop_kind { LOOP, SCAN, MAP } loop_kind;

typedef struct plan {
    fr_onnx_node *n;
    const fr_onnx_graph *body;
    loop_kind kind;
    fr_dim limit;
    fr_val go; /* NULL for true */

    /* A Loop's body also takes the index and the condition, and gives the condition. The others
     * take an element of each of the `sources` that is a sequence, and any other whole. */
    int n_sources;
    const fr_item *sources;

    /* how many slots are carried, and how many there are; the others are scanned */
    int carried, count;
    slot *slots;
    fr_val go_next;
} plan;

static void set_initial(fr_builder *b, slot *s, fr_item initial) {
    *s = (slot){initial, FR_NEW(b->arena, fr_axes, initial->count)};
}

static bool is_carried(const plan *p, int index) { return index < p->carried || p->kind == MAP; }

static fr_item empty_list(fr_builder *b) { return fr_item_new(b, FR_ITEM_LIST, 0, 0, NULL); }

/* ---- Sequences that are only appended to. */

static int count_name(const fr_onnx_names *names, const char *name) {
    int count = 0;
    FR_EACH (other, *names) count += strcmp(*other, name) == 0;
    return count;
}

static int count_uses(const fr_onnx_graph *graph, const char *name) {
    int uses = 0;
    FR_EACH (port, graph->outputs) uses += strcmp(port->declared.name, name) == 0;
    FR_EACH (proto, graph->nodes) {
        uses += count_name(&proto->inputs, name);
        FR_EACH (attribute, proto->attributes)
            if (attribute->graph) uses += count_name(&attribute->graph->captures, name);
    }
    return uses;
}

static bool only_appends(const fr_onnx_graph *body, int carried) {
    if (carried + 2 >= body->inputs.count) return false;
    const char *before = body->inputs.at[carried + 2].declared.name;
    const char *after = body->outputs.at[carried + 1].declared.name;
    FR_EACH (proto, body->nodes) {
        if (*proto->domain || strcmp(proto->op, "SequenceInsert") != 0 || proto->inputs.count != 2)
            continue;
        if (strcmp(proto->inputs.at[0], before) == 0 && strcmp(proto->outputs.at[0], after) == 0)
            return count_uses(body, before) == 1 && count_uses(body, after) == 1;
    }
    return false;
}

/* ---- One attempt at importing the body. */

static void carry(fr_builder *b, fr_loop *loop, slot *s) {
    if (!s->initial) return;
    s->parameter = fr_item_like(b, s->initial, NULL);
    for (int k = 0; k < s->initial->count; k++)
        s->parameter->parts[k] = fr_loop_carry(b, loop, s->initial->parts[k], s->growing[k]);
}

/* The index and the condition are scalars, unless the body declares them as vectors. */
static fr_item control_argument(const plan *p, int index, fr_val scalar) {
    bool vector = index < p->body->inputs.count && p->body->inputs.at[index].declared.shape.count;
    return fr_item_of(p->n->b, fr_with_rank(p->n->b, scalar, vector));
}

static const fr_item *import_body(const plan *p, fr_dim index) {
    fr_builder *b = p->n->b;
    FR_LIST(fr_item) arguments = {0};
    if (p->kind == LOOP) {
        FR_PUSH(b->arena, arguments, control_argument(p, 0, fr_from_size(b, index)));
        FR_PUSH(b->arena, arguments, control_argument(p, 1, fr_scalar_int(b, FR_BOOL, 1)));
    }
    for (int i = 0; i < p->carried; i++) FR_PUSH(b->arena, arguments, p->slots[i].parameter);
    for (int i = 0; i < p->n_sources; i++) {
        fr_item source = p->sources[i];
        if (p->kind == SCAN) source = fr_item_of(b, fr_pick(b, source->parts[0], 0, index));
        if (source && fr_item_is_sequence(source)) source = fr_sequence_at(b, source, index);
        FR_PUSH(b->arena, arguments, source);
    }
    fr_onnx_importer *importer = p->n->site->walk->importer;
    FR_PUSH(importer->scratch, importer->loop_indices, index);
    const fr_item *results = fr_onnx_inline(p->n, p->body, arguments.count, arguments.at);
    importer->loop_indices.count--;
    return results;
}

/* Each update function takes the body's result for a slot, and widens the slot's guess if the
 * result contradicts it. It returns true if the guess was right. */

static bool update_sizes(slot *s) {
    bool settled = true;
    for (int k = 0; k < s->next->count; k++) {
        fr_val before = s->parameter->parts[k], after = s->next->parts[k];
        for (int axis = 0; axis < fr_rank(before); axis++) {
            if (s->growing[k] & FR_AXIS(axis)) continue;
            if (fr_dim_equal(fr_extent(before, axis), fr_extent(after, axis)) == FR_YES) continue;
            s->growing[k] |= FR_AXIS(axis);
            settled = false;
        }
    }
    return settled;
}

/* The states of a Scan may not change shape, so their guess is never widened; the loop node checks
 * their sizes. */
static bool update_carried(const plan *p, slot *s, fr_item result, int first_inner) {
    fr_builder *b = p->n->b;
    if (p->kind == SCAN && result->kind == FR_ITEM_UNRANKED &&
        (result->ranks & fr_item_ranks(s->parameter)))
        result = fr_item_with_rank(b, result, fr_rank(s->parameter->parts[0]));
    s->next = s->result = result;
    if (fr_items_match(s->parameter, result)) return p->kind == SCAN || update_sizes(s);
    if (p->kind == SCAN || !fr_common_form(b, s->parameter, result, first_inner, &s->form)) {
        fr_onnx_unsupported(p->n, "a carried value changes its type, which is not supported");
        return false;
    }
    s->repack = !fr_item_has_form(s->parameter, &s->form);
    if (s->repack) return false;
    s->next = fr_item_convert(b, result, &s->form);
    return !fr_failed(b) && update_sizes(s);
}

static bool expect_tensor(fr_builder *b, fr_item item, const char *message) {
    return fr_expect(b, fr_item_is_tensor(item), message);
}

/* Appends an element to a stack. An empty stack takes the element's sizes, and any other must have
 * them already. */
static fr_val append_row(fr_builder *b, fr_val stack, fr_val element) {
    if (!fr_expect(b, fr_rank(stack) == fr_rank(element) + 1, "a scanned value changes its rank"))
        return b->placeholder;
    fr_shape shape = stack->type.shape;
    for (int axis = 1; axis < shape.rank; axis++) {
        fr_dim held = shape.at[axis], size = shape.at[axis] = fr_extent(element, axis - 1);
        fr_require(b, fr_dim_or(fr_dim_eqi(shape.at[0], 0), fr_dim_eq(held, size)),
                   "a size changes from one element to the next: {} and {}", FR_SHAPE(held, size));
    }
    fr_val parts[] = {fr_reshape(b, stack, shape), fr_unsqueeze(b, element, FR_AXIS(0))};
    return fr_concat(b, 2, parts, 0);
}

/* If a scanned value's sizes depend on symbols that are bound in the body, the loop cannot stack
 * it. It is appended to a carried stack instead. So is an unranked one, whose rank is carried too.
 */
static bool update_scanned(fr_builder *b, slot *s, fr_item result, int first_inner) {
    if (!expect_tensor(b, result, "a scanned value is not a tensor")) return false;
    fr_val element = result->parts[FR_PART_DATA];
    s->next = result;
    if (s->initial && s->initial->ranks == result->ranks &&
        fr_rank(s->initial->parts[FR_PART_DATA]) == fr_rank(element) + 1) {
        s->next = fr_item_like(b, s->parameter, result->parts);
        s->next->parts[FR_PART_DATA] = append_row(b, s->parameter->parts[FR_PART_DATA], element);
        return !fr_failed(b) && update_sizes(s);
    }
    fr_axes inner = fr_inner_axes(b, &element->type.shape, first_inner);
    s->form = (fr_item_form){FR_ITEM_STACK, 0, result->ranks, element->type};
    for (int axis = 0; axis < fr_rank(element); axis++)
        if (inner & FR_AXIS(axis)) s->form.element.shape.at[axis] = NULL;
    s->repack = inner || result->ranks || s->initial;
    return !s->repack;
}

static fr_item empty_stack(fr_builder *b, const fr_item_form *form) {
    fr_item stack = fr_sequence_pack(b, empty_list(b), form);
    if (!form->ranks) return stack;
    return fr_item_unranked(b, stack->parts[0], fr_scalar_int(b, FR_I64, 0), form->ranks);
}

/* A stack of unranked elements has its own axis before their padding. This moves it after. */
static fr_item stacked_unranked(fr_builder *b, fr_item stack, bool may_be_empty) {
    fr_val data = stack->parts[FR_PART_DATA];
    const fr_dim *rank = fr_extents_of(b, stack->parts[FR_PART_RANK]);
    if (!rank) return stack;
    fr_shape shape = data->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        fr_dim size = axis ? shape.at[axis] : fr_int(b, 1);
        shape.at[axis] =
            fr_dim_select(fr_dim_eqi(*rank, shape.rank - 1 - axis), fr_extent(data, 0), size);
    }
    return fr_item_unranked(b, fr_reshape(b, data, shape), fr_from_size(b, fr_dim_addi(*rank, 1)),
                            (stack->ranks | may_be_empty) << 1);
}

static bool settle_collected(fr_builder *b, slot *s, fr_item result, int first_inner) {
    s->next = fr_item_of(b, result->parts[0]);
    if (result->kind == FR_ITEM_LIST &&
        !fr_inner_axes(b, &result->parts[0]->type.shape, first_inner))
        return true;
    set_initial(b, s, empty_list(b));
    return false;
}

static fr_val condition_of(fr_onnx_node *n, fr_item item) {
    if (!item || !expect_tensor(n->b, item, "the condition is not a tensor")) return NULL;
    double known;
    fr_val go = fr_onnx_scalar(n, item->parts[FR_PART_DATA]);
    return fr_is_scalar_literal(go, &known) && known != 0 ? NULL : go;
}

static bool try_body(plan *p, fr_loop *loop, int first_inner) {
    fr_builder *b = p->n->b;
    for (int i = 0; i < p->count; i++) carry(b, loop, &p->slots[i]);
    const fr_item *results = import_body(p, loop->attrs.index);
    if (!results) return false;
    if (p->kind == LOOP) p->go_next = condition_of(p->n, *results++);
    bool settled = true;
    for (int i = 0; i < p->count; i++) {
        slot *s = &p->slots[i];
        fr_item result = results[i];
        if (p->kind == MAP && expect_tensor(b, result, "its graph must give tensors"))
            result = fr_sequence_append(b, s->parameter, result);
        if (fr_failed(b)) return false;
        if (s->collects) {
            settled &= settle_collected(b, s, result, first_inner);
        } else if (is_carried(p, i)) {
            settled &= update_carried(p, s, result, first_inner);
        } else {
            settled &= update_scanned(b, s, result, first_inner);
        }
    }
    return settled && !fr_failed(b);
}

/* ---- The whole loop. */

/* What the loop gives for a slot, whose parts start at result number `first` of its node. */
static fr_item result_of(const plan *p, int index, const fr_node *node, int first) {
    fr_builder *b = p->n->b;
    const slot *s = &p->slots[index];
    fr_item item = fr_item_like(b, s->next, NULL);
    for (int k = 0; k < item->count; k++) item->parts[k] = fr_result(b, node, first + k);
    if (s->collects) item->kind = FR_ITEM_STACK;
    if (item->kind != FR_ITEM_UNRANKED)
        return is_carried(p, index) ? item : fr_item_of(b, item->parts[0]);
    bool runs = !p->go && (!p->limit || fr_dim_holds(fr_dim_gei(p->limit, 1)) == FR_YES);
    if (!is_carried(p, index)) return stacked_unranked(b, item, !runs);
    fr_ranks last = fr_item_ranks(s->result);
    return runs && __builtin_popcount(last) == 1 ? fr_item_with_rank(b, item, __builtin_ctz(last))
                                                 : item;
}

static void end_loop(const plan *p, fr_loop *loop, fr_item *results) {
    fr_builder *b = p->n->b;
    fr_vals values = {0};
    int *first = FR_NEW(b->arena, int, p->count);
    for (int stacked = 0; stacked < 2; stacked++) {
        for (int i = 0; i < p->count; i++) {
            const slot *s = &p->slots[i];
            if ((s->initial == NULL) != stacked) continue;
            first[i] = values.count;
            for (int k = 0; k < s->next->count; k++) FR_PUSH(b->arena, values, s->next->parts[k]);
        }
    }
    const fr_node *node = fr_loop_end(b, loop, p->go, p->go_next, values.count, values.at);
    for (int i = 0; i < p->count; i++) results[i] = result_of(p, i, node, first[i]);
}

/* The results of a loop whose body cannot be typed, as when it reads a list that is still empty.
 * The runs that would enter it fail. */
static fr_item *skip_loop(const plan *p, const fr_item *initial, const char *fault) {
    fr_builder *b = p->n->b;
    fr_dim enters = p->limit ? fr_dim_gei(p->limit, 1) : fr_int(b, 1);
    if (p->go) enters = fr_dim_and(enters, fr_onnx_size_of(p->n, p->go));
    fr_require(b, fr_dim_not(enters),
               fr_format(b->arena, "these inputs lead to its body, where: %s", fault),
               (fr_shape){0});
    fr_item *results = FR_NEW(b->arena, fr_item, p->count);
    for (int i = 0; i < p->count && !fr_failed(b); i++) {
        fr_dtype dtype = p->body->outputs.at[1 + i].declared.dtype;
        if (i < p->carried)
            results[i] = initial[i];
        else if (fr_expect(b, fr_dtype_bits(dtype) >= 8, fault))
            results[i] = fr_item_of(b, fr_full(b, dtype, FR_SHAPE(fr_int(b, 0)), 0));
    }
    return fr_failed(b) ? NULL : results;
}

/* Returns the last carried values, then the scanned ones; NULL if the build fails. */
static fr_item *build_loop(plan *p, const fr_item *initial) {
    fr_builder *b = p->n->b;
    p->count = p->body->outputs.count - (p->kind == LOOP);
    if (p->count < p->carried || p->count < p->n->n_out)
        fr_onnx_invalid(p->n, "its graph has too few outputs");

    if (fr_failed(b)) return NULL;
    p->slots = FR_NEW(b->arena, slot, p->count);
    for (int i = 0; p->kind == MAP && i < p->count; i++)
        p->slots[i] = (slot){.parameter = empty_list(b), .collects = true};
    for (int i = 0; i < p->carried; i++) {
        if (!initial[i]) {
            fr_onnx_invalid(p->n, "an initial value is missing");
        } else if (fr_items_match(initial[i], empty_list(b)) && only_appends(p->body, i)) {
            p->slots[i] = (slot){.parameter = initial[i], .collects = true};
        } else {
            set_initial(b, &p->slots[i], initial[i]);
        }
    }

    while (!fr_failed(b)) { /* this ends, since a guess can only be widened finitely often */
        int first_inner = fr_symbol_count(b->algebra);
        fr_loop loop = fr_loop_begin(b, p->limit);
        if (try_body(p, &loop, first_inner)) {
            fr_item *results = FR_NEW(b->arena, fr_item, p->count);
            end_loop(p, &loop, results);
            return fr_failed(b) ? NULL : results;
        }
        fr_close_block(b);
        const char *fault = p->kind == LOOP ? fr_onnx_recover(p->n->site->walk->importer) : NULL;
        if (fault) return skip_loop(p, initial, fault);
        for (int i = 0; i < p->count && !fr_failed(b); i++) {
            slot *s = &p->slots[i];
            if (!s->repack) continue;
            set_initial(b, s,
                        is_carried(p, i) ? fr_item_convert(b, s->initial, &s->form)
                                         : empty_stack(b, &s->form));
        }
    }
    return NULL;
}

static void loop(fr_onnx_node *n) {
    plan p = {n, fr_onnx_subgraph(n, "body"), LOOP, .carried = n->n_in > 2 ? n->n_in - 2 : 0};
    if (n->n_in > 0 && n->site->in[0]) p.limit = fr_onnx_size_of(n, n->in[0]);
    if (p.limit && fr_dim_is(p.limit, INT64_MAX)) p.limit = NULL;
    if (n->n_in > 1) p.go = condition_of(n, n->site->in[1]);
    if (fr_failed(n->b)) return;
    const fr_item *results = build_loop(&p, p.carried ? n->site->in + 2 : NULL);
    for (int i = 0; results && i < n->n_out; i++) n->site->out[i] = results[i];
}

/* ---- SequenceMap. */

/* A list is mapped an element at a time, so that each keeps its own sizes. */
static void map_list(const plan *p, int length) {
    fr_builder *b = p->n->b;
    fr_item *mapped = p->n->site->out;
    for (int k = 0; k < p->n->n_out; k++) mapped[k] = empty_list(b);
    for (int i = 0; i < length && !fr_failed(b); i++) {
        const fr_item *results = import_body(p, fr_int(b, i));
        for (int k = 0; results && k < p->n->n_out; k++)
            if (expect_tensor(b, results[k], "its graph must give tensors"))
                mapped[k] = fr_sequence_append(b, mapped[k], results[k]);
    }
}

static void sequence_map(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_item first = n->site->in[0];
    plan p = {n, fr_onnx_subgraph(n, "body"), MAP, .n_sources = n->n_in, .sources = n->site->in};
    if (!fr_expect(b, fr_item_is_sequence(first), "operand 0 is not a sequence") ||
        !fr_expect(b, p.body->outputs.count >= n->n_out, "its graph has too few outputs"))
        return;
    if (first->kind == FR_ITEM_LIST) {
        map_list(&p, first->count);
        return;
    }
    p.limit = fr_sequence_length(b, first);
    const fr_item *results = build_loop(&p, NULL);
    for (int i = 0; results && i < n->n_out; i++) n->site->out[i] = results[i];
}

/* ---- Scan. */

static int64_t entry(fr_onnx_node *n, const char *list, int index) {
    fr_onnx_integers values = fr_onnx_int_list(n, list);
    if (index < values.count) return values.at[index];
    if (values.count) fr_onnx_invalid(n, "attribute \"%s\" is too short", list);
    return 0;
}

/* The operands are the initial states, then the scanned inputs. Fills the node's `out`. */
static void scan_over(fr_onnx_node *n, int count, const fr_val *operands) {
    fr_builder *b = n->b;
    int64_t n_sources = fr_onnx_int(n, "num_scan_inputs", 0);
    plan p = {n, fr_onnx_subgraph(n, "body"), SCAN};
    if (!fr_expect(b, n_sources >= 1 && n_sources <= count, "num_scan_inputs is wrong")) return;
    fr_onnx_ignore(n, "scan_output_directions"); /* if there are no scanned outputs */
    fr_onnx_ignore(n, "scan_output_axes");
    p.n_sources = (int)n_sources;
    p.carried = count - p.n_sources;
    fr_item *sources = FR_NEW(b->arena, fr_item, p.n_sources);
    for (int i = 0; i < p.n_sources; i++) {
        fr_val x = operands[p.carried + i];
        x = fr_move_axis(b, x, fr_onnx_axis(n, entry(n, "scan_input_axes", i), fr_rank(x)), 0);
        bool reversed = entry(n, n->opset < 9 ? "directions" : "scan_input_directions", i);
        sources[i] = fr_item_of(b, reversed ? fr_flip(b, x, 0) : x);
        p.limit = fr_require_equal(b, i ? p.limit : fr_extent(x, 0), fr_extent(x, 0),
                                   "the lengths of the scanned inputs");
    }
    p.sources = sources;
    fr_item *initial = FR_NEW(b->arena, fr_item, p.carried);
    for (int i = 0; i < p.carried; i++) initial[i] = fr_item_of(b, operands[i]);
    const fr_item *results = build_loop(&p, initial);
    for (int i = 0; results && i < n->n_out; i++) {
        if (results[i]->kind == FR_ITEM_UNRANKED)
            fr_onnx_unsupported(n,
                                "a scanned value's rank depends on data, which is not supported");
        fr_val x = n->out[i] = results[i]->parts[0];
        if (i < p.carried) continue;
        if (entry(n, "scan_output_directions", i - p.carried)) x = fr_flip(b, x, 0);
        int axis = fr_onnx_axis(n, entry(n, "scan_output_axes", i - p.carried), fr_rank(x));
        n->out[i] = fr_move_axis(b, x, 0, axis);
    }
}

static void scan(fr_onnx_node *n) { scan_over(n, n->n_in, n->in); }

/* In opset 8, everything has a batch axis first. */
static void batched_scan(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int count = n->n_in - 1;
    if (!fr_expect(b, count >= 1, "it has no operands")) return;
    if (n->site->in[0]) fr_onnx_unsupported(n, "sequence_lens is not supported");
    fr_val *operands = n->in + 1;
    fr_dim batch = NULL;
    for (int i = 0; i < count; i++) {
        if (!fr_expect_rank_within(b, operands[i], "an operand", 1, FR_MAX_RANK)) return;
        fr_dim size = fr_extent(operands[i], 0);
        batch = fr_require_equal(b, batch ? batch : size, size, "the batch sizes");
    }
    fr_loop samples = fr_loop_begin(b, batch);
    for (int i = 0; i < count; i++) operands[i] = fr_pick(b, operands[i], 0, samples.attrs.index);
    scan_over(n, count, operands);
    if (fr_failed(b)) {
        fr_close_block(b);
        return;
    }
    const fr_node *node = fr_loop_end(b, &samples, NULL, NULL, n->n_out, n->out);
    for (int i = 0; i < n->n_out; i++) n->out[i] = fr_result(b, node, i);
}

/* clang-format off */
FR_ONNX_ROWS(loop, "",
    {"Loop", 1, loop, 0, FR_ONNX_MANY, .containers = true},
    {"Scan", 8, batched_scan, 0, FR_ONNX_MANY, "sequence_lens", .containers = true},
    {"Scan", 9, scan, 1, FR_ONNX_MANY, "a scanned value whose rank depends on data"},
    {"SequenceMap", 17, sequence_map, 1, FR_ONNX_MANY, .containers = true});
/* clang-format on */
