#include "oplib/loss.h"

#include "oplib/gather_scatter.h"
#include "ops/compose.h"

static fr_val sum_of_all(fr_builder *b, fr_val x) {
    fr_axes all = fr_axis_range(0, fr_rank(x));
    return fr_squeeze(b, fr_reduce(b, FR_SUM, x, all), all);
}

fr_val fr_negative_log_likelihood(fr_builder *b, fr_val x, fr_val targets, fr_val weights,
                                  fr_val ignored, fr_loss_total total) {
    if (!fr_expect_float(b, x, "the input") ||
        !fr_expect_rank_within(b, x, "the input", 2, FR_MAX_RANK))
        return b->placeholder;
    fr_dim classes = fr_extent(x, 1);
    fr_shape shape = x->type.shape;
    shape.at[1] = fr_int(b, 1);
    targets = fr_unsqueeze(b, fr_cast(b, targets, FR_I64), FR_AXIS(1));
    fr_expect_shape(b, targets, "the targets, with an axis for the class", shape);
    fr_val counted =
        ignored ? fr_not(b, fr_eq(b, targets, ignored)) : fr_full(b, FR_BOOL, shape, 1);
    targets = fr_checked_index(b, fr_select_or(b, counted, targets, 0), classes);

    fr_val loss = fr_unary(b, &fr_op_neg, fr_widen(b, fr_gather_elements(b, x, targets, 1)));
    fr_val weight = fr_scalar_like(b, loss, 1);
    if (weights && fr_expect_shape(b, weights, "the weights", FR_SHAPE(classes)))
        weight = fr_widen(b, fr_gather(b, weights, targets, 0));
    loss = fr_select_or(b, counted, fr_mul(b, loss, weight), 0);
    loss = total == FR_LOSS_EACH ? fr_squeeze(b, loss, FR_AXIS(1)) : sum_of_all(b, loss);
    if (total == FR_LOSS_MEAN)
        loss = fr_div(b, loss, sum_of_all(b, fr_select_or(b, counted, weight, 0)));
    return fr_cast(b, loss, fr_dtype_of(x));
}
