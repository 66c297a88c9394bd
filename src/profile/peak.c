#include "profile/peak.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "runtime/os/clock.h"
#include "runtime/os/cpu.h"
#include "runtime/os/pool.h"

/* The arguments of a microbenchmark, which each thread runs as one task. */
typedef struct job {
    int64_t repeats;
    const char *data;
    int64_t bytes; /* that each thread reads of `data`: a multiple of PAGE */
} job;

enum { PAGE = 4096, STREAMS = 8 };

/* The two microbenchmarks for one vector width. `multiply` keeps `chains` independent sums, to hide
 * the latency of a multiply-add; `read` loads memory and does nothing with it. */
typedef struct microbenchmarks {
    int lanes, chains;
    fr_task_fn multiply, read;
} microbenchmarks;

#define UNROLLED _Pragma("GCC unroll 32")

// NOLINTBEGIN(bugprone-macro-parentheses): types and attributes
#define MICROBENCHMARKS(name, attributes, lanes, chains, fma)                                      \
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
    static const microbenchmarks name = {lanes, chains, name##_multiply, name##_read}
// NOLINTEND(bugprone-macro-parentheses)

#if defined __x86_64__
#include <immintrin.h>
MICROBENCHMARKS(avx2, __attribute__((target("avx2,fma"))), 8, 12, _mm256_fmadd_ps);
MICROBENCHMARKS(avx512, __attribute__((target("avx512f"))), 16, 24, _mm512_fmadd_ps);
#endif

#if defined __aarch64__
#include <arm_neon.h>
#define MULTIPLY_ADD(sum, x, y) vfmaq_f32(sum, x, y)
MICROBENCHMARKS(baseline, , 4, 24, MULTIPLY_ADD);
#else
#define MULTIPLY_ADD(sum, x, y) ((sum) * (x) + (y))
MICROBENCHMARKS(baseline, , 4, 12, MULTIPLY_ADD);
#endif

/* Those for the widest vectors that the CPU has. */
static const microbenchmarks *best_microbenchmarks(void) {
#if defined __x86_64__
    if (fr_cpu_has("avx512f")) return &avx512;
    if (fr_cpu_has("avx2") && fr_cpu_has("fma")) return &avx2;
#endif
    return &baseline;
}

/* The shortest time of several tries, in nanoseconds, since other processes can only add time. */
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

/* A number of bytes that is well beyond the last-level cache. */
static int64_t beyond_the_caches(void) {
    enum { MIN_BYTES = 128 << 20, MAX_BYTES = 512 << 20 };
    int64_t last_level = 0;
#ifdef _SC_LEVEL3_CACHE_SIZE
    last_level = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
    return fr_min_int(fr_max_int(4 * last_level, MIN_BYTES), MAX_BYTES);
}

static void measure_bandwidth(fr_arena *arena, const microbenchmarks *p, fr_roofline *roofline) {
    enum { SMALLEST_BYTES = 16 << 10, BYTES_PER_TRY = 16 << 20, TRIES = 5 };
    int threads = roofline->peak.threads;
    int64_t largest = fr_round_up_int(beyond_the_caches() / threads, PAGE);
    fr_arena *scratch = fr_arena_child(arena);
    char *data = fr_alloc_raw(scratch, (size_t)(largest * threads + PAGE), 1);
    data += -(uintptr_t)data % PAGE;
    memset(data, 1, (size_t)(largest * threads)); /* unwritten pages would all map the zero page */
    for (int level = 0; level < FR_BANDWIDTH_SIZES; level++) {
        int64_t bytes = fr_min_int((int64_t)SMALLEST_BYTES << 2 * level, largest);
        job j = {.data = data, .bytes = level == FR_BANDWIDTH_SIZES - 1 ? largest : bytes};
        j.repeats = fr_ceil_div_int(BYTES_PER_TRY, j.bytes);
        roofline->bytes[level] = (double)(j.bytes * threads);
        roofline->gb_per_s[level] =
            roofline->bytes[level] * (double)j.repeats / best_time(p->read, &j, threads, TRIES);
    }
    fr_arena_release(scratch);
}

fr_roofline fr_measure_roofline(fr_arena *arena, int threads) {
    enum { REPEATS = 1 << 18, TRIES = 40 };
    const microbenchmarks *p = best_microbenchmarks();
    fr_roofline roofline = {{threads}};
    roofline.peak.gflops = 2.0 * p->lanes * p->chains * REPEATS * threads /
                           best_time(p->multiply, &(job){REPEATS}, threads, TRIES);
    measure_bandwidth(arena, p, &roofline);
    for (int level = FR_BANDWIDTH_SIZES - 2; level >= 0;
         level--) /* a dip at a smaller size is noise */
        roofline.gb_per_s[level] = fmax(roofline.gb_per_s[level], roofline.gb_per_s[level + 1]);
    roofline.peak.cache_gb_per_s = roofline.gb_per_s[0];
    roofline.peak.memory_gb_per_s = roofline.gb_per_s[FR_BANDWIDTH_SIZES - 1];
    return roofline;
}

double fr_bandwidth_for(const fr_roofline *roofline, double bytes) {
    int level = FR_BANDWIDTH_SIZES - 1;
    while (level > 0 && roofline->bytes[level] > bytes) level--;
    return roofline->gb_per_s[level];
}
