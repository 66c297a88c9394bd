/* Packs coded weights into the strips that kernels/codes.c describes. The layout depends only on
 * the weights and the target, so a product and a lookup of one table store the same bytes. */
#include "base/integer.h"
#include "ops/bit_fields.h"
#include "ops/compose.h"
#include "ops/eval/evaluate.h"
#include "target/cpu/strategies.h"

/* Floats are summed in blocks too, though without scales, since that rounds less than one chain. */
enum { FLOAT_GROUP = 8, FLOAT_BLOCK = 64 };

static int group_terms(const fr_coded *w) {
    return w->scales ? 32 / fr_weight_formats[w->coding.format].bits : FLOAT_GROUP;
}

int64_t fr_strip_block(const fr_coded *w) {
    int64_t depth = fr_round_up_int(fr_dim_value(fr_extent(w->codes, -1)), group_terms(w));
    if (w->scales) return fr_min_int(fr_round_up_int(w->coding.block, group_terms(w)), depth);
    int64_t block = FLOAT_BLOCK;
    while (depth % block != 0) block /= 2;
    return block;
}

int64_t fr_strip_depth(const fr_coded *w) {
    return fr_round_up_int(fr_dim_value(fr_extent(w->codes, -1)), fr_strip_block(w));
}

bool fr_fits_strips(const fr_coded *w) {
    if (!w->codes->constant || fr_static_elements(&w->codes->type.shape) == 0) return false;
    if (!w->scales) return true;
    return w->scales->constant && (!w->zeros || w->zeros->constant) &&
           (w->coding.block % group_terms(w) == 0 || fr_dim_is(fr_extent(w->scales, -1), 1));
}

static fr_val pad_to(fr_builder *b, fr_val v, int axis, int64_t size) {
    fr_dim missing = fr_int(b, size - fr_dim_value(fr_extent(v, axis)));
    return FR_PACKING(b, fr_pad_axis(b, v, axis, fr_int(b, 0), missing, 0));
}

/* [..., columns, n] to [strips, n, lanes], where each matrix has whole strips. */
static fr_val across_lanes(fr_builder *b, fr_val v, int lanes) {
    int axis = fr_rank(v) - 2;
    v = pad_to(b, v, axis, fr_round_up_int(fr_dim_value(fr_extent(v, axis)), lanes));
    fr_dim strips = fr_dim_divi(fr_shape_product(b->algebra, &v->type.shape, 0, axis + 1), lanes);
    v = fr_reshape(b, v, FR_SHAPE(strips, fr_int(b, lanes), fr_extent(v, -1)));
    return fr_move_axis(b, v, 1, 2);
}

static fr_val pack_codes(fr_builder *b, const fr_coded *w, int lanes) {
    int last = fr_rank(w->codes) - 1, bits = fr_weight_formats[w->coding.format].bits;
    fr_val codes = pad_to(b, w->codes, last, fr_strip_depth(w));
    if (!w->scales) return across_lanes(b, codes, lanes);
    fr_type words = {FR_I32, codes->type.shape};
    fr_dim groups = words.shape.at[last] = fr_dim_divi(fr_extent(codes, last), group_terms(w));
    codes = fr_split_axis(b, codes, last, FR_SHAPE(groups, fr_int(b, 8 / bits), fr_int(b, 4)));
    fr_val bytes = fr_pack_bits(b, fr_move_axis(b, codes, last + 1, last + 2), bits);
    return across_lanes(b, fr_reinterpret(b, bytes, words), lanes);
}

/* Whether a float32 constant is the same after a conversion to `dtype`, and equals `value`
 * throughout unless that is negative. */
static bool survives(fr_builder *b, fr_val v, fr_dtype dtype, int value) {
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_tensor t;
    fr_error ignored; /* writing the weights fails the same way, and reports it */
    bool same = fr_evaluate_constant(v, scratch, &t, &ignored) == FR_OK;
    for (int64_t i = 0, count = same ? fr_tensor_elements(&t) : 0; same && i < count; i++) {
        double element = fr_get_float(FR_F32, t.data, i);
        uint16_t narrow;
        fr_set_float(dtype, &narrow, 0, element);
        same = fr_get_float(dtype, &narrow, 0) == element && (value < 0 || element == value);
    }
    fr_arena_release(scratch);
    return same;
}

/* Adds scales or zero points as the type `narrow` if that loses nothing, and says so in `flag`. */
static void add_parameters(fr_kernel *k, const char *name, fr_val v, fr_dtype narrow,
                           const char *flag, int lanes) {
    fr_builder *b = k->b;
    bool fits = v && survives(b, v, narrow, -1);
    fr_kernel_operand(k, name, v ? across_lanes(b, fits ? fr_cast(b, v, narrow) : v, lanes) : NULL);
    fr_kernel_int(k, flag, fits);
}

void fr_add_strips(const fr_lowering *l, fr_kernel *k, fr_coded w, fr_val choices) {
    fr_builder *b = k->b;
    const fr_weight_format_info *format = &fr_weight_formats[w.coding.format];
    int lanes = l->target->lanes;
    if (w.zeros && survives(b, w.zeros, FR_U8, fr_default_zero(w.coding.format))) w.zeros = NULL;
    fr_type levels = {FR_F32, FR_SHAPE(fr_int(b, 16))};
    fr_kernel_operand(k, "CODES", pack_codes(b, &w, lanes));
    add_parameters(k, "SCALES", w.scales, FR_F16, "HALF_SCALES", lanes);
    add_parameters(k, "ZEROS", w.zeros, FR_U8, "BYTE_ZEROS", lanes);
    fr_kernel_operand(k, "LEVELS", format->levels ? fr_literal(b, levels, format->levels) : NULL);
    fr_kernel_operand(k, "CHOICES", choices);
    fr_kernel_int(k, "HAS_ZEROS", w.zeros != NULL);
    fr_kernel_int(k, "HAS_LEVELS", format->levels != NULL);
    fr_kernel_int(k, "HAS_CHOICES", choices != NULL);
    fr_kernel_int(k, "BITS", format->bits);
    fr_kernel_int(k, "BFLOAT", format->code_type == FR_BF16);
    fr_kernel_int(k, "BLOCK", fr_strip_block(&w));
    fr_kernel_int(k, "BLOCKS", fr_strip_depth(&w) / fr_strip_block(&w));
    fr_kernel_size(k, "STRIPS", fr_dim_ceil_divi(fr_extent(w.codes, -2), lanes));
}
