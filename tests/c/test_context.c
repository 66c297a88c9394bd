/* Contexts, with programs written by hand in place of generated code. */
#include <float.h>
#include <string.h>

#include "artifact/manifest_writer.h"
#include "ir/builder.h"
#include "runtime/float_mode.h"
#include "runtime/model.h"
#include "support/testing.h"

static void free_context(void *context) { fr_context_free(context); }

/* For a model (a: float32[n, 2], b: float32[n]) -> (y: float32[n]). */
static fr_context *context_for(fr_arena *arena, fr_entry_fn entry) {
    fr_error err;
    fr_imported imported = {.graph = fr_graph_new(arena)};
    fr_builder *b = fr_builder_new(imported.graph, arena, &err);
    fr_dim n = fr_new_extent(b, FR_SYMBOL_ENTRY, "n");
    fr_add_input(b, "a", (fr_type){FR_F32, FR_SHAPE(n, fr_int(b, 2))});
    fr_add_output(b, "y", fr_add_input(b, "b", (fr_type){FR_F32, FR_SHAPE(n)}));
    fr_text manifest = fr_text_in(arena);
    fr_describe_graph(&manifest, &(fr_options){0}, &imported);
    fr_program program = {0};
    for (int i = 0; i < 2; i++) FR_PUSH(arena, program.schedule.facts, (fr_step_facts){i});
    fr_describe_code(&manifest, &(fr_code_record){0}, &program);

    fr_model *model;
    fr_context *context;
    assert_ok(fr_model_new(manifest.data, manifest.length, &model, &err), &err);
    model->entry = entry;
    assert_ok(fr_context_new(model, &context, &err), &err);
    fr_model_free(model); /* the context keeps it alive */
    fr_arena_defer(arena, free_context, context);
    return context;
}

static const float a_data[] = {1, 2, 3, 4, 5, 6}, b_data[] = {10, 20, 30};
static const int64_t a_shape[] = {3, 2};
static const fr_array a = {"a", FR_F32, 2, a_shape, a_data}, b = {"b", FR_F32, 1, a_shape, b_data};

static fr_status run(fr_context *context, fr_error *err) {
    return fr_context_run(context, (fr_array[]){a, b}, 2, err);
}

static float *open_output(fr_run *r) { return r->output(r, 0, r->inputs[1].shape); }

static float first_output(const fr_context *context) {
    return *(const float *)fr_context_output(context, 0)->data;
}

/* y = a[:, 1] - b */
static int subtract(fr_run *r) {
    const float *x = r->inputs[0].data, *z = r->inputs[1].data;
    float *y = open_output(r);
    for (fr_index i = 0; y && i < r->inputs[1].shape[0]; i++) y[i] = x[2 * i + 1] - z[i];
    return !y;
}

static const float difference[] = {-8, -16, -24};

ARENA_TEST(inputs_go_by_name_or_by_position) {
    fr_context *c = context_for(arena, subtract);
    fr_error err;
    fr_array feeds[][2] = {{a, b}, {b, a}, {a, b}};
    feeds[2][0].name = feeds[2][1].name = NULL;
    for (int i = 0; i < FR_COUNT(feeds); i++) {
        assert_ok(fr_context_run(c, feeds[i], 2, &err), &err);
        assert_string_equal(fr_context_output(c, 0)->name, "y");
        assert_memory_equal(fr_context_output(c, 0)->data, difference, sizeof difference);
    }
    assert_null(fr_context_output(c, 1));
}

ARENA_TEST(a_wrong_input_is_named) {
    fr_context *c = context_for(arena, subtract);
    const struct {
        fr_array second;
        int count;
        const char *message;
    } cases[] = {
        {b, 1, "input \"b\" is missing"},
        {a, 2, "input \"a\" is given twice"},
        {{"c", FR_F32, 1, a_shape, b_data}, 2, "no input \"c\"; its inputs are: \"a\", \"b\""},
        {{"b", FR_I64, 1, a_shape, b_data},
         2,
         "\"b\" has type int64, but the model expects float32"},
        {{"b", FR_F32, 2, a_shape, a_data}, 2, "\"b\" has shape [3, 2], but the model expects [n]"},
        {{"b", FR_F32, 1, (int64_t[]){2}, b_data},
         2,
         "3 in axis 0 of input \"a\", but 2 in axis 0 of input \"b\""},
        {{"b", FR_F32, 1, (int64_t[]){-3}, b_data}, 2, "input \"b\" has an invalid shape"},
        {{"b", FR_F32, 1, (int64_t[]){1LL << 31}, b_data},
         2,
         "input \"b\" is longer than the limit"},
        {{"b", FR_F32, 1, a_shape, NULL}, 2, "input \"b\" has no data"},
    };
    fr_error err;
    for (int i = 0; i < FR_COUNT(cases); i++) {
        assert_ok(run(c, &err), &err);
        fr_array feed[] = {a, cases[i].second};
        assert_int_not_equal(fr_context_run(c, feed, cases[i].count, &err), FR_OK);
        assert_contains(err.message, cases[i].message);
        assert_int_equal(fr_context_run(c, feed, cases[i].count, NULL), err.status);
        assert_null(fr_context_output(c, 0));
    }
}

static void *give_buffer(void *buffer, int index, size_t bytes) {
    return bytes == sizeof difference ? buffer : NULL;
}

ARENA_TEST(outputs_go_to_a_bound_buffer_and_then_to_the_allocator) {
    fr_context *c = context_for(arena, subtract);
    fr_error err;
    float bound[3] = {0}, allocated[3] = {0};
    fr_context_set_allocator(c, give_buffer, allocated);
    assert_ok(fr_context_bind_output(c, 0, bound, sizeof bound - 1, &err), &err);
    assert_int_equal(run(c, &err), FR_E_ARGUMENT);
    assert_contains(err.message, "output \"y\" needs 12 bytes, but its buffer has 11");
    assert_ok(fr_context_bind_output(c, 0, bound, sizeof bound, &err), &err);
    assert_ok(run(c, &err), &err);
    assert_memory_equal(bound, difference, sizeof difference);
    assert_true(allocated[0] == 0);
    assert_ok(fr_context_bind_output(c, 0, NULL, 0, &err), &err);
    assert_ok(run(c, &err), &err);
    assert_memory_equal(allocated, difference, sizeof difference);
    assert_int_equal(fr_context_bind_output(c, 1, bound, sizeof bound, &err), FR_E_ARGUMENT);
}

/* y = b, backwards */
static int reverse(fr_run *r) {
    const float *z = r->inputs[1].data;
    float *y = open_output(r);
    for (fr_index i = 0, n = r->inputs[1].shape[0]; y && i < n; i++) y[i] = z[n - 1 - i];
    return !y;
}

ARENA_TEST(an_output_never_overwrites_an_input) {
    fr_context *c = context_for(arena, reverse);
    fr_error err;
    fr_array feed[] = {a, b};
    for (int turn = 0; turn < 4; turn++) {
        assert_ok(fr_context_run(c, feed, 2, &err), &err);
        feed[1] = *fr_context_output(c, 0);
        feed[1].name = "b";
    }
    assert_memory_equal(feed[1].data, b_data, sizeof b_data);

    float memory[6] = {0};
    feed[1].data = memory;
    assert_ok(fr_context_bind_output(c, 0, memory + 2, sizeof b_data, &err), &err);
    assert_int_equal(fr_context_run(c, feed, 2, &err), FR_E_ARGUMENT);
    assert_contains(err.message, "output \"y\" overlaps input \"b\"");
    assert_ok(fr_context_bind_output(c, 0, memory + 3, sizeof b_data, &err), &err);
    assert_ok(fr_context_run(c, feed, 2, &err), &err);
}

static int grow_buffer(fr_run *r) {
    assert_non_null(r->buffer(r, 0, 0, 0));
    fr_index kept = 0;
    for (fr_index bytes = 1; bytes < 8 << 20; kept = bytes, bytes *= 3) {
        char *data = r->buffer(r, 5, bytes, kept);
        assert_int_equal((uintptr_t)data % FR_ALIGNMENT, 0);
        for (fr_index i = 0; i < kept; i++)
            if (data[i] != (char)(i % 101)) fail_msg("byte %d was lost", (int)i);
        for (fr_index i = kept; i < bytes; i++) data[i] = (char)(i % 101);
    }
    return !r->buffer(r, 1, INT64_MAX, 0);
}

ARENA_TEST(buffers_keep_their_contents_and_refuse_an_overflow) {
    fr_error err;
    assert_int_equal(run(context_for(arena, grow_buffer), &err), FR_E_LIMIT);
    assert_contains(err.message, "too large");
}

static int complain(fr_run *r) {
    return (r->fail)(r, FR_E_INPUT, "node \"%s{}\": {} is not below {}", 2,
                     (fr_index[]){7, INT64_MIN});
}

ARENA_TEST(a_failure_shows_its_values_and_the_inputs) {
    fr_error err;
    assert_int_equal(run(context_for(arena, complain), &err), FR_E_INPUT);
    assert_string_equal(err.message, "node \"%s7\": -9223372036854775808 is not below {} "
                                     "(inputs: \"a\" [3, 2], \"b\" [3])");
}

static int make_denormal(fr_run *r) {
    volatile float smallest = FLT_MIN;
    *open_output(r) = smallest / 4;
    return 0;
}

ARENA_TEST(denormals_are_flushed_inside_a_run_only) {
    fr_context *c = context_for(arena, make_denormal);
    assert_int_equal(run(c, NULL), FR_OK);
    assert_int_equal(first_output(c) == 0, FR_RUN_FLOAT_MODE != 0);
    volatile float smallest = FLT_MIN;
    assert_true(smallest / 4 > 0);
}

static int show_seed(fr_run *r) {
    *open_output(r) = (float)(r->seed >> 8);
    return 0;
}

ARENA_TEST(each_run_has_a_new_seed_from_a_repeatable_series) {
    fr_context *c = context_for(arena, show_seed);
    float seen[4];
    for (int i = 0; i < 4; i++) {
        if (i % 2 == 0) fr_context_set_seed(c, 42);
        assert_int_equal(run(c, NULL), FR_OK);
        seen[i] = first_output(c);
    }
    assert_true(seen[0] != seen[1] && seen[0] == seen[2] && seen[1] == seen[3]);
}

static int32_t stop;

static int get_cancelled(fr_run *r) {
    stop = 1;
    return *r->cancelled || subtract(r);
}

ARENA_TEST(a_cancelled_context_can_run_again) {
    fr_context *c = context_for(arena, get_cancelled);
    fr_error err;
    fr_context_set_cancel_flag(c, &stop);
    assert_int_equal(run(c, &err), FR_E_CANCELLED);
    assert_contains(err.message, "cancelled");
    fr_context_set_cancel_flag(c, NULL);
    assert_ok(run(c, &err), &err);
}

static bool count_down(void *calls_left) {
    volatile float smallest = FLT_MIN;
    assert_true(smallest / 4 > 0); /* it has the caller's floating-point mode */
    return --*(int *)calls_left > 0;
}

static int loop_forever(fr_run *r) {
    while (!fr_must_stop(r))
        assert_int_equal(fr_get_float_mode() & FR_RUN_FLOAT_MODE, FR_RUN_FLOAT_MODE);
    return FR_E_CANCELLED;
}

ARENA_TEST(a_watcher_can_stop_a_run) {
    fr_context *c = context_for(arena, loop_forever);
    int calls_left = 2;
    fr_context_set_watcher(c, count_down, &calls_left);
    assert_int_equal(run(c, NULL), FR_E_CANCELLED);
    assert_int_equal(calls_left, 0);
}

static void do_nothing(const void *args, fr_index begin, fr_index end, void *scratch) {}

/* 1500 bytes of buffers, 200 of scratch and 12 of output. */
static int take_memory(fr_run *r) {
    return !r->buffer(r, 0, 400, 0) || !r->buffer(r, 0, 1000, 400) || !r->buffer(r, 1, 500, 0) ||
           r->parallel(r, do_nothing, NULL, 1, 200, 0) || !r->buffer(r, 0, 10, 0) || subtract(r);
}

ARENA_TEST(the_memory_limit_counts_each_run_alone) {
    fr_context *c = context_for(arena, take_memory);
    fr_context_set_threads(c, 1);
    fr_error err;
    for (int turn = 0; turn < 3; turn++) {
        fr_context_set_memory_limit(c, 1711);
        assert_int_equal(run(c, &err), FR_E_LIMIT);
        assert_contains(err.message,
                        "at least 1712 bytes of memory, and the workspace limit is 1711");
        fr_context_set_memory_limit(c, turn ? 1712 : 0);
        assert_ok(run(c, &err), &err);
    }
}

static int repeat_second_step(fr_run *r) {
    for (int i = 0; r->profile && i < 4; i++) {
        r->profile(r, i > 0);
        r->profile(r, -1);
    }
    return subtract(r);
}

ARENA_TEST(the_profile_counts_each_steps_calls) {
    fr_context *c = context_for(arena, repeat_second_step);
    assert_int_equal(run(c, NULL), FR_OK);
    assert_null(fr_context_step_time(c, 0));
    fr_context_set_profiling(c, true);
    for (int i = 0; i < 2; i++) assert_int_equal(run(c, NULL), FR_OK);
    assert_int_equal(fr_context_step_time(c, 0)->calls, 2);
    assert_int_equal(fr_context_step_time(c, 1)->calls, 6);
    assert_null(fr_context_step_time(c, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_go_by_name_or_by_position),
        cmocka_unit_test(a_wrong_input_is_named),
        cmocka_unit_test(outputs_go_to_a_bound_buffer_and_then_to_the_allocator),
        cmocka_unit_test(an_output_never_overwrites_an_input),
        cmocka_unit_test(buffers_keep_their_contents_and_refuse_an_overflow),
        cmocka_unit_test(a_failure_shows_its_values_and_the_inputs),
        cmocka_unit_test(denormals_are_flushed_inside_a_run_only),
        cmocka_unit_test(each_run_has_a_new_seed_from_a_repeatable_series),
        cmocka_unit_test(a_cancelled_context_can_run_again),
        cmocka_unit_test(a_watcher_can_stop_a_run),
        cmocka_unit_test(the_memory_limit_counts_each_run_alone),
        cmocka_unit_test(the_profile_counts_each_steps_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
