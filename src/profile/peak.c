#include "profile/peak.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "runtime/os/clock.h"
#include "runtime/os/cpu.h"
#include "runtime/os/pool.h"

/* What each thread does. */
typedef struct job {
    int64_t repeats;
    const char *data;
    int64_t bytes; /* of a thread's own part of it: a multiple of PAGE */
} job;

enum { PAGE = 4096, STREAMS = 8 };

/* The widest vectors that the CPU has. Independent chains hide the latency of an operation. */
typedef struct probes {
    int lanes, chains;
    fr_task_fn multiply, read;
} probes;

#define UNROLLED _Pragma("GCC unroll 32")

// NOLINTBEGIN(bugprone-macro-parentheses): types and attributes
#define PROBES(name, attributes, lanes, chains, fma)                                               \
    typedef float name##_vector __attribute__((vector_size(4 * lanes), may_alias));                \
    attributes static void name##_multiply(const void *args, fr_index begin, fr_index end,         \
                                           void *scratch) {                                        \
        volatile name##_vector opaque = {0};                                                       \
        name##_vector sums[chains], x = opaque + 0.5F, y = opaque + 1;                             \
        UNROLLED for (int k = 0; k < chains; k++) sums[k] = opaque;                                \
        for (int64_t i = ((const job *)args)->repeats * (end - begin); i > 0; i--)                 \
            UNROLLED for (int k = 0; k < chains; k++) sums[k] = fma(sums[k], x, y);                \
        UNROLLED for (int k = 0; k < chains; k++) opaque = sums[k];                                \
    }                                                                                              \
    attributes static void name##_read(const void *args, fr_index begin, fr_index end,             \
                                       void *scratch) {                                            \
        const job *j = args;                                                                       \
        const volatile name##_vector *first = (const void *)(j->data + begin * j->bytes),          \
                                     *last = (const void *)(j->data + end * j->bytes);             \
        for (int64_t i = 0; i < j->repeats; i++)                                                   \
            for (const volatile name##_vector *at = first; at < last; at += STREAMS)               \
                UNROLLED for (int k = 0; k < STREAMS; k++)(void) at[k];                            \
    }                                                                                              \
    static const probes name = {lanes, chains, name##_multiply, name##_read}
// NOLINTEND(bugprone-macro-parentheses)

#if defined __x86_64__
#include <immintrin.h>
PROBES(avx2, __attribute__((target("avx2,fma"))), 8, 12, _mm256_fmadd_ps);
PROBES(avx512, __attribute__((target("avx512f"))), 16, 24, _mm512_fmadd_ps);
#endif

#if defined __aarch64__
#include <arm_neon.h>
#define MULTIPLY_ADD(sum, x, y) vfmaq_f32(sum, x, y)
PROBES(baseline, , 4, 24, MULTIPLY_ADD);
#else
#define MULTIPLY_ADD(sum, x, y) ((sum) * (x) + (y))
PROBES(baseline, , 4, 12, MULTIPLY_ADD);
#endif

static const probes *best_probes(void) {
#if defined __x86_64__
    if (fr_cpu_has("avx512f")) return &avx512;
    if (fr_cpu_has("avx2") && fr_cpu_has("fma")) return &avx2;
#endif
    return &baseline;
}

/* The least of several tries, in nanoseconds: noise only ever adds. */
static double best_time(fr_task_fn fn, const job *j, int threads, int tries) {
    fr_lease lease = {0};
    char scratch;
    int64_t best = INT64_MAX;
    for (int i = 0; i < tries; i++) {
        int64_t start = fr_nanoseconds();
        if (threads > 1)
            fr_pool_run(&lease, threads, &(fr_work){fn, j, &scratch, 0}, threads);
        else
            fn(j, 0, 1, NULL);
        best = fr_min_int(best, fr_nanoseconds() - start);
    }
    if (lease.counted) fr_pool_leave(&lease);
    return (double)fr_max_int(best, 1);
}

static int64_t beyond_the_caches(void) {
    enum { LEAST = 128 << 20, MOST = 512 << 20 };
    int64_t last_level = 0;
#ifdef _SC_LEVEL3_CACHE_SIZE
    last_level = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
    return fr_min_int(fr_max_int(4 * last_level, LEAST), MOST);
}

static void measure_bandwidth(fr_arena *arena, const probes *p, fr_roof *roof) {
    enum { SMALLEST = 16 << 10, READ_IN_A_TRY = 16 << 20, TRIES = 5 };
    int threads = roof->peak.threads;
    int64_t largest = fr_round_up_int(beyond_the_caches() / threads, PAGE);
    fr_arena *scratch = fr_arena_child(arena);
    char *data = fr_alloc_raw(scratch, (size_t)(largest * threads + PAGE), 1);
    data += -(uintptr_t)data % PAGE;
    memset(data, 1, (size_t)(largest * threads)); /* untouched pages would all be one page */
    for (int rung = 0; rung < FR_RUNGS; rung++) {
        int64_t bytes = fr_min_int((int64_t)SMALLEST << 2 * rung, largest);
        job j = {.data = data, .bytes = rung == FR_RUNGS - 1 ? largest : bytes};
        j.repeats = fr_ceil_div_int(READ_IN_A_TRY, j.bytes);
        roof->bytes[rung] = (double)(j.bytes * threads);
        roof->gb_per_s[rung] =
            roof->bytes[rung] * (double)j.repeats / best_time(p->read, &j, threads, TRIES);
    }
    fr_arena_release(scratch);
}

fr_roof fr_measure_roof(fr_arena *arena, int threads) {
    enum { REPEATS = 1 << 18, TRIES = 40 };
    const probes *p = best_probes();
    fr_roof roof = {{threads}};
    roof.peak.gflops = 2.0 * p->lanes * p->chains * REPEATS * threads /
                       best_time(p->multiply, &(job){REPEATS}, threads, TRIES);
    measure_bandwidth(arena, p, &roof);
    for (int rung = FR_RUNGS - 2; rung >= 0; rung--) /* less data is never slower */
        roof.gb_per_s[rung] = fmax(roof.gb_per_s[rung], roof.gb_per_s[rung + 1]);
    roof.peak.cache_gb_per_s = roof.gb_per_s[0];
    roof.peak.memory_gb_per_s = roof.gb_per_s[FR_RUNGS - 1];
    return roof;
}

double fr_bandwidth_for(const fr_roof *roof, double bytes) {
    int rung = FR_RUNGS - 1;
    while (rung > 0 && roof->bytes[rung] > bytes) rung--;
    return roof->gb_per_s[rung];
}
