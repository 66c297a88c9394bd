/* From an imported graph to an artifact. */
#ifndef FR_DRIVER_WRITE_ARTIFACT_H
#define FR_DRIVER_WRITE_ARTIFACT_H

#include "base/outfile.h"
#include "driver/request.h"

/* A digest of the sources that this library was built from. The build system defines it. */
extern const char fr_build_id[];

/* Compiles the graph, which it rewrites in place, into the empty `file`, and commits that. */
fr_status fr_write_artifact(fr_arena *arena, const fr_request *request, const fr_imported *imported,
                            fr_outfile *file, fr_error *err);

#endif
