/* The error of the vector functions, against the C library's in double. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "support/targets.h"

/* Every exponent and sign, with NaN and the infinities; a prime step varies the other bits. */
enum { SAMPLES = 1 << 18, STEP = 16381 };

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double gelu(double x) { return x == -INFINITY ? 0 : x * erfc(-x * M_SQRT1_2) / 2; }

static const struct function {
    const char *name;
    double (*exact)(double);
    double ulps, device_ulps; /* a device has its own library, which may be less exact */
    double floor;             /* an error this small always passes; denormals are flushed */
} functions[] = {
    {"exp", exp, 1.5, 3, 2 * FLT_MIN}, {"log", log, 1.5, 3, 0},
    {"log1p", log1p, 2, 2, FLT_MIN},   {"tanh", tanh, 2, 5, FLT_MIN},
    {"erf", erf, 2.5, 16, FLT_MIN},    {"sigmoid", sigmoid, 3, 6, 2 * FLT_MIN},
    {"gelu", gelu, 4, 16, 1e-7},       {"expm1", expm1, 2, 3, 0},
    {"sin", sin, 2.5, 4, 0},           {"cos", cos, 2.5, 4, 0},
    {"tan", tan, 4.5, 5, 0},           {"asin", asin, 2.5, 4, 0},
    {"acos", acos, 1.5, 4, 0},         {"atan", atan, 2, 5, 0},
    {"sinh", sinh, 2.5, 4, FLT_MIN},   {"cosh", cosh, 2.5, 4, 0},
    {"asinh", asinh, 2.5, 4, 0},       {"acosh", acosh, 2.5, 4, 0},
    {"atanh", atanh, 2.5, 5, FLT_MIN},
};

static const char *graph_of_all(fr_arena *arena) {
    fr_text text = fr_text_in(arena);
    fr_printf(&text, "graph(%%x: f32[%d]) {\n", SAMPLES);
    for (int f = 0; f < FR_COUNT(functions); f++)
        fr_printf(&text, "%%%d = %s %%x\n", f, functions[f].name);
    for (int f = 0; f < FR_COUNT(functions); f++)
        fr_printf(&text, "%s %%%d", f ? "," : "return", f);
    fr_put(&text, "\n}");
    return text.data;
}

static fr_tensor samples(fr_arena *arena) {
    const float special[] = {0, -0.0F, INFINITY, -INFINITY, NAN, 1, -1, 88.72F, 88.73F, FLT_MAX};
    float *x = FR_NEW(arena, float, SAMPLES);
    for (uint32_t i = 0; i < SAMPLES; i++) {
        memcpy(&x[i], &(uint32_t){i * STEP}, sizeof *x);
        if (fpclassify(x[i]) == FP_SUBNORMAL) x[i] = (float)i / 64;
    }
    /* Next to a zero of the sine or the cosine, every digit depends on the argument's reduction. */
    for (int i = 0; i < 4096; i++) x[16 + i] = (float)(M_PI / 2 * i * (i % 2 ? 1 : 81 + i % 3));
    memcpy(x, special, sizeof special);
    return (fr_tensor){FR_F32, FR_INTS(SAMPLES), x};
}

static bool is_close(const char *target, const struct function *f, double exact, double actual) {
    double rounded = (float)exact;
    if (actual == rounded || (isnan(actual) && isnan(exact))) return true;
    double ulp = isfinite(rounded) && rounded != 0 ? ldexp(FLT_EPSILON, ilogb(rounded)) : 0;
    double ulps = strcmp(target, tested_device()) == 0 ? f->device_ulps : f->ulps;
    return fabs(actual - exact) <= fmax(ulps * ulp, f->floor);
}

static void check(const char *target, const struct function *f, double x, double actual) {
    if (!is_close(target, f, f->exact(x), actual))
        fail_msg("%s: %s(%.9g) is %.9g, not %.9g", target, f->name, x, actual, f->exact(x));
}

static void check_all(fr_arena *arena, const char *target) {
    fr_tensor x = samples(arena);
    built b = build_for(arena, target, graph_of_all(arena), NULL);
    const fr_tensor *y = run_built(arena, &b, &x);
    for (int f = 0; f < FR_COUNT(functions); f++)
        for (int i = 0; i < SAMPLES; i++)
            check(target, &functions[f], fr_get_float(FR_F32, x.data, i),
                  fr_get_float(FR_F32, y[f].data, i));
}

ARENA_TEST(errors_are_within_bounds) {
    for (const char *const *target = kernel_targets(arena); *target; target++)
        check_all(arena, *target);
}

/* All pairs of special values come first. The other exponents are whole, or spread the results over
 * the range of float32 and a little beyond. */
static fr_tensor exponents_for(fr_arena *arena, float *x) {
    const float special[] = {0,     -0.0F,  1,      -1,       2,         -2,
                             3,     -3,     0.5F,   -0.5F,    2.2F,      0x1p24F - 1,
                             1e30F, -1e30F, 1e-30F, INFINITY, -INFINITY, NAN};
    const int count = FR_COUNT(special);
    float *y = FR_NEW(arena, float, SAMPLES);
    for (int i = 0; i < SAMPLES; i++) {
        y[i] = (float)((i % 2003 - 1001) / 10.7 / log(fabs((double)x[i])));
        if (i % 3 == 0) y[i] = roundf(y[i]);
        if (i >= count * count) continue;
        x[i] = special[i / count];
        y[i] = special[i % count];
    }
    return (fr_tensor){FR_F32, FR_INTS(SAMPLES), y};
}

ARENA_TEST(powers_are_within_bounds) {
    static const struct function power = {"pow", NULL, 2, 16, 2 * FLT_MIN};
    const char *text =
        fr_format(arena, "graph(%%x: f32[%d], %%y: f32[%d]) {\n%%0 = pow %%x, %%y\nreturn %%0\n}",
                  SAMPLES, SAMPLES);
    fr_tensor bases = samples(arena), in[] = {bases, exponents_for(arena, bases.data)};
    for (const char *const *target = kernel_targets(arena); *target; target++) {
        built b = build_for(arena, *target, text, NULL);
        const float *x = in[0].data, *y = in[1].data, *z = run_built(arena, &b, in)->data;
        for (int i = 0; i < SAMPLES; i++)
            if (!is_close(*target, &power, pow((double)x[i], (double)y[i]), z[i]))
                fail_msg("%s: pow(%.9g, %.9g) is %.9g", *target, x[i], y[i], z[i]);
    }
}

static long double sigmoidl(long double x) { return 1 / (1 + expl(-x)); }

static const struct {
    const char *name;
    long double (*exact)(long double);
    double ulps;
} float64_functions[] = {{"exp", expl, 1.5},       {"log", logl, 1.5},   {"tanh", tanhl, 3},
                         {"sigmoid", sigmoidl, 3}, {"sin", sinl, 2.5},   {"cos", cosl, 2.5},
                         {"sqrt", sqrtl, 0.51},    {"floor", floorl, 0}, {"ceil", ceill, 0},
                         {"round", rintl, 0}};

/* Every size, the range of exp, its middle, and the zeros of the sine and the cosine. */
static double float64_sample(int i) {
    const double special[] = {0,   -0.0, INFINITY, -INFINITY, NAN,    1,
                              0.5, 2.5,  709.78,   709.79,    DBL_MAX};
    int j = i / 4 - 2048;
    if (i < FR_COUNT(special)) return special[i];
    const double kinds[] = {pow(-1.41, j), j / 2.71, j / 971.0, M_PI / 2 * j * (j % 2 ? 1 : 161)};
    return kinds[i % 4];
}

static bool is_float64_close(long double exact, double actual, double ulps) {
    double rounded = (double)exact;
    if (isnan(rounded)) return isnan(actual);
    if (actual == rounded) return !signbit(actual) == !signbit(rounded);
    if (fabs(rounded) < 4 * DBL_MIN) return fabs(actual) < 4 * DBL_MIN; /* denormals are flushed */
    return isfinite(rounded) && fabsl(actual - exact) <= ulps * ldexpl(DBL_EPSILON, ilogb(rounded));
}

ARENA_TEST(float64_errors_are_within_bounds) {
    enum { COUNT = (1 << 14) + 1 };
    double *x = FR_NEW(arena, double, COUNT);
    for (int i = 0; i < COUNT; i++) x[i] = float64_sample(i);
    fr_text text = fr_text_in(arena);
    fr_printf(&text, "graph(%%x: f64[%d]) {\n", COUNT);
    for (int f = 0; f < FR_COUNT(float64_functions); f++)
        fr_printf(&text, "%%%d = %s %%x\n", f, float64_functions[f].name);
    for (int f = 0; f < FR_COUNT(float64_functions); f++)
        fr_printf(&text, "%s %%%d", f ? "," : "return", f);
    fr_put(&text, "\n}");
    for (const char *const *target = kernel_targets(arena); *target; target++) {
        if (strcmp(*target, tested_device()) == 0) continue;
        built b = build_for(arena, *target, text.data, NULL);
        const fr_tensor *results = run_built(arena, &b, &(fr_tensor){FR_F64, FR_INTS(COUNT), x});
        for (int f = 0; f < FR_COUNT(float64_functions); f++) {
            const double *y = results[f].data;
            for (int i = 0; i < COUNT; i++)
                if (!is_float64_close(float64_functions[f].exact(x[i]), y[i],
                                      float64_functions[f].ulps))
                    fail_msg("%s: %s(%.17g) is %.17g", *target, float64_functions[f].name, x[i],
                             y[i]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_are_within_bounds),
                                       cmocka_unit_test(powers_are_within_bounds),
                                       cmocka_unit_test(float64_errors_are_within_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
