/* A hand-written kernel template: a C file in a target's kernels/ folder. The build embeds its text
 * with the facts that code generation needs (cmake/embed.cmake), so that the compiler never has to
 * read C. strategy/kernel.h says what a template may rely on. */
#ifndef FR_STRATEGY_TEMPLATE_H
#define FR_STRATEGY_TEMPLATE_H

#include <stdbool.h>

typedef struct fr_template {
    const char *text;
    const char *const *macros; /* those that it defines; the last is NULL */
    const char *const *names;  /* its identifiers that start with `k_`; the last is NULL */
    bool uses_scratch;         /* it calls fr_parallel_with_scratch */
    bool looks_up;             /* it calls fr_look_up, so an index may be out of range */
} fr_template;

#endif
