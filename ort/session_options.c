#include <inttypes.h>
#include <stdio.h>

#include "options.h"

static const char DATA_FOLDER[] = "session.model_external_initializers_file_folder_path";

/* ---- Ferrule's own configuration entries. */

static bool is_text(const char *value) { return true; }

static bool is_flag(const char *value) { return !strcmp(value, "0") || !strcmp(value, "1"); }

static bool is_count(const char *value) {
    size_t digits = strspn(value, "0123456789");
    return digits >= 1 && digits <= 18 && !value[digits];
}

static const struct {
    const char *key;
    bool (*accepts)(const char *value);
    const char *meaning;
} own_entries[] = {
    {"ferrule.target", is_text},
    {"ferrule.weights", is_text},
    {"ferrule.precision", is_text},
    {"ferrule.tuning", is_text},
    {"ferrule.winograd", is_flag, "\"0\" or \"1\""},
    {"ferrule.memory_limit", is_count, "a number of bytes"},
};

static OrtStatus *check_entry(const char *key, const char *value) {
    if (strncmp(key, "ferrule.", strlen("ferrule.")) != 0) return NULL;
    for (size_t i = 0; i < sizeof own_entries / sizeof *own_entries; i++) {
        if (strcmp(key, own_entries[i].key) != 0) continue;
        if (own_entries[i].accepts(value)) return NULL;
        return ort_fail(ORT_INVALID_ARGUMENT, "%s must be %s, not \"%s\"", key,
                        own_entries[i].meaning, value);
    }
    return ort_fail(ORT_INVALID_ARGUMENT,
                    "Ferrule's libonnxruntime has no configuration entry \"%s\"", key);
}

fr_options ort_compile_options(const OrtSessionOptions *options, const char **target) {
    const char *winograd = ort_pairs_get(&options->entries, "ferrule.winograd");
    *target = ort_pairs_get(&options->entries, "ferrule.target");
    return (fr_options){
        .size = sizeof(fr_options),
        .targets = target,
        .target_count = *target ? 1 : 0,
        .no_winograd = winograd && *winograd == '0',
        .tuning = ort_pairs_get(&options->entries, "ferrule.tuning"),
        .weights = ort_pairs_get(&options->entries, "ferrule.weights"),
        .precision = ort_pairs_get(&options->entries, "ferrule.precision"),
        .data_folder = ort_pairs_get(&options->entries, DATA_FOLDER),
    };
}

int64_t ort_memory_limit(const OrtSessionOptions *options) {
    const char *limit = ort_pairs_get(&options->entries, "ferrule.memory_limit");
    return limit ? strtoll(limit, NULL, 10) : 0;
}

/* ---- The slots. */

static OrtStatus *create_options(OrtSessionOptions **out) {
    *out = calloc(1, sizeof **out);
    return *out ? NULL : ort_no_memory();
}

static void release_options(OrtSessionOptions *options) {
    if (!options) return;
    ort_pairs_clear(&options->entries);
    ort_pairs_clear(&options->fixed_sizes);
    ort_list_clear(&options->initializers);
    ort_list_clear(&options->data_files);
    free(options);
}

static OrtStatus *clone_options(const OrtSessionOptions *options, OrtSessionOptions **out) {
    OrtSessionOptions *copy;
    ORT_TRY(create_options(&copy));
    *copy = *options;
    copy->entries = copy->fixed_sizes = (OrtKeyValuePairs){0};
    copy->initializers = copy->data_files = (ort_value_list){0};
    OrtStatus *status = ort_pairs_add_all(&copy->entries, &options->entries);
    if (!status) status = ort_pairs_add_all(&copy->fixed_sizes, &options->fixed_sizes);
    if (!status) status = ort_list_set_all(&copy->initializers, &options->initializers);
    if (!status) status = ort_list_set_all(&copy->data_files, &options->data_files);
    if (status)
        release_options(copy);
    else
        *out = copy;
    return status;
}

static OrtStatus *set_threads(OrtSessionOptions *options, int threads) {
    options->threads = threads;
    return NULL;
}

static OrtStatus *share_threads(OrtSessionOptions *options) {
    options->shares_threads = true;
    return NULL;
}

static OrtStatus *keep_memory(OrtSessionOptions *options) {
    options->frees_memory = false;
    return NULL;
}

static OrtStatus *free_memory(OrtSessionOptions *options) {
    options->frees_memory = true;
    return NULL;
}

static OrtStatus *set_optimized_path(OrtSessionOptions *options, const char *path) {
    options->wants_optimized_file = path && *path;
    return NULL;
}

static OrtStatus *set_logger(OrtSessionOptions *options, OrtLoggingFunction log, void *user) {
    options->logger = (ort_logger){log, user};
    return NULL;
}

static OrtStatus *fix_size(OrtSessionOptions *options, const char *name, int64_t size) {
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%" PRId64, size);
    return ort_pairs_set(&options->fixed_sizes, name, text);
}

static OrtStatus *add_initializer(OrtSessionOptions *options, const char *name,
                                  const OrtValue *value) {
    if (!value) return ort_fail(ORT_INVALID_ARGUMENT, "an initializer is NULL");
    return ort_list_set(&options->initializers, name, value);
}

static OrtStatus *add_initializers(OrtSessionOptions *options, const char *const *names,
                                   const OrtValue *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) ORT_TRY(add_initializer(options, names[i], values[i]));
    return NULL;
}

static OrtStatus *add_data_files(OrtSessionOptions *options, const char *const *names,
                                 char *const *contents, const size_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fr_array bytes = {.dtype = FR_U8, .rank = 1, .shape = (int64_t[]){(int64_t)sizes[i]}};
        OrtValue *file;
        ORT_TRY(ort_value_like(&bytes, &file));
        file->data = contents[i];
        OrtStatus *status = ort_list_set(&options->data_files, names[i], file);
        ort_value_release(file);
        ORT_TRY(status);
    }
    return NULL;
}

static OrtStatus *add_entry(OrtSessionOptions *options, const char *key, const char *value) {
    if (key && value) ORT_TRY(check_entry(key, value));
    return ort_pairs_set(&options->entries, key, value);
}

static OrtStatus *has_entry(const OrtSessionOptions *options, const char *key, int *out) {
    *out = ort_pairs_get(&options->entries, key) != NULL;
    return NULL;
}

/* Without a buffer, this only tells the size. */
static OrtStatus *get_entry(const OrtSessionOptions *options, const char *key, char *buffer,
                            size_t *size) {
    const char *value = ort_pairs_get(&options->entries, key);
    if (!value)
        return ort_fail(ORT_INVALID_ARGUMENT, "there is no configuration entry \"%s\"", key);
    size_t capacity = *size;
    *size = strlen(value) + 1;
    if (!buffer) return NULL;
    if (capacity < *size)
        return ort_fail(ORT_INVALID_ARGUMENT, "the entry \"%s\" needs %zu bytes", key, *size);
    memcpy(buffer, value, *size);
    return NULL;
}

void ort_fill_session_options(OrtApi *api) {
    api->CreateSessionOptions = create_options;
    api->CloneSessionOptions = clone_options;
    api->ReleaseSessionOptions = release_options;
    api->SetIntraOpNumThreads = set_threads;
    api->DisablePerSessionThreads = share_threads;
    api->EnableCpuMemArena = keep_memory;
    api->DisableCpuMemArena = free_memory;
    api->SetOptimizedModelFilePath = set_optimized_path;
    api->SetUserLoggingFunction = set_logger;
    api->AddFreeDimensionOverrideByName = fix_size;
    api->AddInitializer = add_initializer;
    api->AddExternalInitializers = add_initializers;
    api->AddExternalInitializersFromFilesInMemory = add_data_files;
    api->AddSessionConfigEntry = add_entry;
    api->HasSessionConfigEntry = has_entry;
    api->GetSessionConfigEntry = get_entry;
    ORT_IGNORE(api->AddFreeDimensionOverride);
    ORT_IGNORE(api->DisableProfiling);
    ORT_IGNORE(api->EnableMemPattern);
    ORT_IGNORE(api->DisableMemPattern);
    ORT_IGNORE(api->SetDeterministicCompute);
    ORT_IGNORE(api->SetInterOpNumThreads);
    ORT_IGNORE(api->SetSessionExecutionMode);
    ORT_IGNORE(api->SetSessionGraphOptimizationLevel);
    ORT_IGNORE(api->SetSessionLogId);
    ORT_IGNORE(api->SetSessionLogSeverityLevel);
    ORT_IGNORE(api->SetSessionLogVerbosityLevel);
    ORT_IGNORE(api->SessionOptionsSetEpSelectionPolicy);
}
