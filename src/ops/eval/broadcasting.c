#include "ops/eval/broadcasting.h"

#include <string.h>

#include "base/integer.h"
#include "ops/fold_sizes.h"

fr_status fr_evaluate_batches(const fr_evaluation *e, void (*compute)(fr_batch *batch)) {
    const fr_tensor *x = &e->in[0], *y = &e->in[e->node->n_in - 1];
    fr_walk x_walk = fr_walk_broadcast(&x->shape, &e->out->shape);
    fr_walk y_walk = fr_walk_broadcast(&y->shape, &e->out->shape);
    fr_batch batch = {0, fr_domain_of(x->dtype), x->dtype == FR_BOOL ? 1 : fr_dtype_bits(x->dtype)};
    for (int64_t done = 0, total = fr_tensor_elements(e->out); done < total; done += batch.count) {
        batch.count = fr_min_int(FR_BATCH, total - done);
        fr_read_numbers(x, &x_walk, batch.count, batch.x);
        if (y != x) fr_read_numbers(y, &y_walk, batch.count, batch.y);
        compute(&batch);
        fr_store_numbers(e->out, done, batch.count, batch.x);
    }
    return FR_OK;
}

bool fr_evaluate_floats(const fr_evaluation *e, fr_float_span *compute) {
    const fr_tensor *x = &e->in[0], *y = &e->in[e->node->n_in - 1];
    const int64_t total = fr_tensor_elements(e->out);
    if (x->dtype != FR_F32 || fr_tensor_elements(x) != total) return false;
    fr_walk walk = fr_walk_broadcast(&y->shape, &e->out->shape);
    for (int64_t done = 0; done < total;) {
        fr_span span = fr_walk_next(&walk, total - done);
        compute((float *)e->out->data + done, (const fr_loose_float *)x->data + done,
                (const fr_loose_float *)y->data + span.offset, span.stride == 0, span.count);
        done += span.count;
    }
    return true;
}

fr_val fr_fold_elementwise(fr_builder *b, const fr_node *n, fr_size_rule rule) {
    enum { MAX_OPERANDS = 3 };
    if (!fr_may_fold_sizes(n)) return NULL;
    fr_tensor out = fr_tensor_over(&n->out[0]->type, NULL, NULL);
    const fr_dim *operands[MAX_OPERANDS] = {0};
    fr_walk walks[MAX_OPERANDS];
    int n_in = n->n_in;
    for (int k = 0; k < n_in; k++) {
        operands[k] = fr_operand_sizes(b, n->in[k]);
        if (!operands[k]) return NULL;
        fr_tensor in = fr_tensor_over(&n->in[k]->type, NULL, NULL);
        walks[k] = fr_walk_broadcast(&in.shape, &out.shape);
    }
    fr_dim sizes[FR_MAX_SIZES] = {0};
    for (int64_t i = 0; i < fr_tensor_elements(&out); i++) {
        fr_dim in[MAX_OPERANDS] = {0};
        for (int k = 0; k < n_in; k++) in[k] = operands[k][fr_walk_next(&walks[k], 1).offset];
        sizes[i] = rule(b, n, in);
        if (!sizes[i]) {
            fr_algebra_take_overflow(b->algebra);
            return NULL;
        }
    }
    return fr_folded_sizes(b, n, sizes);
}

void fr_add_broadcast_result(fr_builder *b, fr_node *n, fr_dtype dtype) {
    fr_shape shape = n->in[0]->type.shape;
    for (int i = 1; i < n->n_in; i++) shape = fr_broadcast_shapes(b, &shape, &n->in[i]->type.shape);
    fr_add_result(b, n, (fr_type){dtype, shape});
}

fr_status fr_evaluate_same_bytes(const fr_evaluation *e) {
    size_t bytes = fr_tensor_bytes(e->out);
    if (bytes) memcpy(e->out->data, e->in[0].data, bytes);
    return FR_OK;
}
