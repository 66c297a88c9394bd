/* A copy of a model's notes, which may outlive its session. */
#include "allocator.h"
#include "session.h"

struct OrtModelMetadata {
    OrtKeyValuePairs model, custom;
};

static void release_metadata(OrtModelMetadata *metadata) {
    if (!metadata) return;
    ort_pairs_clear(&metadata->model);
    ort_pairs_clear(&metadata->custom);
    free(metadata);
}

static OrtStatus *copy_section(const fr_model *model, const char *section, OrtKeyValuePairs *to) {
    const fr_note *note;
    for (int i = 0; (note = fr_model_note(model, i)); i++)
        if (!strcmp(note->section, section)) ORT_TRY(ort_pairs_set(to, note->key, note->value));
    return NULL;
}

static OrtStatus *get_metadata(const OrtSession *session, OrtModelMetadata **out) {
    OrtModelMetadata *metadata = calloc(1, sizeof *metadata);
    if (!metadata) return ort_no_memory();
    OrtStatus *status = copy_section(session->model, "model", &metadata->model);
    if (!status) status = copy_section(session->model, "metadata", &metadata->custom);
    if (status)
        release_metadata(metadata);
    else
        *out = metadata;
    return status;
}

static OrtStatus *field(const OrtModelMetadata *metadata, const char *key, OrtAllocator *allocator,
                        char **out) {
    const char *value = ort_pairs_get(&metadata->model, key);
    return ort_copy_text(allocator, value ? value : "", out);
}

static OrtStatus *producer_name(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                char **out) {
    return field(metadata, "producer_name", allocator, out);
}

static OrtStatus *graph_name(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                             char **out) {
    return field(metadata, "graph_name", allocator, out);
}

static OrtStatus *graph_description(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                    char **out) {
    return field(metadata, "graph_description", allocator, out);
}

static OrtStatus *domain(const OrtModelMetadata *metadata, OrtAllocator *allocator, char **out) {
    return field(metadata, "domain", allocator, out);
}

static OrtStatus *description(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                              char **out) {
    return field(metadata, "description", allocator, out);
}

static OrtStatus *version(const OrtModelMetadata *metadata, int64_t *out) {
    const char *value = ort_pairs_get(&metadata->model, "version");
    *out = value ? strtoll(value, NULL, 10) : 0;
    return NULL;
}

static OrtStatus *custom_value(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                               const char *key, char **out) {
    const char *value = ort_pairs_get(&metadata->custom, key);
    *out = NULL;
    return value ? ort_copy_text(allocator, value, out) : NULL;
}

static OrtStatus *custom_keys(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                              char ***out, int64_t *count) {
    const OrtKeyValuePairs *custom = &metadata->custom;
    void *memory;
    ORT_TRY(ort_allocate(allocator, custom->count * sizeof(char *), &memory));
    char **keys = memory;
    for (size_t i = 0; i < custom->count; i++) {
        OrtStatus *status = ort_copy_text(allocator, custom->keys[i], &keys[i]);
        if (!status) continue;
        while (i--) allocator->Free(allocator, keys[i]);
        allocator->Free(allocator, keys);
        return status;
    }
    *out = keys;
    *count = (int64_t)custom->count;
    return NULL;
}

void ort_fill_metadata(OrtApi *api) {
    api->SessionGetModelMetadata = get_metadata;
    api->ReleaseModelMetadata = release_metadata;
    api->ModelMetadataGetProducerName = producer_name;
    api->ModelMetadataGetGraphName = graph_name;
    api->ModelMetadataGetGraphDescription = graph_description;
    api->ModelMetadataGetDomain = domain;
    api->ModelMetadataGetDescription = description;
    api->ModelMetadataGetVersion = version;
    api->ModelMetadataLookupCustomMetadataMap = custom_value;
    api->ModelMetadataGetCustomMetadataMapKeys = custom_keys;
}
