/* A model as a folder of C sources that need only the C library. The kernels and the host program
 * are those of an artifact; templates/run.c.in takes the runtime's place. */
#ifndef FR_DRIVER_STANDALONE_STANDALONE_H
#define FR_DRIVER_STANDALONE_STANDALONE_H

#include "driver/request.h"

/* Compiles the graph, which it rewrites in place. `name` is the prefix of the public functions; if
 * it is NULL, the folder's name is used. */
fr_status fr_write_standalone(fr_arena *arena, const fr_request *request, fr_graph *g,
                              const char *folder, const char *name, fr_error *err);

#endif
