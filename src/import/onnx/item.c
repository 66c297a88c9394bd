#include "import/onnx/item.h"

#include "oplib/slicing.h"
#include "ops/compose.h"
#include "ops/control.h"
#include "ops/fold_sizes.h"

fr_item fr_item_new(fr_builder *b, fr_onnx_item_kind kind, int axis, int count,
                    const fr_val *parts) {
    fr_item item = fr_alloc(b->arena, 1, sizeof *item + (size_t)count * sizeof(fr_val));
    item->kind = kind;
    item->axis = axis;
    item->count = count;
    for (int i = 0; parts && i < count; i++) item->parts[i] = parts[i];
    return item;
}

fr_item fr_item_of(fr_builder *b, fr_val tensor) {
    return fr_item_new(b, FR_ITEM_TENSOR, 0, 1, &tensor);
}

fr_item fr_item_like(fr_builder *b, fr_item model, const fr_val *parts) {
    return fr_item_new(b, model->kind, model->axis, model->count, parts);
}

bool fr_item_is_sequence(fr_item item) {
    return item->kind != FR_ITEM_TENSOR && item->kind != FR_ITEM_NOTHING;
}

bool fr_items_match(fr_item x, fr_item y) {
    if (x->kind != y->kind || x->axis != y->axis || x->count != y->count) return false;
    for (int i = 0; i < x->count; i++) {
        if (fr_dtype_of(x->parts[i]) != fr_dtype_of(y->parts[i])) return false;
        if (fr_rank(x->parts[i]) != fr_rank(y->parts[i])) return false;
    }
    return true;
}

/* ---- Forms. */

static fr_item stack_of(fr_builder *b, fr_val stack) {
    return fr_item_new(b, FR_ITEM_STACK, 0, 1, &stack);
}

static fr_item ragged_of(fr_builder *b, fr_val joined, fr_val offsets, int axis) {
    return fr_item_new(b, FR_ITEM_RAGGED, axis, 2, (fr_val[]){joined, offsets});
}

static fr_type stacked_type(fr_val stack) {
    fr_type element = {fr_dtype_of(stack)};
    for (int axis = 1; axis < fr_rank(stack); axis++)
        element.shape.at[element.shape.rank++] = fr_extent(stack, axis);
    return element;
}

static fr_val join_stack(fr_builder *b, fr_val stack, int axis) {
    return fr_merge_axes(b, fr_move_axis(b, stack, 0, axis), axis, axis + 2);
}

static fr_item stack_to_ragged(fr_builder *b, fr_val stack, int axis) {
    fr_val marks = fr_iota(b, fr_dim_addi(fr_extent(stack, 0), 1));
    fr_val offsets = fr_mul(b, marks, fr_from_size(b, fr_extent(stack, axis + 1)));
    return ragged_of(b, join_stack(b, stack, axis), offsets, axis);
}

static fr_val ragged_to_stack(fr_builder *b, fr_item ragged) {
    fr_val joined = ragged->parts[0], offsets = ragged->parts[1];
    fr_dim length = fr_sequence_length(b, ragged);
    fr_dim each = fr_dim_div(fr_extent(joined, ragged->axis), fr_dim_maxi(length, 1));
    fr_val even = fr_mul(b, fr_iota(b, fr_extent(offsets, 0)), fr_from_size(b, each));
    const fr_dim *alike = fr_sizes_of(b, fr_reduce(b, FR_MIN, fr_eq(b, offsets, even), FR_AXIS(0)));
    if (!alike) return b->placeholder;
    fr_require(b, fr_dim_gei(*alike, 1), "the sequence's elements differ in shape", (fr_shape){0});
    fr_val split = fr_split_axis(b, joined, ragged->axis, FR_SHAPE(length, each));
    return fr_move_axis(b, split, ragged->axis, 0);
}

fr_axes fr_inner_axes(fr_builder *b, const fr_shape *shape, int first_inner) {
    int symbols = fr_symbol_count(b->algebra);
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_axes inner = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool *used = FR_NEW(scratch, bool, symbols);
        fr_dim_mark_symbols(shape->at[axis], used);
        for (int id = first_inner; id < symbols; id++)
            if (used[id]) inner |= FR_AXIS(axis);
    }
    fr_arena_release(scratch);
    return inner;
}

static fr_axes differing_axes(const fr_shape *x, const fr_shape *y) {
    fr_axes axes = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (fr_dim_equal(x->at[axis], y->at[axis]) != FR_YES) axes |= FR_AXIS(axis);
    return axes;
}

static bool is_one_axis(fr_axes axes) { return __builtin_popcount(axes) == 1; }

/* Compares each element's type with `*first`, the first type seen, and adds the axes that differ to
 * `*varying`. False if an element type or rank differs. */
static bool find_varying_axes(fr_item sequence, fr_type *first, fr_axes *varying) {
    if (!fr_item_is_sequence(sequence)) return false;
    int count = sequence->kind == FR_ITEM_LIST ? sequence->count : 1;
    for (int i = 0; i < count; i++) {
        fr_val part = sequence->parts[i];
        fr_type type = sequence->kind == FR_ITEM_STACK ? stacked_type(part) : part->type;
        if (first->dtype == FR_NO_DTYPE) *first = type;
        if (type.dtype != first->dtype || type.shape.rank != first->shape.rank) return false;
        *varying |= differing_axes(&type.shape, &first->shape);
    }
    return true;
}

bool fr_sequence_common_form(fr_builder *b, fr_item x, fr_item y, int first_inner,
                             fr_sequence_form *form) {
    *form = (fr_sequence_form){FR_ITEM_STACK};
    fr_axes varying = 0, ragged = 0;
    if (!find_varying_axes(x, &form->element, &varying) ||
        !find_varying_axes(y, &form->element, &varying))
        return false;
    varying |= fr_inner_axes(b, &form->element.shape, first_inner);
    if (x->kind == FR_ITEM_RAGGED) ragged |= FR_AXIS(x->axis);
    if (y->kind == FR_ITEM_RAGGED) ragged |= FR_AXIS(y->axis);
    if (!ragged) ragged = varying;
    if (is_one_axis(ragged)) {
        form->kind = FR_ITEM_RAGGED;
        form->axis = __builtin_ctz(ragged);
    }
    for (int axis = 0; axis < form->element.shape.rank; axis++)
        if ((varying | ragged) & FR_AXIS(axis)) form->element.shape.at[axis] = fr_int(b, 0);
    return form->element.dtype != FR_NO_DTYPE;
}

static fr_item pack_list(fr_builder *b, fr_item list, const fr_sequence_form *form) {
    bool stack = form->kind == FR_ITEM_STACK;
    fr_val packed;
    if (list->count) {
        packed = fr_sequence_join(b, list, form->axis, stack);
    } else {
        packed = fr_full(b, form->element.dtype, form->element.shape, 0);
        if (stack) packed = fr_unsqueeze(b, packed, FR_AXIS(0));
        if (stack) packed = fr_narrow(b, packed, 0, fr_int(b, 0), fr_int(b, 0));
    }
    if (stack) return stack_of(b, packed);
    fr_val *offsets = FR_NEW(b->arena, fr_val, list->count + 1);
    fr_dim offset = fr_int(b, 0);
    for (int i = 0; i <= list->count; i++) {
        offsets[i] = fr_with_rank(b, fr_from_size(b, offset), 1);
        if (i < list->count) offset = fr_dim_add(offset, fr_extent(list->parts[i], form->axis));
    }
    return ragged_of(b, packed, fr_concat(b, list->count + 1, offsets, 0), form->axis);
}

fr_item fr_sequence_pack(fr_builder *b, fr_item sequence, const fr_sequence_form *form) {
    if (sequence->kind == FR_ITEM_LIST) return pack_list(b, sequence, form);
    if (sequence->kind == form->kind) return sequence;
    if (form->kind == FR_ITEM_STACK) return stack_of(b, ragged_to_stack(b, sequence));
    return stack_to_ragged(b, sequence->parts[0], form->axis);
}

/* ---- Reading. */

int fr_sequence_rank(fr_item sequence) {
    if (sequence->count == 0) return -1;
    return fr_rank(sequence->parts[0]) - (sequence->kind == FR_ITEM_STACK);
}

fr_dim fr_sequence_length(fr_builder *b, fr_item sequence) {
    if (sequence->kind == FR_ITEM_LIST) return fr_int(b, sequence->count);
    if (sequence->kind == FR_ITEM_STACK) return fr_extent(sequence->parts[0], 0);
    return fr_dim_maxi(fr_dim_addi(fr_extent(sequence->parts[1], 0), -1), 0);
}

fr_val fr_sequence_at(fr_builder *b, fr_item sequence, fr_dim position) {
    position = fr_wrap_size(b, position, fr_sequence_length(b, sequence));
    if (fr_failed(b)) return b->placeholder;
    if (sequence->kind == FR_ITEM_LIST) {
        if (fr_dim_is_const(position)) return sequence->parts[fr_dim_value(position)];
        fr_sequence_form form;
        if (!fr_sequence_common_form(b, sequence, sequence, fr_symbol_count(b->algebra), &form))
            return fr_build_fail(b, FR_E_SHAPE, "the sequence is empty, or of mixed ranks");
        sequence = pack_list(b, sequence, &form);
    }
    if (sequence->kind == FR_ITEM_STACK) return fr_pick(b, sequence->parts[0], 0, position);
    const fr_dim *ends =
        fr_sizes_of(b, fr_narrow(b, sequence->parts[1], 0, position, fr_int(b, 2)));
    if (!ends) return b->placeholder;
    fr_dim count = fr_dim_maxi(fr_dim_sub(ends[1], ends[0]), 0);
    return fr_narrow(b, sequence->parts[0], sequence->axis, ends[0], count);
}

fr_val fr_sequence_join(fr_builder *b, fr_item sequence, int axis, bool new_axis) {
    if (sequence->kind == FR_ITEM_LIST) {
        return new_axis ? fr_stack(b, sequence->count, sequence->parts, axis)
                        : fr_concat(b, sequence->count, sequence->parts, axis);
    }
    fr_val stack = sequence->parts[0];
    if (sequence->kind == FR_ITEM_RAGGED) {
        if (!new_axis && axis == sequence->axis) return sequence->parts[0];
        stack = ragged_to_stack(b, sequence);
    }
    return new_axis ? fr_move_axis(b, stack, 0, axis) : join_stack(b, stack, axis);
}

/* ---- Growing. */

/* Concatenates `piece` to `packed`. If `packed` is empty, it first takes the sizes of `piece` along
 * the other axes. */
static fr_val extend(fr_builder *b, fr_val packed, fr_val piece, int axis, fr_dim length) {
    if (fr_failed(b)) return b->placeholder;
    fr_shape shape = piece->type.shape;
    shape.at[axis] = fr_extent(packed, axis);
    for (int i = 0; i < shape.rank; i++) {
        fr_dim same = fr_dim_eq(shape.at[i], fr_extent(packed, i));
        fr_require(b, fr_dim_or(fr_dim_eqi(length, 0), same),
                   "a size changes from one element to the next: {} and {}",
                   FR_SHAPE(fr_extent(packed, i), shape.at[i]));
    }
    return fr_concat(b, 2, (fr_val[]){fr_reshape(b, packed, shape), piece}, axis);
}

fr_val fr_stack_append(fr_builder *b, fr_val stack, fr_val element) {
    if (fr_rank(stack) != fr_rank(element) + 1)
        return fr_build_fail(b, FR_E_UNSUPPORTED, "a rank changes from one element to the next");
    return extend(b, stack, fr_unsqueeze(b, element, FR_AXIS(0)), 0, fr_extent(stack, 0));
}

fr_item fr_sequence_append(fr_builder *b, fr_item sequence, fr_val element) {
    if (sequence->kind == FR_ITEM_LIST) {
        fr_item longer = fr_item_new(b, FR_ITEM_LIST, 0, sequence->count + 1, NULL);
        for (int i = 0; i < sequence->count; i++) longer->parts[i] = sequence->parts[i];
        longer->parts[sequence->count] = element;
        return longer;
    }
    if (fr_rank(element) != fr_sequence_rank(sequence)) {
        fr_build_fail(b, FR_E_UNSUPPORTED, "a rank changes from one element to the next");
        return sequence;
    }
    if (sequence->kind == FR_ITEM_STACK) {
        fr_val stack = sequence->parts[0];
        fr_type held = stacked_type(stack);
        fr_axes varying = differing_axes(&held.shape, &element->type.shape);
        if (!is_one_axis(varying)) return stack_of(b, fr_stack_append(b, stack, element));
        sequence = stack_to_ragged(b, stack, __builtin_ctz(varying));
    }
    int axis = sequence->axis;
    fr_val joined = extend(b, sequence->parts[0], element, axis, fr_sequence_length(b, sequence));
    fr_val end = fr_with_rank(b, fr_from_size(b, fr_extent(joined, axis)), 1);
    return ragged_of(b, joined, fr_concat(b, 2, (fr_val[]){sequence->parts[1], end}, 0), axis);
}
