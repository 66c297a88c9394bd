#include "oplib/rotary.h"

#include "ops/compose.h"

fr_val fr_rotate_pairs(fr_builder *b, fr_val x, fr_val cos, fr_val sin, bool interleaved) {
    if (!fr_expect_rank(b, x, "the input", 4) || !fr_expect_rank(b, cos, "the cosines", 3) ||
        !fr_expect_shape(b, sin, "the sines", cos->type.shape))
        return b->placeholder;
    fr_dim zero = fr_int(b, 0), one = fr_int(b, 1), two = fr_int(b, 2);
    fr_dim pairs = fr_extent(cos, 2), turned = fr_dim_muli(pairs, 2), width = fr_extent(x, 3);
    fr_require(b, fr_dim_le(turned, width), "{} elements cannot be rotated in a head of {}",
               FR_SHAPE(turned, width));
    fr_expect_broadcast(b, cos, "the cosines", FR_SHAPE(fr_extent(x, 0), fr_extent(x, 2), pairs));
    int member = interleaved ? 4 : 3; /* the axis that runs over the two elements of a pair */
    fr_val split = fr_split_axis(b, fr_narrow(b, fr_widen(b, x), 3, zero, turned), 3,
                                 interleaved ? FR_SHAPE(pairs, two) : FR_SHAPE(two, pairs));
    fr_val first = fr_narrow(b, split, member, zero, one),
           second = fr_narrow(b, split, member, one, one);
    cos = fr_unsqueeze(b, fr_widen(b, cos), FR_AXIS(1) | FR_AXIS(member));
    sin = fr_unsqueeze(b, fr_widen(b, sin), FR_AXIS(1) | FR_AXIS(member));
    fr_val rotated[] = {fr_sub(b, fr_mul(b, cos, first), fr_mul(b, sin, second)),
                        fr_add(b, fr_mul(b, sin, first), fr_mul(b, cos, second))};
    fr_val parts[] = {
        fr_cast(b, fr_merge_axes(b, fr_concat(b, 2, rotated, member), 3, 5), fr_dtype_of(x)),
        fr_narrow(b, x, 3, turned, fr_dim_sub(width, turned))};
    return fr_concat(b, fr_dim_equal(turned, width) == FR_YES ? 1 : 2, parts, 3);
}
