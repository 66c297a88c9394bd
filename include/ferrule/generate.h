/* Generates tokens from a language model, in a folder as Optimum or ONNX Runtime GenAI's builder
 * writes it (docs/generation.md). This part deals in token ids; a tokenizer is the caller's.
 *
 * A generator does not change, and any number of threads may share it. A sequence has a cache of
 * its own, and serves one thread at a time. `err` may always be NULL. */
#ifndef FERRULE_GENERATE_H
#define FERRULE_GENERATE_H

#include "ferrule/compile.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fr_generator fr_generator;
typedef struct fr_sequence fr_sequence;

/* How tokens are chosen. Start from a copy of the generator's own. */
typedef struct fr_sampling {
    size_t size;
    double temperature; /* 0 always takes the likeliest token */
    int64_t top_k;      /* only so many of the likeliest tokens are drawn from; 0 for all */
    double top_p;       /* of those, only the fewest whose share reaches this; 1 for all */
    /* Divides the positive logits of the tokens so far, and multiplies their negative ones. */
    double repetition_penalty;
    uint64_t seed;
    const int32_t *stop; /* the tokens that end the text */
    int stop_count;
} fr_sampling;

typedef struct fr_generator_info {
    const char *folder; /* that has the configuration, and so the tokenizer's files */
    const fr_model *decoder;
    const fr_model *encoder;     /* NULL for most models */
    int64_t vocabulary;          /* the number of logits; 0 if neither model nor folder says */
    int64_t context_length;      /* the most tokens that the decoder can attend to */
    const fr_sampling *sampling; /* from the folder's configuration */
} fr_generator_info;

/* `path` is the folder, or one of its ONNX files. The model is compiled unless the cache has it. */
FR_API fr_status fr_generator_open(const char *path, const fr_options *options,
                                   fr_generator **generator, fr_error *err);

/* Free its sequences first. NULL is ignored. */
FR_API void fr_generator_free(fr_generator *generator);

FR_API const fr_generator_info *fr_generator_describe(const fr_generator *generator);

FR_API fr_status fr_sequence_new(const fr_generator *generator, fr_sequence **sequence,
                                 fr_error *err);
FR_API void fr_sequence_free(fr_sequence *sequence);

/* The contexts that a sequence runs in, for setting their threads, limits and ways of stopping:
 * the decoder's, then any encoder's, and then NULL. They stay the sequence's. */
FR_API fr_context *fr_sequence_context(fr_sequence *sequence, int index);

/* How many of a prompt's first tokens the sequence would not have to compute again. */
FR_API int64_t fr_sequence_reusable(const fr_sequence *sequence, const int32_t *prompt,
                                    int64_t count);

/* Starts again from a prompt, which is copied, as is `sampling`; NULL means the generator's. The
 * work is left to fr_sequence_next. A prompt past the context gives FR_E_LIMIT. */
FR_API fr_status fr_sequence_start(fr_sequence *sequence, const int32_t *prompt, int64_t count,
                                   const fr_sampling *sampling, fr_error *err);

enum { FR_END_OF_TEXT = -1 };

/* Sets `*token` to the next one; or to FR_END_OF_TEXT in place of a stop token, and once the
 * context is full. After a failure or a cancellation, it may be called again. */
FR_API fr_status fr_sequence_next(fr_sequence *sequence, int32_t *token, fr_error *err);

#ifdef __cplusplus
}
#endif

#endif
