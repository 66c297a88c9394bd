/* What a client sets before it opens a session, and before a run. */
#ifndef FERRULE_ORT_OPTIONS_H
#define FERRULE_ORT_OPTIONS_H

#include "ferrule/compile.h"
#include "pairs.h"
#include "value_list.h"

/* The library never prints, so without a function its warnings are dropped. */
typedef struct ort_logger {
    OrtLoggingFunction function;
    void *user;
} ort_logger;

struct OrtEnv {
    ort_logger logger;
    OrtLoggingLevel log_level;
    int threads; /* for the sessions that have none of their own */
};

struct OrtSessionOptions {
    int threads;
    bool shares_threads;
    bool frees_memory; /* after each run */
    bool wants_optimized_file;
    ort_logger logger;
    OrtKeyValuePairs entries;
    OrtKeyValuePairs fixed_sizes; /* by name, in decimal */
    ort_value_list initializers, data_files;
};

struct OrtRunOptions {
    volatile int32_t terminate;
    int log_severity, log_verbosity;
    char *tag;
    OrtKeyValuePairs entries;
};

/* All but the initializers and data files. The result points into `options`, and at `*target`. */
fr_options ort_compile_options(const OrtSessionOptions *options, const char **target);

/* In bytes; 0 is no limit. */
int64_t ort_memory_limit(const OrtSessionOptions *options);

#endif
