/* Operators on codes that are packed into bytes or words. */
#include "import/onnx/importer.h"

#include <string.h>

#include "oplib/gguf.h"
#include "ops/compose.h"
#include "ops/storage_types.h"

/* ---- Pack and Unpack. The codes are the digits of a group's number, least significant first, and
 * those numbers follow one another in a stream of bits. */

typedef struct code_layout {
    int64_t radix, digits;
    int bits;            /* of a group's number */
    fr_val place_values; /* int64[digits] */
} code_layout;

static bool read_layout(fr_onnx_node *n, code_layout *layout) {
    fr_builder *b = n->b;
    bool plain = fr_onnx_has(n, "bits");
    if (!fr_expect(b, plain != fr_onnx_has(n, "radix") && plain != fr_onnx_has(n, "group_size"),
                   "it needs either bits, or radix and group_size"))
        return false;
    int64_t bits = fr_onnx_int(n, "bits", 1), digits = fr_onnx_int(n, "group_size", 1);
    if (!fr_expect(b, bits >= 1 && bits <= 8, "bits must be from 1 to 8")) return false;
    int64_t radix = fr_onnx_int(n, "radix", (int64_t)1 << bits), limit = 1;
    if (!fr_expect(b, radix >= 2 && radix <= 256, "radix must be from 2 to 256") ||
        !fr_expect(b, digits >= 1 && digits < 63, "group_size must be from 1 to 62"))
        return false;
    int64_t *place_values = FR_NEW(b->arena, int64_t, digits);
    for (int i = 0; i < digits; i++) {
        place_values[i] = limit;
        if (!fr_expect(b, !__builtin_mul_overflow(limit, radix, &limit), "a group exceeds 63 bits"))
            return false;
    }
    fr_type type = {FR_I64, FR_SHAPE(fr_int(b, digits))};
    *layout = (code_layout){radix, digits, 64 - __builtin_clzll((uint64_t)limit - 1),
                            fr_literal(b, type, place_values)};
    return true;
}

/* The width of the words that the stream is stored in. */
static int word_bits(fr_builder *b, fr_dtype dtype) {
    fr_expect(b, dtype == FR_U8 || dtype == FR_U32, "packed words must be uint8 or uint32");
    return dtype == FR_U32 ? 32 : 8;
}

static void pack(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_dtype to = fr_onnx_dtype(n, "output_type", FR_U8);
    int last = fr_rank(n->in[0]) - 1, width = word_bits(b, to);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), last + 1);
    code_layout layout;
    if (!fr_expect_dtype(b, n->in[0], "the codes", FR_U8) || !read_layout(n, &layout)) return;

    fr_dim count = fr_extent(n->in[0], axis), groups = fr_dim_ceil_divi(count, layout.digits);
    fr_dim spare = fr_dim_maxi(fr_dim_sub(fr_dim_muli(groups, layout.digits), count), 0);
    fr_val codes =
        fr_pad_axis(b, fr_move_axis(b, n->in[0], axis, last), last, fr_int(b, 0), spare, 0);
    codes = fr_split_axis(b, codes, last, FR_SHAPE(groups, fr_int(b, layout.digits)));
    fr_val terms = fr_mul(b, fr_cast(b, codes, FR_I64), layout.place_values);
    fr_val numbers =
        fr_squeeze(b, fr_reduce(b, FR_SUM, terms, FR_AXIS(last + 1)), FR_AXIS(last + 1));
    fr_dim words = fr_dim_ceil_divi(fr_dim_muli(groups, layout.bits), width);
    fr_val packed = fr_cast(b, fr_regroup_bits(b, numbers, layout.bits, width, words), to);
    n->out[0] = fr_move_axis(b, packed, last, axis);
}

static void unpack(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int last = fr_rank(n->in[0]) - 1, width = word_bits(b, fr_dtype_of(n->in[0]));
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), last + 1);
    fr_dim count = fr_read_extent(b, n->in[1], "the count is negative or too large");
    code_layout layout;
    if (!read_layout(n, &layout)) return;

    fr_dim groups = fr_dim_ceil_divi(count, layout.digits);
    fr_require_equal(b, fr_extent(n->in[0], axis),
                     fr_dim_ceil_divi(fr_dim_muli(groups, layout.bits), width),
                     "the numbers of words given and needed");
    fr_val words = fr_move_axis(b, n->in[0], axis, last);
    fr_val numbers = fr_regroup_bits(b, words, width, layout.bits, groups);
    fr_val shifted = fr_div(b, fr_unsqueeze(b, numbers, FR_AXIS(last + 1)), layout.place_values);
    fr_val digits = fr_binary(b, &fr_op_rem, shifted, fr_scalar_int(b, FR_I64, layout.radix));
    fr_val codes = fr_merge_axes(b, fr_cast(b, digits, FR_U8), last, last + 2);
    n->out[0] = fr_move_axis(b, fr_narrow(b, codes, last, fr_int(b, 0), count), last, axis);
}

/* ---- DequantizePacked */

static void dequantize_packed(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_onnx_needs(n, "format");
    const char *name = fr_onnx_string(n, "format", "");
    const fr_gguf_format *format =
        strncmp(name, "gguf:", 5) == 0 ? fr_gguf_format_named(name + 5) : NULL;
    if (!format) {
        fr_onnx_unsupported(n, "the format \"%.100s\" is not supported", name);
        return;
    }
    fr_onnx_integers sizes = fr_onnx_int_list(n, "shape");
    if (!fr_expect(b, sizes.count > 0, "it needs a shape") || !fr_expect_valid_rank(b, sizes.count))
        return;
    fr_shape shape = {.rank = sizes.count};
    for (int axis = 0; axis < shape.rank; axis++) shape.at[axis] = fr_int(b, sizes.at[axis]);
    n->out[0] = fr_cast(b, fr_gguf_decode(b, n->in[0], format, shape),
                        fr_onnx_dtype(n, "output_dtype", FR_F32));
}

/* clang-format off */
FR_ONNX_ROWS(packing, "",
    {"DequantizePacked", 29, dequantize_packed, 1, 1,
     "the iq1, iq2 and iq3 formats, which need codebooks"},
    {"Pack", 29, pack, 1, 1},
    {"Unpack", 29, unpack, 2, 2});
/* clang-format on */
