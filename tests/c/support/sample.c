#include "sample.h"

#include <stdlib.h>
#include <string.h>

#include "base/outfile.h"
#include "base/text.h"
#include "testing.h"

/* ---- Protocol buffers. The numbers of the fields are those of onnx.proto. */

static void put_varint(fr_text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) fr_put_bytes(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    fr_put_bytes(out, &(uint8_t){(uint8_t)value}, 1);
}

static void put_number(fr_text *out, uint64_t field, int value) {
    put_varint(out, field << 3);
    put_varint(out, (uint64_t)value);
}

static void put_bytes(fr_text *out, uint64_t field, const void *bytes, size_t size) {
    put_varint(out, field << 3 | 2);
    put_varint(out, size);
    fr_put_bytes(out, bytes, size);
}

static void put_string(fr_text *out, uint64_t field, const char *text) {
    put_bytes(out, field, text, strlen(text));
}

static void put_message(fr_text *out, uint64_t field, fr_text message) {
    put_bytes(out, field, message.data, message.length);
}

static fr_text port(fr_arena *arena, const char *name, int width) {
    fr_text rows = fr_text_in(arena), columns = fr_text_in(arena), shape = fr_text_in(arena);
    fr_text tensor = fr_text_in(arena), type = fr_text_in(arena), info = fr_text_in(arena);
    put_string(&rows, 2, "rows");
    put_number(&columns, 1, width);
    put_message(&shape, 1, rows);
    put_message(&shape, 1, columns);
    put_number(&tensor, 1, FR_F32);
    put_message(&tensor, 2, shape);
    put_message(&type, 1, tensor);
    put_string(&info, 1, name);
    put_message(&info, 2, type);
    return info;
}

static fr_text node(fr_arena *arena, const char *op, const char *a, const char *b, const char *y) {
    fr_text n = fr_text_in(arena);
    put_string(&n, 1, a);
    put_string(&n, 1, b);
    put_string(&n, 2, y);
    put_string(&n, 4, op);
    return n;
}

static fr_text weight(fr_arena *arena, sample s) {
    float *values = FR_NEW(arena, float, s.width);
    for (int k = 0; k < s.width; k++) values[k] = s.factor + (float)k;
    fr_text tensor = fr_text_in(arena);
    put_number(&tensor, 1, s.width);
    put_number(&tensor, 2, FR_F32);
    put_string(&tensor, 8, "w");
    put_bytes(&tensor, 9, values, (size_t)s.width * sizeof *values);
    return tensor;
}

fr_bytes sample_onnx(fr_arena *arena, sample s) {
    fr_text graph = fr_text_in(arena), opset = fr_text_in(arena), model = fr_text_in(arena);
    put_message(&graph, 1, node(arena, "Add", "x", "z", "sum"));
    put_message(&graph, 1, node(arena, "Mul", "sum", "w", "y"));
    put_string(&graph, 2, "sample");
    put_message(&graph, 5, weight(arena, s));
    put_message(&graph, 11, port(arena, "x", s.width));
    put_message(&graph, 11, port(arena, "z", s.width));
    put_message(&graph, 12, port(arena, "y", s.width));
    put_number(&opset, 2, 17);
    put_number(&model, 1, 8);
    put_message(&model, 7, graph);
    put_message(&model, 8, opset);
    return (fr_bytes){(const uint8_t *)model.data, model.length};
}

/* ---- Compiling and running it. */

const char *scratch_path(fr_arena *arena, const char *name) {
    const char *folder = NULL;
    fr_error err;
    assert_ok(fr_temporary_folder(arena, &folder, &err), &err);
    setenv("FERRULE_CACHE_DIR", folder, 1);
    return fr_format(arena, "%s/%s", folder, name);
}

void compile_sample(fr_arena *arena, sample s, const char *artifact) {
    const char *path = scratch_path(arena, "sample.onnx");
    fr_bytes model = sample_onnx(arena, s);
    fr_error err;
    assert_ok(fr_write_file(arena, path, model.data, model.size, &err), &err);
    assert_ok(fr_compile(path, artifact, NULL, &err), &err);
}

fr_array *sample_inputs(fr_arena *arena, sample s, int rows) {
    const int64_t *shape = fr_copy(arena, (int64_t[]){rows, s.width}, 2 * sizeof(int64_t));
    int count = rows * s.width;
    float *x = FR_NEW(arena, float, count), *z = FR_NEW(arena, float, count);
    for (int i = 0; i < count; i++) {
        x[i] = (float)(i % 7);
        z[i] = 1;
    }
    fr_array inputs[] = {{"x", FR_F32, 2, shape, x}, {"z", FR_F32, 2, shape, z}};
    return fr_copy(arena, inputs, sizeof inputs);
}

void assert_sample_output(const fr_context *context, sample s, int rows) {
    const fr_array *y = fr_context_output(context, 0);
    assert_non_null(y);
    assert_int_equal(y->shape[0], rows);
    assert_int_equal(y->shape[1], s.width);
    for (int i = 0; i < rows * s.width; i++) {
        float got = ((const float *)y->data)[i];
        float expected = (float)(i % 7 + 1) * (s.factor + (float)(i % s.width));
        if (got != expected) fail_msg("element %d is %g, not %g", i, got, expected);
    }
}

void assert_runs_as_sample(fr_arena *arena, const fr_model *model, sample s) {
    fr_context *context;
    fr_error err;
    assert_ok(fr_context_new(model, &context, &err), &err);
    assert_ok(fr_context_run(context, sample_inputs(arena, s, 3), 2, &err), &err);
    assert_sample_output(context, s, 3);
    fr_context_free(context);
}
