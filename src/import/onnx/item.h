/* An item is what a name in an ONNX graph stands for: a tensor, a sequence or an optional. The IR
 * has only tensors, so an item is made of tensors, its parts. An optional that has a value is
 * represented as that value. Items are immutable. */
#ifndef FR_IMPORT_ONNX_ITEM_H
#define FR_IMPORT_ONNX_ITEM_H

#include "ir/builder.h"

typedef enum fr_onnx_item_kind {
    FR_ITEM_TENSOR,  /* one part */
    FR_ITEM_NOTHING, /* an empty optional: no parts */
    FR_ITEM_LIST,    /* a sequence of static length: a part for each element */
    FR_ITEM_STACK,   /* a sequence of elements of one shape: one part, [length, ...] */
    /* A sequence whose elements differ in size along `axis` only. Two parts: the elements
     * concatenated along that axis, and their offsets as int64[length + 1]. */
    FR_ITEM_RAGGED
} fr_onnx_item_kind;

typedef struct fr_onnx_item {
    fr_onnx_item_kind kind;
    int axis;
    int count;
    fr_val parts[];
} * fr_item;

/* `parts` is copied; if it is NULL, the caller fills them in. */
fr_item fr_item_new(fr_builder *b, fr_onnx_item_kind kind, int axis, int count,
                    const fr_val *parts);
fr_item fr_item_of(fr_builder *b, fr_val tensor);
fr_item fr_item_like(fr_builder *b, fr_item model, const fr_val *parts);

bool fr_item_is_sequence(fr_item item);

/* Whether they have the same kind, and parts that agree in number, element type and rank. */
bool fr_items_match(fr_item x, fr_item y);

/* ---- Sequences. Positions may be negative, and are checked. */

fr_dim fr_sequence_length(fr_builder *b, fr_item sequence);
fr_val fr_sequence_at(fr_builder *b, fr_item sequence, fr_dim position);
fr_item fr_sequence_append(fr_builder *b, fr_item sequence, fr_val element);

/* Concatenates the elements along `axis` or, with `new_axis`, stacks them along a new one. */
fr_val fr_sequence_join(fr_builder *b, fr_item sequence, int axis, bool new_axis);

/* The rank of the elements; -1 for an empty list. */
int fr_sequence_rank(fr_item sequence);

/* Appends an element to a stack. Unless the stack is empty, a run-time check requires the shapes to
 * agree. */
fr_val fr_stack_append(fr_builder *b, fr_val stack, fr_val element);

/* ---- Where control flow joins, the sequences from all paths are converted to one form, a stack or
 * a ragged sequence, whose length may vary. */

typedef struct fr_sequence_form {
    fr_onnx_item_kind kind; /* FR_ITEM_STACK or FR_ITEM_RAGGED */
    int axis;
    fr_type element; /* the sizes that vary are 0 */
} fr_sequence_form;

/* Finds a form that can hold both sequences; false if there is none. A size counts as varying if it
 * uses a symbol numbered `first_inner` or more: one that is bound inside the branch or loop. */
bool fr_sequence_common_form(fr_builder *b, fr_item x, fr_item y, int first_inner,
                             fr_sequence_form *form);
fr_item fr_sequence_pack(fr_builder *b, fr_item sequence, const fr_sequence_form *form);

/* The axes whose sizes use a symbol numbered `first_inner` or more. */
fr_axes fr_inner_axes(fr_builder *b, const fr_shape *shape, int first_inner);

#endif
