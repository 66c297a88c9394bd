/* Shared objects that are loaded from memory. An open one holds no file descriptor. */
#ifndef FR_RUNTIME_OS_LIBRARY_H
#define FR_RUNTIME_OS_LIBRARY_H

#include "runtime/error.h"

/* Sets `*library` to a handle for dlsym. The bytes may be freed at once. */
fr_status fr_library_open(const void *bytes, size_t size, void **library, fr_error *err);

/* NULL is ignored. */
void fr_library_close(void *library);

#endif
