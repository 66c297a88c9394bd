/* How the host program calls kernels, and how kernels divide their work among threads. In the
 * prelude, it follows runtime/abi.h. */

/* Kernels are written as they should run, so these passes of gcc's only cost time. gcse is not
 * among them: without it, attention spills its vectors. Before version 12, this pragma would also
 * reset the flags that keep arithmetic exact. */
#if defined(__x86_64__) && __GNUC__ >= 12 && !defined(__clang__) && defined(__OPTIMIZE__) &&       \
    !defined(__OPTIMIZE_SIZE__)
#pragma GCC optimize("no-tree-vrp,no-tree-pre,no-code-hoisting,no-thread-jumps,no-tree-tail-merge")
#pragma GCC optimize("no-ipa-cp,no-ipa-sra,no-ipa-modref,no-partial-inlining,no-inline-functions")
#pragma GCC optimize("no-tree-slsr,no-tree-reassoc,no-tree-copy-prop,no-tree-dominator-opts")
#pragma GCC optimize("no-ipa-pure-const,no-ipa-reference,no-if-conversion2,no-tree-bit-ccp")
#pragma GCC optimize("no-schedule-insns2,no-store-merging,no-optimize-strlen,no-tree-slp-vectorize")
#pragma GCC optimize(                                                                              \
    "no-aggressive-loop-optimizations,no-dse,no-tree-dse,no-tree-sink,no-lra-remat")
#pragma GCC optimize("no-ssa-backprop,no-ipa-vrp,no-ipa-bit-cp,no-shrink-wrap,no-tree-phiprop")
/* gcc optimises a function before it inlines it, and would repeat these passes at every depth.
 * Two others must stay: without guessed branches the register allocator cannot tell the hot loops,
 * and without pta a parameter's `restrict` is lost. */
#define FR_BEFORE_INLINING optimize("no-tree-fre,no-tree-sra,no-tree-dce,no-tree-forwprop")
#else
#define FR_BEFORE_INLINING
#endif

#ifdef __OPTIMIZE__
#define FR_INLINE static inline __attribute__((always_inline, FR_BEFORE_INLINING))
#define FR_SHARED static __attribute__((noinline, unused)) /* one copy serves a whole unit */
#else /* a long host program is built so: inlining would only cost time, as would unused functions \
       */
#define FR_INLINE static inline __attribute__((unused))
#define FR_SHARED FR_INLINE
#endif
#define FR_PART FR_SHARED /* kernels share it: see codegen/loops/parts.h */
#define FR_GENERAL_PART FR_PART
#define FR_EXPORT __attribute__((visibility("default")))

/* ---- Sizes and indices. */

FR_INLINE fr_index fr_min_index(fr_index a, fr_index b) { return a < b ? a : b; }
FR_INLINE fr_index fr_max_index(fr_index a, fr_index b) { return a > b ? a : b; }
FR_INLINE fr_index fr_plain_div(fr_index a, fr_index b) { return (uint64_t)a / (uint64_t)b; }
FR_INLINE fr_index fr_ceil_div(fr_index a, fr_index b) { return fr_plain_div(a + b - 1, b); }
FR_INLINE fr_index fr_round_up(fr_index a, fr_index b) { return fr_ceil_div(a, b) * b; }

FR_INLINE fr_index fr_floor_div(fr_index a, fr_index b) {
    if (b == 0 || b == -1) return a * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Saturating arithmetic on sizes, so that an overflow becomes an allocation that fails. */
FR_INLINE fr_index fr_plus(fr_index a, fr_index b) {
    fr_index sum;
    if (a == INT64_MAX || b == INT64_MAX) return INT64_MAX;
    return !__builtin_add_overflow(a, b, &sum) ? sum : a < 0 ? INT64_MIN : INT64_MAX;
}

FR_INLINE fr_index fr_times(fr_index a, fr_index b) {
    fr_index product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

/* The aligned offset that follows a slot of the workspace. */
FR_INLINE fr_index fr_slot_after(fr_index start, fr_index bytes) {
    fr_index end = fr_plus(start, fr_plus(bytes, FR_ALIGNMENT - 1));
    return end == INT64_MAX ? end : end & -FR_ALIGNMENT;
}

/* The same, not inlined, for all but the first few slots and sizes: hundreds of inlined branches
 * take the C compiler quadratic time. */
#define FR_NOT_INLINED(name)                                                                       \
    FR_SHARED fr_index fr_later_##name(fr_index a, fr_index b) { return fr_##name(a, b); }
FR_NOT_INLINED(slot_after)
FR_NOT_INLINED(plus)
FR_NOT_INLINED(times)
FR_NOT_INLINED(floor_div)

/* floor(size * factor) in floats of `width` bits. The factor comes as the bits of a double. */
FR_INLINE fr_index fr_scale_size(fr_index size, fr_index factor_bits, int width) {
    union {
        fr_index bits;
        double value;
    } factor = {factor_bits};
    double product = width == 32 ? (float)size * (float)factor.value : (double)size * factor.value;
    return product >= 0x1p63 ? INT64_MAX : product > 0 ? (fr_index)product : 0;
}

/* A capacity that holds element `i`, and changes only when it doubles. */
FR_INLINE fr_index fr_room_for(fr_index i) { return (fr_index)2 << (63 - __builtin_clzll(i | 1)); }

/* Checks an index that came from data; a negative one counts from the end. One out of range gives
 * 0, and makes the run fail after the kernel. */
FR_INLINE fr_index fr_look_up(fr_index i, fr_index size, int32_t *fault) {
    if (__builtin_expect((uint64_t)i < (uint64_t)size, 1)) return i;
    if (i < 0 && i + size >= 0) return i + size;
    __atomic_store_n(fault, 1, __ATOMIC_RELAXED);
    return 0;
}

/* ---- Tasks. */

/* Returns *rest % base, and divides *rest by base: one step of unravelling a task's number into
 * loop indices. */
FR_INLINE fr_index fr_next_digit(fr_index *rest, fr_index base) {
    if (*rest == 0) return 0;
    fr_index above = fr_plain_div(*rest, fr_max_index(base, 1)), digit = *rest - above * base;
    *rest = above;
    return digit;
}

/* Increments such an index. Returns false if it wraps to 0, so that the next index must be
 * incremented. */
FR_INLINE int fr_count_on(fr_index *digit, fr_index base) {
    if (++*digit < base) return 1;
    *digit = 0;
    return 0;
}

/* Where part `i` starts, when `total` is cut into `parts` that differ by at most 1. */
FR_INLINE fr_index fr_share(fr_index total, fr_index parts, fr_index i) {
    return fr_plain_div(total * i, fr_max_index(parts, 1));
}

/* Below this many cycles, waking other threads costs more than it saves. */
#define FR_WORTH_SPREADING 12000

FR_INLINE int fr_threads_for(const fr_run *run, double cycles) {
    return cycles < FR_WORTH_SPREADING ? 1 : run->threads;
}

/* Overrides an estimate by the knob "spread": 0 keeps the work on one thread, 1 leaves the
 * estimate, and 2 always uses threads. */
FR_INLINE double fr_override_cost(double cycles, fr_index spread) {
    return spread == 1 ? cycles : spread == 0 ? 0 : FR_WORTH_SPREADING;
}

/* The number of blocks, each of at most `limit` items, to divide `items` into, when each block
 * makes `tasks_each` tasks. It is the smallest that balances the threads: the tasks divide evenly
 * among them, but for one thread in sixteen, or are at least eight for each. */
FR_SHARED fr_index fr_blocks_for(fr_index items, fr_index limit, fr_index tasks_each, int threads) {
    fr_index blocks = fr_ceil_div(items, limit);
    while (threads > 1 && blocks < items && blocks * tasks_each < 8 * threads &&
           threads - 1 - (blocks * tasks_each + threads - 1) % threads > threads / 16)
        blocks++;
    return blocks;
}

/* A kernel that asks for scratch space touches its buffers only in its tasks: to learn how much it
 * needs, fr_measure calls it without buffers, in a run that has no weights and does no task. */
FR_SHARED int fr_parallel_with_scratch(fr_run *run, fr_task_fn fn, const void *args, fr_index tasks,
                                       fr_index scratch, double cycles) {
    int spread = tasks > 1 && fr_threads_for(run, cycles) > 1;
    if (tasks <= 0) return 0;
    if (spread || scratch > 0 || !run->weights)
        return run->parallel(run, fn, args, tasks, scratch, spread);
    fn(args, 0, tasks, NULL);
    return 0;
}

FR_INLINE int fr_parallel(fr_run *run, fr_task_fn fn, const void *args, fr_index tasks,
                          double cycles) {
    return fr_parallel_with_scratch(run, fn, args, tasks, 0, cycles);
}

/* ---- Kernels. */

enum { FR_FAULT = -1, FR_STATUS_UNSUPPORTED = 4, FR_STATUS_INPUT = 6, FR_STATUS_CANCELLED = 11 };

typedef int fr_kernel(fr_run *run, void *const *at, const fr_index *size);

typedef void (*fr_function)(void);
#define FR_TABLE_OF_PARTS __attribute__((unused)) static const fr_function *const

#define FR_DECLARE_ARGS(name, buffers, sizes)                                                      \
    typedef struct {                                                                               \
        fr_run *run;                                                                               \
        int32_t *fault;                                                                            \
        const fr_function *const *parts;                                                           \
        void *at[buffers];                                                                         \
        fr_index size[(sizes) + 1];                                                                \
    } name

/* Copies the arguments to a local, so that the compiler can tell that no store aliases them. */
#define FR_LOCAL_ARGS(type, name, shared)                                                          \
    const type local_args = *(const type *)(shared), *const name = &local_args

#define FR_DEFINE_ENTRY(entry, type, body, buffers, sizes, has_parts)                              \
    int entry(fr_run *run, void *const *at, const fr_index *size) {                                \
        int32_t fault = 0;                                                                         \
        type args, *const a = &args;                                                               \
        args.run = run;                                                                            \
        args.fault = &fault;                                                                       \
        args.parts = (has_parts) ? at[buffers] : NULL;                                             \
        __builtin_memcpy(args.at, at, (buffers) * sizeof *at);                                     \
        if (sizes) __builtin_memcpy(args.size, size, (sizes) * sizeof *size);                      \
        int status = body(a);                                                                      \
        return fault ? FR_FAULT : status;                                                          \
    }

FR_SHARED int fr_cancelled(fr_run *run) {
    return run->fail(run, FR_STATUS_CANCELLED, "the run was cancelled", 0, NULL);
}

/* `fault` is the message for an index out of range. */
FR_SHARED int fr_run_step(fr_run *run, int32_t step, fr_kernel *kernel, void *const *at,
                          const fr_index *size, const char *fault) {
    if (fr_must_stop(run)) return fr_cancelled(run);
    if (run->profile) run->profile(run, step);
    int status = kernel(run, at, size);
    if (run->profile) run->profile(run, -1);
    return status == FR_FAULT ? run->fail(run, FR_STATUS_INPUT, fault, 0, NULL) : status;
}

FR_SHARED int fr_run_custom(fr_run *run, int32_t step, const fr_custom_step *call) {
    if (run->size <= offsetof(fr_run, custom))
        return run->fail(run, FR_STATUS_UNSUPPORTED,
                         "custom and string operators need a newer runtime", 0, NULL);
    if (fr_must_stop(run)) return fr_cancelled(run);
    if (run->profile) run->profile(run, step);
    int status = run->custom(run, call);
    if (run->profile) run->profile(run, -1);
    return status;
}
