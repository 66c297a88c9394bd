/* The flag that stops runs, and settings that a client can read back. */
#include "options.h"

static OrtStatus *create_options(OrtRunOptions **out) {
    *out = malloc(sizeof **out);
    if (!*out) return ort_no_memory();
    **out = (OrtRunOptions){.log_severity = -1};
    return NULL;
}

static void release_options(OrtRunOptions *options) {
    if (!options) return;
    ort_pairs_clear(&options->entries);
    free(options->tag);
    free(options);
}

static OrtStatus *set_terminate(OrtRunOptions *options) {
    __atomic_store_n(&options->terminate, 1, __ATOMIC_RELAXED);
    return NULL;
}

static OrtStatus *unset_terminate(OrtRunOptions *options) {
    __atomic_store_n(&options->terminate, 0, __ATOMIC_RELAXED);
    return NULL;
}

static OrtStatus *set_severity(OrtRunOptions *options, int level) {
    options->log_severity = level;
    return NULL;
}

static OrtStatus *get_severity(const OrtRunOptions *options, int *out) {
    *out = options->log_severity;
    return NULL;
}

static OrtStatus *set_verbosity(OrtRunOptions *options, int level) {
    options->log_verbosity = level;
    return NULL;
}

static OrtStatus *get_verbosity(const OrtRunOptions *options, int *out) {
    *out = options->log_verbosity;
    return NULL;
}

static OrtStatus *set_tag(OrtRunOptions *options, const char *tag) {
    char *copy = strdup(tag ? tag : "");
    if (!copy) return ort_no_memory();
    free(options->tag);
    options->tag = copy;
    return NULL;
}

static OrtStatus *get_tag(const OrtRunOptions *options, const char **out) {
    *out = options->tag ? options->tag : "";
    return NULL;
}

static OrtStatus *add_entry(OrtRunOptions *options, const char *key, const char *value) {
    return ort_pairs_set(&options->entries, key, value);
}

static const char *get_entry(const OrtRunOptions *options, const char *key) {
    return ort_pairs_get(&options->entries, key);
}

void ort_fill_run_options(OrtApi *api) {
    api->CreateRunOptions = create_options;
    api->ReleaseRunOptions = release_options;
    api->RunOptionsSetTerminate = set_terminate;
    api->RunOptionsUnsetTerminate = unset_terminate;
    api->RunOptionsSetRunLogSeverityLevel = set_severity;
    api->RunOptionsGetRunLogSeverityLevel = get_severity;
    api->RunOptionsSetRunLogVerbosityLevel = set_verbosity;
    api->RunOptionsGetRunLogVerbosityLevel = get_verbosity;
    api->RunOptionsSetRunTag = set_tag;
    api->RunOptionsGetRunTag = get_tag;
    api->AddRunConfigEntry = add_entry;
    api->GetRunConfigEntry = get_entry;
}
