/* A space is one of the model's distinct heavy kernels, with the ways to run it that are known so
 * far, and what has been measured of them. */
#ifndef FR_TUNE_SPACE_H
#define FR_TUNE_SPACE_H

#include "tune/workload_model.h"

/* A measurement beside the untuned model. */
typedef struct fr_timing {
    double untuned; /* seconds in one run; 0 if it did not run */
    double change;  /* the logarithm of tuned over untuned */
    double noise;   /* the standard error of that */
} fr_timing;

typedef struct fr_candidate {
    const char *name; /* "direct rows=4 vectors=3" */
    fr_choice choice;
    const fr_option *option;
    fr_knobs knobs; /* all that its strategy asks for */

    bool proposed, checked;
    const char *fault; /* why it was rejected, or NULL */
    int trials;
    double weights, changes, squares; /* weighted sums over the trials */
} fr_candidate;

typedef struct fr_space {
    int number;
    const char *target_key;
    fr_question question; /* about the first of its nodes */
    int nodes;
    /* A strategy may leave a node of another workload, as `recurrent` does a matmul. The times of
     * the two cannot be told apart, so they are never varied together. */
    FR_LIST(struct fr_space *) relatives;

    FR_LIST(fr_candidate *) candidates; /* the first is the default */
    fr_map by_name;                     /* also under the names that turn out to mean them */
    bool tunable;
    double seconds;         /* untuned, in one run */
    fr_candidate *recorded; /* the winner that the records hold, or NULL */
} fr_space;

typedef struct fr_spaces {
    fr_workload_model *subject;
    FR_LIST(fr_space *) all;
    fr_map by_key;
} fr_spaces;

/* A candidate for each space, by its number; NULL for the default. */
typedef fr_candidate **fr_plan;

/* Lowers the subject's graph, to see what its strategies are asked. */
fr_status fr_survey(fr_workload_model *s, fr_spaces *spaces, fr_error *err);

fr_space *fr_find_space(const fr_spaces *spaces, const char *target_key, const char *workload);

fr_plan fr_new_plan(fr_arena *arena, const fr_spaces *spaces);
fr_plan fr_copy_plan(fr_arena *arena, const fr_spaces *spaces, fr_plan plan);
int fr_plan_size(const fr_spaces *spaces, fr_plan plan); /* how many are not the default */

const char *fr_choice_name(fr_arena *arena, const char *strategy, fr_settings settings);

/* The candidate that a choice comes to, or NULL if it does not apply. */
fr_candidate *fr_candidate_for(const fr_spaces *spaces, fr_space *space, const fr_choice *choice);

/* ---- What the trials say of a candidate's change in time. */

typedef struct fr_belief {
    double mean, deviation;
} fr_belief;

void fr_add_timing(fr_candidate *c, fr_timing timing);

/* Of one that has had a trial. */
fr_belief fr_average(const fr_candidate *c);

/* The same, drawn towards a small loss: large gains are rarer than lucky measurements. */
fr_belief fr_measured(const fr_candidate *c);

/* Tags the nodes that will answer the question with the space's number. The tag reaches the steps
 * that are made of them, so that their time can be credited to the space. */
void fr_tag_answer(const fr_question *q, const fr_space *space);

#endif
