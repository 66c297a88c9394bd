/* The environment. Ferrule has one pool of threads for the process, and plans its own memory, so
 * little of what a client sets here applies. */
#include "options.h"

struct OrtThreadingOptions {
    int threads;
};

static OrtStatus *create_env(OrtLoggingFunction log, void *user, OrtLoggingLevel level,
                             const char *id, const OrtThreadingOptions *threading, OrtEnv **out) {
    *out = malloc(sizeof **out);
    if (!*out) return ort_no_memory();
    **out = (OrtEnv){{log, user}, level, threading ? threading->threads : 0};
    return NULL;
}

static OrtStatus *create_plain_env(OrtLoggingLevel level, const char *id, OrtEnv **out) {
    return create_env(NULL, NULL, level, id, NULL, out);
}

static OrtStatus *create_env_with_logger(OrtLoggingFunction log, void *user, OrtLoggingLevel level,
                                         const char *id, OrtEnv **out) {
    return create_env(log, user, level, id, NULL, out);
}

static OrtStatus *create_env_with_threads(OrtLoggingLevel level, const char *id,
                                          const OrtThreadingOptions *threading, OrtEnv **out) {
    return create_env(NULL, NULL, level, id, threading, out);
}

static OrtStatus *create_env_with_options(const OrtEnvCreationOptions *options, OrtEnv **out) {
    return create_env(options->custom_logging_function, options->custom_logging_param,
                      (OrtLoggingLevel)options->logging_severity_level, options->log_id,
                      options->threading_options, out);
}

static void release_env(OrtEnv *env) { free(env); }

static OrtStatus *set_log_level(OrtEnv *env, OrtLoggingLevel level) {
    env->log_level = level;
    return NULL;
}

static OrtStatus *create_threading(OrtThreadingOptions **out) {
    *out = calloc(1, sizeof **out);
    return *out ? NULL : ort_no_memory();
}

static void release_threading(OrtThreadingOptions *threading) { free(threading); }

static OrtStatus *set_threads(OrtThreadingOptions *threading, int threads) {
    threading->threads = threads;
    return NULL;
}

static OrtStatus *get_providers(char ***out, int *count) {
    static char *providers[] = {"CPUExecutionProvider"};
    *out = providers;
    *count = 1;
    return NULL;
}

/* Handles that hold nothing must still differ from NULL. */
static char empty_object;

static OrtStatus *create_arena(size_t limit, int strategy, int first_chunk, int dead_bytes,
                               OrtArenaCfg **out) {
    *out = (OrtArenaCfg *)&empty_object;
    return NULL;
}

static OrtStatus *create_arena_by_keys(const char *const *keys, const size_t *values, size_t count,
                                       OrtArenaCfg **out) {
    *out = (OrtArenaCfg *)&empty_object;
    return NULL;
}

/* Sessions of one model already share their packed weights, by mapping the same file. */
static OrtStatus *create_weights_container(OrtPrepackedWeightsContainer **out) {
    *out = (OrtPrepackedWeightsContainer *)&empty_object;
    return NULL;
}

void ort_fill_environment(OrtApi *api) {
    api->CreateEnv = create_plain_env;
    api->CreateEnvWithCustomLogger = create_env_with_logger;
    api->CreateEnvWithGlobalThreadPools = create_env_with_threads;
    api->CreateEnvWithCustomLoggerAndGlobalThreadPools = create_env;
    api->CreateEnvWithOptions = create_env_with_options;
    api->ReleaseEnv = release_env;
    api->UpdateEnvWithCustomLogLevel = set_log_level;
    ORT_IGNORE(api->EnableTelemetryEvents);
    ORT_IGNORE(api->DisableTelemetryEvents);
    ORT_IGNORE(api->SetLanguageProjection);

    api->CreateThreadingOptions = create_threading;
    api->ReleaseThreadingOptions = release_threading;
    api->SetGlobalIntraOpNumThreads = set_threads;
    ORT_IGNORE(api->SetGlobalInterOpNumThreads);
    ORT_IGNORE(api->SetGlobalSpinControl);
    ORT_IGNORE(api->SetGlobalDenormalAsZero);
    ORT_IGNORE(api->SetGlobalIntraOpThreadAffinity);

    api->GetAvailableProviders = get_providers;
    ORT_IGNORE(api->ReleaseAvailableProviders);

    api->CreateArenaCfg = create_arena;
    api->CreateArenaCfgV2 = create_arena_by_keys;
    api->CreatePrepackedWeightsContainer = create_weights_container;
    ORT_IGNORE(api->ReleaseArenaCfg);
    ORT_IGNORE(api->ReleasePrepackedWeightsContainer);
    ORT_IGNORE(api->CreateAndRegisterAllocator);
    ORT_IGNORE(api->CreateAndRegisterAllocatorV2);
    ORT_IGNORE(api->RegisterAllocator);
    ORT_IGNORE(api->UnregisterAllocator);
}
