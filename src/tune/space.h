/* The search spaces of a model. Each distinct heavy kernel (a workload) has one. It holds the
 * candidates that are known so far, which are strategies with knob settings, and their timings:
 *
 *   space 0   conv f32[1, 56, 56, 64], ...   winograd_6 (the default), direct, direct rows=4
 *   space 1   matmul f32[n0, 384], ...       matmul (the default), matmul vectors=3
 *
 * A configuration picks one candidate for each space, and so describes one build of the model:
 * {direct rows=4, NULL} changes the convolution and leaves the matmul at its default. */
#ifndef FR_TUNE_SPACE_H
#define FR_TUNE_SPACE_H

#include "measure/paired_timer.h"
#include "tune/workload_model.h"

typedef struct fr_candidate {
    const char *name; /* "direct rows=4 vectors=3" */
    fr_choice choice;
    const fr_option *option;
    fr_knobs knobs; /* every knob that its strategy asks for, changed or not */

    bool proposed;     /* it has been put in a trial, so it is no longer new */
    bool checked;      /* it has passed fr_check_config */
    const char *fault; /* why it was rejected, or NULL */
    int trials;
    /* Sums over the trials of w, w * x and w * x * x, for a log ratio x with the weight w. */
    double weights, log_ratios, squares;
} fr_candidate;

typedef struct fr_space {
    int number;
    const char *target_key;
    fr_question question; /* as asked about the first node with this workload */
    int nodes;            /* how many nodes have this workload */
    /* A strategy may produce a node of another workload, as `recurrent` produces a matmul. The
     * times of the two cannot be told apart, so no configuration varies both. */
    FR_LIST(struct fr_space *) coupled;

    FR_LIST(fr_candidate *) candidates; /* the first is the default */
    fr_map by_name;         /* also by each other name that resolves to the same settings */
    bool tunable;           /* it has a knob, or more than one strategy */
    double seconds;         /* of all its nodes in one run of the untuned model */
    fr_candidate *recorded; /* the winner that the records hold, or NULL */
} fr_space;

typedef struct fr_spaces {
    fr_workload_model *model;
    FR_LIST(fr_space *) all;
    fr_map by_key;
} fr_spaces;

/* A configuration: a candidate for each space, by its number, or NULL for the default. */
typedef fr_candidate **fr_config;

/* Lowers the model's graph, and makes a space for each workload that a strategy is chosen for. */
fr_status fr_collect_spaces(fr_workload_model *model, fr_spaces *spaces, fr_error *err);

fr_space *fr_find_space(const fr_spaces *spaces, const char *target_key, const char *workload);

fr_config fr_new_config(fr_arena *arena, const fr_spaces *spaces);
fr_config fr_copy_config(fr_arena *arena, const fr_spaces *spaces, fr_config config);
int fr_config_size(const fr_spaces *spaces, fr_config config); /* how many are not the default */

const char *fr_choice_name(fr_arena *arena, const char *strategy, fr_settings settings);

/* The candidate that a choice resolves to, which is added to the space if it is new. NULL if the
 * choice's strategy does not apply. */
fr_candidate *fr_candidate_for(const fr_spaces *spaces, fr_space *space, const fr_choice *choice);

/* ---- Estimates of a candidate's log ratio, ln(its time / the default's time). */

typedef struct fr_gaussian {
    double mean, deviation;
} fr_gaussian;

void fr_add_timing(fr_candidate *c, fr_paired_time timing);

/* The weighted mean of the trials, of which there must be one, with its standard error. */
fr_gaussian fr_mean_of_trials(const fr_candidate *c);

/* That mean combined with a prior of a small loss, since large gains are rarer than lucky
 * measurements. */
fr_gaussian fr_posterior(const fr_candidate *c);

/* Tags the nodes that will answer the question with the space's number. The tag reaches the steps
 * that are made of them, so that their time can be credited to the space. */
void fr_tag_answer(const fr_question *q, const fr_space *space);

#endif
