/* The If operator.
 *
 * Both branches are tried, each in a block of its own, and then one of three things happens:
 *
 *   - Their results agree in rank: the blocks become a branch node.
 *   - One cannot be typed: the run fails if it is taken, and the other is imported in line.
 *   - Their results differ in rank. Exporters write this for "squeeze if the size is 1". The rest
 *     of the enclosing graph is then counted as part of each branch, which is called a fork, and
 *     the first two cases are tried again. Only if neither holds is the model specialised. */
#include "ops/control.h"

#include "import/onnx/importer.h"
#include "ops/compose.h"

/* The most nested forks, since each duplicates the code after it. */
enum { MAX_FORKS = 3 };

typedef struct arm {
    bool taken_if;
    const fr_onnx_graph *graph;
    fr_block *block;
    fr_item *results;  /* NULL if the branch cannot be typed */
    const char *fault; /* the reason for that */
} arm;

static fr_dim is_taken(fr_onnx_node *n, const arm *a) {
    fr_dim is_false = fr_dim_eqi(fr_onnx_size_of(n, n->in[0]), 0);
    return a->taken_if ? fr_dim_not(is_false) : is_false;
}

static void take(fr_onnx_node *n, const arm *a) {
    const fr_item *results = fr_onnx_inline(n, a->graph, 0, NULL);
    for (int i = 0; results && i < n->n_out; i++) n->site->out[i] = results[i];
}

static bool is_fault_of_path(const fr_onnx_importer *importer) {
    fr_status status = importer->b->status;
    return (status == FR_E_SHAPE || status == FR_E_FORMAT) && !importer->damaged;
}

static void try_arm(fr_onnx_node *n, arm *a, bool with_rest) {
    fr_builder *b = n->b;
    fr_onnx_importer *importer = n->site->walk->importer;
    if (fr_failed(b)) return;
    a->block = fr_open_block(b);
    importer->forks += with_rest;
    a->results = fr_onnx_inline(n, a->graph, 0, NULL);
    if (a->results && with_rest) a->results = fr_onnx_continue(n, a->results);
    importer->forks -= with_rest;
    fr_close_block(b);
    if (!is_fault_of_path(importer)) return;
    a->fault = fr_format(b->arena, "%s", b->err->message);
    fr_builder_recover(b);
}

/* If the branch `dead` could not be typed, requires that a run takes the other, imports the other
 * in line, and returns true. */
static bool rule_out(fr_onnx_node *n, const arm *dead, const arm *other) {
    if (fr_failed(n->b)) return true;
    if (dead->results) return false;
    const char *message = fr_format(n->b->arena, "these inputs lead to its %s branch, where: %s",
                                    dead->taken_if ? "then" : "else", dead->fault);
    fr_require(n->b, is_taken(n, other), message, (fr_shape){0});
    take(n, other);
    return true;
}

static void pack_in(fr_builder *b, arm *a, int index, const fr_sequence_form *form) {
    fr_enter_block(b, a->block);
    a->results[index] = fr_sequence_pack(b, a->results[index], form);
    fr_close_block(b);
}

/* Converts the branches' sequence results to a common form, and returns whether all their results
 * then match. */
static bool reconcile(fr_builder *b, arm *yes, arm *no, int count, int first_inner) {
    for (int i = 0; i < count; i++) {
        fr_sequence_form form;
        if (fr_items_match(yes->results[i], no->results[i])) continue;
        if (!fr_sequence_common_form(b, yes->results[i], no->results[i], first_inner, &form))
            return false;
        pack_in(b, yes, i, &form);
        pack_in(b, no, i, &form);
    }
    return true;
}

static void yield_all(fr_builder *b, const arm *a, int count) {
    fr_enter_block(b, a->block);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < a->results[i]->count; k++) fr_yield(b, a->results[i]->parts[k]);
    fr_close_block(b);
}

/* Whether both branches only return tensors of sizes. The If then needs no node: its result is a
 * symbolic selection. */
static bool only_choose_sizes(fr_builder *b, const fr_block *yes, const fr_block *no) {
    if (yes->nodes.count || no->nodes.count) return false;
    for (int i = 0; i < yes->results.count; i++) {
        fr_val x = yes->results.at[i], y = no->results.at[i];
        if (!fr_known_sizes(b, x) || !fr_known_sizes(b, y) || !fr_type_equal(&x->type, &y->type))
            return false;
    }
    return true;
}

static void merge(fr_onnx_node *n, const arm *yes, const arm *no, int count, fr_item *results) {
    fr_builder *b = n->b;
    fr_val condition = fr_onnx_scalar(n, n->in[0]);
    if (fr_failed(b)) return;
    yield_all(b, yes, count);
    yield_all(b, no, count);
    const fr_val *if_so = yes->block->results.at, *if_not = no->block->results.at;
    const fr_node *branch = only_choose_sizes(b, yes->block, no->block)
                                ? NULL
                                : fr_branch(b, condition, yes->block, no->block);
    for (int i = 0, next = 0; i < count; i++) {
        results[i] = fr_item_like(b, yes->results[i], NULL);
        for (int k = 0; k < results[i]->count; k++, next++)
            results[i]->parts[k] = branch ? fr_result(b, branch, next)
                                          : fr_select(b, condition, if_so[next], if_not[next]);
    }
}

/* Imports both branches, each followed by the rest of the graph if `with_rest`. Returns false if
 * their results cannot be made to agree. */
static bool try_both(fr_onnx_node *n, arm *yes, arm *no, bool with_rest) {
    fr_builder *b = n->b;
    fr_onnx_walk *walk = n->site->walk;
    int first_inner = fr_symbol_count(b->algebra);
    int count = with_rest ? walk->graph->outputs.count : n->n_out;
    try_arm(n, no, with_rest);
    if (rule_out(n, no, yes)) return true;
    try_arm(n, yes, with_rest);
    if (rule_out(n, yes, no)) return true;
    if (!reconcile(b, yes, no, count, first_inner)) return false;
    if (with_rest) walk->outputs = FR_NEW(b->arena, fr_item, count);
    merge(n, yes, no, count, with_rest ? walk->outputs : n->site->out);
    return true;
}

static void conditional(fr_onnx_node *n) {
    fr_builder *b = n->b;
    arm yes = {true, fr_onnx_subgraph(n, "then_branch")};
    arm no = {false, fr_onnx_subgraph(n, "else_branch")};
    if (!fr_expect_dtype(b, n->in[0], "the condition", FR_BOOL)) return;
    if (yes.graph->outputs.count != n->n_out || no.graph->outputs.count != n->n_out) {
        fr_onnx_invalid(n, "it and its branches differ in their number of results");
        return;
    }
    bool symbolic = n->in[0]->constant || fr_known_sizes(b, n->in[0]);
    fr_truth known = symbolic ? fr_dim_holds(is_taken(n, &yes)) : FR_UNKNOWN;
    if (known != FR_UNKNOWN) {
        take(n, known == FR_YES ? &yes : &no);
        return;
    }
    if (try_both(n, &yes, &no, false)) return;
    if (n->site->walk->importer->forks < MAX_FORKS && try_both(n, &yes, &no, true)) return;
    fr_onnx_ask_for(n, n->in[0], "the ranks of its results");
}

FR_ONNX_ROWS(control, "",
             {"If", 1, conditional, 1, 1, "an output of the model whose rank depends on data"});
