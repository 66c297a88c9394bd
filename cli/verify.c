#include <math.h>
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "ir/tensor.h"
#include "setup.h"
#include "terminal.h"

static bool same_type(const fr_array *a, const fr_array *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

/* In the L2 norm. It is infinite unless NaNs and infinities agree, and all that is not a float. */
static double relative_error(const fr_array *got, const fr_array *expected) {
    if (!same_type(got, expected)) return INFINITY;
    fr_dtype dtype = got->dtype;
    int64_t bytes = fr_array_bytes(got);
    if (!fr_is_float(dtype))
        return memcmp(got->data, expected->data, (size_t)bytes) == 0 ? 0 : INFINITY;
    long double difference = 0, norm = 0;
    for (int64_t i = 0; i < bytes / (fr_dtype_bits(dtype) / 8); i++) {
        long double x = fr_get_float(dtype, got->data, i),
                    y = fr_get_float(dtype, expected->data, i);
        if (isfinite(x) && isfinite(y)) {
            difference += (x - y) * (x - y);
            norm += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return INFINITY;
        }
    }
    return (double)sqrtl(norm > 0 ? difference / norm : difference);
}

static fr_status run_once(fr_arena *arena, const arguments *args, const fr_model *model,
                          array_list inputs, fr_context **context, fr_error *err) {
    FR_TRY(new_context(arena, args, model, context, err));
    fr_context_set_seed(*context, args->seed); /* the same random numbers on both sides */
    return fr_context_run(*context, inputs.at, inputs.count, err);
}

static fr_status compare(fr_arena *arena, const arguments *args, const fr_context *compiled,
                         const fr_context *reference, fr_error *err) {
    fr_status status = FR_OK;
    const fr_array *got;
    for (int i = 0; (got = fr_context_output(compiled, i)); i++) {
        double error = relative_error(got, fr_context_output(reference, i));
        double tolerance = args->tolerance > 0      ? args->tolerance
                           : fr_is_half(got->dtype) ? 1e-2
                                                    : 1e-4;
        printf("%s: %s, relative error %.1e, %s\n", printable(arena, got->name),
               array_type_text(arena, got), error, error <= tolerance ? "ok" : "DIFFERS");
        if (error > tolerance && status == FR_OK)
            status =
                fr_fail(err, FR_E_INTERNAL,
                        "output \"%s\" differs from the reference by %.1e; the tolerance is %g",
                        got->name, error, tolerance);
    }
    return status;
}

fr_status verify_command(fr_arena *arena, const arguments *args, fr_error *err) {
    bool is_compiled;
    FR_TRY(is_artifact(arena, args->model, &is_compiled, err));
    if (is_compiled)
        return fr_fail(err, FR_E_ARGUMENT,
                       "an artifact has no graph to evaluate: verify the model that it came from");
    fr_model *model, *plain;
    FR_TRY(open_model(arena, args, false, &model, err));
    FR_TRY(open_model(arena, args, true, &plain, err));
    array_list inputs;
    FR_TRY(read_inputs(arena, args, model, &inputs, err));
    FR_TRY(invent_inputs(arena, args, model, &inputs, err));
    fr_context *compiled, *reference;
    FR_TRY(run_once(arena, args, model, inputs, &compiled, err));
    FR_TRY(run_once(arena, args, plain, inputs, &reference, err));
    return compare(arena, args, compiled, reference, err);
}
