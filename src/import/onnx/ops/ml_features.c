/* The operators of ai.onnx.ml that prepare features, and those that read or make maps. */
#include <math.h>

#include "import/onnx/containers.h"
#include "import/onnx/ops/ml.h"
#include "import/onnx/strings.h"
#include "oplib/lookup.h"
#include "oplib/math.h"
#include "runtime/abi.h"

/* ---- Arithmetic. */

static void scaler(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_dtype_of(n->in[0]) == FR_F64 ? FR_F64 : FR_F32;
    fr_val offset = fr_cast(b, fr_ml_floats(n, "offset", -1), dtype),
           scale = fr_cast(b, fr_ml_floats(n, "scale", -1), dtype);
    fr_expect_broadcast(b, offset, "the offsets", n->in[0]->type.shape);
    fr_expect_broadcast(b, scale, "the scales", n->in[0]->type.shape);
    n->out[0] =
        fr_cast(b, fr_mul(b, fr_sub(b, fr_cast(b, n->in[0], dtype), offset), scale), FR_F32);
}

/* A row whose norm is 0 stays as it is. MAX takes the greatest value, not the greatest magnitude.
 */
static void normalizer(fr_onnx_node *n) {
    enum { MAX, L1, L2 };
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    fr_builder *b = n->b;
    int kind = fr_onnx_choice(n, "norm", norms);
    fr_val x = fr_ml_features(n, FR_F32);
    fr_val terms = kind == MAX  ? fr_select_or(b, fr_not(b, fr_is_nan(b, x)), x, -INFINITY)
                   : kind == L1 ? fr_unary(b, &fr_op_abs, x)
                                : fr_mul(b, x, x);
    fr_val norm = fr_reduce(b, kind == MAX ? FR_MAX : FR_SUM, terms, FR_AXIS(1));
    if (kind == L2) norm = fr_unary(b, &fr_op_sqrt, norm);
    fr_val y = fr_select(b, fr_eq(b, norm, fr_scalar_like(b, x, 0)), x, fr_div(b, x, norm));
    n->out[0] = fr_reshape(b, y, n->in[0]->type.shape);
}

static void binarizer(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_is_float(fr_dtype_of(n->in[0])) ? n->in[0] : fr_cast(b, n->in[0], FR_F64);
    fr_val threshold = fr_scalar_like(b, x, fr_onnx_float(n, "threshold", 0));
    n->out[0] = fr_cast(b, fr_lt(b, threshold, x), fr_dtype_of(n->in[0]));
}

/* As in ONNX Runtime, the first value serves all features unless there is one for each. */
static void imputer(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_dtype dtype = fr_dtype_of(x);
    fr_val reals = fr_ml_reals(b, FR_F32, fr_onnx_float_list(n, "imputed_value_floats"));
    fr_val integers = fr_ml_integers(b, fr_onnx_int_list(n, "imputed_value_int64s"));
    double real = fr_onnx_float(n, "replaced_value_float", 0);
    int64_t integer = fr_onnx_int(n, "replaced_value_int64", 0);
    fr_val values = fr_cast(b, fr_is_float(dtype) ? reals : integers, dtype);
    if (!fr_expect_rank_within(b, x, "the features", 1, FR_MAX_RANK) ||
        !fr_expect(b, fr_static_elements(&values->type.shape) > 0,
                   "it has no values of the input's type"))
        return;
    fr_val is_missing = !fr_is_float(dtype) ? fr_eq(b, x, fr_scalar_int(b, dtype, integer))
                        : isnan(real)       ? fr_is_nan(b, x)
                                            : fr_eq(b, x, fr_scalar(b, dtype, real));
    fr_dim features = fr_extent(x, -1);
    fr_val one_each = fr_eq(b, fr_from_size(b, features), fr_from_size(b, fr_extent(values, 0)));
    fr_val fill = fr_gather(b, values, fr_select_or(b, one_each, fr_iota(b, features), 0), 0);
    n->out[0] = fr_select(b, is_missing, fill, x);
}

/* ---- Choosing and joining features. */

static void array_feature_extractor(fr_onnx_node *n) {
    fr_builder *b = n->b;
    if (!fr_expect_rank_within(b, n->in[0], "the features", 1, FR_MAX_RANK)) return;
    fr_val x = fr_rank(n->in[0]) == 1 ? fr_with_rank(b, n->in[0], 2) : n->in[0];
    fr_val indices = fr_checked_index(b, fr_flattened(b, n->in[1]), fr_extent(x, -1));
    n->out[0] = fr_gather(b, x, indices, fr_rank(x) - 1);
}

/* Each operand's rows are cut or padded to their stated length. */
static void feature_vectorizer(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_onnx_integers lengths = fr_onnx_int_list(n, "inputdimensions");
    fr_val *parts = FR_NEW(b->arena, fr_val, n->n_in);
    fr_expect(b, lengths.count == n->n_in, "it needs a length for each operand");
    for (int i = 0; i < n->n_in && !fr_failed(b); i++) {
        if (!fr_expect(b, lengths.at[i] >= 0 && lengths.at[i] <= FR_MAX_EXTENT,
                       "a length is out of range"))
            return;
        fr_val x = fr_rank(n->in[i]) < 2 ? fr_with_rank(b, n->in[i], 2)
                                         : fr_merge_axes(b, n->in[i], 1, fr_rank(n->in[i]));
        fr_dim length = fr_int(b, lengths.at[i]), kept = fr_dim_min(length, fr_extent(x, 1));
        x = fr_cast(b, fr_narrow(b, x, 1, fr_int(b, 0), kept), FR_F32);
        parts[i] = fr_pad_axis(b, x, 1, fr_int(b, 0), fr_dim_sub(length, kept), 0);
    }
    if (!fr_failed(b)) n->out[0] = fr_concat(b, n->n_in, parts, 1);
}

/* ---- Encoders. */

static void one_hot_encoder(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val categories = fr_ml_labels(n, "cats_int64s", "cats_strings"), x = n->in[0];
    if (!fr_onnx_holds_strings(n, x)) x = fr_cast(b, x, FR_I64);
    fr_val position = fr_find_among(b, x, categories, (fr_find_rules){.takes_last = true});
    if (fr_failed(b)) return;
    fr_dim count = fr_extent(categories, 0);
    if (!fr_onnx_flag(n, "zeros", true)) position = fr_checked_index(b, position, count);
    n->out[0] = fr_cast(
        b, fr_eq(b, fr_unsqueeze(b, position, FR_AXIS(fr_rank(x))), fr_iota(b, count)), FR_F32);
}

/* The value for keys that are not listed, as a vector of one element. */
static fr_val default_value(fr_onnx_node *n, fr_val values) {
    fr_builder *b = n->b;
    fr_dtype dtype = fr_dtype_of(values);
    const char *text = fr_onnx_string(n, "default_string", "_Unused");
    int64_t integer = fr_onnx_int(n, "default_int64", -1);
    double real = fr_onnx_float(n, "default_float", -0.0);
    fr_val given = fr_onnx_tensor(n, "default_tensor");
    if (given) return fr_reshape(b, given, FR_SHAPE(fr_int(b, 1)));
    if (fr_onnx_holds_strings(n, values))
        return fr_onnx_string_vector(n, (fr_onnx_strings){1, &text});
    return fr_with_rank(
        b, fr_is_float(dtype) ? fr_scalar(b, dtype, real) : fr_scalar_int(b, dtype, integer), 1);
}

static void translate(fr_onnx_node *n, fr_val keys, fr_val values, fr_find_rules rules) {
    fr_builder *b = n->b;
    fr_expect_shape(b, values, "the values", keys->type.shape);
    fr_val table = fr_concat(b, 2, (fr_val[]){values, default_value(n, values)}, 0);
    n->out[0] = fr_gather(b, table, fr_find_among(b, n->in[0], keys, rules), 0);
}

/* From strings to numbers or back, as the operand's type says. */
static void translate_either_way(fr_onnx_node *n, fr_val strings, fr_val numbers) {
    bool from_strings = fr_onnx_holds_strings(n, n->in[0]);
    translate(n, from_strings ? strings : numbers, from_strings ? numbers : strings,
              (fr_find_rules){.takes_last = true});
}

static void category_mapper(fr_onnx_node *n) {
    translate_either_way(n, fr_onnx_string_vector(n, fr_onnx_string_list(n, "cats_strings")),
                         fr_ml_integers(n->b, fr_onnx_int_list(n, "cats_int64s")));
}

static void label_encoder_by_position(fr_onnx_node *n) {
    fr_onnx_strings classes = fr_onnx_string_list(n, "classes_strings");
    int64_t *positions = FR_NEW(n->b->arena, int64_t, classes.count);
    for (int i = 0; i < classes.count; i++) positions[i] = i;
    translate_either_way(n, fr_onnx_string_vector(n, classes),
                         fr_ml_integers(n->b, (fr_onnx_integers){classes.count, positions}));
}

/* Whichever attribute holds a LabelEncoder's "keys" or "values". */
static fr_val encoder_side(fr_onnx_node *n, const char *side) {
    fr_arena *arena = n->b->arena;
    fr_val tensor = fr_onnx_tensor(n, fr_format(arena, "%s_tensor", side));
    if (tensor) return tensor;
    fr_onnx_reals reals = fr_onnx_float_list(n, fr_format(arena, "%s_floats", side));
    if (reals.count) return fr_ml_reals(n->b, FR_F32, reals);
    return fr_ml_labels(n, fr_format(arena, "%s_int64s", side),
                        fr_format(arena, "%s_strings", side));
}

static void label_encoder(fr_onnx_node *n) {
    fr_val keys = encoder_side(n, "keys");
    translate(n, keys, encoder_side(n, "values"),
              (fr_find_rules){.takes_last = n->opset >= 4, .finds_nan = n->opset >= 4});
}

/* ---- Maps: see containers.h. */

/* [1, length], with each value at its position and zeros elsewhere. Position `length` drops it. */
static fr_val placed(fr_builder *b, fr_val values, fr_val positions, fr_dim length) {
    fr_val zeros =
        fr_full(b, fr_dtype_of(values), FR_SHAPE(fr_dim_addi(length, 1), fr_int(b, 1)), 0);
    fr_val all = fr_scatter(b, zeros, positions, fr_unsqueeze(b, values, FR_AXIS(1)), FR_LAST);
    return fr_reshape(b, fr_narrow(b, all, 0, fr_int(b, 0), length),
                      FR_SHAPE(fr_int(b, 1), length));
}

static void dict_vectorizer(fr_onnx_node *n) {
    fr_val vocabulary = fr_ml_labels(n, "int64_vocabulary", "string_vocabulary");
    fr_val positions = fr_find_among(n->b, fr_onnx_map_keys(n), vocabulary, (fr_find_rules){0});
    if (!fr_failed(n->b)) n->out[0] = placed(n->b, n->in[0], positions, fr_extent(vocabulary, 0));
}

static void cast_map(fr_onnx_node *n) {
    static const char *const types[] = {"TO_FLOAT", "TO_INT64", NULL}, *const forms[] = {
                                                                           "DENSE", "SPARSE", NULL};
    fr_builder *b = n->b;
    fr_val keys = fr_onnx_map_keys(n);
    fr_val values = fr_cast(b, n->in[0], fr_onnx_choice(n, "cast_to", types) ? FR_I64 : FR_F32);
    int64_t length = fr_onnx_int(n, "max_map", 1);
    bool is_sparse = fr_onnx_choice(n, "map_form", forms);
    if (!fr_expect_dtype(b, keys, "the keys", FR_I64)) return;
    if (!is_sparse) {
        n->out[0] = fr_with_rank(
            b, fr_gather(b, values, fr_top_k(b, keys, fr_extent(keys, 0), false), 0), 2);
    } else if (fr_expect(b, length > 0 && length < FR_MAX_EXTENT, "max_map is out of range")) {
        fr_val positions = fr_min(b, keys, fr_scalar_int(b, FR_I64, length));
        n->out[0] = placed(b, values, fr_checked_index(b, positions, fr_int(b, length + 1)),
                           fr_int(b, length));
    }
}

/* The scores stay a matrix, and the graph's notes name its columns. */
static void zip_map(fr_onnx_node *n) {
    fr_val labels = fr_ml_labels(n, "classlabels_int64s", "classlabels_strings");
    if (n->site->walk->importer->depth > 1)
        fr_onnx_unsupported(n, "it is supported only in the model's main graph");
    n->out[0] = fr_ml_features(n, FR_F32);
    if (!fr_failed(n->b))
        fr_require_equal(n->b, fr_extent(n->out[0], 1), fr_extent(labels, 0),
                         "the numbers of scores and labels");
}

/* clang-format off */
FR_ONNX_ROWS(ml_features, "ai.onnx.ml",
    {"ArrayFeatureExtractor", 1, array_feature_extractor, 2, 2},
    {"Binarizer", 1, binarizer, 1, 1},
    {"CastMap", 1, cast_map, 1, 1, "Not from or to strings. The map is an input of the model"},
    {"CategoryMapper", 1, category_mapper, 1, 1},
    {"DictVectorizer", 1, dict_vectorizer, 1, 1, "The map is an input of the model"},
    {"FeatureVectorizer", 1, feature_vectorizer, 1, FR_ONNX_MANY},
    {"Imputer", 1, imputer, 1, 1},
    {"LabelEncoder", 1, label_encoder_by_position, 1, 1},
    {"LabelEncoder", 2, label_encoder, 1, 1},
    {"Normalizer", 1, normalizer, 1, 1},
    {"OneHotEncoder", 1, one_hot_encoder, 1, 1},
    {"Scaler", 1, scaler, 1, 1},
    {"ZipMap", 1, zip_map, 1, 1, "Its result is an output of the model"});
/* clang-format on */
