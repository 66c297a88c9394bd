/* Lays a forest out as the tables of ops/trees.h, where the only test is `column > threshold`. An
 * ordering becomes one such node. Equality and membership become a binary search among the keys at
 * which the answer changes. */
#include "oplib/decision_trees.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "ops/compose.h"

enum { MAX_DEPTH = 1000, MAX_ENTRIES = 1 << 28 };

/* A node that can be written into any number of pairs. */
typedef struct subtree {
    uint64_t threshold;
    int column;
    int index;  /* the offset of its children, or its row of weights */
    int height; /* 0 for a leaf */
} subtree;

typedef FR_LIST(uint64_t) key_list;

typedef struct layout {
    fr_builder *b;
    fr_arena *scratch;
    const fr_forest *forest;
    fr_dtype dtype;
    const subtree **done; /* by node */
    fr_map column_numbers;
    FR_LIST(int32_t) columns;
    key_list words;
    int leaves;
    int64_t features; /* that the tests need */
} layout;

/* ---- Nodes. */

static int column_for(layout *l, int64_t feature, bool negated) {
    if (feature < 0 || feature >= MAX_ENTRIES) {
        fr_build_fail(l->b, FR_E_FORMAT, "a tree tests feature %" PRId64, feature);
        return 0;
    }
    int32_t source = 2 * (int32_t)feature + negated;
    const int *known = fr_map_get(&l->column_numbers, &source, sizeof source);
    if (known) return *known;
    fr_map_put(&l->column_numbers, &source, sizeof source,
               fr_copy(l->scratch, &l->columns.count, sizeof(int)));
    FR_PUSH(l->scratch, l->columns, source);
    l->features = fr_max_int(l->features, feature + 1);
    return l->columns.count - 1;
}

static int add_pair(layout *l, subtree first, subtree second) {
    int pair = l->words.count;
    if (pair >= MAX_ENTRIES) fr_build_fail(l->b, FR_E_LIMIT, "the trees have too many nodes");
    if (fr_failed(l->b)) return 0;
    for (int i = 0; i < FR_PAIR_WORDS; i++) FR_PUSH(l->scratch, l->words, 0);
    for (int at = pair; at < pair + 2; at++) {
        subtree node = at == pair ? first : second;
        uint64_t *words = l->words.at + at;
        words[FR_NODE_COLUMN] = (uint64_t)node.column;
        words[FR_NODE_THRESHOLD] = node.height ? node.threshold : UINT64_MAX;
        words[FR_NODE_CHILD] = (uint64_t)(node.height ? node.index : at);
        words[FR_NODE_LEAF] = (uint64_t)(node.height ? 0 : node.index);
    }
    return pair;
}

static subtree split(layout *l, int column, uint64_t threshold, subtree low, subtree high) {
    return (subtree){threshold, column, add_pair(l, low, high),
                     1 + (int)fr_max_int(low.height, high.height)};
}

/* Goes to sides[k % 2], where k is the number of `bounds` that the column is above. */
static subtree search(layout *l, int column, const uint64_t *bounds, int begin, int end,
                      const subtree *sides) {
    if (begin == end) return sides[begin % 2];
    int middle = begin + (end - begin) / 2;
    subtree low = search(l, column, bounds, begin, middle, sides);
    return split(l, column, bounds[middle], low, search(l, column, bounds, middle + 1, end, sides));
}

static subtree lay_out(layout *l, int node, int depth);

/* x <= t is -x >= -t, and x >= t is key(x) > key(t) - 1. A NaN fails those, so a test that a NaN
 * should pass is replaced by its opposite. */
static subtree lay_out_ordering(layout *l, const fr_tree_node *n, int depth) {
    subtree yes = lay_out(l, n->yes, depth), no = lay_out(l, n->no, depth);
    bool negated = (n->test == FR_TREE_LE || n->test == FR_TREE_LT) != n->missing_passes;
    bool inclusive = (n->test == FR_TREE_LE || n->test == FR_TREE_GE) != n->missing_passes;
    int column = column_for(l, n->feature, negated);
    if (isnan(*n->values)) return n->missing_passes ? split(l, column, 0, yes, no) : no;
    uint64_t threshold = fr_tree_key(l->dtype, negated ? -*n->values : *n->values) - inclusive;
    return n->missing_passes ? split(l, column, threshold, yes, no)
                             : split(l, column, threshold, no, yes);
}

static int compare_keys(const void *first, const void *second) {
    uint64_t x = *(const uint64_t *)first, y = *(const uint64_t *)second;
    return (x > y) - (x < y);
}

/* The keys above which membership changes. A key of 0, for a NaN, is no member. */
static key_list bounds_of(layout *l, key_list members, bool includes_missing) {
    key_list bounds = {0};
    if (includes_missing) FR_PUSH(l->scratch, bounds, 0);
    if (members.count) qsort(members.at, (size_t)members.count, sizeof *members.at, compare_keys);
    FR_EACH (key, members) {
        if (*key == 0 || (key > members.at && *key == key[-1])) continue;
        FR_PUSH(l->scratch, bounds, *key - 1);
        FR_PUSH(l->scratch, bounds, *key);
    }
    return bounds;
}

/* Older files spell a set as a chain of equalities that share a child. */
static bool continues_set(const fr_tree_node *n, const fr_tree_node *next) {
    return n->test == FR_TREE_EQ && next->test == FR_TREE_EQ && next->feature == n->feature &&
           next->yes == n->yes;
}

static subtree lay_out_set(layout *l, const fr_tree_node *n, int depth) {
    key_list members = {0};
    bool includes_missing = false;
    for (;; n = &l->forest->nodes.at[n->no]) {
        for (int i = 0; i < n->value_count; i++)
            FR_PUSH(l->scratch, members, fr_tree_key(l->dtype, n->values[i]));
        includes_missing |= n->missing_passes && n->test != FR_TREE_NE;
        bool has_cycled = members.count > l->forest->nodes.count;
        if (has_cycled || !continues_set(n, &l->forest->nodes.at[n->no])) break;
    }
    subtree yes = lay_out(l, n->yes, depth), no = lay_out(l, n->no, depth);
    bool starts_at_yes = includes_missing || n->test == FR_TREE_NE;
    subtree sides[] = {starts_at_yes ? yes : no, starts_at_yes ? no : yes};
    key_list bounds = bounds_of(l, members, includes_missing);
    return search(l, column_for(l, n->feature, false), bounds.at, 0, bounds.count, sides);
}

static subtree lay_out(layout *l, int node, int depth) {
    if (l->done[node]) return *l->done[node];
    if (depth > MAX_DEPTH)
        fr_build_fail(l->b, FR_E_LIMIT, "a tree has a cycle, or more than %d levels", MAX_DEPTH);
    if (fr_failed(l->b)) return (subtree){0};
    const fr_tree_node *n = &l->forest->nodes.at[node];
    subtree result = n->test == FR_TREE_LEAF ? (subtree){.index = l->leaves++}
                     : n->test < FR_TREE_EQ  ? lay_out_ordering(l, n, depth + 1)
                                             : lay_out_set(l, n, depth + 1);
    l->done[node] = fr_copy(l->scratch, &result, sizeof result);
    return result;
}

/* ---- Tables. */

static fr_val matrix(fr_builder *b, fr_dtype dtype, int rows, int columns, const void *data) {
    return fr_literal(b, (fr_type){dtype, FR_SHAPE(fr_int(b, rows), fr_int(b, columns))}, data);
}

static fr_val int32_vector(fr_builder *b, int count, const int32_t *data) {
    return fr_literal(b, (fr_type){FR_I32, FR_SHAPE(fr_int(b, count))}, data);
}

static fr_val lay_out_trees(layout *l) {
    int32_t *roots = FR_NEW(l->b->arena, int32_t, 2 * l->forest->roots.count), *next = roots;
    FR_EACH (root, l->forest->roots) {
        subtree tree = lay_out(l, *root, 0);
        *next++ = add_pair(l, tree, tree);
        *next++ = tree.height;
    }
    return matrix(l->b, FR_I32, l->forest->roots.count, 2, roots);
}

static fr_val node_table(layout *l) {
    fr_dtype dtype = fr_tree_key_dtype(l->dtype);
    void *words =
        fr_alloc_raw(l->b->arena, (size_t)l->words.count, (size_t)fr_dtype_bits(dtype) / 8);
    for (int i = 0; i < l->words.count; i++) fr_set_int(dtype, words, i, (int64_t)l->words.at[i]);
    return matrix(l->b, dtype, l->words.count / FR_PAIR_WORDS, FR_PAIR_WORDS, words);
}

/* The weight's row; or -1 if it belongs to no leaf that can be reached. */
static int row_of(const layout *l, const fr_tree_weight *weight) {
    const subtree *leaf = l->done[weight->leaf];
    return leaf && l->forest->nodes.at[weight->leaf].test == FR_TREE_LEAF ? leaf->index : -1;
}

/* Fills in each leaf's first target, and returns the width that holds the weights of any leaf. */
static int find_spans(const layout *l, int32_t *firsts) {
    int64_t targets = l->forest->targets, width = 1;
    for (int leaf = 0; leaf < l->leaves; leaf++) firsts[leaf] = (int32_t)targets;
    FR_EACH (weight, l->forest->weights) {
        int row = row_of(l, weight);
        if (row >= 0) firsts[row] = (int32_t)fr_min_int(firsts[row], weight->target);
    }
    FR_EACH (weight, l->forest->weights) {
        int row = row_of(l, weight);
        if (row >= 0) width = fr_max_int(width, weight->target - firsts[row] + 1);
    }
    for (int leaf = 0; leaf < l->leaves; leaf++)
        firsts[leaf] = (int32_t)fr_min_int(firsts[leaf], targets - width);
    return (int)width;
}

static fr_val weight_table(const layout *l, const int32_t *firsts, int width) {
    fr_reduction kind = l->forest->kind;
    int64_t count = (int64_t)l->leaves * width;
    if (count > MAX_ENTRIES)
        return fr_build_fail(l->b, FR_E_LIMIT, "the trees have too many weights");
    void *table = fr_alloc_raw(l->b->arena, (size_t)count, (size_t)fr_dtype_bits(l->dtype) / 8);
    for (int64_t i = 0; i < count; i++) fr_set_float(l->dtype, table, i, fr_trees_identity(kind));
    FR_EACH (weight, l->forest->weights) {
        int row = row_of(l, weight);
        if (row < 0) continue;
        int64_t i = (int64_t)row * width + weight->target - firsts[row];
        double old = fr_get_float(l->dtype, table, i), value = weight->value;
        fr_set_float(l->dtype, table, i,
                     kind == FR_SUM   ? old + value
                     : kind == FR_MAX ? fmax(old, value)
                                      : fmin(old, value));
    }
    return matrix(l->b, l->dtype, l->leaves, width, table);
}

static bool is_sound(fr_builder *b, const fr_forest *forest) {
    fr_expect(b, forest->roots.count > 0, "there are no trees");
    fr_expect(b, forest->targets > 0 && forest->targets < MAX_ENTRIES,
              "the number of targets is out of range");
    FR_EACH (weight, forest->weights)
        fr_expect(b, weight->target >= 0 && weight->target < forest->targets,
                  "a leaf has a weight for a target that does not exist");
    return !fr_failed(b);
}

static fr_val walk_trees(layout *l, fr_val x) {
    fr_builder *b = l->b;
    fr_tree_tables tables = {.roots = lay_out_trees(l)};
    /* A leaf reads column 0, so there must be one. */
    if (l->columns.count == 0) column_for(l, 0, false);
    if (fr_failed(b)) return b->placeholder;
    fr_require(b, fr_dim_gei(fr_extent(x, 1), l->features), "the trees need {} features, not {}",
               FR_SHAPE(fr_int(b, l->features), fr_extent(x, 1)));
    int32_t *firsts = FR_NEW(b->arena, int32_t, l->leaves);
    tables.weights = weight_table(l, firsts, find_spans(l, firsts));
    tables.firsts = int32_vector(b, l->leaves, firsts);
    tables.columns =
        int32_vector(b, l->columns.count,
                     fr_copy(b->arena, l->columns.at, (size_t)l->columns.count * sizeof(int32_t)));
    tables.nodes = node_table(l);
    return fr_trees(b, x, tables, (fr_trees_attrs){l->forest->kind, (int)l->forest->targets});
}

fr_val fr_forest_scores(fr_builder *b, fr_val x, const fr_forest *forest) {
    fr_dtype dtype = fr_dtype_of(x);
    fr_expect(b, dtype == FR_F32 || dtype == FR_F64, "the features must be float32 or float64");
    if (!fr_expect_rank(b, x, "the features", 2) || !is_sound(b, forest)) return b->placeholder;
    fr_arena *scratch = fr_arena_child(b->arena);
    layout l = {
        b,        scratch, forest, dtype, FR_NEW(scratch, const subtree *, forest->nodes.count),
        {scratch}};
    fr_val scores = walk_trees(&l, x);
    fr_arena_release(scratch);
    if (forest->kind == FR_SUM) return scores;
    fr_val untouched = fr_eq(b, scores, fr_scalar_like(b, scores, fr_trees_identity(forest->kind)));
    return fr_select_or(b, fr_not(b, untouched), scores, 0);
}
