/* Decides which candidates to try next, and which have won. A search first explores, by Bayesian
 * optimisation, and then confirms its best candidates by timing them again:
 *
 *   trial 1    conv: rows=4      matmul: vectors=3    both new
 *   trial 2    conv: rows=6      matmul: vectors=3    a new convolution promises more time than a
 *                                                     new matmul, whose best is timed again */
#ifndef FR_TUNE_SEARCH_H
#define FR_TUNE_SEARCH_H

#include "tune/surrogate.h"

/* A configuration with new candidates for the spaces where they promise to save the most time, and
 * with candidates to time again for the others. NULL if no space has a new candidate. */
fr_config fr_propose_new(fr_arena *arena, const fr_spaces *spaces, fr_surrogate *surrogate);

/* A configuration of only candidates to time again, whose kernels are compiled already. NULL if the
 * best candidate of every space is clear. */
fr_config fr_propose_repeats(fr_arena *arena, const fr_spaces *spaces);

/* The best candidate that has had two trials or more, judged by a pessimistic bound on its gain.
 * NULL if none surely beats the default. */
fr_candidate *fr_winner(const fr_space *space);

#endif
