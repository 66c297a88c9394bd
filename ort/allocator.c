#include "allocator.h"

enum { ALIGNMENT = 64 };

static const char HOST[] = "Cpu";

const OrtMemoryInfo ort_host_memory = {OrtDeviceAllocator, OrtMemTypeDefault, 0};

static void *default_alloc(OrtAllocator *self, size_t bytes) {
    void *memory = NULL;
    return bytes && posix_memalign(&memory, ALIGNMENT, bytes) == 0 ? memory : NULL;
}

static void default_free(OrtAllocator *self, void *memory) { free(memory); }

static const OrtMemoryInfo *default_info(const OrtAllocator *self) { return &ort_host_memory; }

/* The version is the last before allocators gained statistics and streams. */
OrtAllocator ort_default_allocator = {
    .version = 22,
    .Alloc = default_alloc,
    .Free = default_free,
    .Info = default_info,
    .Reserve = default_alloc,
};

OrtStatus *ort_allocate(OrtAllocator *allocator, size_t bytes, void **out) {
    if (!allocator) return ort_fail(ORT_INVALID_ARGUMENT, "the allocator is NULL");
    *out = bytes ? allocator->Alloc(allocator, bytes) : NULL;
    return bytes && !*out ? ort_no_memory() : NULL;
}

OrtStatus *ort_copy_text(OrtAllocator *allocator, const char *text, char **out) {
    if (!allocator) return ort_fail(ORT_INVALID_ARGUMENT, "the allocator is NULL");
    size_t bytes = strlen(text) + 1;
    *out = allocator->Alloc(allocator, bytes);
    if (!*out) return ort_no_memory();
    memcpy(*out, text, bytes);
    return NULL;
}

static OrtStatus *allocator_free(OrtAllocator *allocator, void *memory) {
    allocator->Free(allocator, memory);
    return NULL;
}

static OrtStatus *allocator_info(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    *out = allocator->Info(allocator);
    return NULL;
}

static OrtStatus *get_default_allocator(OrtAllocator **out) {
    *out = &ort_default_allocator;
    return NULL;
}

static OrtStatus *create_allocator(const OrtSession *session, const OrtMemoryInfo *info,
                                   OrtAllocator **out) {
    return get_default_allocator(out);
}

/* ---- Descriptions of memory. */

static OrtStatus *create_info(const char *name, OrtAllocatorType allocator_type, int id,
                              OrtMemType memory_type, OrtMemoryInfo **out) {
    if (strcmp(name, HOST) != 0)
        return ort_fail(ORT_NOT_IMPLEMENTED, "Ferrule takes tensors in \"%s\" memory, not \"%s\"",
                        HOST, name);
    *out = malloc(sizeof **out);
    if (!*out) return ort_no_memory();
    **out = (OrtMemoryInfo){allocator_type, memory_type, id};
    return NULL;
}

static OrtStatus *create_cpu_info(OrtAllocatorType allocator_type, OrtMemType memory_type,
                                  OrtMemoryInfo **out) {
    return create_info(HOST, allocator_type, 0, memory_type, out);
}

static void release_info(OrtMemoryInfo *info) { free(info); }

static OrtStatus *compare_info(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
    bool same = a->allocator_type == b->allocator_type && a->memory_type == b->memory_type;
    *out = same && a->id == b->id ? 0 : -1;
    return NULL;
}

static OrtStatus *info_name(const OrtMemoryInfo *info, const char **out) {
    *out = HOST;
    return NULL;
}

static OrtStatus *info_id(const OrtMemoryInfo *info, int *out) {
    *out = info->id;
    return NULL;
}

static OrtStatus *info_memory_type(const OrtMemoryInfo *info, OrtMemType *out) {
    *out = info->memory_type;
    return NULL;
}

static OrtStatus *info_allocator_type(const OrtMemoryInfo *info, OrtAllocatorType *out) {
    *out = info->allocator_type;
    return NULL;
}

static void info_device_type(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out) {
    *out = OrtMemoryInfoDeviceType_CPU;
}

void ort_fill_allocators(OrtApi *api) {
    api->AllocatorAlloc = ort_allocate;
    api->AllocatorFree = allocator_free;
    api->AllocatorGetInfo = allocator_info;
    api->GetAllocatorWithDefaultOptions = get_default_allocator;
    api->CreateAllocator = create_allocator;
    ORT_IGNORE(api->ReleaseAllocator);

    api->CreateMemoryInfo = create_info;
    api->CreateCpuMemoryInfo = create_cpu_info;
    api->ReleaseMemoryInfo = release_info;
    api->CompareMemoryInfo = compare_info;
    api->MemoryInfoGetName = info_name;
    api->MemoryInfoGetId = info_id;
    api->MemoryInfoGetMemType = info_memory_type;
    api->MemoryInfoGetType = info_allocator_type;
    api->MemoryInfoGetDeviceType = info_device_type;
    ORT_IGNORE(api->MemoryInfoGetDeviceMemType); /* both are 0 for the host */
    ORT_IGNORE(api->MemoryInfoGetVendorId);
}
