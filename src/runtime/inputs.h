/* Checks a run's inputs against what the model declares. Every message names the input. */
#ifndef FR_RUNTIME_INPUTS_H
#define FR_RUNTIME_INPUTS_H

#include "runtime/model.h"

/* A model has a slot for each input, and then one for each defaulted input. */
int fr_slot_count(const fr_model *model);
const fr_port_info *fr_slot_port(const fr_model *model, int slot);
int fr_find_slot(const fr_model *model, const char *name); /* or -1 */

/* The value of the note that an input leaves behind when it is compiled as a constant. The input
 * may still be fed, if it has the same. */
typedef struct fr_fingerprint {
    char text[48];
} fr_fingerprint;

fr_fingerprint fr_fingerprint_of(const fr_array *array);

/* Points each of `fed` at the array for that slot, or at NULL, and checks types and shapes. */
fr_status fr_match_inputs(const fr_model *model, const fr_array *arrays, int count,
                          const fr_array **fed, fr_error *err);

/* Checks the sizes that the code takes to be equal, given its inputs in order. */
fr_status fr_check_ties(const fr_model *model, const fr_operand *inputs, fr_error *err);

/* Adds the inputs' shapes to a message from deep in the model, which cannot know what is to blame.
 */
void fr_append_input_shapes(const fr_model *model, const fr_array *const *fed, fr_error *err);

/* Whether an array that is fed alone, under a name that the model lacks, is its only input. PyTorch
 * passes inputs by position, so the callers of its models seldom know their names. */
bool fr_takes_any_name(const fr_model *model, const char *name);

#endif
