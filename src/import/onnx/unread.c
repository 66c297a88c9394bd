/* An attribute that its import function never read may change the result, so it is refused, unless
 * it is listed here. One that matters on only some paths is not listed: its function reads it on
 * all of them, or calls fr_onnx_ignore. */
#include <string.h>

#include "import/onnx/importer.h"

static const struct {
    const char *name, *op; /* `op` is NULL for any operator */
} without_effect[] = {
    /* Exporters' notes. */
    {"doc_string"},
    {"name"},
    /* Hints about memory, and about how to compute. */
    {"consumed_inputs"},
    {"inplace"},
    {"chunk_size", "LinearAttention"},
    /* Sums within an operator are always made in float32 or wider. */
    {"stash_type"},
    {"softmax_precision"},
    /* Permissions, which need not be used or need not be given. */
    {"broadcast"},
    {"sorted", "TopK"},
    /* Settings for training, which other attributes, operands or results turn on. */
    {"is_test"},
    {"momentum", "BatchNormalization"},
    {"ratio", "Dropout"},
    {"seed", "Dropout"},
    /* What the node's operands and results already show. */
    {"output_sequence"},
    {"mask_index_type", "EmbedLayerNormalization"},
    {"dtype", "Constant"},
    {"dtype", "SequenceEmpty"},
    {"type", "Optional"},
};

/* By a convention of ONNX and of TensorFlow, a tool's own notes start with an underscore. */
static bool has_no_effect(const char *op, const char *name) {
    for (int i = 0; i < FR_COUNT(without_effect); i++) {
        const char *only = without_effect[i].op;
        if (strcmp(name, without_effect[i].name) == 0 && (!only || strcmp(op, only) == 0))
            return true;
    }
    return name[0] == '_';
}

void fr_onnx_refuse_unread(fr_onnx_node *n) {
    const fr_onnx_node_proto *proto = n->site->proto;
    if (n->site->walk->importer->import->mode.ignores_unread) return;
    for (int i = 0; i < proto->attributes.count; i++) {
        const char *name = proto->attributes.at[i].name;
        if (!n->site->read[i] && !has_no_effect(proto->op, name) && fr_onnx_has(n, name))
            fr_onnx_unsupported(n, "attribute \"%.100s\" is not supported in opset %d", name,
                                n->opset);
    }
}
