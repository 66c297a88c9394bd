#include "targets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../emulated/wire.h"
#include "base/file.h"
#include "base/integer.h"
#include "compiled.h"
#include "driver/write_artifact.h"
#include "passes/passes.h"
#include "runtime/os/cpu.h"
#include "runtime/os/pool.h"
#include "strategy/choose.h"
#include "target/gpu/gpu.h"

static bool is_emulated(const char *target) {
    return strstr(target, "aarch64") && strcmp(fr_cpu_architecture(), "aarch64") != 0;
}

const char *const *testable_targets(fr_arena *arena) {
    static bool told;
    if (!told && !fr_cpu_has("avx512vl"))
        print_message("[  SKIPPED ] x86-64-v4: this CPU has no AVX-512\n");
    told = true;
    FR_LIST(const char *) names = {0};
    if (fr_cpu_has("avx512vl")) FR_PUSH(arena, names, "x86-64-v4");
    if (fr_cpu_has("avx2")) FR_PUSH(arena, names, "x86-64-v3");
    if (fr_cpu_has("sse2")) FR_PUSH(arena, names, "x86-64");
    FR_PUSH(arena, names, "aarch64");
    FR_PUSH(arena, names, NULL);
    return names.at;
}

/* ---- Building. */

fr_target target_named(fr_arena *arena, const char *name) {
    fr_error err;
    fr_target target;
    fr_request request = {.options = {sizeof request.options, &name, 1}};
    assert_ok(fr_request_target(arena, &request, 0, &target, &err), &err);
    return target;
}

/* Among those of the device, if the target has one. */
static const fr_strategy *find_strategy(const fr_target *t, const char *name) {
    const fr_strategy *const *s = t->device ? t->device->strategies : t->strategies;
    while (*s && strcmp((*s)->name, name) != 0) s++;
    return *s;
}

typedef struct forcing {
    const fr_strategy *strategy;
    fr_choice choice;
    int nodes_left; /* of its operator, in the graph as it was written */
} forcing;

static const fr_choice *force(void *context, const fr_question *q) {
    forcing *f = context;
    if (fr_chosen_strategy(q, &f->choice) != f->strategy) return NULL;
    f->nodes_left--;
    return &f->choice;
}

static void lower_with(fr_arena *arena, fr_graph *g, const char *target_name, const char *name) {
    fr_error err;
    fr_target target = target_named(arena, target_name);
    forcing f = {find_strategy(&target, name), {name}};
    FR_EACH (n, g->body.nodes) f.nodes_left += f.strategy && (*n)->op == f.strategy->op;
    fr_pass_context context = {&target, tested_precision(), {.adviser = {force, &f}}};
    assert_ok(fr_pass_run(&fr_pass_lower, g, &context, &err), &err);
    assert_true(f.strategy && f.nodes_left <= 0);
}

built build_for(fr_arena *arena, const char *target, const char *text, const char *strategy) {
    fr_graph *g = parse_graph(arena, text);
    if (strategy) lower_with(arena, g, target, strategy);
    return build_graph(arena, target, g, text);
}

built build_graph(fr_arena *arena, const char *target, fr_graph *g, const char *text) {
    const char *usual = getenv("FERRULE_CC");
    usual = fr_format(arena, "%s", usual ? usual : "");
    if (is_emulated(target)) setenv("FERRULE_CC", FR_ARM_CC, 1);
    built b = {target, write_artifact(arena, g, target), parse_graph(arena, text)};
    setenv("FERRULE_CC", usual, 1);
    if (!is_emulated(target)) b.model = load_artifact(arena, b.path);
    return b;
}

/* ---- Running. */

static fr_array array_of(const fr_tensor *t, const void *data) {
    return (fr_array){NULL, t->dtype, t->shape.count, t->shape.at, data};
}

static fr_tensor *run_emulated(fr_arena *arena, const built *b, const fr_tensor *inputs) {
    const char *results = temporary_path(arena);
    /* NOLINTNEXTLINE(cert-env33-c): the words are the build's own */
    FILE *pipe = popen(fr_format(arena, "%s '%s' > '%s'", FR_ARM_RUN, b->path, results), "w");
    assert_non_null(pipe);
    for (int i = 0; i < b->reference->inputs.count; i++) {
        fr_array array = array_of(&inputs[i], inputs[i].data);
        write_array(pipe, &array);
    }
    assert_int_equal(pclose(pipe), 0);

    fr_error err;
    fr_bytes bytes;
    assert_ok(fr_read_file(arena, results, &bytes, &err), &err);
    fr_tensor *outputs = FR_NEW(arena, fr_tensor, b->reference->outputs.count);
    for (int i = 0; i < b->reference->outputs.count; i++) {
        const wire_header *h = fr_copy(arena, bytes.data, sizeof *h);
        fr_array array = {NULL, h->dtype, h->rank, h->shape, bytes.data + sizeof *h};
        assert_ok(fr_tensor_of_array(&array, &outputs[i], &err), &err);
        bytes.data += sizeof *h + (size_t)h->bytes;
    }
    return outputs;
}

static void unmap(void *mapping) {
    munmap((void *)((fr_bytes *)mapping)->data, ((fr_bytes *)mapping)->size);
}

/* Filled with NaN, so that an element that is never written shows. */
static void *fenced(void *arena, int index, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE),
           room = (size_t)fr_round_up_int((int64_t)bytes, (int64_t)page);
    fr_bytes *mapping = FR_NEW(arena, fr_bytes, 1);
    uint8_t *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *mapping = (fr_bytes){start, room + 2 * page};
    fr_arena_defer(arena, unmap, mapping);
    assert_int_equal(mprotect(start + page, room, PROT_READ | PROT_WRITE), 0);
    return (uint8_t *)memset(start + page, 0xff, room) + room - bytes;
}

static fr_tensor *run_natively(fr_arena *arena, const built *b, const fr_tensor *inputs,
                               int threads) {
    fr_error err;
    fr_pool_resize(threads); /* also past the number of cores */
    fr_context *context = new_context(arena, b->model);
    assert_int_equal(fr_context_set_threads(context, threads), threads);
    fr_context_set_allocator(context, fenced, arena);
    fr_array *arrays = FR_NEW(arena, fr_array, b->reference->inputs.count);
    for (int i = 0; i < b->reference->inputs.count; i++) {
        size_t bytes = fr_tensor_bytes(&inputs[i]);
        arrays[i] = array_of(&inputs[i], memcpy(fenced(arena, i, bytes), inputs[i].data, bytes));
    }
    assert_ok(fr_context_run(context, arrays, b->reference->inputs.count, &err), &err);
    fr_tensor *outputs = FR_NEW(arena, fr_tensor, b->reference->outputs.count);
    for (int i = 0; i < b->reference->outputs.count; i++)
        assert_ok(fr_tensor_of_array(fr_context_output(context, i), &outputs[i], &err), &err);
    return outputs;
}

fr_tensor *run_built(fr_arena *arena, const built *b, const fr_tensor *inputs) {
    if (is_emulated(b->target)) return run_emulated(arena, b, inputs);
    fr_tensor *alone = run_natively(arena, b, inputs, 1);
    if (fr_is_gpu_target(b->target)) return alone;
    for (int threads = 2; threads <= 7; threads += 5) {
        const fr_tensor *shared = run_natively(arena, b, inputs, threads);
        for (int i = 0; i < b->reference->outputs.count; i++)
            assert_int_equal(memcmp(shared[i].data, alone[i].data, fr_tensor_bytes(&alone[i])), 0);
    }
    return alone;
}

void assert_built_right(fr_arena *arena, const built *b, const fr_ints *sizes, double tolerance) {
    const fr_ints once[] = {FR_INTS(1), {0}};
    for (const fr_ints *size = sizes ? sizes : once; size->count; size++) {
        fr_arena *scratch = fr_arena_child(arena);
        const fr_tensor *inputs = random_inputs(scratch, b->reference, *size, 1);
        const fr_tensor *expected = evaluate_graph(scratch, b->reference, inputs);
        const fr_tensor *actual = run_built(scratch, b, inputs);
        for (int i = 0; i < b->reference->outputs.count; i++)
            assert_tensors_close(&actual[i], &expected[i], tolerance);
        fr_arena_release(scratch);
    }
}

const char *tested_device(void) {
    const char *device = getenv("FERRULE_TEST_DEVICE");
    return device ? device : "opencl";
}

fr_precision tested_precision(void) {
    return fr_precision_of(&(fr_options){.precision = getenv("FERRULE_TEST_PRECISION")});
}

const char *const *kernel_targets(fr_arena *arena) {
    FR_LIST(const char *) names = {0};
    if (!getenv("FERRULE_TEST_DEVICE"))
        for (const char *const *cpu = testable_targets(arena); *cpu; cpu++)
            FR_PUSH(arena, names, *cpu);
    FR_PUSH(arena, names, tested_device());
    FR_PUSH(arena, names, NULL);

    const char *part = getenv("FERRULE_TEST_TARGETS");
    if (!part) return names.at;
    if (strcmp(part, "others") == 0) return names.at + 1;
    assert_string_equal(part, "first");
    names.at[1] = NULL;
    return names.at;
}

void assert_right_on(fr_arena *arena, const char *target, const char *text, const char *strategy,
                     const fr_ints *sizes, double tolerance) {
    built b = build_for(arena, target, text, strategy);
    assert_built_right(arena, &b, sizes, tolerance);
}

void assert_right_everywhere(fr_arena *arena, const char *text, const char *strategy,
                             const fr_ints *sizes, double tolerance) {
    for (const char *const *name = kernel_targets(arena); *name; name++) {
        fr_target target = target_named(arena, *name);
        bool device_lacks_it = target.device && strategy && !find_strategy(&target, strategy);
        assert_right_on(arena, *name, text, device_lacks_it ? NULL : strategy, sizes, tolerance);
    }
}

void assert_right_on_cpus(fr_arena *arena, const char *text, const char *strategy,
                          const fr_ints *sizes, double tolerance) {
    for (const char *const *target = kernel_targets(arena); *target; target++)
        if (!target_named(arena, *target).device)
            assert_right_on(arena, *target, text, strategy, sizes, tolerance);
}
