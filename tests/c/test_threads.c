/* Many threads on one model. This also runs under ThreadSanitizer, generated code included. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/request.h"
#include "runtime/os/pool.h"
#include "support/compiled.h"
#include "support/sample.h"

/* A run shares out its work only while the pool has more threads than there are other runs. */
enum { CALLERS = 8, POOL = CALLERS + 3 };

typedef struct caller {
    const fr_model *model;
    const void *task;
    int number;
    bool right;
} caller;

static void call_together(void *(*body)(void *), const fr_model *model, const void *task) {
    pthread_t threads[CALLERS];
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){model, task, i};
        assert_int_equal(pthread_create(&threads[i], NULL, body, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < CALLERS; i++) assert_true(callers[i].right);
}

typedef struct exercise {
    const fr_array *inputs;
    int count;
    fr_array expected;
} exercise;

static bool passes(fr_context *context, const exercise *e) {
    if (fr_context_run(context, e->inputs, e->count, NULL) != FR_OK) return false;
    const fr_array *output = fr_context_output(context, 0);
    int64_t bytes = fr_array_bytes(output);
    return bytes == fr_array_bytes(&e->expected) &&
           memcmp(output->data, e->expected.data, (size_t)bytes) == 0;
}

/* The task is two exercises, which it takes in turn. */
static void *run_exercises(void *argument) {
    caller *c = argument;
    const exercise *exercises = c->task;
    fr_context *context = NULL;
    c->right = fr_context_new(c->model, &context, NULL) == FR_OK;
    for (int turn = 0; c->right && turn < 4; turn++)
        c->right = passes(context, &exercises[(turn + c->number) % 2]);
    fr_context_free(context);
    return NULL;
}

static exercise solved(fr_arena *arena, fr_context *context, const fr_array *inputs, int count) {
    fr_error err;
    assert_ok(fr_context_run(context, inputs, count, &err), &err);
    return (exercise){inputs, count, fr_copy_array(arena, fr_context_output(context, 0))};
}

static const char layers[] =
    "graph(%x: f32[n, 12, 12, 32]) {\n"
    "  %a = conv %x, f32[3, 3, 32, 32](random 1) strides=[1, 1] dilations=[1, 1] groups=1 "
    "before=[1, 1] after=[1, 1]\n"
    "  %b = layer_norm %a epsilon=0.01\n"
    "  %c = matmul %b, f32[32, 64](random 2)\n"
    "  %d = softmax %c axis=3\n"
    "  return %d\n"
    "}";

ARENA_TEST(callers_share_a_model_and_the_pool) {
    const fr_graph *reference = parse_graph(arena, layers);
    fr_context *alone = compile_graph(arena, parse_graph(arena, layers), "native");
    fr_context_set_threads(alone, 1);
    exercise exercises[2];
    for (int i = 0; i < 2; i++) {
        fr_tensor *x = random_inputs(arena, reference, FR_INTS(1 + 2 * i), 1);
        assert_runs_as(arena, alone, reference, x, 1e-4);
        fr_array input = {"x", FR_F32, 4, x->shape.at, x->data};
        exercises[i] = solved(arena, alone, fr_copy(arena, &input, sizeof input), 1);
    }
    call_together(run_exercises, fr_context_model(alone), exercises);
    assert_true(count_files("/proc/self/task") > 2); /* workers took part */
}

static const sample s = {64, 2};

static fr_model *open_sample(fr_bytes bytes) {
    fr_model *model = NULL;
    fr_model_open_memory(bytes.data, bytes.size, NULL, &model, NULL);
    return model;
}

/* z is all ones, so one row of it gives the same result: but by another variant. */
static exercise *sample_exercises(fr_arena *arena) {
    scratch_path(arena, "");
    fr_model *model = open_sample(sample_onnx(arena, s));
    fr_context *context;
    assert_int_equal(fr_context_new(model, &context, NULL), FR_OK);
    exercise *exercises = FR_NEW(arena, exercise, 2);
    exercises[0] = exercises[1] = solved(arena, context, sample_inputs(arena, s, 900), 2);
    assert_sample_output(context, s, 900);
    fr_array *broadcasting = sample_inputs(arena, s, 900);
    broadcasting[1] = sample_inputs(arena, s, 1)[1];
    exercises[1].inputs = broadcasting;
    fr_context_free(context);
    fr_model_free(model);
    return exercises;
}

ARENA_TEST(callers_compile_and_switch_variants) {
    const exercise *exercises = sample_exercises(arena);
    fr_model *model = open_sample(sample_onnx(arena, s));
    call_together(run_exercises, model, exercises);
    fr_model_free(model);
}

typedef struct opening {
    fr_bytes bytes;
    const exercise *exercise;
} opening;

static void *open_and_close(void *argument) {
    caller *c = argument;
    const opening *o = c->task;
    c->right = true;
    for (int turn = 0; c->right && turn < 4; turn++) {
        fr_model *model = open_sample(o->bytes);
        fr_context *context = NULL;
        c->right = fr_context_new(model, &context, NULL) == FR_OK && passes(context, o->exercise);
        fr_model_free(model);
        fr_context_free(context);
    }
    return NULL;
}

ARENA_TEST(callers_open_and_close_models) {
    call_together(open_and_close, NULL, &(opening){sample_onnx(arena, s), sample_exercises(arena)});
}

static int32_t stop;
static atomic_int started;

/* The first caller stops all the others. */
static void *run_until_cancelled(void *argument) {
    caller *c = argument;
    const exercise *e = c->task;
    fr_context *context = NULL;
    fr_status status = fr_context_new(c->model, &context, NULL);
    if (status == FR_OK) fr_context_set_cancel_flag(context, &stop);
    for (started++; status == FR_OK;) {
        status = fr_context_run(context, e->inputs, e->count, NULL);
        if (c->number == 0 && started == CALLERS) __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    }
    c->right = status == FR_E_CANCELLED;
    fr_context_free(context);
    return NULL;
}

ARENA_TEST(one_flag_cancels_many_runs) {
    const exercise *exercises = sample_exercises(arena);
    fr_model *model = open_sample(sample_onnx(arena, s));
    call_together(run_until_cancelled, model, exercises);
    fr_model_free(model);
}

int main(void) {
    alarm(300);
    fr_pool_resize(POOL);
#ifdef __SANITIZE_THREAD__
    setenv("FERRULE_CC", "cc -O1 -fsanitize=thread", 1);
#else
    setenv("FERRULE_CC", "cc -O0", 0);
#endif
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_a_model_and_the_pool),
        cmocka_unit_test(callers_compile_and_switch_variants),
        cmocka_unit_test(callers_open_and_close_models),
        cmocka_unit_test(one_flag_cancels_many_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
