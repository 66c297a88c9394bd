/* Attention, and the fused layers that nn.Transformer's modules call when gradients are off. */
#include "ops/attention.h"

#include <math.h>

#include "import/torch/node.h"
#include "oplib/einsum.h"
#include "oplib/linear_algebra.h"
#include "oplib/normalization.h"
#include "ops/activation.h"

/* Broadcasts the leading axes of x to `leading` and merges them, giving [batch, heads, rows,
 * columns]. */
static fr_val with_one_batch_axis(fr_builder *b, fr_val x, const fr_shape *leading) {
    x = fr_with_rank(b, x, leading->rank + 3);
    fr_shape shape = *leading;
    while (shape.rank < leading->rank + 3) {
        shape.at[shape.rank] = fr_extent(x, shape.rank);
        shape.rank++;
    }
    return fr_merge_axes(b, fr_broadcast(b, x, shape), 0, leading->rank);
}

static fr_val attention_bias(fr_torch_node *n, const fr_shape *leading) {
    fr_builder *b = n->b;
    fr_val mask = fr_torch_optional(n, "attn_mask");
    if (!mask) return NULL;
    mask = fr_dtype_of(mask) == FR_BOOL ? fr_mask_to_bias(b, mask, n->dtype, -INFINITY)
                                        : fr_cast(b, mask, n->dtype);
    return leading->rank > 1 ? with_one_batch_axis(b, mask, leading) : fr_with_rank(b, mask, 4);
}

/* Broadcasts the heads of the query to those of the key, and of key and value to each other. */
static void match_heads(fr_builder *b, fr_val qkv[3]) {
    for (int i = 0; i < 3; i++) {
        int at = (i + 1) % 3; /* the key, the value, then the query */
        fr_shape shape = qkv[at]->type.shape;
        if (fr_failed(b) || !fr_dim_is(shape.at[1], 1)) continue;
        shape.at[1] = fr_extent(qkv[at == 1 ? 2 : 1], 1);
        qkv[at] = fr_broadcast(b, qkv[at], shape);
    }
}

static fr_val attention(fr_torch_node *n) {
    fr_builder *b = n->b;
    if (fr_torch_float(n, "dropout_p", 0) != 0) return fr_torch_refuse_training(n, "dropout is on");
    fr_shape shape = {0};
    for (int i = 0; i < 3; i++) {
        fr_shape own = n->in[i]->type.shape;
        own.rank = own.rank > 3 ? own.rank - 3 : 0;
        shape = fr_broadcast_shapes(b, &shape, &own);
    }
    fr_val qkv[3], bias = attention_bias(n, &shape);
    for (int i = 0; i < 3; i++) qkv[i] = with_one_batch_axis(b, n->in[i], &shape);
    match_heads(b, qkv);

    fr_dim width = fr_dim_refresh(fr_extent(qkv[0], 3));
    fr_attention_attrs attrs = {fr_torch_float(n, "scale", 1), .zero_empty_rows = bias != NULL};
    if (fr_torch_flag(n, "is_causal", false)) attrs.causal = fr_int(b, 0);
    if (!fr_torch_find(n, "scale") && fr_dim_is_const(width))
        attrs.scale = 1 / sqrt((double)fr_dim_value(width));
    else if (!fr_torch_find(n, "scale"))
        qkv[0] = fr_div(b, qkv[0], fr_unary(b, &fr_op_sqrt, fr_size_as(b, width, n->dtype)));
    fr_val y = fr_attention(b, qkv[0], qkv[1], qkv[2], bias, attrs);
    for (int axis = fr_torch_result_rank(n) > 2 ? 1 : 2; axis < 4; axis++)
        shape.at[shape.rank++] = fr_extent(y, axis);
    return fr_reshape(b, y, shape);
}

/* ---- The fused layers. Tensors are [batch, tokens, width]. */

static fr_val dense(fr_builder *b, fr_val x, fr_val weights, fr_val bias) {
    return fr_add(b, fr_matmul_numpy(b, x, fr_transpose_matrices(b, weights)), bias);
}

static fr_val dense_named(fr_torch_node *n, fr_val x, const char *weights, const char *bias) {
    return dense(n->b, x, fr_torch_tensor(n, weights), fr_torch_tensor(n, bias));
}

/* The mask of a fused layer as a bias, or NULL. In these layers, a non-zero entry means that the
 * key is masked. */
static fr_val fused_bias(fr_torch_node *n) {
    enum { KEY_PADDING = 1 };
    fr_builder *b = n->b;
    fr_val mask = fr_torch_optional(n, "mask");
    bool of_keys = fr_torch_int(n, "mask_type", 0) == KEY_PADDING;
    if (!mask) return NULL;
    if (of_keys && fr_rank(mask) == 2) mask = fr_unsqueeze(b, mask, fr_axis_range(1, 3));
    fr_val keep = fr_not(b, fr_cast(b, fr_with_rank(b, mask, 4), FR_BOOL));
    return fr_mask_to_bias(b, keep, n->dtype, -INFINITY);
}

/* Projects the inputs and applies attention. Unless `weights` is NULL, it gets each head's
 * attention weights. */
static fr_val project_and_attend(fr_torch_node *n, const fr_val in[3], int64_t heads,
                                 fr_val *weights) {
    fr_builder *b = n->b;
    fr_val w = fr_torch_tensor(n, "qkv_weight"), offsets = fr_torch_tensor(n, "qkv_bias"), qkv[3];
    fr_dim width = fr_int(b, fr_torch_int(n, "embed_dim", 1)), all = fr_dim_muli(width, 3);
    if (!fr_expect_shape(b, w, "qkv_weight", FR_SHAPE(all, width)) ||
        !fr_expect_shape(b, offsets, "qkv_bias", FR_SHAPE(all)))
        return b->placeholder;
    for (int i = 0; i < 3; i++) {
        fr_dim start = fr_dim_muli(width, i);
        fr_val y = dense(b, in[i], fr_narrow(b, w, 0, start, width),
                         fr_narrow(b, offsets, 0, start, width));
        qkv[i] = fr_split_heads(b, y, heads);
    }
    fr_attention_attrs attrs = {sqrt((double)heads / (double)fr_dim_value(width))};
    fr_val bias = fused_bias(n);
    if (weights) {
        fr_val scores = fr_attention_scores(b, qkv[0], qkv[1], attrs.scale);
        *weights = fr_attention_weights(b, fr_scale_shift(b, scores, NULL, bias), false);
    }
    fr_val y = fr_merge_heads(b, fr_attention(b, qkv[0], qkv[1], qkv[2], bias, attrs));
    return dense_named(n, y, "proj_weight", "proj_bias");
}

static fr_val multi_head_attention(fr_torch_node *n) {
    fr_val *weights = fr_torch_flag(n, "need_weights", true) ? &n->out[1] : NULL;
    fr_val y = project_and_attend(n, n->in, fr_torch_int(n, "num_head", 1), weights);
    if (fr_torch_flag(n, "average_attn_weights", true) && n->out[1])
        n->out[1] = fr_squeeze(n->b, fr_mean(n->b, n->out[1], FR_AXIS(1)), FR_AXIS(1));
    return y;
}

static fr_val norm_named(fr_torch_node *n, fr_val x, const char *scale, const char *shift) {
    return fr_trailing_norm(n->b, x, 2,
                            (fr_affine){fr_torch_tensor(n, scale), fr_torch_tensor(n, shift)},
                            (fr_layer_norm_attrs){fr_torch_float(n, "eps", 1e-5)});
}

static fr_val encoder_layer(fr_torch_node *n) {
    fr_builder *b = n->b;
    bool norm_first = fr_torch_flag(n, "norm_first", false);
    fr_val x = n->in[0], y = norm_first ? norm_named(n, x, "norm_weight_1", "norm_bias_1") : x;
    y = project_and_attend(n, (fr_val[]){y, y, y}, fr_torch_int(n, "num_heads", 1), NULL);
    x = fr_add(b, y, x);
    if (!norm_first) x = norm_named(n, x, "norm_weight_1", "norm_bias_1");

    y = norm_first ? norm_named(n, x, "norm_weight_2", "norm_bias_2") : x;
    y = dense_named(n, y, "ffn_weight_1", "ffn_bias_1");
    y = fr_torch_flag(n, "use_gelu", false) ? fr_gelu(b, y, false)
                                            : fr_activate(b, y, (fr_activation){FR_RELU});
    x = fr_add(b, dense_named(n, y, "ffn_weight_2", "ffn_bias_2"), x);
    return norm_first ? x : norm_named(n, x, "norm_weight_2", "norm_bias_2");
}

/* clang-format off */
FR_TORCH_ROWS(attention, "Attention",
    {"_native_multi_head_attention", multi_head_attention, 3},
    {"_transformer_encoder_layer_fwd", encoder_layer, 1},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention, 3, 2,
     .ignored = "enable_gqa"});
/* clang-format on */
