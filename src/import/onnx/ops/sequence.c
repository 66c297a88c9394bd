/* Sequences and optionals: see item.h for what they become. */
#include "import/onnx/fork.h"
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

static void sequence_construct(fr_onnx_node *n) {
    n->site->out[0] = fr_item_new(n->b, FR_ITEM_LIST, 0, n->n_in, n->in);
}

static void sequence_length(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (sequence) n->out[0] = fr_from_size(n->b, fr_sequence_length(n->b, sequence));
}

static void sequence_at(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (sequence) n->site->out[0] = fr_sequence_at(n->b, sequence, fr_onnx_size_of(n, n->in[1]));
}

static void sequence_insert(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (!sequence || !is_tensor(n, 1)) return;
    fr_dim position = n->in[2] ? fr_onnx_size_of(n, n->in[2]) : fr_sequence_length(n->b, sequence);
    n->site->out[0] = fr_sequence_insert(n->b, sequence, position, n->in[1]);
}

static void sequence_erase(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    fr_dim position = n->in[1] ? fr_onnx_size_of(n, n->in[1]) : fr_int(n->b, -1);
    if (sequence) n->site->out[0] = fr_sequence_erase(n->b, sequence, position);
}

/* The rank of the elements, which must all have that of the first; 0 if the build fails. */
static int rank_of_elements(fr_onnx_node *n, fr_item sequence) {
    fr_ranks ranks = fr_item_ranks(sequence);
    if (!fr_expect(n->b, ranks != 0, "the sequence is empty")) return 0;
    if (__builtin_popcount(ranks) == 1) return fr_highest_rank(ranks);
    return fr_rank(fr_onnx_ranked(n, fr_sequence_at(n->b, sequence, fr_int(n->b, 0)))->parts[0]);
}

static void concat_from_sequence(fr_onnx_node *n) {
    fr_item sequence = sequence_operand(n);
    if (!sequence || !fr_onnx_needs(n, "axis")) return;
    bool new_axis = fr_onnx_flag(n, "new_axis", false);
    int rank = rank_of_elements(n, sequence);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 0), rank + new_axis);
    if (!fr_failed(n->b)) n->out[0] = fr_sequence_join(n->b, sequence, rank, axis, new_axis);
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
    if (keeps_axis || !fr_onnx_decide(n, fr_dim_eqi(each, 1), "pieces of 1", "longer pieces")) {
        n->site->out[0] = split_evenly(b, x, axis, each);
    } else {
        fr_val stack = fr_move_axis(b, x, axis, 0);
        n->site->out[0] = fr_item_new(b, FR_ITEM_STACK, 0, 1, &stack);
    }
}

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
    {"SequenceErase", 11, sequence_erase, 1, 2, .containers = true},
    {"SequenceInsert", 11, sequence_insert, 2, 3, .containers = true},
    {"SequenceLength", 11, sequence_length, 1, 1, .containers = true},
    {"SplitToSequence", 11, split_to_sequence, 1, 2});
/* clang-format on */
