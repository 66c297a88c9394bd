/* The elementwise primitives that choose or convert: select, cast, bitcast and wrap_index. */
#include <string.h>

#include "ops/elementwise.h"
#include "ops/eval/broadcasting.h"
#include "ops/expect.h"
#include "ops/fold_sizes.h"

/* ---- select */

static void select_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 3)) return;
    if (fr_dtype_of(n->in[0]) != FR_BOOL)
        fr_build_fail(b, FR_E_SHAPE, "a condition must be bool, not %s",
                      fr_dtype_name(fr_dtype_of(n->in[0])));
    fr_dtype dtype = fr_dtype_of(n->in[1]);
    if (fr_expect_same_dtype(b, n, n->in[1], n->in[2]) &&
        fr_expect_dtype_in(b, n, dtype, FR_MOVABLE))
        fr_add_broadcast_result(b, n, dtype);
}

static fr_dim select_rule(fr_builder *b, const fr_node *n, const fr_dim *in) {
    return fr_dim_select(in[0], in[1], in[2]);
}

static fr_val select_fold(fr_builder *b, const fr_node *n) {
    double truth;
    if (fr_is_scalar_literal(n->in[0], &truth)) {
        fr_val chosen = n->in[truth != 0 ? 1 : 2];
        if (fr_type_equal(&chosen->type, &n->out[0]->type)) return chosen;
    }
    return fr_fold_elementwise(b, n, select_rule);
}

static fr_status select_evaluate(const fr_evaluation *e) {
    fr_walk walks[3];
    for (int k = 0; k < 3; k++) walks[k] = fr_walk_broadcast(&e->in[k].shape, &e->out->shape);
    int64_t width = fr_width_of(e->out->dtype), count = fr_tensor_elements(e->out);
    for (int64_t i = 0; i < count; i++) {
        int64_t at[3];
        for (int k = 0; k < 3; k++) at[k] = fr_walk_next(&walks[k], 1).offset;
        int chosen = ((const uint8_t *)e->in[0].data)[at[0]] ? 1 : 2;
        memcpy((char *)e->out->data + i * width,
               (const char *)e->in[chosen].data + at[chosen] * width, (size_t)width);
    }
    return FR_OK;
}

const fr_op fr_op_select = {
    .name = "select",
    .flags = FR_ELEMENTWISE,
    .infer = select_infer,
    .fold = select_fold,
    .evaluate = select_evaluate,
};

fr_val fr_select(fr_builder *b, fr_val condition, fr_val yes, fr_val no) {
    return FR_APPLY(b, &fr_op_select, NULL, condition, yes, no);
}

/* ---- cast */

static void cast_infer(fr_builder *b, fr_node *n) {
    const fr_cast_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 1)) return;
    fr_dtype from = fr_dtype_of(n->in[0]);
    if (from == a->to || (fr_expect_dtype_in(b, n, from, FR_COMPUTABLE) &&
                          fr_expect_dtype_in(b, n, a->to, FR_COMPUTABLE)))
        fr_add_broadcast_result(b, n, a->to);
}

static fr_dim cast_rule(fr_builder *b, const fr_node *n, const fr_dim *in) {
    return fr_dtype_of(n->out[0]) == FR_BOOL ? fr_dim_not(fr_dim_eqi(in[0], 0)) : in[0];
}

static fr_val same_dtype_fold(fr_builder *b, const fr_node *n) {
    return fr_dtype_of(n->in[0]) == fr_dtype_of(n->out[0]) ? n->in[0] : NULL;
}

static fr_val cast_fold(fr_builder *b, const fr_node *n) {
    fr_val same = same_dtype_fold(b, n);
    return same ? same : fr_fold_elementwise(b, n, cast_rule);
}

static void keep_numbers(fr_batch *v) {}

static void integers_to_floats(fr_batch *v) {
    for (int64_t k = 0; k < v->count; k++)
        v->x[k].f = v->domain == FR_SIGNED ? (double)v->x[k].i : (double)v->x[k].u;
}

static fr_status cast_evaluate(const fr_evaluation *e) {
    fr_dtype from = e->in[0].dtype, to = e->out->dtype;
    if (fr_is_float(from) == fr_is_float(to)) return fr_evaluate_batches(e, keep_numbers);
    if (fr_is_float(to) && from != FR_I64) return fr_evaluate_batches(e, integers_to_floats);
    for (int64_t i = 0, count = fr_tensor_elements(e->out); i < count; i++) {
        if (from == FR_I64) /* going through a double would round twice */
            fr_set_int(to, e->out->data, i, fr_get_int(from, e->in[0].data, i));
        else
            fr_set_float(to, e->out->data, i, fr_get_float(from, e->in[0].data, i));
    }
    return FR_OK;
}

const fr_op fr_op_cast = {
    .name = "cast",
    .flags = FR_ELEMENTWISE,
    FR_ATTRS(fr_cast_attrs, FR_FIELD(fr_cast_attrs, to, DTYPE)),
    .infer = cast_infer,
    .fold = cast_fold,
    .evaluate = cast_evaluate,
};

fr_val fr_cast(fr_builder *b, fr_val x, fr_dtype to) {
    return FR_APPLY(b, &fr_op_cast, &(fr_cast_attrs){to}, x);
}

const fr_op fr_op_round_to_half = {
    .name = "round_to_half",
    .flags = FR_ELEMENTWISE | FR_ROUNDS,
    FR_ATTRS(fr_cast_attrs, FR_FIELD(fr_cast_attrs, to, DTYPE)),
    .infer = cast_infer,
    .evaluate = cast_evaluate,
};

fr_val fr_rounding_cast(fr_builder *b, fr_val x, fr_dtype to) {
    if (!b->graph->carries_halves || !fr_is_half(to)) return fr_cast(b, x, to);
    return FR_APPLY(b, &fr_op_round_to_half, &(fr_cast_attrs){to}, x);
}

/* ---- bitcast */

static void bitcast_infer(fr_builder *b, fr_node *n) {
    const fr_cast_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 1)) return;
    fr_dtype from = fr_dtype_of(n->in[0]);
    if (!fr_expect_dtype_in(b, n, from, FR_MOVABLE) ||
        !fr_expect_dtype_in(b, n, a->to, FR_NUMBERS | FR_BYTE_FLOATS))
        return;
    if (fr_dtype_bits(from) != fr_dtype_bits(a->to))
        fr_build_fail(b, FR_E_SHAPE, "%s and %s differ in width", fr_dtype_name(from),
                      fr_dtype_name(a->to));
    else
        fr_add_broadcast_result(b, n, a->to);
}

const fr_op fr_op_bitcast = {
    .name = "bitcast",
    .flags = FR_ELEMENTWISE,
    FR_ATTRS(fr_cast_attrs, FR_FIELD(fr_cast_attrs, to, DTYPE)),
    .infer = bitcast_infer,
    .fold = same_dtype_fold,
    .evaluate = fr_evaluate_same_bytes,
};

fr_val fr_bitcast(fr_builder *b, fr_val x, fr_dtype to) {
    return FR_APPLY(b, &fr_op_bitcast, &(fr_cast_attrs){to}, x);
}

/* ---- wrap_index */

static void wrap_index_infer(fr_builder *b, fr_node *n) {
    const fr_wrap_index_attrs *a = n->attrs;
    if (fr_expect_operands(b, n, 1) && fr_expect_index_dtype(b, n->in[0]) &&
        fr_expect_size(b, a->size, "a size"))
        fr_add_broadcast_result(b, n, FR_I64);
}

static fr_val wrap_index_fold(fr_builder *b, const fr_node *n) {
    const fr_wrap_index_attrs *a = n->attrs;
    const fr_dim *indices = fr_known_sizes(b, n->in[0]);
    if (!indices || (n->in[0]->kind == FR_LITERAL && fr_dim_is_const(a->size))) return NULL;
    fr_dim wrapped[FR_MAX_SIZES] = {0};
    for (int64_t i = 0; i < fr_static_elements(&n->out[0]->type.shape); i++)
        wrapped[i] = fr_wrap_size(b, indices[i], a->size);
    return fr_folded_sizes(b, n, wrapped);
}

static bool wrap_index_fails(fr_builder *b, const fr_node *n) {
    return fr_any_out_of_range(b, n->in[0], ((const fr_wrap_index_attrs *)n->attrs)->size);
}

static fr_status wrap_index_evaluate(const fr_evaluation *e) {
    const fr_wrap_index_attrs *a = e->node->attrs;
    int64_t size = fr_dim_evaluate(a->size, e->symbols);
    for (int64_t i = 0, count = fr_tensor_elements(e->out); i < count; i++) {
        fr_number index = fr_load_number(&e->in[0], i);
        FR_TRY(fr_resolve_index(&index.i, size, e->err));
        fr_store_numbers(e->out, i, 1, &index);
    }
    return FR_OK;
}

const fr_op fr_op_wrap_index = {
    .name = "wrap_index",
    .flags = FR_ELEMENTWISE,
    FR_ATTRS(fr_wrap_index_attrs, FR_FIELD(fr_wrap_index_attrs, size, DIM)),
    .infer = wrap_index_infer,
    .fold = wrap_index_fold,
    .fails = wrap_index_fails,
    .evaluate = wrap_index_evaluate,
};

fr_val fr_wrap_index(fr_builder *b, fr_val index, fr_dim size) {
    return FR_APPLY(b, &fr_op_wrap_index, &(fr_wrap_index_attrs){size}, index);
}
