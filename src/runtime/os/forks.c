#include "runtime/os/forks.h"

#include <pthread.h>

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

void fr_hold_forks(void) { pthread_mutex_lock(&gate); }

void fr_allow_forks(void) { pthread_mutex_unlock(&gate); }

/* Not on first use: a fork in the midst of that would have the child add the handlers twice. */
static __attribute__((constructor)) void set_up(void) {
    pthread_atfork(fr_hold_forks, fr_allow_forks, fr_allow_forks);
}
