/* The parts of ferrule/analyze.h that only C can reach. tests/python has the rest. */
#include <stdlib.h>
#include <string.h>

#include "runtime/model.h"
#include "support/sample.h"
#include "support/testing.h"
#include "verify/probe.h"

static const char *case_path(fr_arena *arena, const char *name) {
    return fr_format(arena, FR_SOURCE_DIR "/tests/cases/%s/model.onnx", name);
}

static void free_analysis(void *result) { fr_analysis_free(result); }

static fr_invented_inputs invent(fr_arena *arena, const fr_model *model, fr_arrays given,
                                 fr_arrays shapes) {
    const fr_invented_inputs *inputs;
    fr_error err;
    assert_ok(
        fr_invent_inputs(model, given.at, given.count, shapes.at, shapes.count, &inputs, &err),
        &err);
    fr_arena_defer(arena, free_analysis, (void *)inputs);
    return *inputs;
}

static const fr_array *random_inputs(fr_arena *arena, const fr_model *model, int *count) {
    enum { OPEN_SIZE = 6 };
    fr_arrays shapes = {0};
    const fr_port_info *port;
    for (int i = 0; (port = fr_model_port(model, FR_PORT_INPUT, i)); i++) {
        int64_t *shape = FR_NEW(arena, int64_t, port->rank);
        for (int axis = 0; axis < port->rank; axis++)
            shape[axis] = port->shape[axis] < 0 ? OPEN_SIZE : -1;
        FR_PUSH(arena, shapes, (fr_array){port->name, .rank = port->rank, .shape = shape});
    }
    *count = shapes.count;
    return invent(arena, model, (fr_arrays){0}, shapes).at;
}

static fr_model *planned(fr_arena *arena, const char *path) {
    fr_model *model;
    fr_error err;
    assert_ok(fr_model_plan(path, NULL, &model, &err), &err);
    fr_free_model_with(arena, model);
    return model;
}

ARENA_TEST(invented_inputs_repeat_and_leave_out_those_that_are_given) {
    const fr_model *model = planned(arena, FR_SOURCE_DIR "/examples/digits/digits.onnx");
    fr_array three = {"image", .rank = 4, .shape = (const int64_t[]){3, -1, -1, -1}};
    fr_array image = invent(arena, model, (fr_arrays){0}, (fr_arrays){&three, 1}).at[0];
    assert_int_equal(image.shape[0], 3);
    unsigned short state[3] = {1, 2, 3};
    for (int64_t i = 0; i < fr_array_bytes(&image) / 4; i++)
        assert_true(((const float *)image.data)[i] == (float)(2 * erand48(state) - 1));
    assert_int_equal(invent(arena, model, (fr_arrays){0}, (fr_arrays){0}).at[0].shape[0], 1);
    assert_int_equal(invent(arena, model, (fr_arrays){&image, 1}, (fr_arrays){0}).count, 0);

    const fr_invented_inputs *inputs;
    assert_int_equal(fr_invent_inputs(model, NULL, 1, NULL, 0, &inputs, NULL), FR_E_ARGUMENT);
    three.shape = (const int64_t[]){INT64_MAX, -1, -1, -1};
    assert_int_equal(fr_invent_inputs(model, NULL, 0, &three, 1, &inputs, NULL), FR_E_LIMIT);
}

/* A point that is traced to the wrong value would put the blame on a correct node. */
static void assert_all_points_agree(fr_arena *arena, const char *path) {
    fr_error err;
    fr_request request = {.path = path};
    assert_ok(fr_read_options(arena, NULL, &request.options, &err), &err);
    assert_ok(fr_read_file(arena, path, &request.model, &err), &err);
    int count;
    const fr_array *inputs = random_inputs(arena, planned(arena, path), &count);
    fr_reference_run reference;
    assert_ok(fr_run_reference(arena, &request, inputs, count, 0, &reference, &err), &err);
    fr_probe probe;
    fr_divergence_search search = {&reference.request, &reference, .tolerance = 1e-4};
    assert_ok(fr_probe_open(arena, &search, &probe, &err), &err);
    assert_true(probe.points.count > 0);
    bool outputs_differ;
    assert_ok(fr_probe_compare(&probe, probe.points, &outputs_differ, &err), &err);
    assert_false(outputs_differ);
    FR_EACH (point, probe.points)
        if (fr_point_differs(&probe, *point))
            fail_msg("%s: %s is off by %g", path, (*point)->source->origin->label, (*point)->error);
}

ARENA_TEST(values_are_found_again_after_the_passes) {
    static const char *const cases[] = {"bn_after_shared_depthwise_conv", "bert_fused_layer",
                                        "unfold_dynamic_size", "qdq_conv_relu"};
    for (int i = 0; i < FR_COUNT(cases); i++)
        assert_all_points_agree(arena, case_path(arena, cases[i]));
}

ARENA_TEST(damaged_details_are_left_out) {
    static const char *const details[] = {
        "",
        "[1]",
        "{\"sources\":[\"\",7,\"\\\" (\"],\"links\":[0,3],\"layout\":1}",
        "{\"steps\":[-1],\"inputs\":[99]}",
        "{\"sources\":[\"a\"],\"links\":[0],\"outputs\":{},\"flops\":\"div(\",\"bytes\":\"in9_9\"}",
        "{\"flops\":\"9223372036854775807*9223372036854775807\"}"};
    fr_model *model = planned(arena, case_path(arena, "qdq_conv_relu"));
    for (int i = 0; i < FR_COUNT(details); i++) {
        model->manifest.steps[0].details = details[i];
        const fr_report *report;
        const char *dot;
        assert_int_equal(fr_model_report(model, &report, NULL), FR_OK);
        assert_int_equal(fr_model_draw(model, &dot, NULL), FR_OK);
        const fr_step_report *step = report->steps[0];
        assert_true(step->guessed && step->flops == step->info->flops);
        assert_int_equal(step->links.count + step->steps.count + step->inputs.count, 0);
        assert_contains(dot, "cluster_0");
        fr_analysis_free(report);
        fr_analysis_free(dot);
    }
}

ARENA_TEST(a_report_outlives_its_model_and_context) {
    fr_bytes bytes = sample_onnx(arena, (sample){5, 2});
    fr_model *model;
    fr_context *context;
    fr_error err;
    assert_ok(fr_model_open_memory(bytes.data, bytes.size, NULL, &model, &err), &err);
    assert_ok(fr_context_new(model, &context, &err), &err);
    int count;
    const fr_array *inputs = random_inputs(arena, model, &count);
    const fr_report *profile;
    fr_trace *trace;
    assert_int_equal(fr_measure_profile(context, NULL, 0, (fr_effort){2}, &profile, NULL),
                     FR_E_INPUT);
    assert_ok(fr_measure_profile(context, inputs, count, (fr_effort){2}, &profile, &err), &err);
    assert_ok(fr_trace_new(&trace, &err), &err);
    assert_ok(fr_trace_run(trace, context, inputs, count, &err), &err);
    fr_context_free(context);
    fr_model_free(model);

    const char *path = scratch_path(arena, "trace.json");
    assert_ok(fr_trace_write(trace, path, FR_TRACE_ARRAY, &err), &err);
    assert_ok(fr_read_file(arena, path, &bytes, &err), &err);
    assert_contains(fr_copy_string(arena, (const char *)bytes.data, bytes.size),
                    profile->steps[0]->info->result);
    assert_true(profile->steps[0]->calls == 1);
    fr_trace_free(trace);
    fr_analysis_free(profile);
}

static void a_benchmark_takes_its_operands_as_given(void **state) {
    const char *attributes[] = {"transB=1"};
    fr_op_benchmark benchmark = {sizeof benchmark,
                                 "Gemm",
                                 "3x5 float32:7x5=-2..2 [1,2,3,4,5,6,7.5]",
                                 {attributes, 1},
                                 .effort = {1}};
    const fr_op_results *s;
    fr_error err;
    assert_ok(fr_run_op_benchmark(&benchmark, &s, &err), &err);
    assert_int_equal(s->constant_count, 2);
    assert_int_equal(s->outputs[0].shape[1], 7);
    assert_string_equal(s->candidates[0]->implementation, "matmul");
    assert_true(s->candidates[0]->agrees);
    fr_analysis_free(s);
    benchmark.path = "model.onnx";
    assert_int_equal(fr_run_op_benchmark(&benchmark, &s, NULL), FR_E_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invented_inputs_repeat_and_leave_out_those_that_are_given),
        cmocka_unit_test(values_are_found_again_after_the_passes),
        cmocka_unit_test(damaged_details_are_left_out),
        cmocka_unit_test(a_report_outlives_its_model_and_context),
        cmocka_unit_test(a_benchmark_takes_its_operands_as_given),
    };
    setenv("FERRULE_CC", "cc -O0", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
