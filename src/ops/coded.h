/* Coded weights: those that are stored in a format of their own, and decoded as they are used.
 *
 * A row of weights lies along the last axis. In a format with scales, each block of a row has a
 * scale and a zero point, and a weight is (level of its code - zero) * scale. In the IR each code
 * has a byte to itself, so that views apply to it; only a target packs them. */
#ifndef FR_OPS_CODED_H
#define FR_OPS_CODED_H

#include "ops/window.h"

typedef enum fr_weight_format {
    FR_WEIGHTS_FLOAT32,
    FR_WEIGHTS_FLOAT16,
    FR_WEIGHTS_BFLOAT16,
    FR_WEIGHTS_INT8,
    FR_WEIGHTS_INT4,
    FR_WEIGHTS_INT2,
    FR_WEIGHTS_NF4,
    FR_WEIGHTS_FP4
} fr_weight_format;

typedef struct fr_weight_format_info {
    fr_dtype code_type; /* uint8 for a format with scales */
    int bits;
    const float *levels; /* by code; NULL if a code is its own level */
} fr_weight_format_info;

extern const fr_weight_format_info fr_weight_formats[];
extern const char *const fr_weight_format_names[]; /* ends with NULL */

static inline bool fr_has_scales(fr_weight_format format) {
    return fr_weight_formats[format].code_type == FR_U8;
}

static inline bool fr_has_integer_levels(fr_weight_format format) {
    return fr_has_scales(format) && !fr_weight_formats[format].levels;
}

/* The zero point where none is given: the middle code of an integer format, and otherwise 0. */
static inline int fr_default_zero(fr_weight_format format) {
    return fr_has_integer_levels(format) ? 1 << (fr_weight_formats[format].bits - 1) : 0;
}

/* The format whose codes are unsigned integers of so many bits; false if there is none. */
bool fr_integer_format(int64_t bits, fr_weight_format *format);

/* The attributes of the operators below. */
typedef struct fr_coding {
    fr_weight_format format;
    int block; /* the weights that share a scale; the last block of a row may be shorter */
    /* A product with these weights may first round each block of its other operand to 8 bits. The
     * expansions, and so the evaluator, do not. */
    bool may_round;
} fr_coding;

static inline bool fr_same_coding(fr_coding a, fr_coding b) {
    return a.format == b.format && a.block == b.block && a.may_round == b.may_round;
}

/* `codes` is [..., depth]. `scales` and `zeros` are float32[..., blocks]; `zeros` may be NULL, and
 * so are both in a format without scales. */
typedef struct fr_coded {
    fr_coding coding;
    fr_val codes, scales, zeros;
} fr_coded;

/* The float32 weights, in the shape of the codes. Importers make only this node; the pass
 * `code_weights` then joins it with its users, into the nodes below. */
fr_val fr_decode(fr_builder *b, fr_coded w);

/* (q - zero) * scale in float32, for integers q of at most 8 bits, with a scale and a zero point
 * for each `block` along `axis`. `zero` has q's type, or is NULL for 0. */
fr_val fr_dequantize_blocks(fr_builder *b, fr_val q, fr_val scale, fr_val zero, int axis,
                            int block);

/* x[..., depth] times the transpose of w[columns, depth].
 *
 * With `choices`, int64[batches] and in range, x is [batches, rows, depth] and w is [matrices,
 * columns, depth]: each batch is multiplied by the matrix that it chooses. */
fr_val fr_coded_matmul(fr_builder *b, fr_val x, fr_coded w, fr_val choices);

/* The rows of w[rows, depth] that `indices` names, as fr_gather gives them. */
fr_val fr_coded_gather(fr_builder *b, fr_val indices, fr_coded w);

typedef struct fr_coded_conv_attrs {
    fr_coding coding;
    fr_window window;
    fr_ints taps;
} fr_coded_conv_attrs;

/* fr_conv without groups, for a filter of w[outputs, taps * channels]. */
fr_val fr_coded_conv(fr_builder *b, fr_val x, fr_coded w, fr_ints taps, fr_window window);

/* The shape that the filter of a coded_conv would have in a conv. */
fr_shape fr_coded_filter_shape(const fr_node *n);

/* The weights among the operands of any of those four nodes. */
fr_coded fr_coded_operands(const fr_node *n);

#endif
