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
    {"gelu", gelu, 4, 16, 1e-7},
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
    memcpy(x, special, sizeof special);
    return (fr_tensor){FR_F32, FR_INTS(SAMPLES), x};
}

static void check(const char *target, const struct function *f, double x, double actual) {
    double exact = f->exact(x), rounded = (float)exact;
    if (actual == rounded || (isnan(actual) && isnan(exact))) return;
    double ulp = isfinite(rounded) && rounded != 0 ? ldexp(FLT_EPSILON, ilogb(rounded)) : 0;
    double ulps = strcmp(target, tested_device()) == 0 ? f->device_ulps : f->ulps;
    if (!(fabs(actual - exact) <= fmax(ulps * ulp, f->floor)))
        fail_msg("%s: %s(%.9g) is %.9g, not %.9g", target, f->name, x, actual, exact);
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(errors_are_within_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
