/* Each thread is dealt a contiguous range of tasks, so that it meets the same part of a tensor in
 * one kernel after another. It takes half of what is left from the front, again and again; then it
 * takes halves from the backs of the others' ranges.
 *
 * A range is one atomic word, on the cache line that also describes the work: a spinning worker
 * starts after a single miss. A region ends when its tasks are done, not when its threads have
 * arrived, so a worker that is asleep or has lost its core delays nothing. A thread reads the
 * description only after winning some tasks, and while it has them, the region cannot end. */
#include "runtime/os/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/float_mode.h"
#include "runtime/os/clock.h"
#include "runtime/os/cpu.h"

enum { MAX_THREADS = 256, LINE = 128 }; /* cache lines are fetched in pairs */
enum { SPIN_IN_RUN_NS = 10000000, SPIN_AFTER_RUN_NS = 500000, SPIN_AT_JOIN_NS = 300000 };

/* A range counts in grains, which are single tasks unless there are more than this. */
enum { RANGE_BITS = 24, MAX_GRAINS = (1 << RANGE_BITS) - 1 };

typedef struct range {
    uint32_t begin, end;
    uint32_t threads; /* of the region: one that is late from an earlier region must keep out */
} range;

typedef struct share {
    alignas(LINE) _Atomic uint64_t range;
    fr_work work;
    fr_index tasks, grain;
    alignas(LINE) atomic_int asleep;
} share;

static struct {
    share shares[MAX_THREADS];
    alignas(LINE) _Atomic uint32_t grains_done; /* by workers, ever; it wraps */
    atomic_bool taker_asleep;
    alignas(LINE) atomic_bool taken;
    atomic_int taker_cpu;
    atomic_int runs; /* that have reached a parallel region, and not yet ended */
    alignas(LINE) atomic_int size;
    int workers;         /* started so far. This and the next belong to the run with the pool */
    uint32_t grains_due; /* what grains_done comes to between regions */
} pool;

static uint64_t pack(range r) {
    return r.begin | (uint64_t)r.end << RANGE_BITS | (uint64_t)r.threads << 2 * RANGE_BITS;
}

static range unpack(uint64_t word) {
    return (range){word & MAX_GRAINS, word >> RANGE_BITS & MAX_GRAINS, word >> 2 * RANGE_BITS};
}

static range peek(const share *s) {
    return unpack(atomic_load_explicit(&s->range, memory_order_relaxed));
}

static bool has_work(const share *s) {
    range r = peek(s);
    return r.begin < r.end;
}

/* Has thread `self` do half of what is left of a share. Returns how many grains that was. */
static uint32_t do_half(int owner, int self) {
    share *s = &pool.shares[owner];
    uint64_t word = atomic_load_explicit(&s->range, memory_order_relaxed);
    range left, won;
    do {
        left = won = unpack(word);
        if (left.begin >= left.end || (uint32_t)self >= left.threads) return 0;
        uint32_t half = (left.end - left.begin + 1) / 2;
        if (owner == self)
            left.begin = won.end = left.begin + half;
        else
            left.end = won.begin = left.end - half;
    } while (!atomic_compare_exchange_weak_explicit(&s->range, &word, pack(left),
                                                    memory_order_acquire, memory_order_relaxed));
    fr_index end = won.end * s->grain;
    s->work.fn(s->work.args, won.begin * s->grain, end < s->tasks ? end : s->tasks,
               s->work.scratch + (size_t)self * s->work.stride);
    return won.end - won.begin;
}

static uint32_t drain(int owner, int self) {
    uint32_t done = 0;
    for (uint32_t grains; (grains = do_half(owner, self)) > 0;) done += grains;
    return done;
}

typedef struct spinner {
    unsigned turns;
    int64_t start;
} spinner;

/* Mostly returns 0; but every few dozen microseconds, how many nanoseconds the wait has lasted. */
static int64_t spin(spinner *s) {
    enum { TURNS_PER_LOOK = 1024 };
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (++s->turns % TURNS_PER_LOOK != 0) return 0;
    int64_t now = fr_nanoseconds();
    if (!s->start) s->start = now - 1;
    return now - s->start;
}

static void futex(void *word, int operation, uint32_t value) {
    syscall(SYS_futex, word, operation, value, NULL, NULL, 0);
}

/* ---- Workers. */

/* The scheduler sometimes starts or wakes a worker on the very core that it is to help, and takes
 * many milliseconds to notice. Barring that core for a moment moves it at once. */
static void leave_takers_core(void) {
    int cpu = sched_getcpu();
    cpu_set_t allowed, others;
    if (cpu < 0 || cpu != atomic_load_explicit(&pool.taker_cpu, memory_order_relaxed)) return;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void sleep_until_woken(share *own) {
    atomic_store(&own->asleep, 1);
    while (!has_work(own) && atomic_load(&own->asleep)) futex(&own->asleep, FUTEX_WAIT_PRIVATE, 1);
    atomic_store(&own->asleep, 0);
    leave_takers_core();
}

/* A worker that dozes off unseen misses one region, and the next wakes it: so no fence is needed.
 */
static void wake(share *s) {
    if (atomic_load_explicit(&s->asleep, memory_order_relaxed) && atomic_exchange(&s->asleep, 0))
        futex(&s->asleep, FUTEX_WAKE_PRIVATE, 1);
}

static void await_work(share *own) {
    for (spinner s = {0}; !has_work(own);) {
        int64_t waited = spin(&s);
        if (!waited) continue;
        bool in_run = atomic_load_explicit(&pool.taken, memory_order_relaxed);
        if (in_run) leave_takers_core();
        if (waited < (in_run ? SPIN_IN_RUN_NS : SPIN_AFTER_RUN_NS)) {
            sched_yield(); /* if the core is wanted, better to lose it now than with tasks in hand
                            */
        } else {
            sleep_until_woken(own);
            s = (spinner){0};
        }
    }
}

static uint32_t report(uint32_t grains) {
    if (!grains) return 0;
    atomic_fetch_add(&pool.grains_done, grains);
    if (atomic_load(&pool.taker_asleep)) futex((void *)&pool.grains_done, FUTEX_WAKE_PRIVATE, 1);
    return grains;
}

static void *work_forever(void *own_share) {
    share *own = own_share;
    int self = (int)(own - pool.shares);
    fr_set_float_mode(FR_RUN_FLOAT_MODE);
    leave_takers_core();
    for (;;) {
        await_work(own);
        int threads = (int)peek(own).threads;
        report(drain(self, self));
        for (int k = 1; k < threads; k++)
            while (!has_work(own) && report(do_half((self + k) % threads, self))) continue;
    }
    return NULL;
}

/* Workers block every signal, which the program's own threads expect to get. */
static void start_workers(int count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread; pool.workers < count; pool.workers++) {
        if (pthread_create(&thread, NULL, work_forever, &pool.shares[pool.workers + 1]) != 0) break;
        pthread_setname_np(thread, "ferrule");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sched_yield(); /* to any that started on this core, so that they can leave it */
}

/* ---- The pool's life. */

/* Only the thread that called fork lives on in the child. */
static void forget_other_threads(void) {
    for (int k = 0; k <= pool.workers; k++) {
        atomic_store(&pool.shares[k].range, 0);
        atomic_store(&pool.shares[k].asleep, 0);
    }
    pool.workers = 0;
    pool.grains_due = atomic_load(&pool.grains_done);
    atomic_store(&pool.runs, 0);
    atomic_store(&pool.taker_asleep, false);
    atomic_store(&pool.taken, false);
}

static int smaller(int a, fr_index b) { return a < b ? a : (int)b; }

static void set_up(void) {
    pool.size = smaller(MAX_THREADS, fr_cpu_count());
    pthread_atfork(NULL, NULL, forget_other_threads);
}

int fr_pool_size(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    return pool.size;
}

void fr_pool_resize(int threads) {
    fr_pool_size(); /* so that set_up does not overwrite the size later */
    pool.size = smaller(MAX_THREADS, threads > 0 ? threads : fr_cpu_count());
}

/* ---- Runs. */

static void give_back(fr_lease *lease) {
    if (lease->held) atomic_store_explicit(&pool.taken, false, memory_order_release);
    lease->held = false;
}

/* How many threads this region gets. */
static int enlist(fr_lease *lease, int wanted) {
    if (!lease->counted) atomic_fetch_add_explicit(&pool.runs, 1, memory_order_relaxed);
    lease->counted = true;
    int other_runs = atomic_load_explicit(&pool.runs, memory_order_relaxed) - 1;
    int threads = smaller(wanted, pool.size - other_runs);
    if (threads <= 1) {
        give_back(lease); /* so that the workers go to sleep */
        return 1;
    }
    if (!lease->held) {
        if (atomic_load_explicit(&pool.taken, memory_order_relaxed)) return 1;
        if (atomic_exchange_explicit(&pool.taken, true, memory_order_acquire)) return 1;
        lease->held = true;
        atomic_store_explicit(&pool.taker_cpu, sched_getcpu(), memory_order_relaxed);
    }
    if (pool.workers < threads - 1) start_workers(threads - 1);
    return smaller(threads, pool.workers + 1);
}

/* Returns the number of grains. */
static uint32_t deal(int threads, const fr_work *work, fr_index tasks) {
    fr_index grain = tasks <= MAX_GRAINS ? 1 : tasks / MAX_GRAINS + 1;
    uint32_t grains = (uint32_t)(grain == 1 ? tasks : (tasks - 1) / grain + 1);
    range r = {.begin = grains, .threads = (uint32_t)threads};
    for (int k = threads - 1; k >= 0; k--) {
        share *s = &pool.shares[k];
        r.end = r.begin;
        r.begin = (grains * (uint32_t)k + r.threads - 1) / r.threads;
        s->work = *work;
        s->tasks = tasks;
        s->grain = grain;
        atomic_store_explicit(&s->range, pack(r), memory_order_release);
    }
    for (int k = 1; k < threads; k++) wake(&pool.shares[k]);
    return grains;
}

/* A long wait means that a worker has lost its core, and sleeping offers it ours. Yielding would
 * not do: on a busy machine that costs a whole time slice, in region after region. */
static void join(void) {
    spinner s = {0};
    do {
        if (atomic_load_explicit(&pool.grains_done, memory_order_acquire) == pool.grains_due)
            return;
    } while (spin(&s) < SPIN_AT_JOIN_NS);
    atomic_store(&pool.taker_asleep, true);
    for (uint32_t done; (done = atomic_load(&pool.grains_done)) != pool.grains_due;)
        futex((void *)&pool.grains_done, FUTEX_WAIT_PRIVATE, done);
    atomic_store(&pool.taker_asleep, false);
}

void fr_pool_run(fr_lease *lease, int threads, const fr_work *work, fr_index tasks) {
    threads = smaller(threads, tasks);
    if (threads > 1) threads = enlist(lease, threads);
    if (threads <= 1) {
        if (tasks > 0) work->fn(work->args, 0, tasks, work->scratch);
        return;
    }
    pool.grains_due += deal(threads, work, tasks);
    for (int owner = 0; owner < threads; owner++) pool.grains_due -= drain(owner, 0);
    join();
}

void fr_pool_leave(fr_lease *lease) {
    give_back(lease);
    if (lease->counted) atomic_fetch_sub_explicit(&pool.runs, 1, memory_order_relaxed);
    lease->counted = false;
}
