#include "target/gpu/gpu.h"

#include <string.h>

#include "target/gpu/strategies.h"

extern const char fr_src_opencl_h[], fr_src_cuda_h[], fr_src_grid_h[], fr_src_operators_h[],
    fr_src_elements_h[];

static const fr_strategy *const strategies[] = {
#define FR_STRATEGY(name) &fr_gpu_##name,
#include "target/gpu/strategies.def"
#undef FR_STRATEGY
    NULL};

/* For OpenCL, what a phone's GPU has; for CUDA, what every GPU since sm_50 allows. The prelude is
 * only the dialect's own part. */
static const fr_device_target targets[] = {
    {"opencl", fr_src_opencl_h, strategies, .max_threads = 128, .local_bytes = 16 << 10,
     .units = 16, .registers = 64},
    {"cuda", fr_src_cuda_h, strategies, .max_threads = 256, .local_bytes = 48 << 10, .units = 108,
     .registers = 128},
};

static const fr_device_target *find(const char *name) {
    for (const fr_device_target *t = targets; t < targets + FR_COUNT(targets); t++)
        if (strcmp(name, t->name) == 0) return t;
    return NULL;
}

bool fr_is_gpu_target(const char *name) { return find(name) != NULL; }

fr_status fr_gpu_target(fr_arena *arena, const char *name, fr_device_target *target,
                        fr_error *err) {
    const fr_device_target *known = find(name);
    if (!known)
        return fr_fail(err, FR_E_ARGUMENT, "unknown device \"%s\": choose opencl or cuda", name);
    *target = *known;
    target->prelude = fr_format(arena, "%s\n%s\n%s\n%s\n", known->prelude, fr_src_grid_h,
                                fr_src_operators_h, fr_src_elements_h);
    return FR_OK;
}
