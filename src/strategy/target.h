/* A target: an immutable description of a machine, with its table of strategies. What varies
 * between compiles or between nodes is in fr_lowering (strategy/strategy.h). */
#ifndef FR_STRATEGY_TARGET_H
#define FR_STRATEGY_TARGET_H

#include "ir/builder.h"

typedef struct fr_strategy fr_strategy;           /* strategy/strategy.h */
typedef struct fr_device_target fr_device_target; /* strategy/device.h */

/* What the operands of a product are rounded to. The numbers are part of the keys of stores. */
typedef enum fr_arithmetic {
    FR_IN_DEFAULT, /* float32, or int8 where the file allows it */
    FR_IN_FLOAT32,
    FR_IN_INT8,
    FR_IN_TF32,
    FR_IN_FLOAT16,
    FR_IN_BFLOAT16
} fr_arithmetic;

/* The operands of the CPU's integer dot product, which sums the terms packed in a 32-bit word. */
typedef struct fr_dot_format {
    const char *name; /* selects the instruction in kernels/words.c */
    fr_dtype left, right;
} fr_dot_format;

/* Defaults of knobs that were found by measurement, and do not follow from the machine's sizes. */
typedef struct fr_cpu_defaults {
    int tile_unroll; /* of a float32 register tile's loop over its terms */
    /* A product with fewer terms does not prefetch its result: a tile is summed too soon. */
    int min_depth_to_prefetch;
    int min_winograd_block, max_winograd_block; /* in tiles */
    bool unroll_depthwise_3; /* unroll the rows of a depthwise filter of height 3, at stride 1 */
} fr_cpu_defaults;

/* A part of the prelude that few models use. A program gets it only if the text of one of its
 * kernels contains one of the keys. */
typedef struct fr_prelude_part {
    const char *text, *keys[2];
} fr_prelude_part;

typedef struct fr_target {
    const char *name;         /* "x86-64-v3"; for `native`, the name that it resolved to */
    const char *architecture; /* "x86_64", "aarch64", or "" for whatever the compiler builds for */
    const char *features;     /* what the CPU must have, as in runtime/os/cpu.h: "avx2 fma f16c" */
    const char *flags;        /* for the C compiler, separated by spaces */
    const char *prelude;      /* the start of every generated source */
    const fr_prelude_part *prelude_parts; /* what may follow that; the last has no text */
    int lanes;                            /* of float32 in a vector */
    int registers;                        /* vector registers */
    int cache_bytes;                      /* the second-level cache that one core can count on */
    bool has_spare_adders; /* two vector additions can start beside two multiply-adds */
    fr_dot_format dot;
    unsigned narrow_floats; /* bit FR_IN_... for each, from tf32 on, that the CPU computes in */
    fr_cpu_defaults defaults;
    const fr_strategy *const *strategies; /* ends with NULL */
    const fr_device_target *device;       /* NULL if everything runs on the CPU */
    const char *system; /* as in toolchain/system.h; NULL for the one that this runs on */
    /* The workspace also holds what only some runs need, so that no heap is needed for that. */
    bool plans_every_path;
    bool needs_sources;       /* no runtime loads its code, so it is only for standalone C */
    bool keeps_kernels_whole; /* they share no parts, so a change to one leaves the others alone */
    bool saves_memory;        /* kernels take the least scratch space, at some cost in time */
    /* The most scratch space, in bytes, that one thread of a kernel node asks for; or -1 if that is
     * not known, as when it depends on an open size. */
    int64_t (*scratch_bound)(const struct fr_target *target, const fr_node *kernel);
} fr_target;

#endif
