/* The tree ensembles of ai.onnx.ml, which list each field of their nodes in an attribute. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/ops/ml.h"
#include "oplib/decision_trees.h"

typedef struct forest_reader {
    fr_onnx_node *n;
    fr_arena *arena;
    fr_forest forest;
    fr_map numbers;   /* the older form's (tree, node) -> int */
    bool has_doubles; /* among its attributes */
} forest_reader;

static void expect_count(fr_onnx_node *n, const char *name, int given, int count) {
    if (given != count)
        fr_onnx_invalid(n, "attribute \"%s\" has %d values, not %d", name, given, count);
}

static const int64_t *integers(fr_onnx_node *n, const char *name, int count) {
    fr_onnx_integers list = fr_onnx_int_list(n, name);
    expect_count(n, name, list.count, count);
    return list.at;
}

static fr_onnx_reals tensor_values(forest_reader *r, const char *name) {
    fr_val tensor = fr_onnx_tensor(r->n, name);
    if (!tensor) return (fr_onnx_reals){0};
    r->has_doubles |= fr_dtype_of(tensor) == FR_F64;
    return fr_onnx_constant_floats(r->n, fr_flattened(r->n->b, tensor), name);
}

/* A list of floats, or the tensor that may stand in for it. */
static fr_onnx_reals reals(forest_reader *r, const char *name) {
    fr_onnx_reals list = fr_onnx_float_list(r->n, name);
    fr_onnx_reals tensor = tensor_values(r, fr_format(r->arena, "%s_as_tensor", name));
    return tensor.count ? tensor : list;
}

/* Reads what both forms say of a test alike. */
static void read_tests(forest_reader *r, const char *thresholds_name, fr_onnx_reals thresholds) {
    fr_onnx_integers features = fr_onnx_int_list(r->n, "nodes_featureids");
    fr_onnx_integers missing = fr_onnx_int_list(r->n, "nodes_missing_value_tracks_true");
    expect_count(r->n, thresholds_name, thresholds.count, features.count);
    fr_onnx_ignore(r->n, "nodes_hitrates");
    fr_onnx_ignore(r->n, "nodes_hitrates_as_tensor");
    for (int i = 0; i < features.count && !fr_failed(r->n->b); i++)
        FR_PUSH(r->arena, r->forest.nodes,
                (fr_tree_node){.missing_passes = i < missing.count && missing.at[i],
                               .feature = features.at[i],
                               .values = &thresholds.at[i],
                               .value_count = 1});
}

static fr_val scores_of(forest_reader *r, bool averages) {
    fr_builder *b = r->n->b;
    bool is_wide = r->has_doubles || fr_dtype_of(r->n->in[0]) == FR_F64;
    fr_val scores =
        fr_forest_scores(b, fr_ml_features(r->n, is_wide ? FR_F64 : FR_F32), &r->forest);
    return averages ? fr_div(b, scores, fr_scalar_like(b, scores, r->forest.roots.count)) : scores;
}

/* ---- The older form, where a node is named by its tree's number and its own. */

static fr_tree_test test_named(fr_onnx_node *n, const char *mode) {
    static const char *const names[] = {
        [FR_TREE_LE] = "BRANCH_LEQ", [FR_TREE_LT] = "BRANCH_LT", [FR_TREE_GE] = "BRANCH_GTE",
        [FR_TREE_GT] = "BRANCH_GT",  [FR_TREE_EQ] = "BRANCH_EQ", [FR_TREE_NE] = "BRANCH_NEQ",
        [FR_TREE_LEAF] = "LEAF"};
    for (int i = 0; i < FR_COUNT(names); i++)
        if (names[i] && strcmp(mode, names[i]) == 0) return (fr_tree_test)i;
    fr_onnx_invalid(n, "there is no mode \"%.100s\"", mode);
    return FR_TREE_LEAF;
}

static int number_of(forest_reader *r, int64_t tree, int64_t node) {
    const int *number = fr_map_get(&r->numbers, (int64_t[]){tree, node}, 2 * sizeof tree);
    if (!number) fr_onnx_invalid(r->n, "tree %" PRId64 " has no node %" PRId64, tree, node);
    return number ? *number : 0;
}

/* A tree's root is the first of its nodes to be listed. */
static void number_nodes(forest_reader *r, const int64_t *trees, const int64_t *ids) {
    for (int i = 0; i < r->forest.nodes.count; i++) {
        int64_t name[] = {trees[i], ids[i]};
        const int *number = fr_copy(r->arena, &i, sizeof i);
        if (fr_map_get(&r->numbers, name, sizeof name))
            fr_onnx_invalid(r->n, "tree %" PRId64 " lists node %" PRId64 " twice", trees[i],
                            ids[i]);
        fr_map_put(&r->numbers, name, sizeof name, number);
        if (fr_map_get(&r->numbers, name, sizeof *name)) continue;
        fr_map_put(&r->numbers, name, sizeof *name, number);
        FR_PUSH(r->arena, r->forest.roots, i);
    }
}

static void read_named_nodes(forest_reader *r) {
    fr_onnx_node *n = r->n;
    read_tests(r, "nodes_values", reals(r, "nodes_values"));
    int count = r->forest.nodes.count;
    const int64_t *trees = integers(n, "nodes_treeids", count),
                  *ids = integers(n, "nodes_nodeids", count);
    const int64_t *yes = integers(n, "nodes_truenodeids", count),
                  *no = integers(n, "nodes_falsenodeids", count);
    fr_onnx_strings modes = fr_onnx_string_list(n, "nodes_modes");
    expect_count(n, "nodes_modes", modes.count, count);
    if (fr_failed(n->b)) return;
    number_nodes(r, trees, ids);
    for (int i = 0; i < count; i++) {
        fr_tree_node *node = &r->forest.nodes.at[i];
        node->test = test_named(n, modes.at[i]);
        if (node->test == FR_TREE_LEAF) continue;
        node->yes = number_of(r, trees[i], yes[i]);
        node->no = number_of(r, trees[i], no[i]);
    }
}

/* The names of the weights' attributes start with `prefix`. */
static forest_reader read_named_forest(fr_onnx_node *n, const char *prefix) {
    fr_arena *arena = n->site->walk->importer->scratch;
    forest_reader r = {n, arena, .numbers = {arena}};
    read_named_nodes(&r);
    fr_onnx_reals values = reals(&r, fr_format(arena, "%s_weights", prefix));
    const int64_t *trees = integers(n, fr_format(arena, "%s_treeids", prefix), values.count);
    const int64_t *leaves = integers(n, fr_format(arena, "%s_nodeids", prefix), values.count);
    const int64_t *targets = integers(n, fr_format(arena, "%s_ids", prefix), values.count);
    for (int i = 0; i < values.count && !fr_failed(n->b); i++)
        FR_PUSH(arena, r.forest.weights,
                (fr_tree_weight){number_of(&r, trees[i], leaves[i]), targets[i], values.at[i]});
    return r;
}

/* Adds the base values, which may be fewer than the columns. */
static fr_val with_base(fr_builder *b, fr_val scores, fr_onnx_reals base) {
    if (base.count == 0 || fr_failed(b)) return scores;
    fr_dim rest = fr_dim_addi(fr_extent(scores, 1), -base.count);
    if (!fr_expect(b, fr_dim_value(rest) >= 0, "there are more base values than targets"))
        return scores;
    return fr_add(
        b, scores,
        fr_pad_axis(b, fr_ml_reals(b, fr_dtype_of(scores), base), 0, fr_int(b, 0), rest, 0));
}

static void tree_regressor(fr_onnx_node *n) {
    static const char *const aggregates[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const fr_reduction kinds[] = {FR_SUM, FR_SUM, FR_MIN, FR_MAX};
    forest_reader r = read_named_forest(n, "target");
    int aggregate = fr_onnx_choice(n, "aggregate_function", aggregates);
    r.forest.kind = kinds[aggregate];
    r.forest.targets = fr_onnx_int(n, "n_targets", 1);
    fr_val scores = with_base(n->b, scores_of(&r, aggregate == 1), reals(&r, "base_values"));
    n->out[0] = fr_ml_transformed(n->b, fr_cast(n->b, scores, FR_F32), fr_ml_post_transform(n));
}

/* The only class that has weights, or -1. */
static int64_t sole_class(const fr_forest *forest) {
    FR_EACH (weight, forest->weights)
        if (weight->target != forest->weights.at[0].target) return -1;
    return forest->weights.count ? forest->weights.at[0].target : -1;
}

static bool has_negative_weight(const fr_forest *forest) {
    FR_EACH (weight, forest->weights)
        if (weight->value < 0) return true;
    return false;
}

/* Converters give a binary classifier one score, which is listed under the first class but is the
 * second's. Following ONNX Runtime, it is a probability if no weight is negative. */
static void tree_classifier(fr_onnx_node *n) {
    fr_builder *b = n->b;
    forest_reader r = read_named_forest(n, "class");
    fr_val labels = fr_ml_labels(n, "classlabels_int64s", "classlabels_strings");
    fr_onnx_reals base = reals(&r, "base_values");
    fr_ml_transform transform = fr_ml_post_transform(n);
    if (fr_failed(b)) return;
    int64_t classes = fr_dim_value(fr_extent(labels, 0));
    int64_t scored = classes == 2 ? sole_class(&r.forest) : -1;
    bool is_implied = scored == 0 && base.count < 2,
         is_probability = !has_negative_weight(&r.forest);
    r.forest.targets = is_implied ? 1 : classes;
    fr_val scores = with_base(b, scores_of(&r, false), base);
    n->out[0] = scored < 0
                    ? fr_ml_best_label(b, labels, scores)
                    : fr_ml_binary_label(b, labels,
                                         fr_narrow(b, scores, 1, fr_int(b, scored), fr_int(b, 1)),
                                         is_probability ? 0.5 : 0);
    scores = fr_cast(b, scores, FR_F32);
    if (is_implied)
        scores = fr_ml_both_classes(b, scores, is_probability && transform != FR_ML_LOGISTIC);
    bool skips_softmax =
        is_implied && (transform == FR_ML_SOFTMAX || transform == FR_ML_SOFTMAX_ZERO);
    n->out[1] = skips_softmax ? scores : fr_ml_transformed(b, scores, transform);
}

/* ---- The newer form, where tests and leaves are listed apart and named by position. */

/* The sets follow one another in the order of their nodes, and a NaN ends each. */
static void read_modes(forest_reader *r) {
    fr_onnx_reals modes = tensor_values(r, "nodes_modes"),
                  members = tensor_values(r, "membership_values");
    expect_count(r->n, "nodes_modes", modes.count, r->forest.nodes.count);
    int next = 0, i = 0;
    FR_EACH (node, r->forest.nodes) {
        double mode = i < modes.count ? modes.at[i++] : -1;
        if (!fr_expect(r->n->b, mode >= 0 && mode <= FR_TREE_MEMBER, "a node has an unknown mode"))
            return;
        node->test = (fr_tree_test)mode;
        if (node->test != FR_TREE_MEMBER) continue;
        if (!fr_expect(r->n->b, next < members.count, "a node has no set of members")) return;
        node->values = &members.at[next];
        for (node->value_count = 0; next < members.count && !isnan(members.at[next++]);)
            node->value_count++;
    }
}

static void read_leaves(forest_reader *r) {
    fr_onnx_reals values = tensor_values(r, "leaf_weights");
    const int64_t *targets = integers(r->n, "leaf_targetids", values.count);
    for (int i = 0; i < values.count && !fr_failed(r->n->b); i++) {
        FR_PUSH(r->arena, r->forest.weights,
                (fr_tree_weight){r->forest.nodes.count, targets[i], values.at[i]});
        FR_PUSH(r->arena, r->forest.nodes, (fr_tree_node){FR_TREE_LEAF});
    }
}

/* The forest lists the leaves after the `tests`. */
static int node_at(forest_reader *r, int tests, int64_t position, bool is_leaf) {
    if (position >= 0 && position < (is_leaf ? r->forest.nodes.count - tests : tests))
        return (int)position + (is_leaf ? tests : 0);
    fr_onnx_invalid(r->n, "there is no %s %" PRId64, is_leaf ? "leaf" : "node", position);
    return 0;
}

static void read_positioned_forest(forest_reader *r) {
    fr_onnx_node *n = r->n;
    read_tests(r, "nodes_splits", tensor_values(r, "nodes_splits"));
    read_modes(r);
    int tests = r->forest.nodes.count;
    read_leaves(r);
    const int64_t *yes = integers(n, "nodes_truenodeids", tests),
                  *no = integers(n, "nodes_falsenodeids", tests);
    const int64_t *yes_is_leaf = integers(n, "nodes_trueleafs", tests),
                  *no_is_leaf = integers(n, "nodes_falseleafs", tests);
    for (int i = 0; i < tests && !fr_failed(n->b); i++) {
        r->forest.nodes.at[i].yes = node_at(r, tests, yes[i], yes_is_leaf[i]);
        r->forest.nodes.at[i].no = node_at(r, tests, no[i], no_is_leaf[i]);
    }
    fr_onnx_integers roots = fr_onnx_int_list(n, "tree_roots");
    for (int i = 0; i < roots.count; i++)
        FR_PUSH(r->arena, r->forest.roots, node_at(r, tests, roots.at[i], false));
}

static void tree_ensemble(fr_onnx_node *n) {
    static const fr_reduction kinds[] = {FR_SUM, FR_SUM, FR_MIN, FR_MAX}; /* the first averages */
    forest_reader r = {n, n->site->walk->importer->scratch};
    read_positioned_forest(&r);
    int64_t aggregate = fr_onnx_int(n, "aggregate_function", 1),
            transform = fr_onnx_int(n, "post_transform", 0);
    fr_expect(n->b, aggregate >= 0 && aggregate < FR_COUNT(kinds),
              "the aggregate function is unknown");
    if (!fr_expect(n->b, transform >= 0 && transform <= FR_ML_PROBIT,
                   "the post transform is unknown"))
        return;
    r.forest.kind = kinds[aggregate];
    r.forest.targets = fr_onnx_int(n, "n_targets", 1);
    fr_val scores =
        fr_ml_transformed(n->b, scores_of(&r, aggregate == 0), (fr_ml_transform)transform);
    n->out[0] = fr_cast(n->b, scores, fr_dtype_of(n->in[0]));
}

/* clang-format off */
FR_ONNX_ROWS(ml_trees, "ai.onnx.ml",
    {"TreeEnsemble", 5, tree_ensemble, 1, 1},
    {"TreeEnsembleClassifier", 1, tree_classifier, 1, 1},
    {"TreeEnsembleRegressor", 1, tree_regressor, 1, 1});
/* clang-format on */
