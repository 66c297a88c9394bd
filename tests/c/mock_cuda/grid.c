/* Runs a kernel's blocks one after another, and a block's threads as fibers that take turns at each
 * barrier. The last thread goes first, which a kernel that lacks a barrier is least likely to suit.
 */
#include <stdbool.h>
#include <ucontext.h>

#include "mock.h"

enum { MOST_THREADS = 1024, STACK_BYTES = 64 << 10 };

static struct {
    const mock_kernel *kernel;
    const long *arguments;
    ucontext_t scheduler, fibers[MOST_THREADS];
    unsigned finished;
} block;

static char stacks[MOST_THREADS][STACK_BYTES];

static const char same_barriers[] = "all threads of a block reach each barrier";

static void yield(void) {
    swapcontext(&block.fibers[block.kernel->place->thread], &block.scheduler);
}
static void no_barrier(void) { mock_require(false, same_barriers); }

static void run_thread(void) {
    block.kernel->call(block.arguments);
    block.finished++;
}

static void resume(unsigned thread) {
    block.kernel->place->thread = thread;
    swapcontext(&block.scheduler, &block.fibers[thread]);
}

static void start(unsigned thread) {
    ucontext_t *fiber = &block.fibers[thread];
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stacks[thread], .ss_size = STACK_BYTES};
    fiber->uc_link = &block.scheduler;
    makecontext(fiber, run_thread, 0);
    resume(thread);
}

/* If one thread meets no barrier, the others need no fibers. */
static void run_block(mock_place *place, unsigned threads) {
    block.finished = 0;
    place->barrier = yield;
    start(threads - 1);
    if (block.finished) {
        place->barrier = no_barrier;
        for (place->thread = threads - 1; place->thread-- > 0;) run_thread();
        return;
    }
    for (unsigned t = threads - 1; t-- > 0;) start(t);
    while (block.finished == 0)
        for (unsigned t = threads; t-- > 0;) resume(t);
    mock_require(block.finished == threads, same_barriers);
}

void mock_run_grid(const mock_kernel *kernel, const long *arguments, unsigned blocks,
                   unsigned threads) {
    block.kernel = kernel;
    block.arguments = arguments;
    mock_place *place = kernel->place;
    place->blocks = blocks;
    for (place->block = blocks; place->block-- > 0;) run_block(place, threads);
}
