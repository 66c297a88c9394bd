/* The optional rewrites of one compile, in order. The log can be limited to the first N, so that a
 * wrong answer can be bisected: the passes are deterministic, so a compile that stops after N makes
 * the same first N rewrites as one that does not stop.
 *
 * What a model needs in order to compile at all (lowering, placement, fences) is not counted, and
 * nor is the folding and merging that the builder does to every node. */
#ifndef FR_PASSES_REWRITE_LOG_H
#define FR_PASSES_REWRITE_LOG_H

#include "base/text.h"
#include "ir/origin.h"

/* Whether the two sides of a rule's equation give the same bits. */
typedef enum fr_exactness { FR_EXACT, FR_MAY_ROUND } fr_exactness;

typedef struct fr_logged_rewrite {
    int pass_number; /* counts the passes that have run, from 1, as the names of dumps do */
    const char *pass, *rule;
    fr_exactness exactness;
    const fr_origin *origin; /* of the node that was replaced; may be NULL */
} fr_logged_rewrite;

typedef struct fr_rewrite_log {
    fr_arena *arena;
    int64_t limit;
    int pass_number; /* of the pass that is running */
    const char *pass;
    FR_LIST(fr_logged_rewrite) rewrites;
    FR_LIST(const char *) warnings; /* one for each pass that did not reach a fixed point */
} fr_rewrite_log;

/* `max_rewrites` is as in fr_options. */
fr_rewrite_log *fr_rewrite_log_new(fr_arena *arena, int64_t max_rewrites);

void fr_log_pass(fr_rewrite_log *log, const char *pass);
bool fr_may_rewrite(const fr_rewrite_log *log);
void fr_log_rewrite(fr_rewrite_log *log, const char *rule, fr_exactness exactness,
                    const fr_origin *origin);

/* Adds a warning that names the running pass, and the rules of the rewrites from index `first` on,
 * which are those of the last round. */
void fr_log_no_fixed_point(fr_rewrite_log *log, int rounds, int first);

/* A line for each rewrite, with tabs between its number, pass, rule, exactness and origin. */
void fr_print_rewrites(fr_text *out, const fr_rewrite_log *log);

#endif
