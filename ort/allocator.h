/* Allocators, and descriptions of memory. All memory is the host's. */
#ifndef FERRULE_ORT_ALLOCATOR_H
#define FERRULE_ORT_ALLOCATOR_H

#include "api.h"

struct OrtMemoryInfo {
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    int id;
};

extern const OrtMemoryInfo ort_host_memory;
extern OrtAllocator ort_default_allocator;

/* Sets `*out` to NULL for 0 bytes. */
OrtStatus *ort_allocate(OrtAllocator *allocator, size_t bytes, void **out);
OrtStatus *ort_copy_text(OrtAllocator *allocator, const char *text, char **out);

#endif
