/* Where a model's time and error come from: what `ferrule bench`, `verify` and `inspect` do.
 *
 * A result that comes back through a pointer to a pointer is freed, with all that it points to, by
 * fr_analysis_free. Its strings are the model's text, and may hold any bytes. Structures that the
 * library hands out may gain members at their ends. */
#ifndef FERRULE_ANALYZE_H
#define FERRULE_ANALYZE_H

#include "ferrule/compile.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NULL is ignored. */
FR_API void fr_analysis_free(const void *result);

/* Writes element `index` of an array, counted in row-major order: an integer with all its digits, a
 * float with six. False past the end, and for the 8-bit floats and narrower types. */
enum { FR_ELEMENT_TEXT_SIZE = 32 };
FR_API bool fr_element_text(const fr_array *array, int64_t index, char text[FR_ELEMENT_TEXT_SIZE]);

typedef struct fr_invented_inputs {
    const fr_array *at;
    int count;
} fr_invented_inputs;

/* Makes up the model's inputs that are not among `given`, to time or verify it on: floats from -1
 * to 1, and ones for integers and booleans. The same arguments give the same data. A size that may
 * vary is taken from the array of that name in `shapes`, which need no type or data; else from a
 * given input with a size of the same name; else it is 1. */
FR_API fr_status fr_invent_inputs(const fr_model *model, const fr_array *given, int given_count,
                                  const fr_array *shapes, int shape_count,
                                  const fr_invented_inputs **inputs, fr_error *err);

/* ---- What the compiler made of a model. None of this needs a C compiler. */

/* Takes a model's file as far as the C sources, for the first of the targets. The result is as
 * from fr_model_inspect: it has steps, and cannot be run. Free it with fr_model_free. */
FR_API fr_status fr_model_plan(const char *path, const fr_options *options, fr_model **model,
                               fr_error *err);

typedef struct fr_numbers {
    const int *at;
    int count;
} fr_numbers;

typedef struct fr_names {
    const char *const *at;
    int count;
} fr_names;

/* A node of the model's file. One without a name goes by that of its first result. */
typedef struct fr_node_name {
    const char *name, *op;
} fr_node_name;

typedef struct fr_step_report {
    const fr_step_info *info;
    fr_names sources;         /* the nodes of the model's file: `node "conv1" (Conv)` */
    fr_numbers links;         /* pairs of those, of which the first feeds the second */
    fr_numbers steps, inputs; /* that it reads from */
    fr_numbers outputs;       /* that come from it */
    const char *layout;       /* of its result: "NHWC", "axes 0,2,1"; "" if as in the file */
    bool transfer;            /* it copies between the host and a device */

    /* Of one call. `flops` counts as the operator's definition does, and `arithmetic` what is
     * really done, which for Winograd's convolution is less. */
    double flops, arithmetic, bytes;
    bool guessed; /* those rest on guesses at sizes */
    bool integer; /* the operations are not floating-point */

    /* In a profile: for one run. */
    double calls, ms;
    /* The greater of its shares of the peak's arithmetic and bandwidth, and which that is: "fma" or
     * "memory". It is 0 and "" where the CPU's peak says nothing of the step. */
    double peak_share;
    const char *peak_kind;

    const fr_node_name *nodes; /* one for each of `sources` */
    fr_node_name main_node;    /* that of `info->origin`; both parts are "" if there is none */
} fr_step_report;

/* What this machine's CPU was measured to do. */
typedef struct fr_peak {
    int threads;
    double gflops;                          /* of fused multiply-adds in float32 */
    double memory_gb_per_s, cache_gb_per_s; /* reading; the latter from the nearest cache */
} fr_peak;

typedef struct fr_report {
    const fr_model *model;
    const fr_step_report *const *steps;
    int step_count;
    const fr_peak *peak; /* NULL unless this is a profile */
} fr_report;

FR_API fr_status fr_model_report(const fr_model *model, const fr_report **report, fr_error *err);

/* The steps as a graph for Graphviz, in UTF-8. */
FR_API fr_status fr_model_draw(const fr_model *model, const char **dot, fr_error *err);

/* ---- Time. */

/* How long to measure: `runs` runs, or if that is 0, for `seconds`. A warm-up comes on top. */
typedef struct fr_effort {
    int runs;
    double seconds;
} fr_effort;

typedef struct fr_latency {
    int runs;
    double min_ms, median_ms, mean_ms, p90_ms, p99_ms;
} fr_latency;

FR_API fr_status fr_measure_latency(fr_context *context, const fr_array *inputs, int count,
                                    fr_effort effort, const fr_latency **latency, fr_error *err);

/* Each step's median time, with its work for these inputs, and the machine's peak at the context's
 * thread count. Finding the peak takes some tenths of a second. */
FR_API fr_status fr_measure_profile(fr_context *context, const fr_array *inputs, int count,
                                    fr_effort effort, const fr_report **report, fr_error *err);

/* A record of runs and their steps, which any number of threads may add to. It keeps the first
 * million events. */
typedef struct fr_trace fr_trace;

/* Chrome's trace format has two forms. */
typedef enum fr_trace_form { FR_TRACE_OBJECT = 0, FR_TRACE_ARRAY = 1 } fr_trace_form;

FR_API fr_status fr_trace_new(fr_trace **trace, fr_error *err);
FR_API void fr_trace_free(fr_trace *trace);

/* As fr_context_run. It leaves the context without profiling or a tracer. */
FR_API fr_status fr_trace_run(fr_trace *trace, fr_context *context, const fr_array *inputs,
                              int count, fr_error *err);

/* The file appears whole or not at all. */
FR_API fr_status fr_trace_write(fr_trace *trace, const char *path, fr_trace_form form,
                                fr_error *err);

/* ---- Error: relative to the reference evaluator's result, in the L2 norm. */

/* Start from {sizeof(fr_verification)}. */
typedef struct fr_verification {
    size_t size;
    /* The model's file, and the options that the code was compiled with. The code may be an
     * artifact's, whose target is then taken from it. */
    const char *path;
    const fr_options *options;
    double tolerance; /* 0 is 1e-4, or 1e-2 for 16-bit floats */
    uint64_t seed;    /* for random operators */
} fr_verification;

typedef struct fr_output_error {
    fr_array output; /* without its data */
    double error, tolerance;
} fr_output_error;

typedef enum fr_finding {
    FR_AGREES = 0,
    FR_DIVERGES_AT_NODE = 1,
    FR_DIVERGES_AT_OUTPUT = 2, /* every node agrees, and yet an output does not */
    FR_NOT_REPRODUCED = 3, /* compiled anew, with each step's result kept apart, it all agrees */
    FR_NOT_LOCATED = 4     /* the search failed */
} fr_finding;

typedef struct fr_verdict {
    const fr_output_error *const *outputs;
    int output_count;
    fr_finding finding;
    const char *failure; /* with FR_NOT_LOCATED: why */

    /* With FR_DIVERGES_AT_NODE: the first node whose value differs by more than the tolerance. */
    const char *node;
    double error, error_before; /* the latter is the largest among the values that it starts from */
    fr_names folded;            /* earlier nodes that have no value apart from it, to be checked */
    /* Earlier nodes in the same steps that agree when the steps end with them. That makes other
     * kernels, so it does not clear them. */
    fr_names fused;
    const fr_report *report; /* of the whole model */
    fr_numbers steps;        /* that compute the node from values that agree */
    const fr_node_name *folded_nodes, *fused_nodes; /* one for each of `folded` and of `fused` */
} fr_verdict;

/* Runs the context and the reference evaluator on the inputs. If an output differs, that is no
 * failure: the model is compiled a few times more, to find where. The evaluator shares the
 * importers, the expansions of composite operators and constant folding with the compiler, so a
 * mistake in those goes unseen. */
FR_API fr_status fr_verify_context(fr_context *context, const fr_array *inputs, int count,
                                   const fr_verification *verification, const fr_verdict **verdict,
                                   fr_error *err);

/* The path of the file that an artifact was compiled from, if that is where it was then, or beside
 * the artifact under the same name. Otherwise the message says what is known of it. */
FR_API fr_status fr_find_source(const char *artifact, const char **path, fr_error *err);

/* ---- One operator, or a small graph, with each of its implementations. */

/* Start from {sizeof(fr_op_benchmark)}. The forms of the texts are in docs/profiling.md. */
typedef struct fr_op_benchmark {
    size_t size;
    const char *op;       /* "Conv", "com.microsoft.Gelu", "Resize@11" */
    const char *operands; /* "1x64x56x56,64x64x3x3". They are named x0, x1, ... */
    fr_names attributes;  /* "pads=1,1,1,1" */
    const char *path;     /* a model's file, in place of those three */

    /* By name. With `op`, they take the place of random contents, and may be left out. */
    const fr_array *inputs;
    int input_count;

    const fr_options *options; /* each target is measured, on `threads` threads */
    fr_effort effort;          /* for each implementation */
} fr_op_benchmark;

typedef struct fr_op_candidate {
    const char *target;
    const char *implementation; /* a strategy's name, "loop", or for several "defaults" */
    const char *workload;       /* that it was used for, as in tuning records; "" for the default */
    bool is_default;
    const char *failure; /* "" if it ran */

    double ms;        /* of all steps but transfers */
    double kernel_ms; /* without the loops around its kernels, such as changes of layout */
    double error;     /* the largest of the outputs' */
    bool agrees;
    const fr_report *report; /* a profile without the peak; NULL after a failure */
} fr_op_candidate;

typedef struct fr_op_results {
    const fr_array *inputs, *constants, *outputs; /* without their data */
    int input_count, constant_count, output_count;
    int threads;
    const fr_op_candidate *const *candidates;
    int candidate_count;
} fr_op_results;

FR_API fr_status fr_run_op_benchmark(const fr_op_benchmark *benchmark,
                                     const fr_op_results **results, fr_error *err);

#ifdef __cplusplus
}
#endif

#include "ferrule/renamed.h"

#endif
