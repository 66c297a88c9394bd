/* The If operator.
 *
 * Both branches are tried, each in a block of its own, and then one of three things happens:
 *
 *   - Their results agree in rank: the blocks become a branch node.
 *   - One cannot be typed: the run fails if it is taken, and the other is imported in line.
 *   - Their results differ in rank. Exporters write this for "squeeze if the size is 1". The walk
 *     then forks on the condition (fork.h), so that later nodes see each rank. */
#include "import/onnx/fork.h"
#include "ops/compose.h"

typedef struct arm {
    bool taken_if;
    const fr_onnx_graph *graph;
    fr_onnx_path path; /* its results are NULL if the branch cannot be typed */
    const char *fault; /* the reason for that */
} arm;

static fr_dim is_taken(fr_onnx_node *n, const arm *a) {
    fr_dim is_false = fr_dim_eqi(fr_onnx_size_of(n, n->in[0]), 0);
    return a->taken_if ? fr_dim_not(is_false) : is_false;
}

static const char *name_of(const arm *a) {
    return a->taken_if ? "its then branch" : "its else branch";
}

static void take(fr_onnx_node *n, const arm *a) {
    const fr_item *results = fr_failed(n->b) ? NULL : fr_onnx_inline(n, a->graph, 0, NULL);
    for (int i = 0; results && i < n->n_out; i++) n->site->out[i] = results[i];
}

static void try_arm(fr_onnx_node *n, arm *a) {
    fr_builder *b = n->b;
    if (fr_failed(b)) return;
    a->path.block = fr_open_block(b);
    a->path.results = fr_onnx_inline(n, a->graph, 0, NULL);
    fr_close_block(b);
    a->fault = fr_onnx_recover(n->site->walk->importer);
}

/* If the branch `dead` could not be typed, requires that a run takes the other, imports the other
 * in line, and returns true. */
static bool rule_out(fr_onnx_node *n, const arm *dead, const arm *other) {
    if (fr_failed(n->b)) return true;
    if (dead->path.results) return false;
    const char *message =
        fr_format(n->b->arena, "these inputs lead to %s, where: %s", name_of(dead), dead->fault);
    fr_require(n->b, is_taken(n, other), message, (fr_shape){0});
    take(n, other);
    return true;
}

/* A result that is unranked already gains nothing from a fork. Nested Ifs would be imported twice
 * as often at each level. */
static bool is_worth_forking(const fr_item *x, const fr_item *y, int count) {
    bool differ = false;
    for (int i = 0; i < count; i++) {
        if (x[i]->kind == FR_ITEM_UNRANKED || y[i]->kind == FR_ITEM_UNRANKED) return false;
        bool sequences = fr_item_is_sequence(x[i]) && fr_item_is_sequence(y[i]);
        differ |= !sequences && !fr_items_match(x[i], y[i]);
    }
    return differ;
}

static void import_both(fr_onnx_node *n, arm *yes, arm *no) {
    int first_inner = fr_symbol_count(n->b->algebra);
    try_arm(n, no);
    if (rule_out(n, no, yes)) return;
    try_arm(n, yes);
    if (rule_out(n, yes, no)) return;
    if (is_worth_forking(yes->path.results, no->path.results, n->n_out)) {
        take(n, fr_onnx_decide(n, is_taken(n, yes), name_of(yes), name_of(no)) ? yes : no);
        return;
    }
    fr_onnx_join(n->b, fr_onnx_scalar(n, n->in[0]), (fr_onnx_path[]){yes->path, no->path}, n->n_out,
                 first_inner, n->site->out);
}

static void conditional(fr_onnx_node *n) {
    fr_builder *b = n->b;
    const fr_onnx_importer *importer = n->site->walk->importer;
    arm yes = {true, fr_onnx_subgraph(n, "then_branch")};
    arm no = {false, fr_onnx_subgraph(n, "else_branch")};
    if (!fr_expect_dtype(b, n->in[0], "the condition", FR_BOOL)) return;
    if (yes.graph->outputs.count != n->n_out || no.graph->outputs.count != n->n_out) {
        fr_onnx_invalid(n, "it and its branches differ in their number of results");
        return;
    }
    bool may_be_known = n->in[0]->constant || fr_known_sizes(b, n->in[0]) || importer->facts;
    fr_truth known = may_be_known ? fr_onnx_recall(importer, is_taken(n, &yes)) : FR_UNKNOWN;
    if (known == FR_UNKNOWN)
        import_both(n, &yes, &no);
    else
        take(n, known == FR_YES ? &yes : &no);
}

FR_ONNX_ROWS(control, "", {"If", 1, conditional, 1, 1});
