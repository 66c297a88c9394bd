#include "target/cpu/words.h"

#include "ops/addressing.h"
#include "ops/compose.h"

static int terms_in_word(fr_dtype dtype) { return 32 / fr_dtype_bits(dtype); }

/* The bits of each term, without its sign extended. */
static fr_val term_bits(fr_builder *b, fr_val x) {
    fr_val mask = fr_scalar_int(b, FR_I32, fr_dtype_bits(fr_dtype_of(x)) == 8 ? 0xff : 0xffff);
    return fr_binary(b, &fr_op_bit_and, fr_cast(b, x, FR_I32), mask);
}

/* Packs an axis that is shorter than a word: typically the colours of an image, which usually lie
 * in separate planes. Shifting and adding the planes works on a vector of pixels at a time, while a
 * copy would move single bytes. */
static fr_val pack_one_word(fr_builder *b, fr_val x, int axis) {
    int bits = fr_dtype_bits(fr_dtype_of(x));
    fr_val word = NULL;
    for (int64_t i = 0; i < fr_dim_value(fr_extent(x, axis)); i++) {
        fr_val term = term_bits(b, fr_narrow(b, x, axis, fr_int(b, i), fr_int(b, 1)));
        term = fr_mul_scalar(b, term, 1 << i * bits);
        word = word ? fr_add(b, word, term) : term;
    }
    return word;
}

/* The same for a whole word's rows of a matrix. As a reduction, it reads x by one route, so that
 * what produces x fuses into it. */
static fr_val pack_rows(fr_builder *b, fr_val x) {
    int bits = fr_dtype_bits(fr_dtype_of(x)), axis = fr_rank(x) - 2;
    fr_val places = fr_cast(b, fr_positions(b, fr_extent(x, axis), axis, fr_rank(x)), FR_I32);
    fr_val factors =
        fr_binary(b, &fr_op_shl, fr_scalar_int(b, FR_I32, 1), fr_mul_scalar(b, places, bits));
    return fr_reduce(b, FR_SUM, fr_mul(b, term_bits(b, x), factors), FR_AXIS(axis));
}

/* Packs the terms along an axis into words, with zeros to fill the last. */
static fr_val pack_words(fr_builder *b, fr_val x, int axis) {
    int terms = terms_in_word(fr_dtype_of(x));
    fr_dim count = fr_extent(x, axis);
    if (fr_dim_is_const(count) && fr_dim_value(count) < terms) return pack_one_word(b, x, axis);
    fr_type type = {FR_I32, x->type.shape};
    fr_dim words = type.shape.at[axis] = fr_dim_ceil_divi(count, terms);
    x = FR_PACKING(
        b, fr_pad_axis(b, x, axis, fr_int(b, 0), fr_dim_sub(fr_dim_muli(words, terms), count), 0));
    x = fr_split_axis(b, x, axis, FR_SHAPE(words, fr_int(b, terms)));
    if (!x->constant && axis + 3 == fr_rank(x)) return fr_reshape(b, pack_rows(b, x), type.shape);
    return fr_reinterpret(b, fr_move_axis(b, x, axis + 1, fr_rank(x) - 1), type);
}

/* Lowers a product of words by a float strategy. Each word counts as several terms' flops. */
static fr_val multiply_words(const fr_lowering *l, fr_builder *b, const fr_strategy *strategy,
                             fr_val product) {
    int terms = terms_in_word(l->target->dot.left);
    fr_val sums = fr_lower_with(l, b, strategy, product);
    const fr_node *kernel = fr_producer(sums, &fr_op_kernel);
    fr_kernel_attrs *attrs = kernel ? kernel->attrs : NULL;
    if (attrs) attrs->flops = fr_dim_muli(attrs->flops, terms);
    return sums;
}

/* The terms of a matrix that lies by columns are words already. */
static fr_val pack_columns(fr_builder *b, fr_val y) {
    int last = fr_rank(y) - 1;
    if (y->constant || !fr_dim_is(fr_locate(y).view.strides.at[last - 1], 1))
        return pack_words(b, y, last - 1);
    return fr_move_axis(b, pack_words(b, fr_move_axis(b, y, last, last - 1), last), last, last - 1);
}

fr_val fr_word_product(const fr_lowering *l, fr_builder *b, fr_val x, fr_val y) {
    fr_val left = pack_words(b, x, fr_rank(x) - 1), right = pack_columns(b, y);
    return multiply_words(l, b, &fr_cpu_matmul, fr_matmul(b, left, right));
}

fr_val fr_pack_channels(fr_builder *b, fr_val x, int group_count) {
    int last = fr_rank(x) - 1;
    fr_dim groups = fr_int(b, group_count);
    x = fr_split_axis(b, x, last, FR_SHAPE(groups, fr_dim_div(fr_extent(x, -1), groups)));
    return fr_merge_axes(b, pack_words(b, x, last + 1), last, last + 2);
}

fr_val fr_word_convolution(const fr_lowering *l, fr_builder *b, fr_val x, fr_val w,
                           fr_conv_attrs attrs) {
    int last = fr_rank(x) - 1;
    w = pack_words(b, w, last - 1);
    fr_val conv = fr_conv(b, x, w, attrs);
    if (fr_failed(b) || fr_cpu_pointwise.cost(l, conv->node) < 0)
        return multiply_words(l, b, &fr_cpu_direct, conv);
    return multiply_words(l, b, &fr_cpu_matmul, fr_matmul(b, x, fr_merge_axes(b, w, 0, last)));
}
