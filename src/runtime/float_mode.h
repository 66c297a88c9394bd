/* The floating-point mode of a run: round to nearest, no traps, and denormals flushed to zero,
 * because they can cost a hundred cycles each. A model that needs them runs in FR_DENORMAL_MODE. */
#ifndef FR_RUNTIME_FLOAT_MODE_H
#define FR_RUNTIME_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
typedef uint32_t fr_float_mode;
/* MXCSR: every exception masked, with FTZ and DAZ or without */
enum { FR_RUN_FLOAT_MODE = 0x9fc0, FR_DENORMAL_MODE = 0x1f80 };

static inline fr_float_mode fr_get_float_mode(void) {
    fr_float_mode mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return mode;
}

static inline void fr_set_float_mode(fr_float_mode mode) {
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}

#elif defined(__aarch64__)
typedef uint64_t fr_float_mode;
enum { FR_RUN_FLOAT_MODE = 1 << 24, FR_DENORMAL_MODE = 0 }; /* FPCR: FZ or not */

static inline fr_float_mode fr_get_float_mode(void) {
    fr_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void fr_set_float_mode(fr_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else
typedef int fr_float_mode;
enum { FR_RUN_FLOAT_MODE = 0, FR_DENORMAL_MODE = 0 };

static inline fr_float_mode fr_get_float_mode(void) { return 0; }
static inline void fr_set_float_mode(fr_float_mode mode) {}
#endif

#endif
