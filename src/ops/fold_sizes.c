#include "ops/fold_sizes.h"

#include "ir/speculate.h"
#include "ops/eval/evaluate.h"
#include "ops/eval/number.h"

bool fr_may_fold_sizes(const fr_node *n) {
    const fr_type *type = &n->out[0]->type;
    int64_t count = fr_static_elements(&type->shape);
    if (count < 0 || count > FR_MAX_SIZES) return false;
    if (!fr_is_integer(type->dtype) && type->dtype != FR_BOOL) return false;
    for (int i = 0; i < n->n_in; i++)
        if (n->in[i]->kind == FR_SIZES) return true;
    return false;
}

const fr_dim *fr_operand_sizes(fr_builder *b, fr_val v) {
    const fr_dim *sizes = fr_known_sizes(b, v);
    if (!sizes || fr_dtype_of(v) != FR_U64) return sizes;
    for (int64_t i = 0; i < fr_static_elements(&v->type.shape); i++)
        if (fr_dim_range(sizes[i]).low < 0) return NULL;
    return sizes;
}

/* The condition that `size` is representable in `dtype`, which is uint64 or an integer type
 * narrower than 64 bits. */
static fr_dim fits(fr_builder *b, fr_dim size, fr_dtype dtype) {
    fr_dim above_lowest = fr_dim_gei(size, fr_identity_number(FR_MAX, dtype).i);
    if (dtype == FR_U64) return above_lowest;
    fr_dim highest = fr_int(b, fr_identity_number(FR_MIN, dtype).i);
    return fr_dim_and(above_lowest, fr_dim_le(size, highest));
}

/* The condition under which a size is what an integer of that type would be: that nothing wraps. */
static fr_dim never_wraps(fr_builder *b, fr_dim size, fr_dtype dtype) {
    bool computable = fr_dim_is_atomic(size) || fr_dim_max_magnitude(size) < 0x1p63;
    fr_dim truth = computable ? fr_int(b, 1) : fr_dim_fits(size);
    return dtype == FR_I64 ? truth : fr_dim_and(truth, fits(b, size, dtype));
}

/* Shapes are computed in int64 and int32, and stay far below their limits. A hash does not. */
static bool is_unlikely_to_wrap(fr_dim size, fr_dtype dtype) {
    double likely = fr_dim_likely_magnitude(size);
    return (dtype == FR_I64 && likely < 0x1p40) || (dtype == FR_I32 && likely < 0x1p24);
}

static bool may_assume(fr_builder *b, fr_dim size, fr_dtype dtype) {
    fr_truth holds = fr_dim_holds(never_wraps(b, size, dtype));
    if (holds != FR_UNKNOWN) return holds == FR_YES;
    return fr_may_speculate(b, FR_SIZES_FIT) && is_unlikely_to_wrap(size, dtype);
}

fr_val fr_folded_sizes(fr_builder *b, const fr_node *n, const fr_dim *sizes) {
    fr_type type = n->out[0]->type;
    int64_t count = type.dtype == FR_BOOL ? 0 : fr_static_elements(&type.shape);
    bool declined = false;
    for (int64_t i = 0; i < count; i++) declined |= !may_assume(b, sizes[i], type.dtype);
    if (fr_algebra_take_overflow(b->algebra) || declined) return NULL;
    const char *message = type.dtype == FR_I32 ? "the size {} does not fit in int32"
                                               : "the size {} is too large to compute with";
    for (int64_t i = 0; i < count; i++)
        fr_speculate(b, FR_SIZES_FIT, never_wraps(b, sizes[i], type.dtype), message,
                     FR_SHAPE(sizes[i]));
    return fr_from_sizes(b, type, sizes);
}

static void note_if_symbolic(fr_dim *dim, void *context) {
    if (*dim && !fr_dim_is_const(*dim)) *(bool *)context = true;
}

/* Appends the sizes of `v` to `pool`, and gives a tensor of their positions there. */
static bool pool_sizes(fr_builder *b, fr_arena *scratch, fr_val v, fr_dims *pool, fr_tensor *t) {
    const fr_dim *sizes = fr_known_sizes(b, v);
    if (!sizes) return false;
    *t = fr_tensor_new(scratch, &(fr_type){FR_I32, v->type.shape}, NULL);
    for (int64_t i = 0; i < fr_tensor_elements(t); i++) {
        fr_set_int(FR_I32, t->data, i, pool->count);
        FR_PUSH(scratch, *pool, sizes[i]);
    }
    return true;
}

static fr_val move_sizes(fr_builder *b, const fr_node *n, int moved, fr_arena *scratch) {
    fr_dims pool = {0};
    fr_tensor *in = FR_NEW(scratch, fr_tensor, n->n_in);
    for (int i = 0; i < n->n_in; i++) {
        if (i >= moved && n->in[i]->kind == FR_LITERAL)
            in[i] = fr_tensor_over(&n->in[i]->type, NULL, n->in[i]->data);
        else if (i >= moved || !pool_sizes(b, scratch, n->in[i], &pool, &in[i]))
            return NULL;
    }
    fr_type type = n->out[0]->type;
    fr_tensor out = fr_tensor_new(scratch, &(fr_type){FR_I32, type.shape}, NULL);
    if (!pool.at || n->op->evaluate(&(fr_evaluation){n, in, &out, .scratch = scratch}) != FR_OK)
        return NULL;
    fr_dim sizes[FR_MAX_SIZES] = {0};
    for (int64_t i = 0; i < fr_tensor_elements(&out); i++)
        sizes[i] = pool.at[fr_get_int(FR_I32, out.data, i)];
    return fr_from_sizes(b, type, sizes);
}

fr_val fr_fold_by_moving(fr_builder *b, const fr_node *n, int moved) {
    bool symbolic = false;
    fr_each_attr_dim(n, note_if_symbolic, &symbolic);
    if (symbolic || !fr_may_fold_sizes(n)) return NULL;
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_val result = move_sizes(b, n, moved, scratch);
    fr_arena_release(scratch);
    return result;
}

fr_dim fr_combine_sizes(fr_reduction kind, fr_dim x, fr_dim y) {
    switch (kind) {
    case FR_SUM: return fr_dim_add(x, y);
    case FR_PRODUCT: return fr_dim_mul(x, y);
    case FR_MAX: return fr_dim_max(x, y);
    case FR_MIN: return fr_dim_min(x, y);
    default: return y;
    }
}

fr_dim fr_wrap_size(fr_builder *b, fr_dim index, fr_dim size) {
    static const char message[] = "index {} is out of range for a size of {}";
    fr_dim from_end = fr_dim_add(index, size);
    fr_dim is_forward = fr_dim_gei(index, 0);
    if (fr_dim_holds(is_forward) != FR_NO)
        fr_require(b, fr_dim_lt(index, size), message, FR_SHAPE(index, size));
    if (fr_dim_holds(is_forward) != FR_YES)
        fr_require(b, fr_dim_gei(from_end, 0), message, FR_SHAPE(index, size));
    return fr_dim_select(is_forward, index, from_end);
}

bool fr_any_out_of_range(fr_builder *b, fr_val constant_indices, fr_dim size) {
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_tensor indices;
    fr_status status = fr_evaluate_constant(constant_indices, scratch, &indices, NULL);
    for (int64_t i = 0; status == FR_OK && i < fr_tensor_elements(&indices); i++)
        status =
            fr_resolve_index(&(int64_t){fr_load_number(&indices, i).i}, fr_dim_value(size), NULL);
    fr_arena_release(scratch);
    return status != FR_OK;
}
