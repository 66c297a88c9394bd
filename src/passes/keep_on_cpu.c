/* The passes fence and unfence, which run before and after those that recognise and merge layers.
 * No rule matches across a fence. Without one, a softmax that the user keeps on the CPU would be
 * merged into an attention that runs on the device.
 *
 *   s = matmul q, k                  s = matmul q, k
 *   p = softmax s  (on CPU)    =>    p = softmax (fence s)
 *   y = matmul p, v                  y = matmul (fence p), v
 */
#include "passes/keep_on_cpu.h"

#include "ops/transfer.h"
#include "passes/rewrite.h"

bool fr_is_kept_on_cpu(const fr_pass_context *context, const fr_node *n) {
    for (int i = 0; i < context->on_cpu_count; i++)
        if (fr_origin_matches(n->origin, context->on_cpu[i])) return true;
    return false;
}

static bool has_node_named(const fr_block *block, const char *name) {
    FR_EACH (n, block->nodes) {
        if (fr_origin_matches((*n)->origin, name)) return true;
        for (int k = 0; k < (*n)->n_blocks; k++)
            if (has_node_named((*n)->blocks[k], name)) return true;
    }
    return false;
}

/* Puts a fence on each edge between a node that is kept on the CPU and one that is not. */
static void fence_operands(fr_builder *b, const fr_node *n, fr_val *out, const void *context) {
    bool kept = fr_is_kept_on_cpu(context, n);
    for (int i = 0; i < n->n_in; i++) {
        fr_val v = n->in[i];
        if (v && v->node && !v->constant && fr_is_kept_on_cpu(context, v->node) != kept)
            n->in[i] = FR_APPLY(b, &fr_op_fence, NULL, v);
    }
}

static fr_status fence(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    for (int i = 0; i < context->on_cpu_count; i++)
        if (!has_node_named(&g->body, context->on_cpu[i]))
            return fr_fail(err, FR_E_ARGUMENT,
                           "cannot keep \"%s\" on the CPU: no node that computes a tensor has that "
                           "name or operator",
                           context->on_cpu[i]);
    return context->on_cpu_count ? fr_rewrite(g, fence_operands, context, err) : FR_OK;
}

static void remove_fence(fr_builder *b, const fr_node *n, fr_val *out, const void *unused) {
    if (n->op == &fr_op_fence) out[0] = n->in[0];
}

static fr_status unfence(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    return fr_rewrite_fully(g, remove_fence, NULL, context, err);
}

const fr_pass fr_pass_fence = {"fence", fence, .needs_device = true};
const fr_pass fr_pass_unfence = {"unfence", unfence, .needs_device = true};
