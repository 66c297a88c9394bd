/* The metadata of each step, for the tools of ferrule/analyze.h. It is a JSON object, so
 * that the runtime need only carry it. A reader must allow for any member to be missing.
 *
 *   sources          the labels of the nodes of the model's file whose work the step does
 *   nodes            the same nodes, each as [name, operator]
 *   node, tag        its main node in that form, and that node's latest tag (ir/origin.h)
 *   links            pairs of indices into `nodes`, of which the first feeds the second
 *   steps, inputs    the numbers of the steps and the model's inputs that it reads from
 *   outputs          the numbers of the model's outputs that it produces
 *   layout           the order of its result's axes, where that is not the file's
 *   flops, bytes     as sizes (ir/dim.h), in which `in0_2` is axis 2 of input 0
 *   arithmetic       likewise: the operations that are really done, if they are fewer than `flops`
 *   guessed          true if those counts depend on data, so that they are only guesses
 *   integer          true if the operations are not floating-point */
#ifndef FR_ARTIFACT_STEP_METADATA_H
#define FR_ARTIFACT_STEP_METADATA_H

#include "artifact/source_map.h"
#include "ferrule/runtime.h"

/* Writes each step's metadata to the `details` of its facts. */
void fr_add_step_metadata(const fr_source_map *source_map, fr_schedule *schedule);

/* The name of an input's axis in the metadata's sizes, such as `in0_2`. */
const char *fr_input_size_name(fr_arena *arena, int input, int axis);

/* The tag of a loaded step's main node, or -1. */
int fr_step_tag(fr_arena *arena, const fr_step_info *step);

#endif
