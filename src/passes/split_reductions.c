/* On a device, at most one work-group computes each result of a reduction. So a long reduction with
 * few results would leave the device idle, and is split in two: the first has enough results to
 * fill the device. This changes the order of a sum.
 *
 *                                           r = reshape x [1000, 1000]
 *   y = reduce x : f32[1000000]     =>      p = reduce r axes=[1]
 *                                           y = reduce p axes=[0]
 */
#include "base/integer.h"
#include "ops/reduce.h"
#include "ops/view.h"
#include "passes/placement.h"
#include "passes/rewrite.h"

enum { LONG = 4096, FEW_RESULTS_PER_UNIT = 16, MIN_PARTS = 16, MAX_PARTS = 1024 };

static int longest_axis(fr_val x, fr_axes axes) {
    int longest = 0;
    int64_t most = -1;
    for (int axis = 0; axis < fr_rank(x); axis++) {
        if (!(axes & FR_AXIS(axis)) || fr_dim_guess(fr_extent(x, axis)) <= most) continue;
        longest = axis;
        most = fr_dim_guess(fr_extent(x, axis));
    }
    return longest;
}

/* How many equal parts to cut an axis into; 1 if its size is symbolic or has no suitable
 * divisor. */
static int64_t parts_of(fr_dim extent, int64_t length) {
    enum { MIN_PART_LENGTH = 256 };
    if (!fr_dim_is_const(extent)) return 1;
    for (int64_t parts = fr_min_int(length / MIN_PART_LENGTH, MAX_PARTS); parts >= MIN_PARTS;
         parts--)
        if (fr_dim_value(extent) % parts == 0) return parts;
    return 1;
}

/* Reduces all of `axes` but `last`, and then `last`. */
static fr_val in_two_steps(fr_builder *b, fr_reduction kind, fr_val x, fr_axes axes, int last) {
    return fr_reduce(b, kind, fr_reduce(b, kind, x, axes & ~FR_AXIS(last)), FR_AXIS(last));
}

static fr_val split(fr_builder *b, const fr_node *n, int64_t length) {
    const fr_reduce_attrs *attrs = n->attrs;
    fr_val x = n->in[0];
    int axis = longest_axis(x, attrs->axes);
    fr_dim extent = fr_extent(x, axis);
    if (fr_dim_guess(extent) <= MAX_PARTS && length >= MIN_PARTS * fr_dim_guess(extent))
        return in_two_steps(b, attrs->kind, x, attrs->axes, axis);
    int64_t parts = parts_of(extent, length);
    if (parts == 1 || fr_rank(x) == FR_MAX_RANK) return NULL;
    fr_val cut = fr_split_axis(b, x, axis, FR_SHAPE(fr_int(b, parts), fr_dim_divi(extent, parts)));
    fr_axes before = attrs->axes & (FR_AXIS(axis) - 1);
    return in_two_steps(b, attrs->kind, cut, before | (attrs->axes - before) << 1, axis);
}

static fr_val split_long_reduction(fr_builder *b, const fr_node *n, const void *guide) {
    const fr_pass_context *context = guide;
    if (n->op != &fr_op_reduce || n->out[0]->constant || !fr_device_runs(context, n) ||
        ((const fr_reduce_attrs *)n->attrs)->kind > FR_MIN)
        return NULL;
    int64_t results = fr_dim_guess(fr_elements(b, n->out[0]));
    int64_t length = fr_floor_div_int(fr_dim_guess(fr_elements(b, n->in[0])), results);
    bool underfills =
        length >= LONG && results < (int64_t)context->target->device->units * FEW_RESULTS_PER_UNIT;
    return underfills ? split(b, n, length) : NULL;
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    return fr_apply_guided_rule(g, FR_GUIDED_RULE(split_long_reduction, context, FR_MAY_ROUND),
                                context, err);
}

const fr_pass fr_pass_split_reductions = {"split_reductions", run, .needs_device = true};
