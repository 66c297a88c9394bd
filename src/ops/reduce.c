#include "ops/reduce.h"

#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "ops/eval/number.h"
#include "ops/expect.h"
#include "ops/fold_sizes.h"

const char *const fr_reduction_names[] = {"sum",    "product", "max",  "min",
                                          "argmax", "argmin",  "last", NULL};

fr_val fr_reduction_identity(fr_builder *b, fr_reduction kind, fr_dtype dtype) {
    if (kind > FR_MIN || fr_dtype_bits(dtype) == 0 || fr_is_storage(dtype))
        return fr_build_fail(b, FR_E_SHAPE, "this reduction has no identity in this type");
    fr_number identity = fr_identity_number(kind, dtype);
    return fr_is_float(dtype) ? fr_scalar(b, dtype, identity.f)
                              : fr_scalar_int(b, dtype, identity.i);
}

/* A key that sorts as the numbers do, with NaN above them all. */
static uint64_t sort_key(fr_domain domain, fr_number x) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (domain == FR_UNSIGNED) return x.u;
    if (domain == FR_SIGNED) return x.u ^ sign;
    if (isnan(x.f)) return UINT64_MAX;
    return x.f < 0 ? ~x.u : x.u | sign;
}

/* ---- reduce */

static bool finds_position(fr_reduction kind) { return kind == FR_ARGMAX || kind == FR_ARGMIN; }

static void reduce_infer(fr_builder *b, fr_node *n) {
    const fr_reduce_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 1)) return;
    fr_type type = n->in[0]->type;
    if (a->kind > FR_ARGMIN) fr_build_fail(b, FR_E_SHAPE, "reduce lacks this kind of reduction");
    if (finds_position(a->kind) && __builtin_popcount(a->axes) != 1)
        fr_build_fail(b, FR_E_SHAPE, "%s takes one axis", fr_reduction_names[a->kind]);
    if (!fr_expect_dtype_in(b, n, type.dtype, a->kind <= FR_PRODUCT ? FR_NUMBERS : FR_COMPUTABLE) ||
        !fr_expect_axes(b, a->axes, type.shape.rank))
        return;
    for (int k = 0; k < type.shape.rank; k++) {
        if (!(a->axes & FR_AXIS(k))) continue;
        if (finds_position(a->kind)) {
            fr_require(b, fr_dim_gei(type.shape.at[k], 1),
                       "an empty axis has no largest or smallest element", (fr_shape){0});
            type.dtype = FR_I64;
        }
        type.shape.at[k] = fr_int(b, 1);
    }
    fr_add_result(b, n, type);
}

static fr_val reduce_fold(fr_builder *b, const fr_node *n) {
    const fr_reduce_attrs *a = n->attrs;
    if (finds_position(a->kind)) return NULL;
    if (fr_type_equal(&n->in[0]->type, &n->out[0]->type)) return n->in[0];
    const fr_dim *x = fr_may_fold_sizes(n) ? fr_operand_sizes(b, n->in[0]) : NULL;
    if (!x) return NULL;
    fr_tensor in = fr_tensor_over(&n->in[0]->type, NULL, NULL);
    fr_tensor out = fr_tensor_over(&n->out[0]->type, NULL, NULL);
    fr_walk targets = fr_walk_broadcast(&out.shape, &in.shape);
    fr_dim sizes[FR_MAX_SIZES] = {0};
    for (int64_t i = 0; i < fr_tensor_elements(&in); i++) {
        fr_dim *size = &sizes[fr_walk_next(&targets, 1).offset];
        *size = *size ? fr_combine_sizes(a->kind, *size, x[i]) : x[i];
    }
    return fr_folded_sizes(b, n, sizes);
}

static fr_number combine_next(const fr_tensor *x, fr_walk *walk, int64_t count, fr_reduction kind) {
    fr_domain domain = fr_domain_of(x->dtype);
    fr_number total = fr_identity_number(kind, x->dtype), batch[FR_BATCH];
    for (int64_t done = 0; done < count; done += FR_BATCH) {
        int64_t size = fr_min_int(FR_BATCH, count - done);
        fr_read_numbers(x, walk, size, batch);
        total = fr_combine_all(kind, domain, total, size, batch);
    }
    return total;
}

static fr_number best_of_next(const fr_tensor *x, fr_walk *walk, int64_t count, fr_reduction kind) {
    fr_domain domain = fr_domain_of(x->dtype);
    fr_number position = {.i = 0};
    uint64_t best = 0;
    for (int64_t i = 0; i < count; i++) {
        fr_number element = fr_load_number(x, fr_walk_next(walk, 1).offset);
        uint64_t key = sort_key(domain, element);
        if (kind == FR_ARGMIN && !(domain == FR_REAL && isnan(element.f))) key = ~key;
        if (key <= best) continue;
        best = key;
        position.i = i;
    }
    return position;
}

static fr_status reduce_evaluate(const fr_evaluation *e) {
    const fr_reduce_attrs *a = e->node->attrs;
    const fr_tensor *x = &e->in[0];
    fr_walk walk = fr_walk_axes_last(&x->shape, a->axes);
    int64_t results = fr_tensor_elements(e->out);
    int64_t count = results ? fr_tensor_elements(x) / results : 0;
    for (int64_t i = 0; i < results; i++) {
        fr_number result = finds_position(a->kind) ? best_of_next(x, &walk, count, a->kind)
                                                   : combine_next(x, &walk, count, a->kind);
        fr_store_numbers(e->out, i, 1, &result);
    }
    return FR_OK;
}

const fr_op fr_op_reduce = {
    .name = "reduce",
    FR_ATTRS(fr_reduce_attrs, FR_ENUM_FIELD(fr_reduce_attrs, kind, fr_reduction_names),
             FR_FIELD(fr_reduce_attrs, axes, AXES)),
    .infer = reduce_infer,
    .fold = reduce_fold,
    .evaluate = reduce_evaluate,
};

fr_val fr_reduce(fr_builder *b, fr_reduction kind, fr_val x, fr_axes axes) {
    fr_reduce_attrs attrs = {kind, axes};
    return FR_APPLY(b, &fr_op_reduce, &attrs, x);
}

/* ---- scan */

static void scan_infer(fr_builder *b, fr_node *n) {
    const fr_scan_attrs *a = n->attrs;
    if (a->kind > FR_PRODUCT) fr_build_fail(b, FR_E_SHAPE, "scan gives only sums and products");
    if (fr_expect_operands(b, n, 1) &&
        fr_expect_dtype_in(b, n, fr_dtype_of(n->in[0]), FR_NUMBERS) &&
        fr_expect_axis(b, a->axis, fr_rank(n->in[0])))
        fr_add_result(b, n, n->in[0]->type);
}

static fr_status scan_evaluate(const fr_evaluation *e) {
    const fr_scan_attrs *a = e->node->attrs;
    const fr_tensor *x = &e->in[0];
    fr_domain domain = fr_domain_of(x->dtype);
    fr_walk walk = fr_walk_axes_last(&x->shape, FR_AXIS(a->axis));
    fr_number total = {0};
    for (int64_t i = 0, count = fr_tensor_elements(x); i < count; i++) {
        int64_t offset = fr_walk_next(&walk, 1).offset;
        fr_number element = fr_load_number(x, offset);
        total = i % x->shape.at[a->axis] ? fr_combine(a->kind, domain, total, element) : element;
        fr_store_numbers(e->out, offset, 1, &total);
    }
    return FR_OK;
}

const fr_op fr_op_scan = {
    .name = "scan",
    FR_ATTRS(fr_scan_attrs, FR_ENUM_FIELD(fr_scan_attrs, kind, fr_reduction_names),
             FR_FIELD(fr_scan_attrs, axis, INT)),
    .infer = scan_infer,
    .evaluate = scan_evaluate,
};

fr_val fr_scan(fr_builder *b, fr_reduction kind, fr_val x, int axis) {
    fr_scan_attrs attrs = {kind, axis};
    return FR_APPLY(b, &fr_op_scan, &attrs, x);
}

/* ---- top_k */

static void top_k_infer(fr_builder *b, fr_node *n) {
    const fr_top_k_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 1)) return;
    fr_shape shape = n->in[0]->type.shape;
    if (!fr_expect_dtype_in(b, n, fr_dtype_of(n->in[0]), FR_COMPUTABLE) ||
        !fr_expect_axis(b, 0, shape.rank) || !fr_expect_size(b, a->k, "k"))
        return;
    fr_dim *size = &shape.at[shape.rank - 1];
    fr_require(b, fr_dim_le(a->k, *size), "cannot take the top {} of {} elements",
               FR_SHAPE(a->k, *size));
    *size = a->k;
    fr_add_result(b, n, (fr_type){FR_I64, shape});
}

typedef struct ranked {
    uint64_t key;
    int64_t position;
} ranked;

static int compare_ranked(const void *first, const void *second) {
    const ranked *x = first, *y = second;
    if (x->key != y->key) return x->key < y->key ? -1 : 1;
    return (x->position > y->position) - (x->position < y->position);
}

static fr_status top_k_evaluate(const fr_evaluation *e) {
    const fr_top_k_attrs *a = e->node->attrs;
    const fr_tensor *x = &e->in[0];
    int last = x->shape.count - 1;
    int64_t size = x->shape.at[last], k = e->out->shape.at[last];
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    ranked *order = FR_NEW(e->scratch, ranked, size);
    for (int64_t row = 0; row < fr_ints_product(&x->shape, 0, last); row++) {
        for (int64_t i = 0; i < size; i++) {
            uint64_t key = sort_key(fr_domain_of(x->dtype), fr_load_number(x, row * size + i));
            order[i] = (ranked){a->largest ? ~key : key, i};
        }
        qsort(order, (size_t)size, sizeof *order, compare_ranked);
        for (int64_t i = 0; i < k; i++)
            fr_set_int(FR_I64, e->out->data, row * k + i, order[i].position);
    }
    return FR_OK;
}

const fr_op fr_op_top_k = {
    .name = "top_k",
    FR_ATTRS(fr_top_k_attrs, FR_FIELD(fr_top_k_attrs, k, DIM),
             FR_FIELD(fr_top_k_attrs, largest, BOOL)),
    .infer = top_k_infer,
    .evaluate = top_k_evaluate,
};

fr_val fr_top_k(fr_builder *b, fr_val x, fr_dim k, bool largest) {
    fr_top_k_attrs attrs = {k, largest};
    return FR_APPLY(b, &fr_op_top_k, &attrs, x);
}
