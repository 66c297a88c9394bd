/* Packing, reading and editing sequences, in each of the forms of item.h. */
#include "import/onnx/item.h"
#include "oplib/slicing.h"
#include "ops/compose.h"
#include "ops/control.h"
#include "ops/fold_sizes.h"

/* An edit of a packed sequence that is longer than this does not turn it into a list. */
enum { MAX_UNPACKED = 64 };

static const char unlike_shapes[] = "the sequence's elements differ in shape";

static fr_item stack_of(fr_builder *b, fr_val stack) {
    return fr_item_new(b, FR_ITEM_STACK, 0, 1, &stack);
}

static fr_item ragged_of(fr_builder *b, fr_val joined, fr_val offsets, int axis) {
    return fr_item_new(b, FR_ITEM_RAGGED, axis, 2, (fr_val[]){joined, offsets});
}

static fr_item list_of(fr_builder *b, int count, const fr_val *elements) {
    return fr_item_new(b, FR_ITEM_LIST, 0, count, elements);
}

fr_dim fr_sequence_length(fr_builder *b, fr_item sequence) {
    if (sequence->kind == FR_ITEM_LIST) return fr_int(b, sequence->count);
    if (sequence->kind == FR_ITEM_STACK) return fr_extent(sequence->parts[FR_PART_DATA], 0);
    return fr_dim_maxi(fr_dim_addi(fr_extent(sequence->parts[FR_PART_OFFSETS], 0), -1), 0);
}

/* ---- Reading, at a position that is in range. */

/* The offsets of `count` elements of a ragged or mixed sequence; NULL if the build fails. */
static const fr_dim *offsets_at(fr_builder *b, fr_item sequence, fr_dim position, int count) {
    fr_val offsets = sequence->parts[FR_PART_OFFSETS];
    return fr_extents_of(b, fr_narrow(b, offsets, 0, position, fr_int(b, count)));
}

static fr_val ragged_at(fr_builder *b, fr_item ragged, fr_dim position) {
    const fr_dim *ends = offsets_at(b, ragged, position, 2);
    if (!ends) return b->placeholder;
    fr_dim count = fr_dim_maxi(fr_dim_sub(ends[1], ends[0]), 0);
    return fr_narrow(b, ragged->parts[FR_PART_DATA], ragged->axis, ends[0], count);
}

static fr_item mixed_at(fr_builder *b, fr_item mixed, fr_dim position) {
    fr_shape shape = *mixed->shared;
    fr_val row = fr_pick(b, mixed->parts[FR_PART_SHAPES], 0, position);
    const fr_dim *start = offsets_at(b, mixed, position, 1), *sizes = fr_extents_of(b, row);
    if (fr_failed(b)) return fr_item_of(b, b->placeholder);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!shape.at[axis]) shape.at[axis] = sizes[FR_SHAPE_ROW - shape.rank + axis];
    fr_val flat =
        fr_narrow(b, mixed->parts[FR_PART_DATA], 0, *start, fr_shape_elements(b->algebra, &shape));
    return fr_item_unranked(b, fr_reshape(b, flat, shape), fr_pick(b, row, 0, fr_int(b, 0)),
                            mixed->ranks);
}

static fr_item element_at(fr_builder *b, fr_item sequence, fr_dim position) {
    if (sequence->kind == FR_ITEM_MIXED) return mixed_at(b, sequence, position);
    if (sequence->kind == FR_ITEM_RAGGED) return fr_item_of(b, ragged_at(b, sequence, position));
    if (sequence->kind == FR_ITEM_STACK)
        return fr_item_of(b, fr_pick(b, sequence->parts[FR_PART_DATA], 0, position));
    return fr_item_of(b, sequence->parts[fr_dim_value(position)]);
}

/* A loop that concatenates the elements along `axis`, each reshaped to `shape` but for that axis.
 * With `flatten`, `shape` is a vector's. */
static fr_val concat_in_loop(fr_builder *b, fr_item sequence, fr_shape shape, int axis,
                             bool flatten) {
    shape.at[axis] = fr_int(b, 0);
    fr_val empty = fr_full(b, fr_dtype_of(sequence->parts[FR_PART_DATA]), shape, 0);
    fr_loop loop = fr_loop_begin(b, fr_sequence_length(b, sequence));
    fr_val joined = fr_loop_carry(b, &loop, empty, FR_AXIS(axis));
    fr_val element = element_at(b, sequence, loop.attrs.index)->parts[FR_PART_DATA];
    if (flatten) element = fr_flattened(b, element);
    if (!fr_failed(b)) shape.at[axis] = fr_extent(element, axis - shape.rank);
    joined = fr_concat(b, 2, (fr_val[]){joined, fr_reshape(b, element, shape)}, axis);
    return fr_result(b, fr_loop_end(b, &loop, NULL, NULL, 1, &joined), 0);
}

/* ---- Packing. Each form can hold those before it: list, stack, ragged, mixed. */

static fr_val join_stack(fr_builder *b, fr_val stack, int axis) {
    return fr_merge_axes(b, fr_move_axis(b, stack, 0, axis), axis, axis + 2);
}

static fr_val even_offsets(fr_builder *b, fr_dim length, fr_dim each) {
    return fr_mul(b, fr_iota(b, fr_dim_addi(length, 1)), fr_from_size(b, each));
}

/* An element's row among the shapes of a mixed sequence, as int64[1, FR_SHAPE_ROW]. */
static fr_val shape_row(fr_builder *b, const fr_shape *shape) {
    fr_dim row[FR_SHAPE_ROW] = {fr_int(b, shape->rank)};
    for (int i = 1, axis = shape->rank - FR_MAX_RANK; i < FR_SHAPE_ROW; i++, axis++)
        row[i] = axis < 0 ? fr_int(b, 1) : shape->at[axis];
    fr_type type = {FR_I64, FR_SHAPE(fr_int(b, 1), fr_int(b, FR_SHAPE_ROW))};
    return fr_from_sizes(b, type, row);
}

static fr_val same_rows(fr_builder *b, fr_dim length, const fr_shape *shape) {
    return fr_broadcast(b, shape_row(b, shape), FR_SHAPE(length, fr_int(b, FR_SHAPE_ROW)));
}

/* Which column of a row holds this axis, as bool[FR_SHAPE_ROW]. */
static fr_val column_of(fr_builder *b, int axis, int rank) {
    return fr_eq(b, fr_iota(b, fr_int(b, FR_SHAPE_ROW)),
                 fr_scalar_int(b, FR_I64, FR_SHAPE_ROW - rank + axis));
}

static fr_item mixed_of(fr_builder *b, fr_val data, fr_val offsets, fr_val shapes,
                        const fr_item_form *form) {
    fr_item mixed = fr_item_new(b, FR_ITEM_MIXED, 0, 3, (fr_val[]){data, offsets, shapes});
    mixed->ranks = form->ranks;
    mixed->shared = fr_copy(b->arena, &form->element.shape, sizeof(fr_shape));
    return mixed;
}

static fr_item list_to_ragged(fr_builder *b, int count, const fr_val *elements, int axis) {
    fr_val *offsets = FR_NEW(b->arena, fr_val, count + 1);
    fr_dim offset = fr_int(b, 0);
    for (int i = 0; i <= count; i++) {
        offsets[i] = fr_with_rank(b, fr_from_size(b, offset), 1);
        if (i < count) offset = fr_dim_add(offset, fr_extent(elements[i], axis));
    }
    return ragged_of(b, fr_concat(b, count, elements, axis), fr_concat(b, count + 1, offsets, 0),
                     axis);
}

static fr_item list_to_mixed(fr_builder *b, fr_item list, const fr_item_form *form) {
    fr_val *flat = FR_NEW(b->arena, fr_val, list->count);
    fr_val *rows = FR_NEW(b->arena, fr_val, list->count);
    for (int i = 0; i < list->count; i++) {
        flat[i] = fr_flattened(b, list->parts[i]);
        rows[i] = shape_row(b, &list->parts[i]->type.shape);
    }
    const fr_val *ragged = list_to_ragged(b, list->count, flat, 0)->parts;
    return mixed_of(b, ragged[FR_PART_DATA], ragged[FR_PART_OFFSETS],
                    fr_concat(b, list->count, rows, 0), form);
}

static fr_item pack_stack(fr_builder *b, fr_val stack, const fr_item_form *form) {
    if (form->kind == FR_ITEM_STACK || fr_failed(b)) return stack_of(b, stack);
    fr_dim length = fr_extent(stack, 0);
    fr_shape shape = {fr_rank(stack) - 1};
    for (int axis = 0; axis < shape.rank; axis++) shape.at[axis] = fr_extent(stack, axis + 1);
    if (form->kind == FR_ITEM_RAGGED)
        return ragged_of(b, join_stack(b, stack, form->axis),
                         even_offsets(b, length, shape.at[form->axis]), form->axis);
    return mixed_of(b, fr_flattened(b, stack),
                    even_offsets(b, length, fr_shape_elements(b->algebra, &shape)),
                    same_rows(b, length, &shape), form);
}

static fr_item pack_nothing(fr_builder *b, const fr_item_form *form) {
    fr_shape shape = FR_SHAPE(fr_int(b, 0));
    for (int axis = 0; form->kind != FR_ITEM_MIXED && axis < form->element.shape.rank; axis++) {
        fr_dim size = form->element.shape.at[axis];
        if (!fr_expect_valid_rank(b, shape.rank + 1)) break;
        shape.at[shape.rank++] = size ? size : fr_int(b, 0);
    }
    return pack_stack(b, fr_full(b, form->element.dtype, shape, 0), form);
}

static fr_item ragged_to_mixed(fr_builder *b, fr_item ragged, const fr_item_form *form) {
    fr_val data = ragged->parts[FR_PART_DATA], offsets = ragged->parts[FR_PART_OFFSETS];
    fr_dim length = fr_sequence_length(b, ragged);
    fr_shape slice = data->type.shape;
    slice.at[ragged->axis] = fr_int(b, 1);
    fr_val sizes = fr_sub(b, fr_narrow(b, offsets, 0, fr_int(b, 1), length),
                          fr_narrow(b, offsets, 0, fr_int(b, 0), length));
    fr_val shapes = fr_select(b, column_of(b, ragged->axis, slice.rank),
                              fr_unsqueeze(b, sizes, FR_AXIS(1)), shape_row(b, &slice));
    data = ragged->axis == 0 ? fr_flattened(b, data)
                             : concat_in_loop(b, ragged, FR_SHAPE(length), 0, true);
    offsets = fr_mul(b, offsets, fr_from_size(b, fr_shape_elements(b->algebra, &slice)));
    return mixed_of(b, data, offsets, shapes, form);
}

fr_item fr_sequence_pack(fr_builder *b, fr_item sequence, const fr_item_form *form) {
    const fr_val *parts = sequence->parts;
    if (fr_failed(b)) return sequence;
    if (sequence->kind == FR_ITEM_MIXED)
        return mixed_of(b, parts[FR_PART_DATA], parts[FR_PART_OFFSETS], parts[FR_PART_SHAPES],
                        form);
    if (sequence->kind == FR_ITEM_RAGGED)
        return form->kind == FR_ITEM_MIXED ? ragged_to_mixed(b, sequence, form) : sequence;
    if (sequence->kind == FR_ITEM_STACK) return pack_stack(b, parts[FR_PART_DATA], form);
    if (sequence->count == 0) return pack_nothing(b, form);
    if (form->kind == FR_ITEM_MIXED) return list_to_mixed(b, sequence, form);
    if (form->kind == FR_ITEM_RAGGED) return list_to_ragged(b, sequence->count, parts, form->axis);
    return stack_of(b, fr_stack(b, sequence->count, parts, 0));
}

/* Finds a form for the elements of both sequences, or fails the build. */
static bool expect_form(fr_builder *b, fr_item x, fr_item y, fr_item_form *form) {
    return !fr_failed(b) && fr_expect(b, fr_common_form(b, x, y, fr_symbol_count(b->algebra), form),
                                      "the sequence is empty, or its elements differ in type");
}

fr_item fr_sequence_at(fr_builder *b, fr_item sequence, fr_dim position) {
    position = fr_wrap_size(b, position, fr_sequence_length(b, sequence));
    fr_item_form form;
    if (sequence->kind == FR_ITEM_LIST && !fr_dim_is_const(position) &&
        expect_form(b, sequence, sequence, &form))
        sequence = fr_sequence_pack(b, sequence, &form);
    return fr_failed(b) ? fr_item_of(b, b->placeholder) : element_at(b, sequence, position);
}

/* ---- Editing. A splice replaces `removed` elements from `position` with those of `added`, which
 * is NULL for none. */

/* The elements of an axis before `begin`, then `middle` unless it is NULL, and then those from
 * `end` on. */
static fr_val splice_axis(fr_builder *b, fr_val x, int axis, fr_dim begin, fr_dim end,
                          fr_val middle) {
    fr_dim size = fr_extent(x, axis), rest = fr_dim_maxi(fr_dim_sub(size, end), 0);
    fr_val parts[3] = {fr_narrow(b, x, axis, fr_int(b, 0), fr_dim_maxi(begin, 0))};
    int count = 1;
    if (middle) parts[count++] = middle;
    if (!fr_dim_is(rest, 0)) parts[count++] = fr_narrow(b, x, axis, end, rest);
    fr_val spliced = fr_concat(b, count, parts, axis);
    if (fr_failed(b)) return spliced;
    /* The same size, in a form that does not depend on the position. */
    fr_shape shape = spliced->type.shape;
    fr_dim kept = fr_dim_sub(size, fr_dim_sub(end, begin));
    shape.at[axis] = fr_dim_maxi(middle ? fr_dim_add(kept, fr_extent(middle, axis)) : kept, 0);
    return fr_reshape(b, spliced, shape);
}

static fr_item splice_packed(fr_builder *b, fr_item sequence, fr_dim position, int removed,
                             fr_item added) {
    fr_item edited = fr_item_like(b, sequence, sequence->parts);
    fr_dim next = fr_dim_addi(position, removed);
    if (sequence->kind != FR_ITEM_RAGGED) {
        int part = sequence->kind == FR_ITEM_STACK ? FR_PART_DATA : FR_PART_SHAPES;
        edited->parts[part] = splice_axis(b, sequence->parts[part], 0, position, next,
                                          added ? added->parts[part] : NULL);
        if (sequence->kind == FR_ITEM_STACK) return edited;
    }
    int axis = sequence->axis;
    fr_val data = sequence->parts[FR_PART_DATA], piece = added ? added->parts[FR_PART_DATA] : NULL;
    fr_dim total = fr_extent(data, axis);
    bool appends = position == fr_sequence_length(b, sequence);
    const fr_dim *ends = appends ? &total : offsets_at(b, sequence, position, 1 + removed);
    if (fr_failed(b)) return sequence;
    edited->parts[FR_PART_DATA] = splice_axis(b, data, axis, ends[0], ends[removed], piece);

    /* An inserted element starts where the one that it displaces did. Later offsets move. */
    fr_val offsets = sequence->parts[FR_PART_OFFSETS];
    fr_val start = added ? fr_with_rank(b, fr_from_size(b, ends[0]), 1) : NULL;
    offsets = splice_axis(b, offsets, 0, position, next, start);
    fr_dim growth = fr_dim_sub(fr_extent(edited->parts[FR_PART_DATA], axis), total);
    fr_val moves = fr_le(b, fr_from_size(b, fr_dim_addi(position, added != NULL)),
                         fr_iota(b, fr_extent(offsets, 0)));
    edited->parts[FR_PART_OFFSETS] =
        fr_add(b, offsets, fr_select_or(b, moves, fr_from_size(b, growth), 0));
    return edited;
}

static fr_item splice_list(fr_builder *b, fr_item sequence, int position, int removed,
                           fr_item added) {
    fr_vals elements = {0};
    int length = (int)fr_dim_value(fr_sequence_length(b, sequence));
    for (int i = 0; i <= length; i++) {
        if (i == position && added) FR_PUSH(b->arena, elements, added->parts[0]);
        if (i < length && (i != position || !removed))
            FR_PUSH(b->arena, elements, element_at(b, sequence, fr_int(b, i))->parts[0]);
    }
    return list_of(b, elements.count, elements.at);
}

/* Whether an edit at a fixed position can give a list, which keeps each element's own sizes. */
static bool can_be_list(fr_builder *b, fr_item sequence) {
    fr_dim length = fr_sequence_length(b, sequence);
    return sequence->kind == FR_ITEM_LIST ||
           (sequence->kind != FR_ITEM_MIXED && fr_dim_is_const(length) &&
            fr_dim_value(length) <= MAX_UNPACKED);
}

static fr_item splice(fr_builder *b, fr_item sequence, fr_dim position, int removed,
                      fr_item added) {
    if (fr_failed(b)) return sequence;
    if (fr_dim_is_const(position) && can_be_list(b, sequence) && (!added || can_be_list(b, added)))
        return splice_list(b, sequence, (int)fr_dim_value(position), removed, added);
    fr_item_form form;
    if (!expect_form(b, sequence, added ? added : sequence, &form)) return sequence;
    sequence = fr_sequence_pack(b, sequence, &form);
    if (added) added = fr_sequence_pack(b, added, &form);
    return fr_failed(b) ? sequence : splice_packed(b, sequence, position, removed, added);
}

fr_item fr_sequence_insert(fr_builder *b, fr_item sequence, fr_dim position, fr_val element) {
    fr_dim length = fr_sequence_length(b, sequence);
    if (position != length) {
        fr_dim given = position;
        position = fr_dim_select(fr_dim_gei(given, 0), given, fr_dim_add(given, length));
        fr_require(b, fr_dim_and(fr_dim_gei(position, 0), fr_dim_le(position, length)),
                   "position {} is outside a sequence of {}", FR_SHAPE(given, length));
    }
    return splice(b, sequence, position, 0, list_of(b, 1, &element));
}

fr_item fr_sequence_append(fr_builder *b, fr_item sequence, fr_item element) {
    fr_item added = list_of(b, 1, element->parts);
    fr_dim length = fr_sequence_length(b, sequence);
    if (element->kind == FR_ITEM_TENSOR) return splice(b, sequence, length, 0, added);
    fr_item_form form = {FR_ITEM_MIXED, .ranks = element->ranks};
    form.element.shape.rank = fr_highest_rank(element->ranks);
    added = list_to_mixed(b, added, &form);
    fr_val *row = &added->parts[FR_PART_SHAPES];
    *row = fr_select(b, column_of(b, 0, FR_SHAPE_ROW), element->parts[FR_PART_RANK], *row);
    return splice(b, sequence, length, 0, added);
}

fr_item fr_sequence_erase(fr_builder *b, fr_item sequence, fr_dim position) {
    return splice(b, sequence, fr_wrap_size(b, position, fr_sequence_length(b, sequence)), 1, NULL);
}

/* ---- Joining. */

static void require_all(fr_builder *b, fr_val truths, const char *message) {
    const fr_dim *all = fr_sizes_of(b, fr_reduce(b, FR_MIN, fr_flattened(b, truths), FR_AXIS(0)));
    if (all) fr_require(b, fr_dim_gei(*all, 1), message, (fr_shape){0});
}

static fr_val ragged_to_stack(fr_builder *b, fr_item ragged) {
    fr_val joined = ragged->parts[FR_PART_DATA], offsets = ragged->parts[FR_PART_OFFSETS];
    fr_dim length = fr_sequence_length(b, ragged);
    fr_dim each = fr_dim_div(fr_extent(joined, ragged->axis), fr_dim_maxi(length, 1));
    fr_val even = fr_mul(b, fr_iota(b, fr_extent(offsets, 0)), fr_from_size(b, each));
    require_all(b, fr_eq(b, offsets, even), unlike_shapes);
    fr_val split = fr_split_axis(b, joined, ragged->axis, FR_SHAPE(length, each));
    return fr_move_axis(b, split, ragged->axis, 0);
}

static fr_val join_mixed(fr_builder *b, fr_item mixed, int rank, int axis, bool new_axis) {
    fr_val data = mixed->parts[FR_PART_DATA], shapes = mixed->parts[FR_PART_SHAPES];
    fr_item first = fr_sequence_at(b, mixed, fr_int(b, 0));
    fr_shape shape = fr_item_with_rank(b, first, rank)->parts[0]->type.shape;
    if (fr_failed(b)) return b->placeholder;
    fr_val alike = fr_eq(b, shapes, shape_row(b, &shape));
    require_all(b, new_axis ? alike : fr_or(b, alike, column_of(b, axis, rank)), unlike_shapes);
    if (new_axis) {
        fr_dim each = fr_shape_elements(b->algebra, &shape);
        fr_val rows = fr_reshape(b, data, FR_SHAPE(fr_sequence_length(b, mixed), each));
        return fr_move_axis(b, fr_split_axis(b, rows, 1, shape), 0, axis);
    }
    if (axis > 0) return concat_in_loop(b, mixed, shape, axis, false);
    fr_val sizes = fr_pick(b, shapes, 1, fr_int(b, FR_SHAPE_ROW - rank));
    const fr_dim *total = fr_extents_of(b, fr_reduce(b, FR_SUM, sizes, FR_AXIS(0)));
    if (total) shape.at[0] = *total;
    return fr_reshape(b, data, shape);
}

fr_val fr_sequence_join(fr_builder *b, fr_item sequence, int rank, int axis, bool new_axis) {
    if (sequence->kind == FR_ITEM_MIXED) return join_mixed(b, sequence, rank, axis, new_axis);
    if (sequence->kind == FR_ITEM_LIST) {
        return new_axis ? fr_stack(b, sequence->count, sequence->parts, axis)
                        : fr_concat(b, sequence->count, sequence->parts, axis);
    }
    fr_val stack = sequence->parts[FR_PART_DATA];
    if (sequence->kind == FR_ITEM_RAGGED) {
        if (!new_axis && axis == sequence->axis) return stack;
        stack = ragged_to_stack(b, sequence);
    }
    return new_axis ? fr_move_axis(b, stack, 0, axis) : join_stack(b, stack, axis);
}
