/* A gather whose indices are an affine function of the position becomes a strided view. PyTorch's
 * exporters write im2col as such a gather.
 *
 *   rows = add (mul iota[outputs], stride), [[0], [1], [2]]     =>    y = strided x
 *   y = gather x, rows, axis=2
 */
#include "ops/addressing.h"
#include "ops/data_movement.h"
#include "ops/eval/evaluate.h"
#include "passes/rewrite.h"

/* Indices from a deeper expression or a larger constant are taken to be arbitrary data. The depth
 * also bounds the time spent on an expression with shared parts. */
enum { MAX_DEPTH = 12, MAX_CONSTANT = 1 << 22 };

/* If the elements of `t` are affine in their position, start + the sum of position * step over the
 * axes, returns that expression at `index`; otherwise NULL. */
static fr_dim affine_fit(fr_builder *b, const fr_tensor *t, const fr_shape *index) {
    enum { BOUND = 1 << 30 };
    int64_t count = fr_tensor_elements(t), start = fr_get_int(t->dtype, t->data, 0), block = 1;
    for (int64_t i = 0; i < count; i++)
        if (fr_get_int(t->dtype, t->data, i) < -BOUND || fr_get_int(t->dtype, t->data, i) > BOUND)
            return NULL;
    fr_dim sum = fr_int(b, start);
    for (int axis = t->shape.count - 1; axis >= 0; block *= t->shape.at[axis--]) {
        if (t->shape.at[axis] == 1) continue;
        int64_t step = fr_get_int(t->dtype, t->data, block) - start;
        for (int64_t i = block; i < block * t->shape.at[axis]; i++)
            if (fr_get_int(t->dtype, t->data, i) - fr_get_int(t->dtype, t->data, i - block) != step)
                return NULL;
        sum = fr_dim_add(sum, fr_dim_muli(index->at[axis], step));
    }
    return sum;
}

static fr_dim constant_at(fr_builder *b, fr_val v, const fr_shape *index) {
    int64_t count = fr_static_elements(&v->type.shape);
    if (count == 0 || count > MAX_CONSTANT) return NULL;
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_tensor t;
    fr_error ignored;
    fr_dim sum =
        fr_evaluate_constant(v, scratch, &t, &ignored) == FR_OK ? affine_fit(b, &t, index) : NULL;
    fr_arena_release(scratch);
    return sum;
}

static fr_dim value_at(fr_builder *b, fr_val v, const fr_shape *index, int depth);

static bool operands_at(fr_builder *b, const fr_node *n, const fr_shape *index, int depth,
                        fr_dim operand[2]) {
    for (int i = 0; i < 2; i++) {
        fr_shape inner = fr_unbroadcast(index, n->out[0], n->in[i]);
        operand[i] = value_at(b, n->in[i], &inner, depth);
        if (!operand[i]) return false;
    }
    return true;
}

/* The element of `v` at `index` as a symbolic size, or NULL if it is not known. */
static fr_dim value_at(fr_builder *b, fr_val v, const fr_shape *index, int depth) {
    const fr_node *n = v->node;
    if (v->constant) return constant_at(b, v, index);
    if (v->kind == FR_SIZES) return fr_static_elements(&v->type.shape) == 1 ? v->sizes[0] : NULL;
    if (!n || depth == MAX_DEPTH || fr_dtype_of(v) != FR_I64) return NULL;
    if (n->op == &fr_op_iota) return index->at[0];
    if (n->op->flags & FR_VIEW) {
        fr_shape inner = fr_index_through(n, index);
        if (fr_index_weight(&inner) > FR_MAX_INDEX_WEIGHT) return NULL;
        return value_at(b, n->in[0], &inner, depth + 1);
    }
    if (n->op != &fr_op_add && n->op != &fr_op_sub && n->op != &fr_op_mul) return NULL;
    fr_dim operand[2];
    if (!operands_at(b, n, index, depth + 1, operand)) return NULL;
    fr_dim value = (n->op == &fr_op_add   ? fr_dim_add
                    : n->op == &fr_op_sub ? fr_dim_sub
                                          : fr_dim_mul)(operand[0], operand[1]);
    return fr_algebra_take_overflow(b->algebra) ? NULL : value;
}

/* Writes `indices` as an offset and a stride for each axis. False if they are not affine or may be
 * negative, since a negative index counts from the end. */
static bool as_strides(fr_builder *b, fr_val indices, fr_view *steps) {
    fr_shape counters = fr_counters(&indices->type.shape);
    fr_dim index = value_at(b, indices, &counters, 0);
    bool found = index && fr_as_strides(index, &counters, steps) && fr_dim_range(index).low >= 0 &&
                 fr_dim_likely_magnitude(index) < (double)FR_MAX_COUNT;
    return !fr_algebra_take_overflow(b->algebra) && found;
}

/* Adds the check that the highest index is below `size`. Returns false if that is sure to fail in a
 * nested block: a run may never reach the block, so the model must still compile. */
static bool require_in_range(fr_builder *b, fr_val indices, const fr_view *steps, fr_dim size) {
    fr_dim highest = steps->offset;
    for (int k = 0; k < fr_rank(indices); k++)
        highest = fr_dim_add(highest, fr_dim_mul(fr_dim_maxi(steps->strides.at[k], 0),
                                                 fr_dim_addi(fr_extent(indices, k), -1)));
    fr_dim fits = fr_dim_or(fr_dim_eqi(fr_elements(b, indices), 0), fr_dim_lt(highest, size));
    if (fr_is_nested(b) && fr_dim_holds(fits) == FR_NO) return false;
    fr_require(b, fits, "index {} is out of range for a size of {}", FR_SHAPE(highest, size));
    return true;
}

/* gather(x, affine indices) => slice(x) or strided(x) */
static fr_val gather_as_view(fr_builder *b, const fr_node *n) {
    int axis = ((const fr_axis_attrs *)n->attrs)->axis;
    fr_val x = n->in[0], indices = n->in[1];
    fr_view steps;
    if (!as_strides(b, indices, &steps) ||
        !require_in_range(b, indices, &steps, fr_extent(x, axis)))
        return NULL;
    if (fr_rank(indices) == 1 && fr_dim_range(steps.strides.at[0]).low > 0)
        return fr_slice(b, x, axis, steps.offset, fr_extent(indices, 0), steps.strides.at[0]);

    fr_shape dense = fr_dense_strides(b->algebra, &x->type.shape);
    fr_view view = {
        n->out[0]->type.shape, {fr_rank(n->out[0])}, fr_dim_mul(steps.offset, dense.at[axis])};
    for (int k = 0, after = axis + fr_rank(indices); k < view.shape.rank; k++) {
        if (k < axis || k >= after)
            view.strides.at[k] = dense.at[k < axis ? k : k - after + axis + 1];
        else
            view.strides.at[k] = fr_dim_mul(steps.strides.at[k - axis], dense.at[axis]);
    }
    return fr_strided(b, x, view);
}

/* x < y => true or false, and likewise for <=, where the ranges of the positions decide it.
 * Exporters often build masks from such comparisons. */
static fr_val decide_comparison(fr_builder *b, const fr_node *n) {
    if (fr_dtype_of(n->in[0]) != FR_I64) return NULL;
    fr_shape counters = fr_counters(&n->out[0]->type.shape);
    fr_dim operand[2];
    if (!operands_at(b, n, &counters, 0, operand)) return NULL;
    /* The tensors' elements wrap, which sizes do not. */
    if (fr_dim_max_magnitude(operand[0]) >= 0x1p63 || fr_dim_max_magnitude(operand[1]) >= 0x1p63)
        return NULL;
    fr_dim truth = (n->op == &fr_op_lt ? fr_dim_lt : fr_dim_le)(operand[0], operand[1]);
    if (fr_algebra_take_overflow(b->algebra) || !fr_dim_is_const(truth)) return NULL;
    return fr_full(b, FR_BOOL, n->out[0]->type.shape, (double)fr_dim_value(truth));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_gather, gather_as_view, FR_EXACT),
        FR_RULE(&fr_op_lt, decide_comparison, FR_EXACT),
        FR_RULE(&fr_op_le, decide_comparison, FR_EXACT),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_affine_gather = {"affine_gather", run};
