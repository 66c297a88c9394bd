/* Each primitive against results worked out by hand: evaluated, folded and compiled. */

#include "ir/print.h"
#include "ops/eval/evaluate.h"
#include "support/compiled.h"

typedef struct example {
    const char *op, *operands, *attributes;
    const char *result; /* or a part of the message, where it fails */
} example;

/* The node, with inputs of the operands' types in their place, so that nothing folds. */
static const char *text_with_inputs(fr_arena *arena, const example *e) {
    fr_graph *literals = parse_graph(arena, fr_format(arena, "graph() { return %s }", e->operands));
    fr_text inputs = fr_text_in(arena), names = fr_text_in(arena);
    for (int i = 0; i < literals->body.results.count; i++) {
        const fr_type *type = &literals->body.results.at[i]->type;
        fr_printf(&names, "%s%%x%d", i ? ", " : "", i);
        fr_printf(&inputs, "%s%%x%d: ", i ? ", " : "", i);
        fr_print_dtype(&inputs, type->dtype);
        fr_put(&inputs, fr_shape_str(arena, &type->shape));
    }
    return fr_format(arena, "graph(%s) {\n%%y = %s %s %s\nreturn %%y\n}", inputs.data, e->op,
                     names.data, e->attributes);
}

static void check_examples(fr_arena *arena, const example *examples, int count) {
    for (const example *e = examples; e < examples + count; e++) {
        const char *text = text_with_inputs(arena, e);
        const char *folded = fr_format(arena, "graph() {\n%%y = %s %s %s\nreturn %%y\n}", e->op,
                                       e->operands, e->attributes);
        print_message("%s %s %s\n", e->op, e->operands, e->attributes);
        const fr_graph *g = parse_graph(arena, text);
        assert_evaluates(arena, g, e->operands, e->result);
        assert_evaluates(arena, parse_graph(arena, folded), "", e->result);
        assert_runs_as(arena, compile_graph(arena, parse_graph(arena, text), "native"), g,
                       parse_tensors(arena, e->operands), 1e-6);
    }
}

#define EXAMPLES(name, ...)                                                                        \
    ARENA_TEST(name) {                                                                             \
        static const example examples[] = {__VA_ARGS__};                                           \
        check_examples(arena, examples, FR_COUNT(examples));                                       \
    }

#define I64_MIN "-9223372036854775808"
#define U64_MAX "18446744073709551615"

/* clang-format off */
EXAMPLES(functions,
    {"floor", "f32[3](-1.5, 0.5, 2)", "", "f32[3](-2, 0, 2)"},
    {"ceil", "f32[3](-1.5, 0.5, 2)", "", "f32[3](-1, 1, 2)"},
    {"round", "f32[4](-1.5, 0.5, 2.5, 2.6)", "", "f32[4](-2, 0, 2, 3)"},
    {"sqrt", "f64[2](9, -1)", "", "f64[2](3, nan)"},
    {"exp", "f32[2](1, -inf)", "", "f32[2](2.7182818, 0)"},
    {"expm1", "f32(1)", "", "f32(1.7182818)"},
    {"log", "f32[2](2, 0)", "", "f32[2](0.6931472, -inf)"},
    {"log1p", "f32(1)", "", "f32(0.6931472)"},
    {"sin", "f32(1)", "", "f32(0.841471)"},
    {"cos", "f32(1)", "", "f32(0.5403023)"},
    {"tan", "f32(1)", "", "f32(1.5574077)"},
    {"asin", "f32(0.5)", "", "f32(0.5235988)"},
    {"acos", "f32(0.5)", "", "f32(1.0471976)"},
    {"atan", "f32(1)", "", "f32(0.7853982)"},
    {"sinh", "f32(1)", "", "f32(1.1752012)"},
    {"cosh", "f32(1)", "", "f32(1.5430806)"},
    {"tanh", "f32(1)", "", "f32(0.7615942)"},
    {"asinh", "f32(1)", "", "f32(0.8813736)"},
    {"acosh", "f32(2)", "", "f32(1.3169579)"},
    {"atanh", "f32(0.5)", "", "f32(0.5493061)"},
    {"erf", "f32(1)", "", "f32(0.8427008)"},
    {"sigmoid", "f32[3](1, -1000, 1000)", "", "f32[3](0.7310586, 0, 1)"},
    {"pow", "f32[3](2, -2, 4), f32[3](3, 3, -0.5)", "", "f32[3](8, -8, 0.5)"})

EXAMPLES(arithmetic,
    {"neg", "i8[2](-128, 5)", "", "i8[2](-128, -5)"},
    {"abs", "i32[2](-7, 7)", "", "i32[2](7, 7)"},
    {"abs", "u64(" U64_MAX ")", "", "u64(" U64_MAX ")"},
    {"add", "f32[2, 1](10, 20), f32[3](1, 2, 3)", "", "f32[2, 3](11, 12, 13, 21, 22, 23)"},
    {"add", "f32[0, 1](), f32[3](1, 2, 3)", "", "f32[0, 3]()"},
    {"add", "f16(2048), f16(1)", "", "f16(2048)"},
    {"add", "u8(200), u8(100)", "", "u8(44)"},
    {"sub", "u16[2](1, 5), u16(2)", "", "u16[2](65535, 3)"},
    {"mul", "i32(65536), i32(65537)", "", "i32(65536)"},
    {"div", "i32[4](7, -7, 7, 7), i32[4](2, 2, -2, 0)", "", "i32[4](3, -3, -3, 0)"},
    {"div", "i64(" I64_MIN "), i64(-1)", "", "i64(" I64_MIN ")"},
    {"div", "u64(" U64_MAX "), u64(2)", "", "u64(9223372036854775807)"},
    {"div", "f32[2](1, 0), f32(0)", "", "f32[2](inf, nan)"},
    {"rem", "i32[4](7, -7, 7, 7), i32[4](2, 2, -2, 0)", "", "i32[4](1, -1, 1, 0)"},
    {"rem", "f32(-5.5), f32(2)", "", "f32(-1.5)"},
    {"min", "f32[3](nan, 1, 1), f32[3](0, nan, 2)", "", "f32[3](nan, nan, 1)"},
    {"max", "f32[3](nan, 1, 1), f32[3](0, nan, 2)", "", "f32[3](nan, nan, 2)"},
    {"max", "u64(" U64_MAX "), u64(1)", "", "u64(" U64_MAX ")"},
    {"min", "bool[2](0, 1), bool(1)", "", "bool[2](0, 1)"})

EXAMPLES(logic,
    {"invert", "bool[2](0, 1)", "", "bool[2](1, 0)"},
    {"invert", "u8(5)", "", "u8(250)"},
    {"bit_and", "i16(12), i16(10)", "", "i16(8)"},
    {"bit_or", "i16(12), i16(10)", "", "i16(14)"},
    {"bit_xor", "i16(12), i16(-1)", "", "i16(-13)"},
    {"shl", "i8(3), i8[4](1, 6, 8, -1)", "", "i8[4](6, -64, 0, 0)"},
    {"shr", "i8(-100), i8[3](2, 8, -1)", "", "i8[3](-25, -1, -1)"},
    {"shr", "u64(" U64_MAX "), u64[2](63, 64)", "", "u64[2](1, 0)"},
    {"eq", "f32[3](nan, 0, 1), f32[3](nan, -0, 2)", "", "bool[3](0, 1, 0)"},
    {"lt", "i64[3](-1, 0, 1), i64(0)", "", "bool[3](1, 0, 0)"},
    {"lt", "u64(1), u64(" U64_MAX ")", "", "bool(1)"},
    {"le", "f32[3](nan, 0, 1), f32(0)", "", "bool[3](0, 1, 0)"})

EXAMPLES(conversions,
    {"select", "bool[2, 1](1, 0), i16[2](1, 2), i16(9)", "", "i16[2, 2](1, 2, 9, 9)"},
    {"cast", "f32[4](-1.9, 300, nan, -inf)", "to=i8", "i8[4](-1, 127, 0, -128)"},
    {"cast", "i32[2](257, -1)", "to=u8", "u8[2](1, 255)"},
    {"cast", "i32[2](256, 0)", "to=bool", "bool[2](1, 0)"},
    {"cast", "f32[3](0.1, nan, -0)", "to=bool", "bool[3](1, 1, 0)"},
    {"cast", "u64(" U64_MAX ")", "to=f64", "f64(1.8446744073709552e19)"},
    {"cast", "i64(-3)", "to=f16", "f16(-3)"},
    {"cast", "f32[2](2049, 1e6)", "to=f16", "f16[2](2048, inf)"},
    {"bitcast", "f32(1)", "to=u32", "u32(1065353216)"},
    {"wrap_index", "i32[3](-3, -1, 2)", "size=3", "i64[3](0, 2, 2)"})

#define SIX "i32[2, 3](0, 1, 2, 3, 4, 5)"

EXAMPLES(views,
    {"reshape", SIX, "shape=[3, 2]", "i32[3, 2](0, 1, 2, 3, 4, 5)"},
    {"transpose", SIX, "perm=[1, 0]", "i32[3, 2](0, 3, 1, 4, 2, 5)"},
    {"slice", SIX, "axis=1 start=2 count=2 step=-2", "i32[2, 2](2, 0, 5, 3)"},
    {"slice", SIX, "axis=1 start=3 count=0 step=1", "i32[2, 0]()"},
    {"broadcast", "u8[2, 1](1, 2)", "shape=[2, 2, 2]", "u8[2, 2, 2](1, 1, 2, 2, 1, 1, 2, 2)"},
    {"strided", SIX, "shape=[2, 3] strides=[1, 1] offset=2", "i32[2, 3](2, 3, 4, 3, 4, 5)"},
    {"reinterpret", "u4[4](33, 67)", "to=u8 shape=[2]", "u8[2](33, 67)"})

#define ROWS "f32[3, 1](1, 2, 3), i64[3](0, -1, 0), f32[3, 1](10, 20, 5)"

EXAMPLES(indexing,
    {"iota", "", "count=3", "i64[3](0, 1, 2)"},
    {"concat", SIX ", i32[2, 0](), i32[2, 1](8, 9)", "axis=1", "i32[2, 4](0, 1, 2, 8, 3, 4, 5, 9)"},
    {"gather", SIX ", i32[2, 1](-1, 0)", "axis=1", "i32[2, 2, 1](2, 0, 5, 3)"},
    {"gather", SIX ", i64(1)", "axis=0", "i32[3](3, 4, 5)"},
    {"scatter", ROWS, "kind=last", "f32[3, 1](5, 2, 20)"},
    {"scatter", ROWS, "kind=sum", "f32[3, 1](16, 2, 23)"},
    {"scatter", ROWS, "kind=product", "f32[3, 1](50, 2, 60)"},
    {"scatter", ROWS, "kind=max", "f32[3, 1](10, 2, 20)"},
    {"nonzero", "bool[4](0, 1, 0, 1)", "", "i64[2](1, 3)"},
    {"pad", "f32[1, 2](1, 2), f32(9)", "before=[1, 0] after=[0, 1]", "f32[2, 3](9, 9, 9, 1, 2, 9)"})

EXAMPLES(reductions,
    {"reduce", SIX, "kind=sum axes=[0]", "i32[1, 3](3, 5, 7)"},
    {"reduce", SIX, "kind=product axes=[1]", "i32[2, 1](0, 60)"},
    {"reduce", "i8[2, 2, 2](1, 2, 3, 4, 5, 6, 7, 8)", "kind=sum axes=[0, 2]", "i8[1, 2, 1](14, 22)"},
    {"reduce", "f16[3](2048, 1, 1)", "kind=sum axes=[0]", "f16[1](2050)"},
    {"reduce", "f32[2, 2](1, nan, 3, 2)", "kind=max axes=[1]", "f32[2, 1](nan, 3)"},
    {"reduce", "f32[0]()", "kind=max axes=[0]", "f32[1](-inf)"},
    {"reduce", "i8[0]()", "kind=max axes=[0]", "i8[1](-128)"},
    {"reduce", "u64[0]()", "kind=min axes=[0]", "u64[1](" U64_MAX ")"},
    {"reduce", "bool[0]()", "kind=min axes=[0]", "bool[1](1)"},
    {"reduce", "f32[2, 3](1, 5, 5, 9, nan, nan)", "kind=argmax axes=[1]", "i64[2, 1](1, 1)"},
    {"reduce", "f32[2, 3](0, -0, 1, -9, 0, nan)", "kind=argmin axes=[1]", "i64[2, 1](0, 2)"},
    {"scan", SIX, "kind=sum axis=0", "i32[2, 3](0, 1, 2, 3, 5, 7)"},
    {"scan", SIX, "kind=product axis=1", "i32[2, 3](0, 0, 0, 3, 12, 60)"},
    {"top_k", "f32[5](1, inf, -2, nan, 1)", "k=4 largest=true", "i64[4](3, 1, 0, 4)"},
    {"top_k", "i32[2, 3](1, -2, -2, 3, 2, 1)", "k=2 largest=false", "i64[2, 2](1, 2, 2, 1)"})

#define LINE "f32[1, 4, 1](1, -2, -3, 4)"

EXAMPLES(products,
    {"matmul", SIX ", i32[2, 3, 1](1, 1, 1, 1, 0, -1)", "", "i32[2, 2, 1](3, 12, -2, -2)"},
    {"matmul", "f32[2, 0](), f32[0, 1]()", "", "f32[2, 1](0, 0)"},
    {"conv", LINE ", f32[2, 1, 1](10, 1)", "strides=[2] dilations=[2] before=[1] after=[0] groups=1",
     "f32[1, 2, 1](-2, -16)"},
    {"conv", "f32[1, 1, 2](2, 3), f32[1, 1, 4](1, 2, 3, 4)",
     "strides=[1] dilations=[1] before=[0] after=[0] groups=2", "f32[1, 1, 4](2, 4, 9, 12)"},
    {"pool", LINE, "strides=[1] dilations=[1] before=[0] after=[1] taps=[2] kind=max",
     "f32[1, 4, 1](1, -2, 4, 4)"},
    {"pool", LINE, "strides=[2] dilations=[1] before=[1] after=[1] taps=[3] kind=sum",
     "f32[1, 2, 1](-1, -1)"})

static const example refusals[] = {
    {"add", "f32(1)", "", "add takes 2 operands, not 1"},
    {"add", "f32(1), f64(1)", "", "differ in type: float32 and float64"},
    {"add", "bool(1), bool(1)", "", "add does not take bool"},
    {"add", "f32[2](1, 2), f32[3](1, 2, 3)", "", "do not broadcast: 2 and 3"},
    {"exp", "i32(1)", "", "exp does not take int32"},
    {"select", "i8(1), i8(1), i8(1)", "", "must be bool"},
    {"cast", "f32(1)", "to=u4", "cast does not take uint4"},
    {"bitcast", "f32(1)", "to=i64", "differ in width"},
    {"wrap_index", "i64(1)", "", "a size is missing"},
    {"reshape", SIX, "shape=[4]", "cannot reshape [2, 3] to [4]"},
    {"reshape", SIX, "shape=[-2, -3]", "negative"},
    {"transpose", SIX, "perm=[1, 1]", "each of the 2 axes once"},
    {"transpose", "u4[2](1)", "perm=[0]", "does not take uint4"},
    {"slice", SIX, "axis=1 start=2 count=2 step=1", "has no 2 elements from 2"},
    {"slice", SIX, "axis=2 start=0 count=1 step=1", "has no axis 2"},
    {"broadcast", SIX, "shape=[4, 3]", "cannot broadcast a size of 2 to 4"},
    {"strided", SIX, "shape=[2] strides=[6] offset=0", "reaches outside"},
    {"reinterpret", SIX, "to=u8 shape=[6]", "bytes differ: 24 and 6"},
    {"concat", SIX ", i32[3, 1](1, 2, 3)", "axis=1", "differ: 2 and 3"},
    {"gather", SIX ", f32(1)", "axis=0", "int32 or int64"},
    {"gather", "f32[0](), i64[2](0, 0)", "axis=0", "empty axis"},
    {"scatter", ROWS, "kind=argmax", "scatter combines"},
    {"pad", LINE ", f32(0)", "before=[0, -1, 0] after=[0, 0, 0]", "a padding is negative: -1"},
    {"reduce", SIX, "kind=argmax axes=[0, 1]", "takes one axis"},
    {"reduce", "f32[0]()", "kind=argmax axes=[0]", "empty axis"},
    {"top_k", SIX, "k=4", "top 4 of 3"},
    {"matmul", SIX ", " SIX, "", "inner sizes differ: 3 and 2"},
    {"conv", LINE ", f32[1, 1, 1](1)", "strides=[0] dilations=[1] before=[0] after=[0] groups=1",
     "strides must be from 1"},
    {"conv", LINE ", f32[1, 1, 1](1)", "strides=[1] dilations=[1] before=[0] after=[0]", "0 groups"},
    {"pool", LINE, "strides=[1] dilations=[1] before=[0] after=[0] taps=[5] kind=max",
     "a window of 5 does not fit in a padded size of 4"},
};

static const example failures[] = {
    {"wrap_index", "i64(3)", "size=3", "index 3 is out of range for a size of 3"},
    {"gather", SIX ", i64[2](0, -3)", "axis=0", "index -3 is out of range for a size of 2"},
    {"scatter", "f32[1, 1](0), i64[1](1), f32[1, 1](0)", "kind=last", "index 1 is out of range"},
};
/* clang-format on */

ARENA_TEST(bad_nodes_are_refused) {
    for (const example *e = refusals; e < refusals + FR_COUNT(refusals); e++)
        assert_refused(arena, text_with_inputs(arena, e), e->result);
}

ARENA_TEST(bad_indices_fail_the_run) {
    for (const example *e = failures; e < failures + FR_COUNT(failures); e++) {
        fr_graph *g = parse_graph(arena, text_with_inputs(arena, e));
        fr_tensor output;
        fr_error err;
        fr_status status =
            fr_evaluate_graph(g, parse_tensors(arena, e->operands), 0, arena, &output, &err);
        assert_int_equal(status, FR_E_INPUT);
        assert_contains(err.message, e->result);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions),
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(logic),
        cmocka_unit_test(conversions),
        cmocka_unit_test(views),
        cmocka_unit_test(indexing),
        cmocka_unit_test(reductions),
        cmocka_unit_test(products),
        cmocka_unit_test(bad_nodes_are_refused),
        cmocka_unit_test(bad_indices_fail_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
