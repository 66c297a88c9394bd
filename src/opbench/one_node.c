#include "opbench/one_node.h"

#include <stdlib.h>
#include <string.h>

#include "base/protobuf.h"
#include "import/onnx/importer.h"
#include "opbench/operands.h"

typedef struct attribute {
    const char *name;
    fr_items items;
    fr_onnx_attribute_type type;
} attribute;

typedef struct node {
    const char *op, *domain;
    int64_t version;
    fr_given_operands operands;
    FR_LIST(attribute) attributes;
    int results;
} node;

/* ---- Writing the protobuf messages. The field numbers are those of onnx.proto. */

/* The text does not tell an attribute's type ("2" may be an integer, a float or a list), so the
 * value is written in every form that fits. While the type is unset, the importer reads the one it
 * needs. */
static fr_text attribute_message(fr_arena *arena, const attribute *a) {
    enum { NAME = 1, FLOATS = 7, INTS = 8, STRINGS = 9, TYPE = 20 };
    fr_text out = fr_text_in(arena);
    fr_put_field_string(&out, NAME, a->name);
    FR_EACH (number, a->items.numbers)
        fr_put_field_bytes(&out, FLOATS, &(float){*number}, sizeof(float));
    FR_EACH (word, a->items.words) {
        fr_put_field_string(&out, STRINGS, *word);
        if (a->items.integers) fr_put_field_integer(&out, INTS, strtoll(*word, NULL, 10));
    }
    fr_put_field_integer(&out, TYPE, a->type);
    return out;
}

static const char *result_name(fr_arena *arena, const node *n, int index) {
    return n->results == 1 ? "y" : fr_format(arena, "y%d", index);
}

static fr_text node_message(fr_arena *arena, const node *n) {
    enum { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7 };
    fr_text out = fr_text_in(arena);
    FR_EACH (operand, n->operands) fr_put_field_string(&out, INPUT, operand->array.name);
    for (int i = 0; i < n->results; i++)
        fr_put_field_string(&out, OUTPUT, result_name(arena, n, i));
    fr_put_field_string(&out, NAME, n->op);
    fr_put_field_string(&out, OP_TYPE, n->op);
    FR_EACH (a, n->attributes) fr_put_field_message(&out, ATTRIBUTE, attribute_message(arena, a));
    fr_put_field_string(&out, DOMAIN, n->domain);
    return out;
}

/* A graph's input or output. An array without a type gives only a name, which is enough for an
 * output. */
static fr_text port_message(fr_arena *arena, const fr_array *array) {
    enum { NAME = 1, TYPE = 2, TENSOR_TYPE = 1, ELEMENT_TYPE = 1, SHAPE = 2, DIM = 1, VALUE = 1 };
    fr_text out = fr_text_in(arena), type = fr_text_in(arena), tensor = fr_text_in(arena),
            shape = fr_text_in(arena);
    fr_put_field_string(&out, NAME, array->name);
    if (!array->dtype) return out;
    for (int axis = 0; axis < array->rank; axis++) {
        fr_text size = fr_text_in(arena);
        fr_put_field_integer(&size, VALUE, array->shape[axis]);
        fr_put_field_message(&shape, DIM, size);
    }
    fr_put_field_integer(&tensor, ELEMENT_TYPE, array->dtype);
    fr_put_field_message(&tensor, SHAPE, shape);
    fr_put_field_message(&type, TENSOR_TYPE, tensor);
    fr_put_field_message(&out, TYPE, type);
    return out;
}

static fr_bytes model_message(fr_arena *arena, const node *n) {
    enum { IR_VERSION = 1, GRAPH = 7, OPSET = 8, NODE = 1, INPUT = 11, OUTPUT = 12 };
    enum { DOMAIN = 1, VERSION = 2, THIS_IR_VERSION = 10 };
    fr_text out = fr_text_in(arena), graph = fr_text_in(arena), opset = fr_text_in(arena);
    fr_put_field_message(&graph, NODE, node_message(arena, n));
    FR_EACH (operand, n->operands)
        if (*operand->array.name)
            fr_put_field_message(&graph, INPUT, port_message(arena, &operand->array));
    for (int i = 0; i < n->results; i++)
        fr_put_field_message(&graph, OUTPUT,
                             port_message(arena, &(fr_array){result_name(arena, n, i)}));
    fr_put_field_string(&opset, DOMAIN, n->domain);
    fr_put_field_integer(&opset, VERSION, n->version);
    fr_put_field_integer(&out, IR_VERSION, THIS_IR_VERSION);
    fr_put_field_message(&out, GRAPH, graph);
    fr_put_field_message(&out, OPSET, opset);
    return (fr_bytes){(const uint8_t *)out.data, out.length};
}

/* ---- Reading the benchmark's texts. */

/* Reads [DOMAIN.]OP[@VERSION]. */
static fr_status read_name(fr_arena *arena, const char *text, node *n, fr_error *err) {
    const char *dot = strrchr(text, '.'), *op = dot ? dot + 1 : text, *at = strchr(op, '@');
    n->domain = fr_copy_string(arena, text, dot ? (size_t)(dot - text) : 0);
    n->op = fr_copy_string(arena, op, strcspn(op, "@"));
    char *end = NULL;
    n->version = at ? strtoll(at + 1, &end, 10) : dot ? 1 : FR_ONNX_NEWEST_OPSET;
    if (*n->op && n->version > 0 && (!end || !*end)) return FR_OK;
    return fr_fail(
        err, FR_E_ARGUMENT,
        "the operator is \"%s\", and should be like Conv, Resize@11 or com.microsoft.Gelu", text);
}

static fr_status read_attributes(fr_arena *arena, fr_names texts, node *n, fr_error *err) {
    for (int i = 0; i < texts.count; i++) {
        const char *text = texts.at[i], *equals = text ? strchr(text, '=') : NULL;
        if (!equals || equals == text || !equals[1])
            return fr_fail(err, FR_E_ARGUMENT, "attribute \"%s\" should be NAME=VALUE",
                           text ? text : "");
        attribute a = {fr_copy_string(arena, text, (size_t)(equals - text)),
                       fr_read_items(arena, equals + 1)};
        if (a.items.numbers.count == 0) { /* Einsum's equation is one string, despite its commas */
            a.items.integers = false;
            if (strstr(equals, "->") || strcmp(a.name, "equation") == 0) a.items.words.count = 0;
            if (a.items.words.count == 0) FR_PUSH(arena, a.items.words, equals + 1);
        }
        FR_PUSH(arena, n->attributes, a);
    }
    return FR_OK;
}

/* Other operators' further results are optional, but Split divides its operand by their number. */
static int count_results(const node *n) {
    enum { MAX_RESULTS = 1024 };
    if (strcmp(n->op, "Split") != 0) return 1;
    const fr_array *sizes = n->operands.count > 1 ? &n->operands.at[1].array : NULL;
    double count = sizes && sizes->rank == 1 ? (double)sizes->shape[0] : 1;
    FR_EACH (a, n->attributes) {
        if (strcmp(a->name, "split") == 0) count = a->items.words.count;
        if (strcmp(a->name, "num_outputs") == 0 && a->items.integers)
            count = a->items.numbers.at[0];
    }
    return count >= 1 && count <= MAX_RESULTS ? (int)count : 1;
}

static fr_status try_import(fr_arena *arena, const node *n, fr_request request, fr_error *err) {
    fr_arena *scratch = fr_arena_child(arena);
    request.model = model_message(scratch, n);
    fr_status status = fr_import_model(scratch, &request, &(fr_imported){0}, err);
    fr_arena_release(scratch);
    return status == FR_E_SPECIALIZE ? FR_OK : status;
}

/* Catches a misspelt or mistyped attribute, which would silently time something else than was
 * meant. Only the importer knows which attributes it reads and as what, so it is probed. The
 * attribute is first declared a graph: if that imports, nothing reads it. Then each type that its
 * text fits is tried. */
static fr_status check_attribute(fr_arena *arena, node *n, attribute *a, const fr_request *request,
                                 fr_error *err) {
    static const fr_onnx_attribute_type types[][2] = {{FR_ONNX_INTS, FR_ONNX_INT},
                                                      {FR_ONNX_FLOATS, FR_ONNX_FLOAT},
                                                      {FR_ONNX_STRINGS, FR_ONNX_STRING}};
    const fr_options *options = &request->options;
    a->type = FR_ONNX_GRAPH;
    fr_status status = try_import(arena, n, *request, err);
    if (status == FR_OK && options->warn)
        options->warn(
            options->progress_user,
            fr_format(arena, "attribute \"%s\" has no effect on this %s", a->name, n->op));
    int first = a->items.integers ? 0 : a->items.numbers.count ? 1 : 2, last = first < 2 ? 1 : 2;
    for (int kind = first; kind <= last; kind++)
        for (int single = 0; single <= (a->items.words.count == 1) && status != FR_OK; single++) {
            a->type = types[kind][single];
            status = try_import(arena, n, *request, err);
        }
    a->type = FR_ONNX_UNTYPED;
    return status;
}

/* Constant operands become pins, and the others inputs. A pin of the user's takes precedence. */
static void divide_operands(fr_arena *arena, const node *n, fr_options *options,
                            fr_arrays *inputs) {
    fr_arrays pins = {0};
    for (int i = 0; i < options->pin_count; i++) FR_PUSH(arena, pins, options->pins[i]);
    FR_EACH (operand, n->operands) {
        const fr_array *pin = fr_find_pin(options, operand->array.name);
        if (!*operand->array.name || (pin && pin->data)) continue;
        if (operand->constant && !pin)
            FR_PUSH(arena, pins, operand->array);
        else
            FR_PUSH(arena, *inputs, operand->array);
    }
    options->pins = pins.at;
    options->pin_count = pins.count;
}

fr_status fr_write_one_node(fr_arena *arena, const fr_op_benchmark *benchmark, fr_request *request,
                            fr_arrays *inputs, fr_error *err) {
    node n = {0};
    FR_TRY(read_name(arena, benchmark->op, &n, err));
    FR_TRY(fr_read_operands(arena, n.op, benchmark, &n.operands, err));
    FR_TRY(read_attributes(arena, benchmark->attributes, &n, err));
    n.results = count_results(&n);
    request->mode.ignores_unread = true; /* check_attribute warns of it */
    divide_operands(arena, &n, &request->options, inputs);
    if (inputs->count == 0)
        return fr_fail(err, FR_E_ARGUMENT,
                       "every operand is a constant, so there is nothing to run");
    FR_TRY(try_import(arena, &n, *request, err));
    FR_EACH (a, n.attributes) FR_TRY(check_attribute(arena, &n, a, request, err));
    request->model = model_message(arena, &n);
    return FR_OK;
}
