/* Merges products that read the same input, and whose results meet again, into one pass over their
 * weights. They are the two of a gated MLP, and an attention's projections where a rotation or a
 * cache keeps merge_projections from them. When generating a token, that saves waking the threads
 * and rounding the input more than once.
 *
 *   g = matmul x, wg                          all = matmul x, (concat wg, wu)
 *   u = matmul x, wu                =>        g = slice all
 *   y = mul (silu g), u                       u = slice all
 */
#include "ops/compose.h"
#include "ops/matmul.h"
#include "passes/rewrite.h"
#include "passes/stored_weights.h"

/* The most nodes that the search from a meeting point visits, and that it copies of a weight. */
enum { MAX_VISITS = 128, MAX_CONSTANT_NODES = 64 };

typedef FR_LIST(const fr_node *) family;

typedef struct finder {
    fr_arena *arena;
    family **families; /* by the id of a product's result */
    family found;
    int visits;
} finder;

static bool is_small_constant(fr_val v, int *nodes) {
    if (!v || !v->node) return true;
    bool small = ++*nodes <= MAX_CONSTANT_NODES;
    for (int i = 0; small && i < v->node->n_in; i++)
        small = is_small_constant(v->node->in[i], nodes);
    return small;
}

static bool is_projection(const fr_node *n) {
    return n->op == &fr_op_matmul && n->in[1]->constant && fr_rank(n->in[1]) == 2 &&
           fr_dtype_of(n->out[0]) == FR_F32 && is_small_constant(n->in[1], &(int){0});
}

static bool works_on_projections(const fr_op *op) {
    return op->flags & (FR_VIEW | FR_ELEMENTWISE) || op == &fr_op_concat || op == &fr_op_gelu ||
           op == &fr_op_layer_norm || op == &fr_op_update_cache;
}

static void find_projections(finder *f, fr_val v, const fr_block *block) {
    const fr_node *n = v ? v->node : NULL;
    if (!n || v->constant || n->block != block || fr_dtype_of(v) == FR_I64 ||
        ++f->visits > MAX_VISITS)
        return;
    FR_EACH (known, f->found)
        if (*known == n) return;
    if (is_projection(n) && !f->families[v->id]) FR_PUSH(f->arena, f->found, n);
    for (int i = 0; works_on_projections(n->op) && i < n->n_in; i++)
        find_projections(f, n->in[i], block);
}

static void adopt_siblings(finder *f, const fr_node *eldest) {
    family siblings = {0};
    FR_EACH (other, f->found)
        if ((*other)->in[0] == eldest->in[0] && !f->families[(*other)->out[0]->id] &&
            fr_can_share_storage((*other)->in[1], eldest->in[1]))
            FR_PUSH(f->arena, siblings, *other);
    if (siblings.count < 2) return;
    family *kept = fr_copy(f->arena, &siblings, sizeof siblings);
    FR_EACH (member, siblings) f->families[(*member)->out[0]->id] = kept;
}

static void find_families(finder *f, const fr_block *block) {
    FR_EACH (node, block->nodes) {
        const fr_node *n = *node;
        for (int k = 0; k < n->n_blocks; k++) find_families(f, n->blocks[k]);
        int operands = n->op == &fr_op_attention ? 3 : n->op == &fr_op_mul ? 2 : 0;
        f->found.count = 0;
        for (int i = 0; i < operands && !n->in[1]->constant; i++) {
            f->visits = 0;
            find_projections(f, n->in[i], block);
        }
        FR_EACH (eldest, f->found) adopt_siblings(f, *eldest);
    }
}

/* A later sibling's weights may be computed by later nodes, so those are built again here. */
static fr_val hoisted(fr_builder *b, fr_val v) {
    while (v && v->replacement) v = v->replacement;
    if (!v || !v->node || v->node->n_out != 1) return v;
    fr_val *in = FR_NEW(b->arena, fr_val, v->node->n_in);
    for (int i = 0; i < v->node->n_in; i++) in[i] = hoisted(b, v->node->in[i]);
    return FR_PACKING(b, fr_result(b, fr_rebuild(b, v->node, in), 0));
}

/* matmul(x, w) => slice(matmul(x, the weights of all its family)). The builder merges the copies
 * that each member makes of that product. */
static fr_val merge_siblings(fr_builder *b, const fr_node *n, const void *guide) {
    const family *siblings = ((family *const *)guide)[n->out[0]->id];
    if (!siblings) return NULL;
    fr_val *weights = FR_NEW(b->arena, fr_val, siblings->count);
    fr_dim columns = fr_int(b, 0), start = columns;
    for (int i = 0; i < siblings->count; i++) {
        if (siblings->at[i] == n) start = columns;
        weights[i] = hoisted(b, siblings->at[i]->in[1]);
        columns = fr_dim_add(columns, fr_extent(weights[i], 1));
    }
    fr_val all = fr_matmul(b, n->in[0], fr_concat(b, siblings->count, weights, 1));
    return fr_narrow(b, all, fr_rank(all) - 1, start, fr_extent(n->out[0], -1));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    finder f = {scratch, FR_NEW(scratch, family *, g->value_count)};
    find_families(&f, &g->body);
    fr_status status = fr_apply_guided_rule(
        g, FR_GUIDED_RULE(merge_siblings, (const void *)f.families, FR_MAY_ROUND), context, err);
    fr_arena_release(scratch);
    return status;
}

const fr_pass fr_pass_merge_siblings = {"merge_siblings", run};
