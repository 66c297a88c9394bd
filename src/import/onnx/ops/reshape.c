/* Reshape. In its target shape, 0 copies the operand's size, and -1 is inferred from the number of
 * elements.
 *
 * A size that is computed may turn out to be either, so it becomes a selection. But a selection
 * hides from the algebra how sizes are related, which would slow every layer of a network after it.
 * There, a size that is computed from shapes is taken literally, as a speculation. */
#include <string.h>

#include "import/onnx/importer.h"
#include "ir/speculate.h"
#include "oplib/slicing.h"

/* Work is counted in nodes. A network has two layers, or as much in other nodes. */
enum { LAYER_WORK = 32, NETWORK_WORK = 2 * LAYER_WORK };

static int work_of(const fr_onnx_node_proto *proto) {
    static const char *const layers[] = {"MatMul",    "Gemm", "Einsum", "Conv",
                                         "Attention", "LSTM", "GRU",    "RNN"};
    for (int i = 0; i < FR_COUNT(layers); i++)
        if (strstr(proto->op, layers[i])) return LAYER_WORK;
    return 1;
}

/* Whether a network's worth of work may depend on the node's result. */
static bool feeds_network(const fr_onnx_site *site) {
    const fr_onnx_importer *importer = site->walk->importer;
    const fr_onnx_graph *graph = site->walk->graph;
    fr_arena *scratch = fr_arena_child(importer->scratch);
    fr_map reached = {scratch};
    int64_t work = importer->model_nodes - graph->nodes.count; /* other graphs are not searched */
    const fr_onnx_node_proto *end = graph->nodes.at + graph->nodes.count;
    for (const fr_onnx_node_proto *proto = site->proto; proto < end && work < NETWORK_WORK;
         proto++) {
        fr_onnx_names names = fr_onnx_reads(scratch, proto);
        bool depends = proto == site->proto;
        FR_EACH (name, names) depends |= **name && fr_map_find(&reached, *name);
        if (!depends) continue;
        work += work_of(proto);
        FR_EACH (name, proto->outputs) fr_map_set(&reached, *name, proto);
    }
    fr_arena_release(scratch);
    return work >= NETWORK_WORK;
}

/* Whether a size that may be 0 or -1 keeps that value's special meaning. */
static bool keeps_meaning(const fr_onnx_node *n, fr_dim size) {
    bool from_data = fr_dim_uses_kind(size, FR_SYMBOL_LATE) && fr_dim_range(size).low < 0;
    return from_data || !fr_may_speculate(n->b, FR_TARGETS_LITERAL) || !feeds_network(n->site);
}

static fr_dim resolve_zero(fr_onnx_node *n, fr_dim size, fr_dim copied) {
    fr_dim is_zero = fr_dim_eqi(size, 0);
    if (fr_dim_is_const(is_zero)) return fr_dim_select(is_zero, copied, size);
    if (fr_dim_exact_div(fr_dim_refresh(copied), size)) return size; /* 0 would copy a 0 */
    if (keeps_meaning(n, size)) return fr_dim_select(is_zero, copied, size);
    fr_speculate(n->b, FR_TARGETS_LITERAL, fr_dim_or(fr_dim_not(is_zero), fr_dim_eqi(copied, 0)),
                 "a computed size of 0 would stand for the operand's {}", FR_SHAPE(copied));
    return size;
}

/* Whether the run must look if a size is -1. */
static bool may_be_open(fr_onnx_node *n, fr_dim size) {
    fr_dim is_open = fr_dim_eqi(size, -1);
    if (fr_dim_is_const(is_open)) return false;
    if (keeps_meaning(n, size)) return true;
    fr_speculate(n->b, FR_TARGETS_LITERAL, fr_dim_not(is_open), "a computed size is -1",
                 (fr_shape){0});
    return false;
}

/* Resolves a target in which only the run can tell which size, if any, is -1. */
static fr_shape resolve_late_minus_one(fr_builder *b, fr_shape target, fr_dim total) {
    fr_dim given = fr_int(b, 1);
    for (int axis = 0; axis < target.rank; axis++) {
        fr_dim is_open = fr_dim_eqi(target.at[axis], -1);
        given = fr_dim_mul(given, fr_dim_select(is_open, fr_int(b, 1), target.at[axis]));
    }
    fr_dim rest = fr_dim_div(total, fr_dim_maxi(given, 1));
    for (int axis = 0; axis < target.rank; axis++) {
        fr_dim is_open = fr_dim_eqi(target.at[axis], -1);
        target.at[axis] = fr_as_extent(b, fr_dim_select(is_open, rest, target.at[axis]));
    }
    return target;
}

static void reshape(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_onnx_sizes sizes = fr_onnx_moved_sizes(n, "shape", 1, 5);
    if (sizes.count > FR_MAX_RANK)
        fr_build_fail(b, FR_E_LIMIT, "a tensor has more than %d axes", FR_MAX_RANK);
    bool zero_copies = !fr_onnx_flag(n, "allowzero", false), late = false;
    fr_shape target = {0};
    int open = -1;
    for (int axis = 0; axis < sizes.count && !fr_failed(b); axis++) {
        fr_dim wanted = fr_dim_refresh(sizes.at[axis]);
        late |= may_be_open(n, wanted);
        if (fr_dim_is(wanted, -1) && fr_expect(b, open < 0, "the shape has -1 twice")) open = axis;
        if (zero_copies && axis < fr_rank(x)) wanted = resolve_zero(n, wanted, fr_extent(x, axis));
        target.at[target.rank++] = wanted;
    }
    if (late && open < 0) {
        target = resolve_late_minus_one(b, target, fr_elements(b, x));
    } else {
        for (int axis = 0; axis < target.rank; axis++)
            if (axis != open) target.at[axis] = fr_as_extent(b, target.at[axis]);
    }
    if (!fr_failed(b)) n->out[0] = fr_reshape_open(b, x, target, open);
}

/* clang-format off */
FR_ONNX_ROWS(reshape, "",
    {"Reshape", 1, reshape, 1, 1},
    {"Reshape", 5, reshape, 2, 2, .moves = true});
/* clang-format on */
