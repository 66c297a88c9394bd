/* A child that is forked while another thread is inside dlopen or dlclose gets the dynamic linker
 * half way through a change, and its own next dlopen aborts or hangs. So a fork waits for those. */
#ifndef FR_RUNTIME_OS_FORKS_H
#define FR_RUNTIME_OS_FORKS_H

/* These do not nest. */
void fr_hold_forks(void);
void fr_allow_forks(void);

#endif
