/* The host's code in an artifact of format 2, with its own copy of the calling convention as it was
 * then. It stands for files that users have: never change it.
 *
 * y = w[ids] * v, for int32[n], on a device whose kernel is in format2_kernel.cl. */
#include <stdint.h>

typedef struct run run;

typedef struct launch {
    int32_t step, kernel;
    int64_t groups;
    int32_t buffer_count;
    const int64_t *buffers;
    int32_t size_count;
    const int64_t *sizes;
    const char *fault;
} launch;

typedef struct device {
    int64_t (*buffer)(run *r, int32_t id, int64_t bytes, int64_t keep);
    int (*upload)(run *r, int64_t to, const void *from, int64_t bytes);
    int (*download)(run *r, void *to, int64_t from, int64_t bytes);
    int (*copy)(run *r, int64_t to, int64_t from, int64_t bytes);
    int (*launch)(run *r, const launch *l);
} device;

typedef struct operand {
    const void *data;
    const int64_t *shape;
} operand;

struct run {
    uint32_t size;
    int32_t threads;
    uint64_t seed;
    const void *weights;
    const operand *inputs;
    const void *math, *cancelled, *buffer;
    void *(*output)(run *r, int32_t index, const int64_t *shape);
    const void *parallel, *fail, *profile;
    const device *device;
};

int fr_main(run *r);

int fr_main(run *r) {
    const device *d = r->device;
    const int64_t n = r->inputs[0].shape[0], weights = (int64_t)1 << 48;
    int64_t ids = d->buffer(r, 0, 4 * n, 0), both = d->buffer(r, 1, 8 * n, 0);
    void *y = r->output(r, 0, &n);
    if (!ids || !both || !y) return 1;
    int64_t buffers[] = {ids, weights, weights + 128, both};
    launch l = {0, 0, (n + 1) / 2, 4, buffers, 1, &n, "no such row"};
    return d->upload(r, ids, r->inputs[0].data, 4 * n) || d->launch(r, &l) ||
           d->copy(r, both + 4 * n, both, 4 * n) || d->download(r, y, both + 4 * n, 4 * n);
}
