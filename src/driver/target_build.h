/* The work for one target, which an artifact and a folder of C sources have in common. */
#ifndef FR_DRIVER_TARGET_BUILD_H
#define FR_DRIVER_TARGET_BUILD_H

#include "base/outfile.h"
#include "driver/request.h"
#include "toolchain/units.h"

typedef struct fr_target_build {
    fr_arena *arena;
    const fr_options *options;
    fr_target target;
    fr_pass_context passes; /* points to `target` */
    fr_program program;
    fr_units units;
    int passes_done;
    fr_splitter splitter; /* may be empty */
} fr_target_build;

/* Sets up `p`, which must not move afterwards, for the request's target number `index`. */
fr_status fr_begin_target_build(fr_arena *arena, const fr_request *request, int index,
                                fr_target_build *p, fr_error *err);

/* Uses up the graph. Reports progress, and dumps if the options ask. */
fr_status fr_generate_for_target(fr_target_build *p, fr_graph *g, fr_error *err);

/* Its two halves: the program, and its units. In between, the weights may be moved. */
fr_status fr_generate_program(fr_target_build *p, fr_graph *g, fr_error *err);
fr_status fr_generate_units(fr_target_build *p, fr_error *err);

/* Adds the weights to the file, as the program expects them. Only one is in memory at a time. */
fr_status fr_write_weights(const fr_target_build *p, fr_outfile *file, fr_error *err);

/* Has the last call of the progress function made when the arena is freed. */
void fr_end_progress_with(fr_arena *arena, const fr_options *options);

#endif
