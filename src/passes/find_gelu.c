/* Recognises GELU that an exporter wrote as primitives, however its factors are grouped. This may
 * change rounding. In a model of 16-bit floats, the constants have only a few digits, and x is
 * scaled to make up for that.
 *
 *   y = x * 0.5 * (1 + erf (x / sqrt 2))                            =>    y = gelu x
 *   y = x * 0.5 * (1 + tanh (sqrt (2 / pi) * (x + 0.044715 x³)))    =>    y = gelu x, tanh_form
 */
#include <math.h>

#include "ops/elementwise.h"
#include "ops/layers.h"
#include "passes/match.h"
#include "passes/rewrite.h"

enum { TERMS = 4, MAX_DEPTH = 8 };

typedef struct cubic {
    double at[TERMS]; /* coefficients, from the constant term up */
    bool precise;     /* some constant has more digits than a 16-bit float */
} cubic;

/* False if the product's degree is above 3. */
static bool multiply(const cubic *x, const cubic *y, cubic *product) {
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->at[i + j] += x->at[i] * y->at[j];
            else if (x->at[i] * y->at[j] != 0)
                return false;
        }
    }
    return true;
}

static bool has_half_precision(double value) {
    enum { FLOAT16_DIGITS = 11 };
    int exponent;
    double digits = ldexp(frexp(value, &exponent), FLOAT16_DIGITS);
    return digits == floor(digits);
}

/* Whether `v` is a polynomial in x of degree 3 or less, and its coefficients. */
static bool as_cubic(fr_val v, fr_val x, int depth, cubic *c) {
    *c = (cubic){{0, v == x}};
    if (v == x || fr_is_scalar_literal(v, &c->at[0])) {
        c->precise = !has_half_precision(c->at[0]);
        return true;
    }
    const fr_node *n = v->node;
    cubic left, right;
    if (!n || depth == MAX_DEPTH ||
        (n->op != &fr_op_add && n->op != &fr_op_mul && n->op != &fr_op_div) ||
        !as_cubic(n->in[0], x, depth + 1, &left) || !as_cubic(n->in[1], x, depth + 1, &right))
        return false;
    if (n->op == &fr_op_div && n->in[1]->kind != FR_LITERAL) return false;
    c->precise = left.precise || right.precise;
    if (n->op == &fr_op_div) right.at[0] = 1 / right.at[0];
    if (n->op != &fr_op_add) return multiply(&left, &right, c);
    for (int i = 0; i < TERMS; i++) c->at[i] = left.at[i] + right.at[i];
    return true;
}

/* If `v` is op(linear * u + cubed * u³), where u = stretch * x, returns the stretch; otherwise 0.
 * It is 1 unless the constants were rounded to 16 bits. */
static double match_curve(fr_val v, const fr_op *op, fr_val x, double linear, double cubed) {
    const double bfloat16_error = 0x1p-8;
    cubic c;
    if (!fr_producer(v, op) || !as_cubic(v->node->in[0], x, 0, &c) || c.at[0] != 0 || c.at[2] != 0)
        return 0;
    if (fr_is_about(c.at[1], linear) && fr_is_about(c.at[3], cubed)) return 1;
    double stretch = c.at[1] / linear;
    bool close = fabs(stretch - 1) <= bfloat16_error &&
                 fabs(c.at[3] / pow(stretch, 3) - cubed) <= cubed * bfloat16_error;
    return close && !c.precise ? stretch : 0;
}

static fr_val stretched_gelu(fr_builder *b, fr_val x, double stretch, bool tanh_form) {
    if (stretch == 1) return fr_gelu(b, x, tanh_form);
    return fr_mul_scalar(b, fr_gelu(b, fr_mul_scalar(b, x, stretch), tanh_form), 1 / stretch);
}

/* gelu(x) if `gate` is the 1 + erf(...) or 1 + tanh(...) of GELU's formula; otherwise NULL. */
static fr_val gelu_of(fr_builder *b, fr_val x, fr_val gate) {
    double one, slope = sqrt(2 / M_PI);
    fr_val curve = fr_match_shift(gate, &one);
    if (!curve || one != 1) return NULL;
    double stretch = match_curve(curve, &fr_op_erf, x, M_SQRT1_2, 0);
    if (stretch != 0) return stretched_gelu(b, x, stretch, false);
    stretch = match_curve(curve, &fr_op_tanh, x, slope, slope * 0.044715);
    return stretch != 0 ? stretched_gelu(b, x, stretch, true) : NULL;
}

/* x * 0.5 * gate(x) => gelu(x) */
static fr_val gelu_from_product(fr_builder *b, const fr_node *n) {
    double factor = 1;
    const fr_node *product = fr_producer(fr_strip_scale(n->out[0], &factor), &fr_op_mul);
    if (!product || fr_dtype_of(n->out[0]) == FR_F64) return NULL;
    fr_val x = fr_strip_scale(product->in[0], &factor), y = fr_strip_scale(product->in[1], &factor);
    if (factor != 0.5) return NULL;
    fr_val found = gelu_of(b, x, y);
    return found ? found : gelu_of(b, y, x);
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    static const fr_rule rules[] = {
        FR_RULE(&fr_op_mul, gelu_from_product, FR_MAY_ROUND),
        {0},
    };
    return fr_apply_rules(g, rules, context, err);
}

const fr_pass fr_pass_find_gelu = {"find_gelu", run};
