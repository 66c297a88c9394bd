/* Sequences and optionals: see item.h for what they become. */
#include "import/onnx/importer.h"
#include "oplib/slicing.h"

/* A split into more pieces than this is kept as one tensor and not as a list, so that a loop over
 * it is compiled once. */
enum { MAX_LISTED_PIECES = 64 };

static void identity(fr_onnx_node *n) { n->site->out[0] = n->site->in[0]; }

/* ---- Optionals. */

static void optional(fr_onnx_node *n) {
    fr_item content = n->site->in[0];
    n->site->out[0] = content ? content : fr_item_new(n->b, FR_ITEM_NOTHING, 0, 0, NULL);
}

static bool holds_something(fr_item item) { return item && item->kind != FR_ITEM_NOTHING; }

static void optional_has_element(fr_onnx_node *n) {
    n->out[0] = fr_scalar_int(n->b, FR_BOOL, holds_something(n->site->in[0]));
}

static void optional_get_element(fr_onnx_node *n) {
    if (fr_expect(n->b, holds_something(n->site->in[0]), "the optional is empty")) identity(n);
}

/* ---- Sequences. */

/* The first operand, which must be a sequence; NULL if the build fails. */
static fr_item sequence_operand(fr_onnx_node *n) {
    fr_item item = n->site->in[0];
    return fr_expect(n->b, fr_item_is_sequence(item), "operand 0 is not a sequence") ? item : NULL;
}

static bool is_tensor(fr_onnx_node *n, int index) {
    return fr_expect(n->b, n->in[index] != NULL, "an operand is not a tensor");
}

/* Converts a sequence to a list, for the operators that need each element as its own tensor. Its
 * length must be known at compile time. */
static fr_item list_operand(fr_onnx_node *n, fr_item sequence) {
    if (!sequence || sequence->kind == FR_ITEM_LIST) return sequence;
    int64_t length = fr_onnx_constant_size(n, fr_sequence_length(n->b, sequence), "the length");
    if (length > UINT16_MAX)
        fr_build_fail(n->b, FR_E_LIMIT, "the sequence has more than %d tensors", UINT16_MAX);
    if (fr_failed(n->b)) return NULL;
    fr_item list = fr_item_new(n->b, FR_ITEM_LIST, 0, (int)length, NULL);
    for (int i = 0; i < list->count; i++)
        list->parts[i] = fr_sequence_at(n->b, sequence, fr_int(n->b, i));
    return list;
}

/* A position in a sequence, from 0 to `highest`, which must be known at compile time; 0 if the
 * build fails. */
static int known_position(fr_onnx_node *n, fr_val given, int length, int highest) {
    int64_t position = fr_onnx_constant_size(n, fr_onnx_size_of(n, given), "the position");
    if (position < 0) position += length;
    bool exists = position >= 0 && position <= highest;
    return fr_expect(n->b, exists, "the position is outside the sequence") ? (int)position : 0;
}

static void sequence_construct(fr_onnx_node *n) {
    n->site->out[0] = fr_item_new(n->b, FR_ITEM_LIST, 0, n->n_in, n->in);
}

static void sequence_length(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (sequence) n->out[0] = fr_from_size(n->b, fr_sequence_length(n->b, sequence));
}

static void sequence_at(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (sequence) n->out[0] = fr_sequence_at(n->b, sequence, fr_onnx_size_of(n, n->in[1]));
}

static void sequence_insert(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_item sequence = sequence_operand(n);
    if (!sequence || !is_tensor(n, 1)) return;
    if (!n->in[2] ||
        fr_dim_equal(fr_onnx_size_of(n, n->in[2]), fr_sequence_length(b, sequence)) == FR_YES) {
        n->site->out[0] = fr_sequence_append(b, sequence, n->in[1]);
        return;
    }
    fr_item list = list_operand(n, sequence);
    if (!list) return;
    int position = known_position(n, n->in[2], list->count, list->count);
    fr_item longer = n->site->out[0] = fr_sequence_append(b, list, n->in[1]);
    for (int i = list->count; i > position; i--) longer->parts[i] = list->parts[i - 1];
    longer->parts[position] = n->in[1];
}

static void sequence_erase(fr_onnx_node *n) {
    fr_item list = list_operand(n, sequence_operand(n));
    if (!list) return;
    fr_val given = n->in[1] ? n->in[1] : fr_scalar_int(n->b, FR_I64, -1);
    int position = known_position(n, given, list->count, list->count - 1);
    if (fr_failed(n->b)) return;
    fr_item shorter = fr_item_new(n->b, FR_ITEM_LIST, 0, list->count - 1, list->parts);
    for (int i = position; i < shorter->count; i++) shorter->parts[i] = list->parts[i + 1];
    n->site->out[0] = shorter;
}

static void concat_from_sequence(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (!sequence || !fr_onnx_needs(n, "axis")) return;
    bool new_axis = fr_onnx_flag(n, "new_axis", false);
    if (!fr_expect(n->b, fr_sequence_rank(sequence) >= 0, "the sequence is empty")) return;
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_sequence_rank(sequence) + new_axis);
    if (!fr_failed(n->b)) n->out[0] = fr_sequence_join(n->b, sequence, axis, new_axis);
}

static void sequence_map(fr_onnx_node *n) {
    fr_builder *b = n->b;
    const fr_onnx_graph *body = fr_onnx_subgraph(n, "body");
    fr_item first = list_operand(n, sequence_operand(n));
    if (!first || !fr_expect(b, body->outputs.count >= n->n_out, "its graph has too few outputs"))
        return;
    for (int k = 0; k < n->n_out; k++)
        n->site->out[k] = fr_item_new(b, FR_ITEM_LIST, 0, first->count, NULL);
    fr_item *arguments = FR_NEW(b->arena, fr_item, n->n_in);
    for (int i = 0; i < first->count; i++) {
        for (int k = 0; k < n->n_in; k++) {
            fr_item item = n->site->in[k];
            bool mapped = item && fr_item_is_sequence(item);
            arguments[k] = mapped ? fr_item_of(b, fr_sequence_at(b, item, fr_int(b, i))) : item;
        }
        const fr_item *results = fr_onnx_inline(n, body, n->n_in, arguments);
        for (int k = 0; results && k < n->n_out; k++)
            if (fr_expect(b, results[k]->kind == FR_ITEM_TENSOR, "its graph must give tensors"))
                n->site->out[k]->parts[i] = results[k]->parts[0];
    }
}

/* ---- Splitting. */

static fr_item ragged(fr_builder *b, fr_val x, int axis, fr_val offsets) {
    return fr_item_new(b, FR_ITEM_RAGGED, axis, 2, (fr_val[]){x, offsets});
}

static fr_item stack_of_pieces(fr_builder *b, fr_val x, int axis, fr_dim count, fr_dim each) {
    fr_val stack = fr_move_axis(b, fr_split_axis(b, x, axis, FR_SHAPE(count, each)), axis, 0);
    return fr_item_new(b, FR_ITEM_STACK, 0, 1, &stack);
}

static fr_item split_by_lengths(fr_onnx_node *n, fr_val x, int axis, fr_val lengths) {
    fr_builder *b = n->b;
    int64_t count = fr_static_elements(&lengths->type.shape);
    if (count >= 0 && count <= MAX_LISTED_PIECES) {
        fr_onnx_sizes sizes = fr_onnx_sizes_of(n, lengths);
        fr_item list = fr_item_new(b, FR_ITEM_LIST, 0, sizes.count, NULL);
        fr_split(b, x, axis, sizes.count, sizes.at, list->parts);
        return list;
    }
    fr_dim size = fr_extent(x, axis);
    if (!fr_expect_rank(b, lengths, "the lengths", 1)) return NULL;
    const fr_node *repeated = fr_producer(lengths, &fr_op_broadcast);
    if (repeated && fr_static_elements(&repeated->in[0]->type.shape) == 1) {
        fr_dim each = fr_as_extent(b, fr_onnx_size_of(n, repeated->in[0]));
        return stack_of_pieces(b, x, axis, fr_extent(lengths, 0), each);
    }
    lengths = fr_checked_index(b, lengths, fr_dim_addi(size, 1));
    fr_dim total = fr_onnx_size_of(n, fr_reduce(b, FR_SUM, lengths, FR_AXIS(0)));
    fr_require_equal(b, total, size, "the sum of the pieces and the axis");
    fr_val padded = fr_pad_axis(b, lengths, 0, fr_int(b, 1), fr_int(b, 0), 0);
    return ragged(b, x, axis, fr_scan(b, FR_SUM, padded, 0));
}

/* Splits an axis into pieces of length `each`. The last may be shorter. */
static fr_item split_evenly(fr_builder *b, fr_val x, int axis, fr_dim each) {
    fr_require(b, fr_dim_gei(each, 1), "pieces cannot have length {}", FR_SHAPE(each));
    each = fr_dim_maxi(each, 1);
    fr_dim size = fr_dim_refresh(fr_extent(x, axis)), count = fr_dim_exact_div(size, each);
    if (count) return stack_of_pieces(b, x, axis, count, each);
    count = fr_dim_ceil_div(size, each);
    fr_val starts = fr_mul(b, fr_iota(b, fr_dim_addi(count, 1)), fr_from_size(b, each));
    return ragged(b, x, axis, fr_min(b, starts, fr_from_size(b, size)));
}

static void split_to_sequence(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0], split = n->in[1];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), fr_rank(x));
    bool keeps_axis = fr_onnx_flag(n, "keepdims", true);
    if (fr_failed(b)) return;
    if (split && fr_rank(split) > 0) {
        n->site->out[0] = split_by_lengths(n, x, axis, split);
        return;
    }
    /* The specification ignores keepdims when `split` is given, but PyTorch exports unbind with
     * both. */
    fr_dim each = split ? fr_onnx_size_of(n, split) : fr_int(b, 1);
    if (keeps_axis || !fr_dim_is(each, 1)) {
        n->site->out[0] = split_evenly(b, x, axis, each);
    } else {
        fr_val stack = fr_move_axis(b, x, axis, 0);
        n->site->out[0] = fr_item_new(b, FR_ITEM_STACK, 0, 1, &stack);
    }
}

static const char fixed[] = "a length or position that depends on data";

/* clang-format off */
FR_ONNX_ROWS(sequence, "",
    {"ConcatFromSequence", 11, concat_from_sequence, 1, 1, .containers = true},
    {"Identity", 1, identity, 1, 1, .containers = true},
    {"Optional", 15, optional, 0, 1, .containers = true},
    {"OptionalGetElement", 15, optional_get_element, 1, 1, .containers = true},
    {"OptionalHasElement", 15, optional_has_element, 0, 1, .containers = true},
    {"SequenceAt", 11, sequence_at, 2, 2, .containers = true},
    {"SequenceConstruct", 11, sequence_construct, 1, FR_ONNX_MANY},
    {"SequenceEmpty", 11, sequence_construct, 0, 0},
    {"SequenceErase", 11, sequence_erase, 1, 2, fixed, .containers = true},
    {"SequenceInsert", 11, sequence_insert, 2, 3,
     "a length or position that depends on data, except at the end", .containers = true},
    {"SequenceLength", 11, sequence_length, 1, 1, .containers = true},
    {"SequenceMap", 17, sequence_map, 1, FR_ONNX_MANY, "a length that depends on data",
     .containers = true},
    {"SplitToSequence", 11, split_to_sequence, 1, 2});
/* clang-format on */
