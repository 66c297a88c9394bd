/* Both operators could be composed of shifts alone. They are primitives as well because a model's
 * weights go through them, and the evaluator's general loops would take ten times as long. */
#include "ops/bit_fields.h"

#include "ops/compose.h"

static int width_of(const fr_node *n) { return ((const fr_bit_field_attrs *)n->attrs)->bits; }

static bool expect_bytes(fr_builder *b, const fr_node *n) {
    int bits = width_of(n);
    return fr_expect_operands(b, n, 1) && fr_expect_dtype(b, n->in[0], "the input", FR_U8) &&
           fr_expect_rank_within(b, n->in[0], "the input", 1, FR_MAX_RANK - 1) &&
           fr_expect(b, bits == 1 || bits == 2 || bits == 4, "a field has 1, 2 or 4 bits");
}

static void add_result(fr_builder *b, fr_node *n, fr_dim length) {
    fr_type type = n->in[0]->type;
    type.shape.at[type.shape.rank - 1] = length;
    fr_add_result(b, n, type);
}

/* The shift of each field of a byte. */
static fr_val shifts(fr_builder *b, int bits) {
    return fr_cast(b, fr_mul_scalar(b, fr_iota(b, fr_int(b, 8 / bits)), bits), FR_U8);
}

static fr_val low_bits(fr_builder *b, fr_val x, int bits) {
    return fr_and(b, x, fr_scalar_int(b, FR_U8, (1 << bits) - 1));
}

/* ---- unpack_bits */

static void unpack_infer(fr_builder *b, fr_node *n) {
    if (expect_bytes(b, n)) add_result(b, n, fr_dim_muli(fr_extent(n->in[0], -1), 8 / width_of(n)));
}

static fr_status unpack_evaluate(const fr_evaluation *e) {
    const int bits = width_of(e->node);
    const uint8_t *byte = e->in[0].data, *end = byte + fr_tensor_elements(&e->in[0]);
    for (uint8_t *field = e->out->data; byte < end; byte++)
        for (int shift = 0; shift < 8; shift += bits)
            *field++ = (uint8_t)(*byte >> shift & ((1 << bits) - 1));
    return FR_OK;
}

static void unpack_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val bytes = fr_unsqueeze(b, n->in[0], FR_AXIS(fr_rank(n->in[0])));
    fr_val fields = fr_binary(b, &fr_op_shr, bytes, shifts(b, width_of(n)));
    out[0] = fr_reshape(b, low_bits(b, fields, width_of(n)), n->out[0]->type.shape);
}

const fr_op fr_op_unpack_bits = {
    .name = "unpack_bits",
    FR_ATTRS(fr_bit_field_attrs, FR_FIELD(fr_bit_field_attrs, bits, INT)),
    .infer = unpack_infer,
    .evaluate = unpack_evaluate,
    .expand = unpack_expand,
};

fr_val fr_unpack_bits(fr_builder *b, fr_val bytes, int bits) {
    if (bits == 8) return bytes;
    return FR_PACKING(b, FR_APPLY(b, &fr_op_unpack_bits, &(fr_bit_field_attrs){bits}, bytes));
}

/* ---- pack_bits */

static void pack_infer(fr_builder *b, fr_node *n) {
    if (!expect_bytes(b, n)) return;
    fr_dim each = fr_int(b, 8 / width_of(n));
    add_result(b, n, fr_divide_evenly(b, fr_extent(n->in[0], -1), each, "the number of fields"));
}

static fr_status pack_evaluate(const fr_evaluation *e) {
    const int bits = width_of(e->node);
    const uint8_t *field = e->in[0].data;
    uint8_t *byte = e->out->data;
    for (const uint8_t *end = byte + fr_tensor_elements(e->out); byte < end; byte++) {
        int packed = 0;
        for (int shift = 0; shift < 8; shift += bits)
            packed |= (*field++ & ((1 << bits) - 1)) << shift;
        *byte = (uint8_t)packed;
    }
    return FR_OK;
}

static void pack_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    int bits = width_of(n), last = fr_rank(n->in[0]) - 1;
    fr_val fields = fr_split_axis(b, low_bits(b, n->in[0], bits), last,
                                  FR_SHAPE(fr_extent(n->out[0], last), fr_int(b, 8 / bits)));
    fr_val placed = fr_binary(b, &fr_op_shl, fields, shifts(b, bits));
    out[0] = fr_squeeze(b, fr_reduce(b, FR_SUM, placed, FR_AXIS(last + 1)), FR_AXIS(last + 1));
}

const fr_op fr_op_pack_bits = {
    .name = "pack_bits",
    FR_ATTRS(fr_bit_field_attrs, FR_FIELD(fr_bit_field_attrs, bits, INT)),
    .infer = pack_infer,
    .evaluate = pack_evaluate,
    .expand = pack_expand,
};

fr_val fr_pack_bits(fr_builder *b, fr_val fields, int bits) {
    return bits == 8 ? fields : FR_APPLY(b, &fr_op_pack_bits, &(fr_bit_field_attrs){bits}, fields);
}
