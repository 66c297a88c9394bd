/* Concat. ONNX Runtime does not compare the other sizes of an operand that is empty along the axis,
 * and callers rely on that when they feed a placeholder for a cache that has nothing in it yet. */
#include "import/onnx/importer.h"

#include "ir/speculate.h"
#include "ops/compose.h"

enum { MAX_CANDIDATES = 4 };

static fr_dim is_filled(fr_val x, int axis) { return fr_dim_gei(fr_extent(x, axis), 1); }

/* An operand that has the result's other sizes, or NULL if only the run can tell which does. The
 * last is taken on trust when it is appended to inputs of the model, as to a cache, and among very
 * many. That keeps the sizes simple, and the run checks them. */
static fr_val pattern_among(const fr_val *parts, int count, int axis) {
    bool appended = parts[count - 1]->node != NULL;
    for (int i = 0; i < count; i++) {
        if (fr_dim_holds(is_filled(parts[i], axis)) == FR_YES) return parts[i];
        appended &= i == count - 1 || !parts[i]->node;
    }
    return appended || count > MAX_CANDIDATES ? parts[count - 1] : NULL;
}

/* The other sizes of the last operand that is not empty, or else of the first. */
static fr_shape filled_shape(const fr_val *parts, int count, int axis) {
    fr_shape shape = parts[0]->type.shape;
    for (int i = 1; i < count; i++)
        for (int k = 0; k < shape.rank; k++)
            if (k != axis && fr_dim_equal(shape.at[k], fr_extent(parts[i], k)) != FR_YES)
                shape.at[k] =
                    fr_dim_select(is_filled(parts[i], axis), fr_extent(parts[i], k), shape.at[k]);
    return shape;
}

/* Gives an operand that may be empty the other sizes of `shape`. */
static fr_val conformed(fr_builder *b, fr_val x, int axis, fr_shape shape) {
    fr_dim filled = is_filled(x, axis);
    if (fr_dim_holds(filled) == FR_YES) return x;
    shape.at[axis] = fr_extent(x, axis);
    bool alike = true;
    for (int k = 0; k < shape.rank; k++) {
        fr_dim size = fr_extent(x, k);
        if (fr_dim_equal(size, shape.at[k]) == FR_YES) continue;
        alike = false;
        fr_require(b, fr_dim_or(fr_dim_not(filled), fr_dim_eq(size, shape.at[k])),
                   "the sizes of the joined tensors differ: {} and {}",
                   FR_SHAPE(shape.at[k], size));
    }
    return alike ? x : fr_reshape(b, x, shape);
}

/* If no operand has an element, as with an empty batch, ONNX Runtime compares no sizes, and takes
 * the first operand's. Allowing for that would hide that the sizes are equal in every other run. */
static void conform_empties(fr_builder *b, fr_val *parts, int count, int axis) {
    const fr_shape first = parts[0]->type.shape;
    fr_dim agree = fr_int(b, 1), all_empty = agree;
    for (int i = 1; i < count; i++)
        for (int k = 0; k < first.rank; k++)
            if (k != axis)
                agree = fr_dim_and(agree, fr_dim_eq(first.at[k], fr_extent(parts[i], k)));
    if (fr_dim_holds(agree) == FR_YES) return;
    for (int i = 0; i < count; i++)
        all_empty = fr_dim_and(all_empty, fr_dim_eqi(fr_elements(b, parts[i]), 0));
    if (fr_dim_holds(all_empty) == FR_NO) return;
    if (fr_may_speculate(b, FR_EMPTIES_AGREE) && fr_dim_holds(all_empty) != FR_YES) {
        fr_speculate(b, FR_EMPTIES_AGREE, fr_dim_or(agree, fr_dim_not(all_empty)),
                     "the joined tensors are all empty, and their sizes differ", (fr_shape){0});
        return;
    }
    for (int i = 1; i < count; i++) {
        fr_shape shape = parts[i]->type.shape;
        for (int k = 0; k < first.rank; k++)
            if (k != axis) shape.at[k] = fr_dim_select(all_empty, first.at[k], shape.at[k]);
        parts[i] = fr_reshape(b, parts[i], shape);
    }
}

static void conform_all(fr_builder *b, fr_val *parts, int count, int axis) {
    for (int i = 1; i < count; i++)
        if (fr_rank(parts[i]) != fr_rank(parts[0])) return;
    conform_empties(b, parts, count, axis);
    fr_val pattern = pattern_among(parts, count, axis);
    fr_shape shape = pattern ? pattern->type.shape : filled_shape(parts, count, axis);
    for (int i = 0; i < count; i++) parts[i] = conformed(b, parts[i], axis, shape);
}

static void concat(fr_onnx_node *n) {
    if (n->opset >= 4) fr_onnx_needs(n, "axis");
    /* PyTorch lets an empty vector be concatenated with a tensor of any rank, and its exports keep
     * those operands. */
    int count = 0;
    for (int i = 0; i < n->n_in; i++)
        if (fr_rank(n->in[i]) != 1 || !fr_dim_is(fr_extent(n->in[i], 0), 0))
            n->in[count++] = n->in[i];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 1), fr_rank(n->in[0]));
    if (count > 1 && !fr_failed(n->b)) conform_all(n->b, n->in, count, axis);
    n->out[0] = fr_concat(n->b, count ? count : 1, n->in, axis);
}

FR_ONNX_ROWS(concat, "", {"Concat", 1, concat, 1, FR_ONNX_MANY});
