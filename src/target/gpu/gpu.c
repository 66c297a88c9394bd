#include "target/gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "base/child.h"
#include "runtime/device/device.h"
#include "target/gpu/strategies.h"

extern const char fr_src_opencl_h[], fr_src_cuda_h[], fr_src_grid_h[], fr_src_operators_h[],
    fr_src_elements_h[];

static const fr_strategy *const strategies[] = {
#define FR_STRATEGY(name) &fr_gpu_##name,
#include "target/gpu/strategies.def"
#undef FR_STRATEGY
    NULL};

/* The default limits are those of a phone's GPU for OpenCL, and those that every GPU since sm_50
 * allows for CUDA. A row's prelude is the part for its dialect; fr_gpu_target appends the shared
 * part. */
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

/* ---- The limits of the device at hand. */

static fr_status query_limits(fr_arena *arena, void *limits, fr_error *err) {
    return fr_device_limits_of("opencl", limits, err);
}

/* Queries the OpenCL device in a child process, because a process that has opened a driver cannot
 * fork workers that use it. Returns false if there is no device, which is no error: compiling needs
 * none. */
static bool probe(fr_arena *arena, fr_device_limits *limits) {
    enum { SECONDS = 30 };
    fr_error ignored;
    fr_child child = {query_limits, limits, limits, sizeof *limits, SECONDS};
    return fr_run_child(arena, &child, &ignored) == FR_OK;
}

static fr_status read_limits(const char *text, fr_device_limits *limits, fr_error *err) {
    enum { MIN_BYTES = 1024, MAX_THREADS = 1 << 20 };
    char *end;
    int64_t threads = strtoll(text, &end, 10);
    limits->local_bytes = *end == ',' ? strtoll(end + 1, &end, 10) : 0;
    limits->max_threads = (int)fr_min_int(fr_max_int(threads, 0), MAX_THREADS);
    if (!*end && threads > 0 && limits->local_bytes >= MIN_BYTES) return FR_OK;
    return fr_fail(err, FR_E_ARGUMENT,
                   "FERRULE_DEVICE_LIMITS is \"%s\": give a work-group's threads and its bytes of "
                   "local memory (at least %d), such as 64,16384",
                   text, MIN_BYTES);
}

/* Lowers the target's limits to the device's. They are never raised: that would gain little, and
 * tie the artifact to one device. */
static void lower_limits(fr_device_target *t, const fr_device_limits *limits) {
    enum { BYTES_PER_THREAD = 16 }; /* of local memory, which a reduction needs */
    t->local_bytes = (int)fr_min_int(t->local_bytes, limits->local_bytes);
    int threads = (int)fr_min_int(limits->max_threads, t->local_bytes / BYTES_PER_THREAD);
    t->max_threads = fr_ceil_pow2(t->max_threads, threads);
    if (limits->is_gpu && limits->units > 0) t->units = limits->units;
}

static fr_status fit_to_device(fr_arena *arena, fr_device_target *t, fr_error *err) {
    const char *given = getenv("FERRULE_DEVICE_LIMITS");
    fr_device_limits limits = {0};
    if (given && *given)
        FR_TRY(read_limits(given, &limits, err));
    else if (strcmp(t->name, "opencl") != 0 || !probe(arena, &limits))
        return FR_OK;
    lower_limits(t, &limits);
    return FR_OK;
}

fr_status fr_gpu_target(fr_arena *arena, const char *name, fr_device_target *target,
                        fr_error *err) {
    const fr_device_target *known = find(name);
    if (!known)
        return fr_fail(err, FR_E_ARGUMENT, "unknown device \"%s\": choose opencl or cuda", name);
    *target = *known;
    target->prelude = fr_format(arena, "%s\n%s\n%s\n%s\n", known->prelude, fr_src_grid_h,
                                fr_src_operators_h, fr_src_elements_h);
    return fit_to_device(arena, target, err);
}
