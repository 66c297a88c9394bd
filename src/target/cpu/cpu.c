#include "target/cpu/cpu.h"

#include <string.h>

#include "runtime/os/cpu.h"
#include "target/cpu/scratch.h"
#include "target/cpu/strategies.h"

extern const char fr_src_abi_h[], fr_src_calls_h[], fr_src_operators_h[], fr_src_scalar_h[],
    fr_src_vector_h[], fr_src_convert_h[], fr_src_functions_h[], fr_src_elementary_h[],
    fr_src_sums_h[], fr_src_tile_h[], fr_src_wide_h[], fr_src_wide_functions_h[],
    fr_src_narrow_transpose_h[];

static const fr_strategy *const strategies[] = {
#define FR_STRATEGY(name) &fr_cpu_##name,
#include "target/cpu/strategies.def"
#undef FR_STRATEGY
    NULL};

#define V3 "avx avx2 fma f16c bmi bmi2"
#define V4 V3 " avx512f avx512vl avx512bw avx512dq avx512cd"

/* These were found by tuning the benchmark models on a Zen 3 and a Zen 5. The other levels have not
 * been tuned, and are not assumed to behave alike. */
#define AVX2_DEFAULTS                                                                              \
    {                                                                                              \
        .tile_unroll = 4, .min_depth_to_prefetch = 33, .min_winograd_block = 18,                   \
        .max_winograd_block = 36, .unroll_depthwise_3 = true                                       \
    }
#define AVX512_DEFAULTS                                                                            \
    { .tile_unroll = 1, .min_winograd_block = 24, .max_winograd_block = 60 }
#define UNTUNED_DEFAULTS(unroll)                                                                   \
    { .tile_unroll = (unroll), .min_winograd_block = 12, .max_winograd_block = 60 }

/* A feature that brings an 8-bit dot product. It may follow its level's name after a plus sign, and
 * `native` adds it if the machine has it. */
typedef struct extension {
    const char *feature; /* NULL if the level has none */
    fr_dot_format dot;
} extension;

/* Within an architecture, the best level comes first. */
static const struct level {
    fr_target target;
    extension extension;
} levels[] = {
    {{"x86-64-v4", "x86_64", V4, .lanes = 16, .registers = 32, .cache_bytes = 1 << 20,
      .defaults = AVX512_DEFAULTS},
     {"avx512vnni", {"VNNI", FR_U8, FR_I8}}},
    {{"x86-64-v3", "x86_64", V3, .lanes = 8, .registers = 16, .cache_bytes = 1 << 19,
      .defaults = AVX2_DEFAULTS},
     {"avxvnni", {"VEX_VNNI", FR_U8, FR_I8}}},
    {{"x86-64", "x86_64", "sse2", .lanes = 4, .registers = 16, .cache_bytes = 1 << 18,
      .defaults = UNTUNED_DEFAULTS(2)}},
    {{"aarch64", "aarch64", "neon", .lanes = 4, .registers = 32, .cache_bytes = 1 << 19,
      .defaults = UNTUNED_DEFAULTS(2)},
     {"dotprod", {"DOTPROD", FR_I8, FR_I8}}},
    /* On x86, an engine keeps some of the 16 registers for itself, and a product needs another. */
    {{"wasm32", "wasm32", "simd128", .lanes = 4, .registers = 13, .cache_bytes = 1 << 18,
      .defaults = UNTUNED_DEFAULTS(1), .needs_sources = true}},
    {{"generic", "", "", .lanes = 4, .registers = 16, .cache_bytes = 1 << 18,
      .defaults = UNTUNED_DEFAULTS(2)}},
};

/* Without an extension, terms are widened to 16 bits: multiplying bytes in pairs would saturate. */
static const fr_dot_format pairs_of_int16 = {"PAIRS", FR_I16, FR_I16};

/* Returns the next word of `*words` and advances past it; NULL at the end. */
static const char *next_word(fr_arena *arena, const char **words) {
    *words += strspn(*words, " ");
    size_t length = strcspn(*words, " ");
    *words += length;
    return length ? fr_copy_string(arena, *words - length, length) : NULL;
}

static bool runs_here(fr_arena *arena, const fr_target *t) {
    const char *features = t->features;
    for (const char *feature; (feature = next_word(arena, &features));)
        if (!fr_cpu_has(feature)) return false;
    return !*t->architecture || strcmp(t->architecture, fr_cpu_architecture()) == 0;
}

/* Only AMD has SSE4a, and Zen 5 is its first core with AVX-VNNI. The earlier ones have the adders
 * too, but Zen 3 starts only three operations a cycle, and Zen 4 has not been measured. */
static bool is_zen_5(void) { return fr_cpu_has("sse4a") && fr_cpu_has("avxvnni"); }

/* Returns whether `name` means this level. If so, `t` is the level, extended if the name asks. */
static bool match_level(fr_arena *arena, const struct level *level, const char *name,
                        fr_target *t) {
    const char *feature = level->extension.feature;
    *t = level->target;
    t->dot = pairs_of_int16;
    if (strcmp(name, "native") == 0) {
        if (!runs_here(arena, t)) return false;
        t->has_spare_adders = t->registers > 16 && is_zen_5();
        if (!feature || !fr_cpu_has(feature)) return true;
    } else if (feature && strcmp(name, fr_format(arena, "%s+%s", t->name, feature)) == 0) {
        t->name = fr_format(arena, "%s", name);
    } else {
        return strcmp(name, t->name) == 0;
    }
    t->features = fr_format(arena, "%s %s", t->features, feature);
    t->dot = level->extension.dot;
    return true;
}

/* The dot-product extensions of x86 get no flag: only inline assembly uses them, and an older
 * compiler would refuse the flag. */
static const char *compiler_flags(fr_arena *arena, const fr_target *t) {
    if (strcmp(t->architecture, "wasm32") == 0) return "-msimd128";
    if (strcmp(t->architecture, "x86_64") != 0)
        return strstr(t->features, "dotprod") ? "-march=armv8.2-a+dotprod" : "";
    fr_text flags = fr_text_in(arena);
    const char *features = t->features;
    for (const char *feature; (feature = next_word(arena, &features));)
        if (!strstr(feature, "vnni")) fr_printf(&flags, "%s-m%s", flags.length ? " " : "", feature);
    return flags.data;
}

static const char *prelude(fr_arena *arena, const fr_target *t) {
    const char *const parts[] = {
        fr_src_abi_h,     fr_src_calls_h,     fr_src_operators_h,  fr_src_scalar_h, fr_src_vector_h,
        fr_src_convert_h, fr_src_functions_h, fr_src_elementary_h, fr_src_sums_h,   fr_src_tile_h};
    fr_text text = fr_text_in(arena);
    fr_printf(&text, "#define FR_LANES %d\n", t->lanes);
    for (int i = 0; i < FR_COUNT(parts); i++) fr_printf(&text, "%s\n", parts[i]);
    return text.data;
}

static const fr_prelude_part prelude_parts[] = {
    {fr_src_wide_h, {"_f64", "_i64"}},
    {fr_src_wide_functions_h, {"_f64"}},
    {fr_src_narrow_transpose_h, {"fr_narrow_transpose"}},
    {NULL}};

/* Kernels cut their scratch space to fit the cache, so they are told of a small one. */
void fr_save_memory(fr_target *target) {
    target->saves_memory = true;
    target->cache_bytes = 16 << 10;
    target->defaults.tile_unroll = 1;
    target->defaults.unroll_depthwise_3 = false;
}

/* Every CPU with AVX512-BF16 has VNNI too. Like that, it needs no flag. */
#define BELOW_BFLOAT16 "x86-64-v4+avx512vnni"
#define WITH_BFLOAT16 "x86-64-v4+avx512bf16"

static void add_bfloat16(fr_arena *arena, fr_target *target) {
    target->name = WITH_BFLOAT16;
    target->features = fr_format(arena, "%s avx512bf16", target->features);
    target->narrow_floats = 1U << FR_IN_BFLOAT16;
}

void fr_extend_native(fr_arena *arena, fr_target *target, fr_arithmetic products) {
    if (products == FR_IN_BFLOAT16 && strstr(target->features, "avx512vnni") &&
        fr_cpu_has("avx512bf16"))
        add_bfloat16(arena, target);
}

fr_status fr_cpu_target(fr_arena *arena, const char *name, fr_target *target, fr_error *err) {
    bool has_bfloat16 = strcmp(name, WITH_BFLOAT16) == 0;
    for (int i = 0; i < FR_COUNT(levels); i++) {
        if (!match_level(arena, &levels[i], has_bfloat16 ? BELOW_BFLOAT16 : name, target)) continue;
        target->flags = compiler_flags(arena, target);
        target->prelude = prelude(arena, target);
        target->prelude_parts = prelude_parts;
        target->strategies = strategies;
        target->scratch_bound = fr_cpu_scratch_bound;
        if (has_bfloat16) add_bfloat16(arena, target);
        return FR_OK;
    }
    return fr_fail(
        err, FR_E_ARGUMENT,
        "unknown target \"%s\": choose native, x86-64, x86-64-v3, x86-64-v4, aarch64, wasm32, "
        "generic, x86-64-v3+avxvnni, x86-64-v4+avx512vnni, x86-64-v4+avx512bf16, aarch64+dotprod, "
        "opencl or cuda",
        name);
}
