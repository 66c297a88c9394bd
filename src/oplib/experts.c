#include "oplib/experts.h"

#include "oplib/linear_algebra.h"
#include "ops/compose.h"
#include "ops/control.h"

/* The distinct values of the int64 vector `choices`, which are all below `count`. */
static fr_val experts_in_use(fr_builder *b, fr_val choices, fr_dim count) {
    fr_val unmarked = fr_full(b, FR_BOOL, FR_SHAPE(count, fr_int(b, 1)), 0);
    fr_val marks = fr_full(b, FR_BOOL, FR_SHAPE(fr_extent(choices, 0), fr_int(b, 1)), 1);
    return fr_nonzero(b, fr_flattened(b, fr_scatter(b, unmarked, choices, marks, FR_LAST)));
}

/* One trip of the loop over the experts in use. */
typedef struct turn {
    fr_loop loop;
    fr_val expert;
    fr_val places,
        rows;      /* that chose it: among the flattened choices, and along their first axis */
    fr_val result; /* so far */
} turn;

static turn begin_turns(fr_builder *b, fr_val choices, fr_dim count, fr_val initial) {
    fr_val each = fr_from_size(b, fr_extent(choices, 1));
    choices = fr_flattened(b, fr_checked_index(b, choices, count));
    fr_val used = experts_in_use(b, choices, count);
    turn t = {fr_loop_begin(b, fr_extent(used, 0))};
    t.result = fr_loop_carry(b, &t.loop, initial, 0);
    t.expert = fr_pick(b, used, 0, t.loop.attrs.index);
    t.places = fr_nonzero(b, fr_eq(b, choices, t.expert));
    t.rows = fr_div(b, t.places, each);
    return t;
}

static fr_val end_turns(fr_builder *b, turn *t, fr_val result) {
    return fr_result(b, fr_loop_end(b, &t->loop, NULL, NULL, 1, &result), 0);
}

fr_val fr_grouped_matmul(fr_builder *b, fr_val x, fr_val w, fr_val groups, fr_val bias) {
    if (!fr_expect_rank(b, x, "the input", 2) || !fr_expect_rank(b, w, "the weights", 3) ||
        !fr_expect_rank(b, groups, "the group indices", 2))
        return b->placeholder;
    fr_dim count = fr_extent(w, 0), columns = fr_extent(w, 2), choices = fr_extent(groups, 1);
    fr_expect_shape(b, groups, "the group indices", FR_SHAPE(fr_extent(x, 0), choices));
    fr_require_equal(b, fr_extent(x, 1), fr_extent(w, 1), "the inner sizes");
    if (bias) fr_expect_shape(b, bias, "the bias", FR_SHAPE(count, columns));
    fr_val wide = fr_widen(b, x); /* or each trip would convert the whole result */
    fr_val zeros = fr_full(b, fr_dtype_of(wide), FR_SHAPE(fr_elements(b, groups), columns), 0);
    if (fr_failed(b)) return b->placeholder;

    turn t = begin_turns(b, groups, count, zeros);
    fr_val product =
        fr_gemm(b, fr_gather(b, wide, t.rows, 0), fr_widen(b, fr_gather(b, w, t.expert, 0)),
                bias ? fr_gather(b, bias, t.expert, 0) : NULL, 1, 1);
    fr_val y = end_turns(b, &t, fr_scatter(b, t.result, t.places, product, FR_LAST));
    return fr_reshape(b, fr_cast(b, y, fr_dtype_of(x)),
                      FR_SHAPE(fr_extent(x, 0), choices, columns));
}

fr_val fr_through_expert(fr_builder *b, fr_val x, fr_expert_layer layer, fr_val expert) {
    fr_val w = fr_transpose_matrices(b, fr_widen(b, fr_gather(b, layer.weights, expert, 0)));
    return fr_gemm(b, x, w, layer.bias ? fr_gather(b, layer.bias, expert, 0) : NULL, 1, 1);
}

fr_val fr_mix_experts(fr_builder *b, fr_val x, fr_val choices, fr_val shares, fr_experts experts) {
    if (!fr_expect_rank(b, x, "the input", 2) || !fr_expect_rank(b, choices, "the choices", 2))
        return b->placeholder;
    fr_shape shape = FR_SHAPE(fr_extent(x, 0), fr_extent(choices, 1));
    if (!fr_expect_shape(b, choices, "the choices", shape) ||
        !fr_expect_shape(b, shares, "the shares", shape))
        return b->placeholder;
    fr_val wide = fr_widen(b, x);
    shares = fr_along(b, fr_widen(b, shares), 0, 2);

    turn t =
        begin_turns(b, choices, experts.count, fr_full(b, fr_dtype_of(wide), x->type.shape, 0));
    fr_val y = experts.apply(b, fr_gather(b, wide, t.rows, 0), t.expert, experts.context);
    y = fr_mul(b, y, fr_gather(b, shares, t.places, 0));
    return fr_cast(b, end_turns(b, &t, fr_scatter(b, t.result, t.rows, y, FR_SUM)), fr_dtype_of(x));
}
