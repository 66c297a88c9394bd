/* A model as a folder of C sources that need only the C library. The kernels and the host program
 * are those of an artifact; templates/run.c.in takes the runtime's place. */
#ifndef FR_DRIVER_STANDALONE_STANDALONE_H
#define FR_DRIVER_STANDALONE_STANDALONE_H

#include "driver/request.h"

/* Uses up the graph. With a NULL name, the folder's own is taken. */
fr_status fr_write_standalone(fr_arena *arena, const fr_request *request, fr_graph *g,
                              const char *folder, const char *name, fr_error *err);

#endif
