/* The code of an artifact of format 1, with its own copy of the calling convention as it was then.
 * It stands for files that users have: never change it.
 *
 * y = pow(x, z) * w, for float32[rows, 2]; no rows are an error. */
#include <stdint.h>

typedef void task(const void *args, int64_t begin, int64_t end, void *scratch);

typedef struct operand {
    const float *data;
    const int64_t *shape;
} operand;

typedef struct math {
    double (*unary[17])(double);
    double (*pow)(double, double), (*fmod)(double, double);
} math;

typedef struct run run;
struct run {
    uint32_t size;
    int32_t threads;
    uint64_t seed;
    const float *weights;
    const operand *inputs;
    const math *math;
    const volatile int32_t *cancelled;
    void *(*buffer)(run *r, int32_t id, int64_t bytes, int64_t keep);
    void *(*output)(run *r, int32_t index, const int64_t *shape);
    int (*parallel)(run *r, task *fn, const void *args, int64_t tasks, int64_t scratch,
                    int32_t spread);
    int (*fail)(run *r, int status, const char *message, int32_t count, const int64_t *values);
    void (*profile)(run *r, int32_t step);
};

typedef struct job {
    const run *run;
    float *powers;
} job;

static void raise_each(const void *args, int64_t begin, int64_t end, void *scratch) {
    const job *j = args;
    const operand *in = j->run->inputs;
    for (int64_t i = begin; i < end; i++)
        j->powers[i] = (float)j->run->math->pow(in[0].data[i], in[1].data[i]);
}

int fr_main(run *r);

int fr_main(run *r) {
    int64_t rows = r->inputs[0].shape[0];
    if (r->size < sizeof *r || r->threads < 1 || *r->cancelled || r->profile) return 1;
    if (rows == 0) return r->fail(r, 6, "there are {} rows", 1, &rows);
    job j = {r, r->buffer(r, 0, 8 * rows, 0)};
    float *y = r->output(r, 0, r->inputs[0].shape);
    if (!j.powers || !y || r->parallel(r, raise_each, &j, 2 * rows, 0, 1)) return 1;
    for (int64_t i = 0; i < 2 * rows; i++) y[i] = j.powers[i] * r->weights[i % 2];
    return 0;
}
