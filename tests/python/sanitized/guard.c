/* A sanitizer cannot see a step from one buffer into its neighbour in a workspace. So for one run,
 * each input, output, buffer and scratch space becomes an allocation of exactly its size. New
 * memory holds NaN, which shows if it is read. Weights stay where they are. */
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"

enum { MOST = 4096, LARGEST = 1 << 28 };

typedef struct block {
    char *data;
    size_t size;
} block;

static _Thread_local struct guard {
    fr_run runtime;
    block inputs[MOST], outputs[MOST], buffers[2 * MOST]; /* the workspace's slots come first */
    void *destinations[MOST];
    fr_operand operands[MOST];
} * guard;

static void *resize(block *b, size_t size, size_t keep) {
    if (b->data && b->size == size) return b->data;
    void *data;
    if (posix_memalign(&data, FR_ALIGNMENT, size) != 0) abort();
    memset(data, 0xff, size);
    if (b->data) memcpy(data, b->data, keep);
    free(b->data);
    *b = (block){data, size};
    return data;
}

static size_t bytes_of(fr_dtype dtype, int rank, const int64_t *shape) {
    size_t bits = (size_t)fr_dtype_bits(dtype);
    for (int axis = 0; axis < rank; axis++) bits *= (size_t)shape[axis];
    return (bits + 7) / 8;
}

static void *get_buffer(fr_run *run, int32_t id, fr_index bytes, fr_index keep) {
    if (id >= 0 && (bytes < 0 || bytes > LARGEST)) return guard->runtime.buffer(run, id, bytes, 0);
    return resize(&guard->buffers[MOST + id], bytes < 0 ? 0 : (size_t)bytes, (size_t)keep);
}

static void *get_output(fr_run *run, int32_t index, const fr_index *shape) {
    guard->destinations[index] = guard->runtime.output(run, index, shape);
    if (!guard->destinations[index]) return NULL;
    const fr_array *array = &((fr_context *)run)->outputs[index].array;
    return resize(&guard->outputs[index], bytes_of(array->dtype, array->rank, array->shape), 0);
}

/* In two halves, the later first, as threads might take them. */
static int run_tasks(fr_run *run, fr_task_fn fn, const void *args, fr_index tasks, fr_index bytes,
                     int32_t spread) {
    if (bytes < 0 || bytes > LARGEST)
        return guard->runtime.parallel(run, fn, args, tasks, bytes, spread);
    block scratch = {0};
    fr_index middle = spread ? tasks / 2 : 0;
    fn(args, middle, tasks, resize(&scratch, (size_t)bytes, 0));
    if (middle > 0) fn(args, 0, middle, scratch.data);
    free(scratch.data);
    return 0;
}

static void copy_inputs(const fr_context *c) {
    const fr_manifest *manifest = &c->chosen->manifest;
    for (int i = 0; i < manifest->port_count[FR_PORT_INPUT]; i++) {
        const fr_port_info *port = &manifest->ports[FR_PORT_INPUT][i].info;
        const fr_operand *given = &guard->runtime.inputs[i];
        size_t bytes = bytes_of(port->dtype, port->rank, given->shape);
        guard->operands[i] = (fr_operand){resize(&guard->inputs[i], bytes, 0), given->shape};
        if (bytes) memcpy(guard->inputs[i].data, given->data, bytes);
    }
}

int guard_run(fr_run *run, fr_entry_fn program);

int guard_run(fr_run *run, fr_entry_fn program) {
    guard = calloc(1, sizeof *guard);
    guard->runtime = *run;
    copy_inputs((fr_context *)run);
    run->inputs = guard->operands;
    run->buffer = get_buffer;
    run->output = get_output;
    run->parallel = run_tasks;
    int status = program(run);
    *run = guard->runtime;
    for (int i = 0; i < MOST; i++) {
        if (guard->outputs[i].size)
            memcpy(guard->destinations[i], guard->outputs[i].data, guard->outputs[i].size);
        free(guard->inputs[i].data);
        free(guard->outputs[i].data);
        free(guard->buffers[i].data);
        free(guard->buffers[MOST + i].data);
    }
    free(guard);
    return status;
}
