/* Put before each generated source, this sends its runs through guard.c. */
struct fr_run;
int fr_unguarded(struct fr_run *run);
int guard_run(struct fr_run *run, int (*program)(struct fr_run *run));

__attribute__((weak, visibility("default"))) int fr_main(struct fr_run *run) {
    return guard_run(run, fr_unguarded);
}

#define fr_main fr_unguarded /* NOLINT(readability-identifier-naming) */

#ifndef SHORTFALL
#define SHORTFALL 0 /* bytes, to plant an overrun */
#endif
#define FR_IN_SLOT(n, bytes) run->buffer(run, -1 - (n), (bytes)-SHORTFALL, 0)
