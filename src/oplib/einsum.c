#include "oplib/einsum.h"

#include <string.h>

#include "ops/matmul.h"

fr_val fr_matmul_numpy(fr_builder *b, fr_val x, fr_val y) {
    if (!fr_expect(b, fr_rank(x) > 0 && fr_rank(y) > 0,
                   "a scalar cannot be multiplied as a matrix"))
        return b->placeholder;
    fr_val product = fr_matmul(b, fr_rank(x) == 1 ? fr_unsqueeze(b, x, FR_AXIS(0)) : x,
                               fr_rank(y) == 1 ? fr_unsqueeze(b, y, FR_AXIS(1)) : y);
    if (fr_failed(b)) return b->placeholder;
    fr_axes added = (fr_rank(x) == 1 ? FR_AXIS(fr_rank(product) - 2) : 0) |
                    (fr_rank(y) == 1 ? FR_AXIS(fr_rank(product) - 1) : 0);
    return added ? fr_squeeze(b, product, added) : product;
}

/* ---- Labels, as numbers. The axes of an ellipsis are numbered just below "A", so that sorting
 * labels gives the order of an implicit result: the ellipsis, then the letters. */

enum { LETTERS_FROM = FR_MAX_RANK, LABELS = LETTERS_FROM + 52 };

typedef uint64_t label_set;

typedef struct term {
    fr_val value;
    fr_ints labels;
} term;

static label_set only(int64_t label) { return (label_set)1 << label; }

static label_set set_of(const fr_ints *labels) {
    label_set set = 0;
    for (int i = 0; i < labels->count; i++) set |= only(labels->at[i]);
    return set;
}

static int axis_of(const fr_ints *labels, int64_t label) {
    for (int axis = 0; axis < labels->count; axis++)
        if (labels->at[axis] == label) return axis;
    return -1;
}

static void append(fr_builder *b, fr_ints *labels, int64_t label) {
    if (labels->count < FR_MAX_RANK) {
        labels->at[labels->count++] = label;
    } else {
        fr_build_fail(b, FR_E_LIMIT, "a tensor would have more than %d axes", FR_MAX_RANK);
    }
}

/* Appends the labels of `from` that are in `set`, keeping their order. */
static void append_among(fr_builder *b, fr_ints *labels, const fr_ints *from, label_set set) {
    for (int i = 0; i < from->count; i++)
        if (set & only(from->at[i])) append(b, labels, from->at[i]);
}

/* ---- The equation. */

static int count_letters(const char *text, size_t length) {
    int count = 0;
    for (size_t i = 0; i < length && count <= FR_MAX_RANK; i++)
        count += text[i] != '.' && text[i] != ' ';
    return count;
}

static fr_ints parse_labels(fr_builder *b, const char *text, size_t length, int ellipsis_axes) {
    fr_ints labels = {0};
    bool seen_ellipsis = false;
    for (size_t i = 0; i < length && !fr_failed(b); i++) {
        char c = text[i];
        if (c >= 'A' && c <= 'Z') {
            append(b, &labels, LETTERS_FROM + c - 'A');
        } else if (c >= 'a' && c <= 'z') {
            append(b, &labels, LETTERS_FROM + 26 + c - 'a');
        } else if (!seen_ellipsis && strncmp(text + i, "...", 3) == 0) {
            for (int k = ellipsis_axes; k > 0; k--) append(b, &labels, LETTERS_FROM - k);
            seen_ellipsis = true;
            i += 2;
        } else if (c != ' ') {
            fr_build_fail(b, FR_E_FORMAT, "the equation is malformed at \"%s\"", text + i);
        }
    }
    return labels;
}

static fr_ints implicit_result(fr_builder *b, int count, const term *terms) {
    int uses[LABELS] = {0};
    for (const term *t = terms; t < terms + count; t++)
        for (int i = 0; i < t->labels.count; i++) uses[t->labels.at[i]]++;
    fr_ints labels = {0};
    for (int label = 0; label < LABELS; label++)
        if (uses[label] == 1 || (uses[label] && label < LETTERS_FROM)) append(b, &labels, label);
    return labels;
}

/* Gives each term its labels, and returns the result's. */
static fr_ints parse_equation(fr_builder *b, const char *text, int count, term *terms) {
    label_set used = 0;
    for (int i = 0; i < count && !fr_failed(b); i++) {
        size_t length = strcspn(text, ",-");
        int rank = fr_rank(terms[i].value);
        terms[i].labels = parse_labels(b, text, length, rank - count_letters(text, length));
        fr_expect(b, terms[i].labels.count == rank, "an operand's rank does not fit the equation");
        used |= set_of(&terms[i].labels);
        text += length;
        fr_expect(b, (*text == ',') == (i + 1 < count), "the equation has other operands");
        if (*text == ',') text++;
    }
    if (!*text) return implicit_result(b, count, terms);
    if (!fr_expect(b, strncmp(text, "->", 2) == 0, "the equation is malformed"))
        return (fr_ints){0};
    int ellipsis_axes = __builtin_popcountll(used & (only(LETTERS_FROM) - 1));
    fr_ints result = parse_labels(b, text + 2, strlen(text + 2), ellipsis_axes);
    fr_expect(b, __builtin_popcountll(set_of(&result) & used) == result.count,
              "a label of the result is repeated, or belongs to no operand");
    return result;
}

/* ---- One term. */

/* Replaces the axes that share a label by one axis, along their diagonal. */
static term take_diagonals(fr_builder *b, term t) {
    if (__builtin_popcountll(set_of(&t.labels)) == t.labels.count) return t;
    fr_shape strides = fr_dense_strides(b->algebra, &t.value->type.shape);
    fr_view view = {.offset = fr_int(b, 0)};
    fr_ints labels = {0};
    for (int axis = 0; axis < t.labels.count; axis++) {
        int first = axis_of(&labels, t.labels.at[axis]);
        if (first >= 0) {
            fr_require_equal(b, view.shape.at[first], fr_extent(t.value, axis),
                             "the sizes along a diagonal");
            view.strides.at[first] = fr_dim_add(view.strides.at[first], strides.at[axis]);
            continue;
        }
        append(b, &labels, t.labels.at[axis]);
        view.shape.at[view.shape.rank++] = fr_extent(t.value, axis);
        view.strides.at[view.strides.rank++] = strides.at[axis];
    }
    return (term){fr_strided(b, t.value, view), labels};
}

static term sum_all_but(fr_builder *b, term t, label_set kept) {
    fr_axes axes = 0;
    for (int axis = 0; axis < t.labels.count; axis++)
        if (!(kept & only(t.labels.at[axis]))) axes |= FR_AXIS(axis);
    if (!axes) return t;
    term sum = {fr_squeeze(b, fr_reduce(b, FR_SUM, t.value, axes), axes)};
    append_among(b, &sum.labels, &t.labels, kept);
    return sum;
}

/* Transposes a term to the order of `labels`, with an axis of size 1 for each label that it
 * lacks. */
static fr_val arranged(fr_builder *b, term t, const fr_ints *labels) {
    fr_ints perm = {0};
    fr_axes missing = 0;
    for (int i = 0; i < labels->count; i++) {
        int axis = axis_of(&t.labels, labels->at[i]);
        if (axis >= 0) perm.at[perm.count++] = axis;
        if (axis < 0) missing |= FR_AXIS(i);
    }
    return fr_unsqueeze(b, fr_transpose(b, t.value, perm), missing);
}

/* ---- Two terms. */

/* Reshapes a term to [batch..., rows, columns] for a matmul. Each axis in `summed` is first
 * broadcast to its size in `other`. */
static fr_val as_matrices(fr_builder *b, term t, term other, const fr_ints *batch,
                          const fr_ints *rows, const fr_ints *columns, label_set summed) {
    fr_shape shape = t.value->type.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!(summed & only(t.labels.at[axis]))) continue;
        fr_dim theirs = fr_extent(other.value, axis_of(&other.labels, t.labels.at[axis]));
        shape.at[axis] = fr_broadcast_shapes(b, &FR_SHAPE(shape.at[axis]), &FR_SHAPE(theirs)).at[0];
    }
    t.value = fr_broadcast(b, t.value, shape);
    fr_ints order = *batch;
    append_among(b, &order, rows, UINT64_MAX);
    append_among(b, &order, columns, UINT64_MAX);
    fr_val x = fr_merge_axes(b, arranged(b, t, &order), batch->count + rows->count, order.count);
    return fr_merge_axes(b, x, batch->count, batch->count + rows->count);
}

static term contract(fr_builder *b, term x, term y, label_set kept) {
    label_set shared = set_of(&x.labels) & set_of(&y.labels), summed = shared & ~kept;
    fr_ints batch = {0}, rows = {0}, inner = {0}, columns = {0};
    append_among(b, &batch, &x.labels, shared & kept);
    append_among(b, &rows, &x.labels, ~shared);
    append_among(b, &inner, &x.labels, summed);
    append_among(b, &columns, &y.labels, ~shared);
    fr_ints labels = batch;
    append_among(b, &labels, &rows, UINT64_MAX);
    append_among(b, &labels, &columns, UINT64_MAX);
    if (fr_failed(b)) return x;
    if (!summed) return (term){fr_mul(b, arranged(b, x, &labels), arranged(b, y, &labels)), labels};

    fr_val left = as_matrices(b, x, y, &batch, &rows, &inner, summed);
    fr_val product = fr_matmul(b, left, as_matrices(b, y, x, &batch, &inner, &columns, summed));
    fr_shape shape = product->type.shape;
    shape.rank = labels.count;
    for (int axis = batch.count; axis < labels.count; axis++) {
        const term *from = axis < batch.count + rows.count ? &x : &y;
        shape.at[axis] = fr_extent(from->value, axis_of(&from->labels, labels.at[axis]));
    }
    return (term){fr_reshape(b, product, shape), labels};
}

fr_val fr_einsum(fr_builder *b, const char *equation, int count, const fr_val *operands) {
    term *terms = FR_NEW(b->arena, term, count);
    for (int i = 0; i < count; i++) terms[i].value = operands[i];
    fr_ints result = parse_equation(b, equation, count, terms);
    if (fr_failed(b)) return b->placeholder;

    label_set *needed_after = FR_NEW(b->arena, label_set, count);
    needed_after[count - 1] = set_of(&result);
    for (int i = count - 1; i > 0; i--)
        needed_after[i - 1] = needed_after[i] | set_of(&terms[i].labels);
    term total = sum_all_but(b, take_diagonals(b, terms[0]), needed_after[0]);
    for (int i = 1; i < count && !fr_failed(b); i++) {
        label_set wanted = needed_after[i] | set_of(&total.labels);
        term next = sum_all_but(b, take_diagonals(b, terms[i]), wanted);
        total = contract(b, total, next, needed_after[i]);
    }
    return arranged(b, total, &result);
}
