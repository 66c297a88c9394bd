#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/float_mode.h"
#include "runtime/os/pool.h"
#include "support/testing.h"

enum { POOL = 5, MOST_TASKS = 1000 };

/* The counts are plain, so a sanitizer sees it if a region ends before its tasks do. */
typedef struct tally {
    int visits[MOST_TASKS];
    int by_thread[POOL]; /* each thread's scratch */
} tally;

static void count_visits(const void *args, fr_index begin, fr_index end, void *scratch) {
    tally *t = (tally *)args;
    for (fr_index i = begin; i < end; i++) t->visits[i]++;
    *(int *)scratch += (int)(end - begin);
}

/* Whether each task was done once, by the first `threads` threads alone. */
static bool region_is_right(fr_lease *lease, int threads, int tasks) {
    tally t = {0};
    fr_pool_run(lease, threads, &(fr_work){count_visits, &t, (char *)t.by_thread, sizeof(int)},
                tasks);
    int done = 0;
    for (int k = 0; k < threads; k++) done += t.by_thread[k];
    for (int i = 0; i < MOST_TASKS; i++)
        if (t.visits[i] != (i < tasks)) return false;
    return done == tasks;
}

static bool many_regions_are_right(void) {
    static const int counts[] = {0, 1, 2, 3, 4, 5, 7, 64, 999, MOST_TASKS};
    bool right = true;
    for (int run = 0; run < 100; run++) {
        fr_lease lease = {0};
        for (int i = 0; i < FR_COUNT(counts); i++)
            for (int threads = POOL; threads >= 1; threads--)
                right &= region_is_right(&lease, threads, counts[i]);
        fr_pool_leave(&lease);
    }
    return right;
}

static void each_task_is_done_once_within_the_thread_cap(void **state) {
    assert_true(many_regions_are_right());
}

static void add_length(const void *args, fr_index begin, fr_index end, void *scratch) {
    atomic_fetch_add((_Atomic fr_index *)args, end - begin);
}

static void a_range_may_have_more_tasks_than_its_word_can_count(void **state) {
    static const fr_index counts[] = {(1 << 24) - 1, 1 << 24, (1 << 25) + 1, (1LL << 40) + 3};
    fr_lease lease = {0};
    char scratch;
    for (int i = 0; i < FR_COUNT(counts); i++) {
        _Atomic fr_index sum = 0;
        fr_pool_run(&lease, POOL, &(fr_work){add_length, (void *)&sum, &scratch}, counts[i]);
        assert_int_equal(sum, counts[i]);
    }
    fr_pool_leave(&lease);
}

typedef struct meeting {
    atomic_int arrived, flushing;
    int expected;
} meeting;

/* Ends only if all its tasks are under way at once. */
static void meet(const void *args, fr_index begin, fr_index end, void *scratch) {
    meeting *m = (meeting *)args;
    m->flushing += (fr_get_float_mode() & FR_RUN_FLOAT_MODE) == FR_RUN_FLOAT_MODE;
    m->arrived++;
    while (m->arrived < m->expected) usleep(100);
}

static int hold_meeting(int threads) {
    meeting m = {.expected = threads};
    fr_lease lease = {0};
    char scratch;
    fr_pool_run(&lease, threads, &(fr_work){meet, &m, &scratch}, threads);
    fr_pool_leave(&lease);
    return m.flushing;
}

static void sleeping_workers_wake_and_flush_denormals(void **state) {
    for (int i = 0; i < 3; i++) {
        usleep(50000);
        assert_in_range(hold_meeting(POOL), POOL - 1, POOL);
    }
}

/* The workers finish long after the caller has. */
static void meet_and_linger(const void *args, fr_index begin, fr_index end, void *scratch) {
    meet(args, begin, end, scratch);
    if (begin > 0) usleep((useconds_t)begin * 5000);
    *(int *)scratch = 1;
}

static void a_caller_that_falls_asleep_is_woken_by_the_last_worker(void **state) {
    meeting m = {.expected = POOL};
    fr_lease lease = {0};
    int finished[POOL] = {0};
    fr_pool_run(&lease, POOL, &(fr_work){meet_and_linger, &m, (char *)finished, sizeof(int)}, POOL);
    fr_pool_leave(&lease);
    for (int k = 0; k < POOL; k++) assert_true(finished[k]);
}

/* Task 0 waits for task 1, which is dealt to the same thread. */
static void wait_for_neighbour(const void *args, fr_index begin, fr_index end, void *scratch) {
    atomic_bool *second_done = (atomic_bool *)args;
    if (begin == 1) *second_done = true;
    while (begin == 0 && !*second_done) usleep(100);
}

static void an_idle_thread_steals_from_a_busy_one(void **state) {
    usleep(50000);
    atomic_bool second_done = false;
    fr_lease lease = {0};
    char scratch;
    fr_pool_run(&lease, 2, &(fr_work){wait_for_neighbour, (void *)&second_done, &scratch}, 4);
    fr_pool_leave(&lease);
    assert_true(second_done);
}

static void a_run_that_finds_the_pool_taken_works_alone(void **state) {
    fr_lease first = {0}, second = {0};
    assert_true(region_is_right(&first, POOL, 100));
    tally t = {0};
    fr_pool_run(&second, POOL, &(fr_work){count_visits, &t, (char *)t.by_thread, sizeof(int)}, 100);
    assert_int_equal(t.by_thread[0], 100);
    fr_pool_leave(&first);
    assert_true(region_is_right(&second, POOL, 100));
    assert_true(second.held);
    fr_pool_leave(&second);
}

static void *run_many_regions(void *right) {
    *(bool *)right = many_regions_are_right();
    return NULL;
}

static void concurrent_runs_are_all_right(void **state) {
    pthread_t callers[3];
    bool right[FR_COUNT(callers)];
    for (int i = 0; i < FR_COUNT(callers); i++)
        assert_int_equal(pthread_create(&callers[i], NULL, run_many_regions, &right[i]), 0);
    for (int i = 0; i < FR_COUNT(callers); i++) {
        pthread_join(callers[i], NULL);
        assert_true(right[i]);
    }
}

static __attribute__((unused)) void a_forked_child_gets_workers_of_its_own(void **state) {
    fr_lease lease = {0};
    assert_true(region_is_right(&lease, POOL, 100)); /* so the fork finds the pool taken */
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(hold_meeting(POOL) >= POOL - 1 && many_regions_are_right() ? 0 : 1);
    }
    fr_pool_leave(&lease);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    alarm(300); /* the faults that these tests look for are hangs */
    fr_pool_resize(POOL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_is_done_once_within_the_thread_cap),
        cmocka_unit_test(a_range_may_have_more_tasks_than_its_word_can_count),
        cmocka_unit_test(sleeping_workers_wake_and_flush_denormals),
        cmocka_unit_test(a_caller_that_falls_asleep_is_woken_by_the_last_worker),
        cmocka_unit_test(an_idle_thread_steals_from_a_busy_one),
        cmocka_unit_test(a_run_that_finds_the_pool_taken_works_alone),
        cmocka_unit_test(concurrent_runs_are_all_right),
#ifndef __SANITIZE_THREAD__ /* which lets no such child start threads */
        cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
