/* All images and classes go in step, as rows. Each row's candidates are sorted once; then each
 * iteration keeps a row's first remaining box, and strikes out those that it overlaps. */
#include "ops/suppression.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/control.h"

/* Boxes as [rows, candidates], with an entry for each of their two axes. */
typedef struct extents {
    fr_val low[2], high[2];
} extents;

static extents extents_of(fr_builder *b, fr_val boxes, bool centred) {
    extents e;
    for (int i = 0; i < 2; i++) {
        fr_val first = fr_pick(b, boxes, 2, fr_int(b, i)),
               second = fr_pick(b, boxes, 2, fr_int(b, i + 2));
        fr_val half = fr_mul_scalar(b, second, 0.5);
        e.low[i] = centred ? fr_sub(b, first, half) : fr_min(b, first, second);
        e.high[i] = centred ? fr_add(b, first, half) : fr_max(b, first, second);
    }
    return e;
}

static fr_val area(fr_builder *b, const extents *e) {
    fr_val zero = fr_scalar_like(b, e->low[0], 0);
    fr_val height = fr_max(b, fr_sub(b, e->high[0], e->low[0]), zero);
    return fr_mul(b, height, fr_max(b, fr_sub(b, e->high[1], e->low[1]), zero));
}

static fr_val overlaps(fr_builder *b, const extents *x, const extents *y, fr_val limit) {
    extents common;
    for (int i = 0; i < 2; i++) {
        common.low[i] = fr_max(b, x->low[i], y->low[i]);
        common.high[i] = fr_min(b, x->high[i], y->high[i]);
    }
    fr_val shared = area(b, &common), both = fr_add(b, area(b, x), area(b, y));
    return fr_lt(b, limit, fr_div(b, shared, fr_sub(b, both, shared)));
}

/* x[r, columns[r, c], ...] for each r and c. */
static fr_val take_in_rows(fr_builder *b, fr_val x, fr_val rows, fr_val columns) {
    fr_val index = fr_scale_shift(b, rows, fr_from_size(b, fr_extent(x, 1)), columns);
    return fr_gather(b, fr_merge_axes(b, x, 0, 2), index, 0);
}

static fr_val any(fr_builder *b, fr_val x) {
    fr_axes all = fr_axis_range(0, fr_rank(x));
    return fr_squeeze(b, fr_reduce(b, FR_MAX, x, all), all);
}

/* The boxes that each row keeps, as [rows, iterations]; -1 once it has no more. */
static fr_val keep_greedily(fr_builder *b, fr_val boxes, fr_val order, fr_val alive,
                            const fr_suppression *options) {
    fr_dim candidates = fr_extent(order, 1);
    fr_val row = fr_positions(b, fr_extent(order, 0), 0, 2), go = any(b, alive);
    extents all = extents_of(b, boxes, options->centred);

    fr_loop loop = fr_loop_begin(b, fr_dim_min(options->most, candidates));
    alive = fr_loop_carry(b, &loop, alive, 0);
    fr_val first = fr_reduce(b, FR_ARGMAX, fr_cast(b, alive, FR_U8), FR_AXIS(1));
    fr_val kept =
        fr_select_or(b, take_in_rows(b, alive, row, first), take_in_rows(b, order, row, first), -1);
    extents chosen = extents_of(b, take_in_rows(b, boxes, row, first), options->centred);
    fr_val later = fr_and(b, alive, fr_lt(b, first, fr_iota(b, candidates)));
    alive = fr_and(b, later, fr_not(b, overlaps(b, &all, &chosen, options->overlap)));
    fr_node *node = fr_loop_end(b, &loop, go, any(b, alive), 2, (fr_val[]){alive, kept});
    return fr_move_axis(b, fr_squeeze(b, fr_result(b, node, 1), FR_AXIS(2)), 0, 1);
}

static fr_val list_kept(fr_builder *b, fr_val kept, fr_val classes) {
    fr_val flat = fr_merge_axes(b, kept, 0, 2);
    fr_val places = fr_along(b, fr_nonzero(b, fr_le(b, fr_scalar_like(b, flat, 0), flat)), 0, 2);
    fr_val row = fr_div(b, places, fr_from_size(b, fr_extent(kept, 1)));
    fr_val columns[] = {fr_div(b, row, classes), fr_binary(b, &fr_op_rem, row, classes),
                        fr_gather(b, flat, places, 0)};
    return fr_concat(b, 3, columns, 1);
}

fr_val fr_suppress_boxes(fr_builder *b, fr_val boxes, fr_val scores, fr_suppression options) {
    if (!fr_expect_float(b, scores, "the scores") || !fr_expect_rank(b, scores, "the scores", 3) ||
        !fr_expect_shape(b, boxes, "the boxes",
                         FR_SHAPE(fr_extent(scores, 0), fr_extent(scores, 2), fr_int(b, 4))))
        return b->placeholder;
    fr_val classes = fr_from_size(b, fr_extent(scores, 1));
    scores = fr_merge_axes(b, scores, 0, 2);
    fr_val valid =
        options.threshold ? fr_lt(b, options.threshold, scores) : fr_eq(b, scores, scores);
    fr_val counts = fr_reduce(b, FR_SUM, fr_cast(b, valid, FR_I64), FR_AXIS(1));
    fr_val longest =
        fr_max(b, fr_reduce(b, FR_MAX, counts, FR_AXIS(0)), fr_scalar_like(b, counts, 0));
    fr_dim candidates =
        fr_dim_min(fr_read_extent(b, longest, "there are too many boxes"), fr_extent(scores, 1));

    fr_val order = fr_top_k(b, fr_select_or(b, valid, scores, -INFINITY), candidates, true);
    fr_val row = fr_positions(b, fr_extent(scores, 0), 0, 2);
    fr_val sorted = take_in_rows(b, boxes, fr_div(b, row, classes), order);
    fr_val alive = take_in_rows(b, valid, row, order);
    if (fr_failed(b)) return b->placeholder;
    return list_kept(b, keep_greedily(b, sorted, order, alive, &options), classes);
}
