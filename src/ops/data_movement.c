#include "ops/data_movement.h"

#include <string.h>

#include "ops/eval/number.h"
#include "ops/expect.h"
#include "ops/fold_sizes.h"
#include "ops/view.h"

static char *element_at(const fr_tensor *t, int64_t offset) {
    return (char *)t->data + offset * fr_width_of(t->dtype);
}

/* The stride of `axis`, in elements. */
static int64_t inner_size(const fr_tensor *t, int axis) {
    return fr_ints_product(&t->shape, axis + 1, t->shape.count);
}

/* ---- iota */

static void iota_infer(fr_builder *b, fr_node *n) {
    const fr_iota_attrs *a = n->attrs;
    if (fr_expect_operands(b, n, 0) && fr_expect_size(b, a->count, "a count"))
        fr_add_result(b, n, (fr_type){FR_I64, FR_SHAPE(a->count)});
}

static fr_status iota_evaluate(const fr_evaluation *e) {
    for (int64_t i = 0; i < e->out->shape.at[0]; i++) fr_set_int(FR_I64, e->out->data, i, i);
    return FR_OK;
}

const fr_op fr_op_iota = {
    .name = "iota",
    FR_ATTRS(fr_iota_attrs, FR_FIELD(fr_iota_attrs, count, DIM)),
    .infer = iota_infer,
    .evaluate = iota_evaluate,
};

fr_val fr_iota(fr_builder *b, fr_dim count) {
    return fr_apply(b, &fr_op_iota, &(fr_iota_attrs){count}, 0, NULL);
}

/* ---- concat */

static void concat_infer(fr_builder *b, fr_node *n) {
    const fr_axis_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, n->n_in ? n->n_in : 1)) return;
    fr_type type = n->in[0]->type;
    if (!fr_expect_dtype_in(b, n, type.dtype, FR_MOVABLE) ||
        !fr_expect_axis(b, a->axis, type.shape.rank))
        return;
    for (int i = 1; i < n->n_in; i++) {
        fr_val part = n->in[i];
        if (fr_rank(part) != type.shape.rank)
            fr_build_fail(b, FR_E_SHAPE, "cannot join tensors of ranks %d and %d", type.shape.rank,
                          fr_rank(part));
        if (!fr_expect_same_dtype(b, n, n->in[0], part)) return;
        for (int k = 0; k < type.shape.rank; k++) {
            fr_dim so_far = type.shape.at[k], size = fr_extent(part, k);
            type.shape.at[k] =
                k == a->axis ? fr_dim_add(so_far, size)
                             : fr_require_equal(b, so_far, size, "the sizes of the joined tensors");
        }
    }
    fr_add_result(b, n, type);
}

static fr_val concat_fold(fr_builder *b, const fr_node *n) {
    return n->n_in == 1 ? n->in[0] : fr_fold_by_moving(b, n, n->n_in);
}

static fr_status concat_evaluate(const fr_evaluation *e) {
    const fr_axis_attrs *a = e->node->attrs;
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    int64_t rows = fr_ints_product(&e->out->shape, 0, a->axis), start = 0;
    int64_t out_row = inner_size(e->out, a->axis - 1), width = fr_width_of(e->out->dtype);
    for (int i = 0; i < e->node->n_in; i++) {
        int64_t row = inner_size(&e->in[i], a->axis - 1);
        char *to = element_at(e->out, start);
        const char *from = e->in[i].data;
        for (int64_t r = 0; r < rows && row > 0; r++)
            memcpy(to + r * out_row * width, from + r * row * width, (size_t)(row * width));
        start += row;
    }
    return FR_OK;
}

const fr_op fr_op_concat = {
    .name = "concat",
    FR_ATTRS(fr_axis_attrs, FR_FIELD(fr_axis_attrs, axis, INT)),
    .infer = concat_infer,
    .fold = concat_fold,
    .evaluate = concat_evaluate,
};

fr_val fr_concat(fr_builder *b, int count, const fr_val *parts, int axis) {
    fr_vals kept = {0};
    for (int i = 0; i < count; i++) {
        bool has_axis = parts[i] && axis >= 0 && axis < fr_rank(parts[i]);
        if (!has_axis || fr_dim_range(fr_extent(parts[i], axis)).high > 0)
            FR_PUSH(b->arena, kept, parts[i]);
    }
    if (kept.count == 0)
        return fr_apply(b, &fr_op_concat, &(fr_axis_attrs){axis}, count > 0, parts);
    return fr_apply(b, &fr_op_concat, &(fr_axis_attrs){axis}, kept.count, kept.at);
}

/* ---- gather */

static bool check_gather(fr_builder *b, fr_val x, fr_val indices, int axis) {
    return fr_expect_index_dtype(b, indices) && fr_expect_axis(b, axis, fr_rank(x)) &&
           fr_expect_valid_rank(b, fr_rank(x) - 1 + fr_rank(indices));
}

/* Requires that the indexed axis is not empty, unless there are no indices. Generated code reads
 * element 0 in place of a bad index, so that element must exist. */
static void require_something_to_index(fr_builder *b, fr_dim size, fr_val indices) {
    fr_require(b, fr_dim_or(fr_dim_gei(size, 1), fr_dim_eqi(fr_elements(b, indices), 0)),
               "cannot index an empty axis", (fr_shape){0});
}

static void gather_infer(fr_builder *b, fr_node *n) {
    const fr_axis_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 2)) return;
    fr_val x = n->in[0], indices = n->in[1];
    if (!fr_expect_dtype_in(b, n, fr_dtype_of(x), FR_MOVABLE) ||
        !check_gather(b, x, indices, a->axis))
        return;
    require_something_to_index(b, fr_extent(x, a->axis), indices);
    fr_shape shape = x->type.shape;
    shape.rank = a->axis;
    for (int k = 0; k < fr_rank(indices); k++) shape.at[shape.rank++] = fr_extent(indices, k);
    for (int k = a->axis + 1; k < fr_rank(x); k++) shape.at[shape.rank++] = fr_extent(x, k);
    fr_add_result(b, n, (fr_type){fr_dtype_of(x), shape});
}

static fr_val gather_fold(fr_builder *b, const fr_node *n) { return fr_fold_by_moving(b, n, 1); }

static bool gather_fails(fr_builder *b, const fr_node *n) {
    const fr_axis_attrs *a = n->attrs;
    return fr_any_out_of_range(b, n->in[1], fr_extent(n->in[0], a->axis));
}

static fr_status gather_evaluate(const fr_evaluation *e) {
    const fr_axis_attrs *a = e->node->attrs;
    const fr_tensor *x = &e->in[0], *indices = &e->in[1];
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    int64_t rows = fr_ints_product(&x->shape, 0, a->axis), size = x->shape.at[a->axis];
    int64_t count = fr_tensor_elements(indices), inner = inner_size(x, a->axis);
    int64_t bytes = inner * fr_width_of(x->dtype);
    for (int64_t r = 0; r < rows; r++) {
        const char *from = element_at(x, r * size * inner);
        char *to = element_at(e->out, r * count * inner);
        for (int64_t i = 0; i < count; i++) {
            int64_t index = fr_load_number(indices, i).i;
            FR_TRY(fr_resolve_index(&index, size, e->err));
            memcpy(to + i * bytes, from + index * bytes, (size_t)bytes);
        }
    }
    return FR_OK;
}

const fr_op fr_op_gather = {
    .name = "gather",
    FR_ATTRS(fr_axis_attrs, FR_FIELD(fr_axis_attrs, axis, INT)),
    .infer = gather_infer,
    .fold = gather_fold,
    .fails = gather_fails,
    .evaluate = gather_evaluate,
};

/* Whether a gather with a provably bad index, in a nested block, should fail only if a run reaches
 * it. If x is a shape, it fails now instead: the block was written for another rank, and cannot be
 * typed. */
static bool fails_only_if_reached(fr_builder *b, fr_val x, fr_dim index, fr_dim size) {
    fr_dim fits = fr_dim_and(fr_dim_lt(index, size), fr_dim_le(fr_dim_muli(size, -1), index));
    return fr_is_nested(b) && fr_dim_holds(fits) == FR_NO && !fr_known_sizes(b, x);
}

fr_val fr_gather(fr_builder *b, fr_val x, fr_val indices, int axis) {
    if (!check_gather(b, x, indices, axis)) return b->placeholder;
    const fr_dim *known = fr_known_sizes(b, indices);
    if (!known || fr_static_elements(&indices->type.shape) != 1 ||
        fails_only_if_reached(b, x, known[0], fr_extent(x, axis)))
        return FR_APPLY(b, &fr_op_gather, &(fr_axis_attrs){axis}, x, indices);
    fr_dim index = fr_wrap_size(b, known[0], fr_extent(x, axis));
    return fr_split_axis(b, fr_narrow(b, x, axis, index, fr_int(b, 1)), axis, indices->type.shape);
}

/* ---- scatter */

static void scatter_infer(fr_builder *b, fr_node *n) {
    const fr_scatter_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 3)) return;
    fr_val x = n->in[0], indices = n->in[1], updates = n->in[2];
    if (a->kind > FR_MIN && a->kind != FR_LAST)
        fr_build_fail(b, FR_E_SHAPE, "scatter combines by sum, product, max, min or last");
    if (fr_rank(x) != 2 || fr_rank(indices) != 1 || fr_rank(updates) != 2 ||
        fr_dtype_of(indices) != FR_I64)
        fr_build_fail(b, FR_E_SHAPE, "scatter takes a matrix, int64 row numbers and their rows");
    unsigned allowed = a->kind == FR_LAST ? FR_MOVABLE : FR_NUMBERS;
    if (a->kind == FR_MAX || a->kind == FR_MIN) allowed = FR_COMPUTABLE;
    if (!fr_expect_same_dtype(b, n, x, updates) ||
        !fr_expect_dtype_in(b, n, fr_dtype_of(x), allowed))
        return;
    fr_require_equal(b, fr_extent(indices, 0), fr_extent(updates, 0),
                     "the numbers of indices and of updates");
    fr_require_equal(b, fr_extent(x, 1), fr_extent(updates, 1), "the sizes of data and updates");
    require_something_to_index(b, fr_extent(x, 0), indices);
    fr_add_result(b, n, x->type);
}

static fr_val scatter_fold(fr_builder *b, const fr_node *n) {
    const fr_scatter_attrs *a = n->attrs;
    if (fr_dim_is(fr_extent(n->in[1], 0), 0)) return n->in[0];
    if (!fr_may_fold_sizes(n) || n->in[1]->kind != FR_LITERAL) return NULL;
    const fr_dim *x = fr_operand_sizes(b, n->in[0]), *updates = fr_operand_sizes(b, n->in[2]);
    if (!x || !updates) return NULL;
    fr_tensor indices = fr_tensor_over(&n->in[1]->type, NULL, n->in[1]->data);
    int64_t rows = fr_dim_value(fr_extent(n->in[0], 0)),
            width = fr_dim_value(fr_extent(n->in[0], 1));
    fr_dim sizes[FR_MAX_SIZES] = {0};
    for (int64_t i = 0; i < rows * width; i++) sizes[i] = x[i];
    for (int64_t i = 0; i < indices.shape.at[0]; i++) {
        int64_t row = fr_load_number(&indices, i).i;
        if (fr_resolve_index(&row, rows, NULL) != FR_OK) return NULL;
        for (int64_t j = 0; j < width; j++) {
            fr_dim *size = &sizes[row * width + j];
            *size = fr_combine_sizes(a->kind, *size, updates[i * width + j]);
        }
    }
    return fr_folded_sizes(b, n, sizes);
}

static bool scatter_fails(fr_builder *b, const fr_node *n) {
    return fr_any_out_of_range(b, n->in[1], fr_extent(n->in[0], 0));
}

static fr_status scatter_evaluate(const fr_evaluation *e) {
    const fr_scatter_attrs *a = e->node->attrs;
    const fr_tensor *indices = &e->in[1], *updates = &e->in[2];
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    memcpy(e->out->data, e->in[0].data, fr_tensor_bytes(e->out));
    int64_t width = e->out->shape.at[1];
    for (int64_t i = 0; i < indices->shape.at[0]; i++) {
        int64_t row = fr_load_number(indices, i).i;
        FR_TRY(fr_resolve_index(&row, e->out->shape.at[0], e->err));
        if (a->kind == FR_LAST) {
            memcpy(element_at(e->out, row * width), element_at(updates, i * width),
                   (size_t)(width * fr_width_of(updates->dtype)));
            continue;
        }
        for (int64_t j = 0; j < width; j++) {
            fr_number old = fr_load_number(e->out, row * width + j);
            fr_number combined = fr_combine(a->kind, fr_domain_of(updates->dtype), old,
                                            fr_load_number(updates, i * width + j));
            fr_store_numbers(e->out, row * width + j, 1, &combined);
        }
    }
    return FR_OK;
}

const fr_op fr_op_scatter = {
    .name = "scatter",
    FR_ATTRS(fr_scatter_attrs, FR_ENUM_FIELD(fr_scatter_attrs, kind, fr_reduction_names)),
    .infer = scatter_infer,
    .fold = scatter_fold,
    .fails = scatter_fails,
    .evaluate = scatter_evaluate,
};

fr_val fr_scatter(fr_builder *b, fr_val x, fr_val indices, fr_val updates, fr_reduction kind) {
    return FR_APPLY(b, &fr_op_scatter, &(fr_scatter_attrs){kind}, x, indices, updates);
}

/* ---- nonzero. The size of its result depends on the data, so the interpreter implements it
 * itself. */

static void nonzero_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 1)) return;
    if (fr_dtype_of(n->in[0]) != FR_BOOL || fr_rank(n->in[0]) != 1) {
        fr_build_fail(b, FR_E_SHAPE, "nonzero takes a bool vector, not %s",
                      fr_type_str(b->arena, &n->in[0]->type));
        return;
    }
    if (n->bound.count == 0) FR_PUSH(b->arena, n->bound, fr_new_extent(b, FR_SYMBOL_LATE, NULL));
    fr_add_result(b, n, (fr_type){FR_I64, FR_SHAPE(n->bound.at[0])});
}

const fr_op fr_op_nonzero = {.name = "nonzero", .flags = FR_UNIQUE, .infer = nonzero_infer};

/* Folds nonzero of a literal, so that shape arithmetic on its result can fold too. */
static fr_val nonzero_of_literal(fr_builder *b, fr_val mask) {
    int64_t size = fr_static_elements(&mask->type.shape), count = 0;
    for (int64_t i = 0; i < size; i++) count += ((const uint8_t *)mask->data)[i] != 0;
    int64_t *positions = FR_NEW(b->arena, int64_t, count);
    for (int64_t i = 0, next = 0; i < size; i++)
        if (((const uint8_t *)mask->data)[i]) positions[next++] = i;
    return fr_literal(b, (fr_type){FR_I64, FR_SHAPE(fr_int(b, count))}, positions);
}

fr_val fr_nonzero(fr_builder *b, fr_val mask) {
    if (mask->kind == FR_LITERAL && fr_dtype_of(mask) == FR_BOOL && fr_rank(mask) == 1)
        return nonzero_of_literal(b, mask);
    /* Exporters repeat nonzero for each use of a mask. Reusing the earlier node gives all the
     * results the same size symbol. */
    for (const fr_block *block = b->block; block; block = block->parent)
        FR_EACH (n, block->nodes)
            if ((*n)->op == &fr_op_nonzero && (*n)->in[0] == mask) return (*n)->out[0];
    return FR_APPLY(b, &fr_op_nonzero, NULL, mask);
}

/* ---- pad */

static void pad_infer(fr_builder *b, fr_node *n) {
    const fr_pad_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 2)) return;
    fr_type type = n->in[0]->type;
    if (fr_rank(n->in[1]) != 0) fr_build_fail(b, FR_E_SHAPE, "the value to pad with is no scalar");
    if (!fr_expect_same_dtype(b, n, n->in[0], n->in[1]) ||
        !fr_expect_dtype_in(b, n, type.dtype, FR_MOVABLE) ||
        !fr_expect_sizes(b, &a->before, type.shape.rank, "a padding") ||
        !fr_expect_sizes(b, &a->after, type.shape.rank, "a padding"))
        return;
    for (int k = 0; k < type.shape.rank; k++)
        type.shape.at[k] =
            fr_dim_add(type.shape.at[k], fr_dim_add(a->before.at[k], a->after.at[k]));
    fr_add_result(b, n, type);
}

static void pad_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_pad_attrs *a = n->attrs;
    fr_val x = n->in[0];
    for (int k = fr_rank(x) - 1; k >= 0 && !fr_failed(b); k--) {
        if (fr_dim_is(a->before.at[k], 0) && fr_dim_is(a->after.at[k], 0)) continue;
        fr_shape before = x->type.shape, after = x->type.shape;
        before.at[k] = a->before.at[k];
        after.at[k] = a->after.at[k];
        fr_val parts[3] = {fr_broadcast(b, n->in[1], before), x};
        parts[2] = fr_broadcast(b, n->in[1], after);
        x = fr_concat(b, 3, parts, k);
    }
    out[0] = x;
}

static fr_val pad_fold(fr_builder *b, const fr_node *n) {
    if (fr_type_equal(&n->in[0]->type, &n->out[0]->type)) return n->in[0];
    int64_t count = fr_static_elements(&n->out[0]->type.shape);
    if (count < 0 || count > FR_MAX_SIZES || !fr_known_sizes(b, n->in[0]) ||
        !fr_known_sizes(b, n->in[1]))
        return NULL;
    fr_val sizes; /* padding a tensor of sizes: its whole expansion folds */
    pad_expand(b, n, &sizes);
    return sizes;
}

const fr_op fr_op_pad = {
    .name = "pad",
    FR_ATTRS(fr_pad_attrs, FR_FIELD(fr_pad_attrs, before, SHAPE),
             FR_FIELD(fr_pad_attrs, after, SHAPE)),
    .infer = pad_infer,
    .fold = pad_fold,
    .expand = pad_expand,
};

fr_val fr_pad(fr_builder *b, fr_val x, fr_val fill, fr_shape before, fr_shape after) {
    fr_pad_attrs attrs = {before, after};
    return FR_APPLY(b, &fr_op_pad, &attrs, x, fill);
}
