#include "target/cpu/cpu.h"

#include <string.h>

#include "runtime/os/cpu.h"
#include "target/cpu/strategies.h"

extern const char fr_src_abi_h[], fr_src_calls_h[], fr_src_operators_h[], fr_src_scalar_h[],
    fr_src_vector_h[], fr_src_convert_h[], fr_src_functions_h[], fr_src_tile_h[];

static const fr_strategy *const strategies[] = {
#define FR_STRATEGY(name) &fr_cpu_##name,
#include "target/cpu/strategies.def"
#undef FR_STRATEGY
    NULL};

#define V3 "avx avx2 fma f16c bmi bmi2"
#define V4 V3 " avx512f avx512vl avx512bw avx512dq avx512cd"

/* Best first within an architecture. */
static const fr_target targets[] = {
    {"x86-64-v4", "x86_64", V4, .lanes = 16, .registers = 32, .cache_bytes = 1 << 20},
    {"x86-64-v3", "x86_64", V3, .lanes = 8, .registers = 16, .cache_bytes = 1 << 19},
    {"x86-64", "x86_64", "sse2", .lanes = 4, .registers = 16, .cache_bytes = 1 << 18},
    {"aarch64", "aarch64", "neon", .lanes = 4, .registers = 32, .cache_bytes = 1 << 19},
    {"generic", "", "", .lanes = 4, .registers = 16, .cache_bytes = 1 << 18},
};

/* What may follow a level's name after a plus sign. `native` adds it where the machine has it. */
static const struct extra {
    const char *level, *feature;
} extras[] = {{"x86-64-v4", "avx512vnni"}, {"x86-64-v3", "avxvnni"}, {"aarch64", "dotprod"}};

/* The word that `*words` starts with, which is then passed; NULL at the end. */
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

static const char *extra_of(const fr_target *t) {
    for (int i = 0; i < FR_COUNT(extras); i++)
        if (strcmp(extras[i].level, t->name) == 0) return extras[i].feature;
    return NULL;
}

/* Returns whether `name` means this level, and gives it the extra feature if the name asks. */
static bool answers_to(fr_arena *arena, fr_target *t, const char *name) {
    const char *extra = extra_of(t);
    if (strcmp(name, "native") == 0) {
        if (!runs_here(arena, t)) return false;
        if (!extra || !fr_cpu_has(extra)) return true;
    } else if (extra && strcmp(name, fr_format(arena, "%s+%s", t->name, extra)) == 0) {
        t->name = fr_format(arena, "%s", name);
    } else {
        return strcmp(name, t->name) == 0;
    }
    t->features = fr_format(arena, "%s %s", t->features, extra);
    return true;
}

/* Features that only inline assembly uses get no flag, so that an older compiler will do. */
static const char *compiler_flags(fr_arena *arena, const fr_target *t) {
    if (strcmp(t->architecture, "x86_64") != 0)
        return strstr(t->features, "dotprod") ? "-march=armv8.2-a+dotprod" : "";
    fr_text flags = fr_text_in(arena);
    const char *features = t->features;
    for (const char *feature; (feature = next_word(arena, &features));)
        if (!strstr(feature, "vnni")) fr_printf(&flags, "%s-m%s", flags.length ? " " : "", feature);
    return flags.data;
}

static const char *prelude(fr_arena *arena, const fr_target *t) {
    const char *const parts[] = {fr_src_abi_h,       fr_src_calls_h,  fr_src_operators_h,
                                 fr_src_scalar_h,    fr_src_vector_h, fr_src_convert_h,
                                 fr_src_functions_h, fr_src_tile_h};
    fr_text text = fr_text_in(arena);
    fr_printf(&text, "#define FR_LANES %d\n", t->lanes);
    for (int i = 0; i < FR_COUNT(parts); i++) fr_printf(&text, "%s\n", parts[i]);
    return text.data;
}

fr_status fr_cpu_target(fr_arena *arena, const char *name, fr_target *target, fr_error *err) {
    for (const fr_target *t = targets; t < targets + FR_COUNT(targets); t++) {
        *target = *t;
        if (!answers_to(arena, target, name)) continue;
        target->flags = compiler_flags(arena, target);
        target->prelude = prelude(arena, target);
        target->winograd = true;
        target->strategies = strategies;
        return FR_OK;
    }
    return fr_fail(
        err, FR_E_ARGUMENT,
        "unknown target \"%s\": choose native, x86-64, x86-64-v3, x86-64-v4, aarch64, "
        "generic, x86-64-v3+avxvnni, x86-64-v4+avx512vnni, aarch64+dotprod, opencl or cuda",
        name);
}
