/* TfIdfVectorizer. The pool of n-grams becomes a trie, and each position of the input walks it, a
 * token at a time, by looking up (node, token) among its edges. */
#include "base/integer.h"
#include "import/onnx/ops/ml.h"
#include "import/onnx/strings.h"
#include "oplib/lookup.h"
#include "runtime/abi.h"

enum { MAX_WALKS = 256 };

/* The root is node -1, and any other has the number of the edge that leads to it. A token is known
 * by its first position in the pool. */
typedef struct trie {
    fr_val pool;
    int64_t alphabet; /* the tokens, and one for any other */
    fr_map tokens, nodes;
    FR_LIST(int64_t) edges;   /* node * alphabet + token */
    FR_LIST(int64_t) columns; /* where each node's n-gram is counted */
    int64_t width;            /* the number of columns, and the column for what is not counted */
    int64_t longest;
} trie;

/* The number under `key`, which becomes `fresh` if there is none. */
static int64_t number_in(fr_map *map, int64_t key, int64_t fresh) {
    const int64_t *known = fr_map_get(map, &key, sizeof key);
    if (!known) fr_map_put(map, &key, sizeof key, fr_copy(map->arena, &fresh, sizeof fresh));
    return known ? *known : fresh;
}

static void insert(trie *t, fr_arena *arena, int64_t start, int64_t length, int64_t column) {
    int64_t node = -1;
    for (int64_t i = start; i < start + length; i++) {
        int64_t token =
            number_in(&t->tokens, fr_get_int(fr_dtype_of(t->pool), t->pool->data, i), i);
        int64_t edge = node * t->alphabet + token;
        node = number_in(&t->nodes, edge, t->edges.count);
        if (node < t->edges.count) continue;
        FR_PUSH(arena, t->edges, edge);
        FR_PUSH(arena, t->columns, t->width);
    }
    t->columns.at[node] = column; /* NOLINT(clang-analyzer-core.NullDereference): length > 0 */
    t->longest = length;
}

static trie read_pool(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_arena *scratch = n->site->walk->importer->scratch;
    fr_onnx_integers starts = fr_onnx_int_list(n, "ngram_counts"),
                     columns = fr_onnx_int_list(n, "ngram_indexes");
    trie t = {fr_ml_labels(n, "pool_int64s", "pool_strings"), .tokens = {scratch},
              .nodes = {scratch}};
    int64_t size = fr_static_elements(&t.pool->type.shape), next = 0;
    t.alphabet = size + 1;
    for (int i = 0; i < columns.count; i++)
        if (fr_expect(b, columns.at[i] >= 0 && columns.at[i] < FR_MAX_EXTENT,
                      "an n-gram's index is out of range"))
            t.width = fr_max_int(t.width, columns.at[i] + 1);
    for (int length = 1; length <= starts.count; length++) {
        int64_t start = starts.at[length - 1],
                end = length < starts.count ? starts.at[length] : size;
        if (!fr_expect(b,
                       0 <= start && start <= end && end <= size && (end - start) % length == 0 &&
                           next + (end - start) / length <= columns.count,
                       "the pool does not fit its counts and indices"))
            break;
        for (; start < end; start += length)
            insert(&t, b->arena, start, length, columns.at[next++]);
    }
    FR_PUSH(b->arena, t.columns, t.width); /* for the walks that have left the trie */
    return t;
}

/* Adds the column of each n-gram of these lengths whose tokens are `distance` apart. */
static void find_ngrams(fr_builder *b, const trie *t, fr_val tokens, fr_range lengths,
                        int64_t distance, fr_vals *found) {
    fr_val edges = fr_ml_integers(b, (fr_onnx_integers){t->edges.count, t->edges.at});
    fr_val columns = fr_ml_integers(b, (fr_onnx_integers){t->columns.count, t->columns.at});
    fr_val node = fr_full(b, FR_I64, tokens->type.shape, -1);
    fr_dim size = fr_extent(tokens, 1);
    for (int64_t length = 1; length <= lengths.high; length++) {
        fr_dim count = fr_dim_maxi(fr_dim_addi(size, -(length - 1) * distance), 0);
        node = fr_mul(b, fr_narrow(b, node, 1, fr_int(b, 0), count),
                      fr_scalar_int(b, FR_I64, t->alphabet));
        fr_val edge = fr_add(b, node, fr_narrow(b, tokens, 1, fr_dim_sub(size, count), count));
        node = fr_find_among(b, edge, edges, (fr_find_rules){0});
        if (length >= lengths.low && (length > 1 || distance == 1))
            FR_PUSH(b->arena, *found, fr_gather(b, columns, node, 0));
    }
}

/* How often each column below `width` occurs in each row. */
static fr_val histogram(fr_builder *b, fr_val columns, int64_t width) {
    fr_dim rows = fr_extent(columns, 0), one = fr_int(b, 1), stride = fr_int(b, width + 1);
    fr_val cells = fr_flattened(
        b, fr_add(b, columns, fr_mul(b, fr_positions(b, rows, 0, 2), fr_from_size(b, stride))));
    fr_val counts =
        fr_scatter(b, fr_full(b, FR_F32, FR_SHAPE(fr_dim_mul(rows, stride), one), 0), cells,
                   fr_full(b, FR_F32, FR_SHAPE(fr_extent(cells, 0), one), 1), FR_SUM);
    return fr_narrow(b, fr_reshape(b, counts, FR_SHAPE(rows, stride)), 1, fr_int(b, 0),
                     fr_int(b, width));
}

/* The file lists the weights in the order of the pool. */
static fr_val column_weights(fr_onnx_node *n, int64_t width) {
    fr_builder *b = n->b;
    fr_onnx_integers columns = fr_onnx_int_list(n, "ngram_indexes");
    fr_val weights = fr_ml_floats(n, "weights", columns.count);
    fr_map seen = {n->site->walk->importer->scratch};
    for (int i = 0; i < columns.count; i++)
        if (number_in(&seen, columns.at[i], i) != i)
            return fr_onnx_unsupported(n, "weighted n-grams cannot share an index");
    fr_val zeros = fr_full(b, FR_F32, FR_SHAPE(fr_int(b, width), fr_int(b, 1)), 0);
    return fr_flattened(b, fr_scatter(b, zeros, fr_ml_integers(b, columns),
                                      fr_unsqueeze(b, weights, FR_AXIS(1)), FR_LAST));
}

static void tf_idf_vectorizer(fr_onnx_node *n) {
    enum { TF, IDF, TFIDF };
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    fr_builder *b = n->b;
    trie t = read_pool(n);
    int mode = fr_onnx_choice(n, "mode", modes);
    int64_t skips = fr_onnx_int(n, "max_skip_count", 0);
    fr_range lengths = {fr_onnx_int(n, "min_gram_length", 1),
                        fr_min_int(fr_onnx_int(n, "max_gram_length", 1), t.longest)};
    if (skips < 0 || skips >= MAX_WALKS / fr_max_int(lengths.high, 1))
        fr_onnx_unsupported(n, "its n-grams are too long, or skip too many tokens");
    fr_val x = fr_ml_features(n, fr_onnx_holds_strings(n, n->in[0]) ? FR_STRING_CODE : FR_I64);
    fr_val tokens = fr_find_among(b, x, t.pool, (fr_find_rules){0});
    if (fr_failed(b)) return;
    fr_vals found = {0};
    FR_PUSH(b->arena, found, fr_narrow(b, tokens, 1, fr_int(b, 0), fr_int(b, 0)));
    for (int64_t skip = 0; skip <= skips; skip++)
        find_ngrams(b, &t, tokens, lengths, skip + 1, &found);
    fr_val y = histogram(b, fr_concat(b, found.count, found.at, 1), t.width);
    if (mode == IDF) y = fr_min(b, y, fr_scalar_like(b, y, 1));
    if (fr_onnx_float_list(n, "weights").count && mode != TF)
        y = fr_mul(b, y, column_weights(n, t.width));
    n->out[0] = fr_rank(n->in[0]) == 1 ? fr_flattened(b, y) : y;
}

FR_ONNX_ROWS(ngrams, "", {"TfIdfVectorizer", 9, tf_idf_vectorizer, 1, 1});
