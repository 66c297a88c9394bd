/* Lets kernels share single functions, where they cannot share their whole text (holes.h).
 *
 * A template marks such a function, a *part*, with FR_PART. Its text is the function and the
 * definitions that it needs, so it does not depend on a parameter that it never reads, nor on the
 * epilogue unless it emits. A part that several kernels have becomes a source of its own, with its
 * holes filled for all their calls. FR_GENERAL_PART opens even the fixed parameters, unless the
 * text has an unrolled loop or an FR_SHARED function, which need their constants.
 *
 * Each kernel has a table of its parts, in a->parts, and they call one another through that. So one
 * copy of a loop over tiles serves kernels whose tiles and epilogues differ. A kernel that shares
 * nothing stays whole. */
#ifndef FR_CODEGEN_LOOPS_PARTS_H
#define FR_CODEGEN_LOOPS_PARTS_H

#include "codegen/loops/holes.h"
#include "codegen/loops/kernel_source.h"
#include "strategy/target.h"

/* Gives a CPU's kernels their final texts and their callers their sizes, and appends the shared
 * parts. `callers` has a list for each kernel. */
void fr_complete_kernels(fr_arena *arena, fr_algebra *algebra, const fr_target *target,
                         fr_kernel_sources *sources, const fr_callers *callers);

#endif
