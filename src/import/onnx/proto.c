/* A function for each message of onnx.proto. The numbers in the cases are its field numbers. */
#include "import/onnx/proto.h"

#include <string.h>

#include "import/onnx/wire.h"

enum { MAX_NESTING = 48 };

typedef struct parser {
    fr_arena *arena;
    int depth;
    bool damaged, too_deep;
} parser;

static fr_onnx_graph *parse_graph(parser *p, fr_wire message);

static const char *text(parser *p, fr_wire_field f) { return fr_wire_text(f, p->arena); }

static const char *domain(parser *p, fr_wire_field f) {
    const char *name = text(p, f);
    return strcmp(name, "ai.onnx") == 0 ? "" : name;
}

/* ---- Tensors and types. */

static const char *tensor_name(parser *p, fr_wire message, bool sparse) {
    const char *name = "";
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (sparse && f.number == 1) name = tensor_name(p, fr_wire_message(f), false);
        if (!sparse && f.number == 8) name = text(p, f);
    }
    return name;
}

static fr_onnx_stored parse_stored(parser *p, fr_wire message, bool sparse) {
    return (fr_onnx_stored){tensor_name(p, message, sparse), fr_wire_rest(message), sparse};
}

static void parse_size(parser *p, fr_wire message, fr_onnx_port *port) {
    fr_declaration *declared = &port->declared;
    if (declared->shape.count == FR_MAX_RANK) {
        port->obstacle = fr_format(p->arena, "has more than %d axes", FR_MAX_RANK);
        return;
    }
    int axis = declared->shape.count++;
    declared->shape.at[axis] = -1;
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1 && fr_wire_integer(f) >= 0) declared->shape.at[axis] = fr_wire_integer(f);
        if (f.number == 2 && fr_wire_more(&f.payload)) declared->size_names[axis] = text(p, f);
    }
}

static void parse_shape(parser *p, fr_wire message, fr_onnx_port *port) {
    port->declared.has_rank = true;
    for (fr_wire_field f; fr_wire_next(&message, &f);)
        if (f.number == 1) parse_size(p, fr_wire_message(f), port);
}

static void parse_tensor_type(parser *p, fr_wire message, fr_onnx_port *port) {
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) port->declared.dtype = (fr_dtype)fr_wire_integer(f);
        if (f.number == 2) parse_shape(p, fr_wire_message(f), port);
    }
}

static void parse_type(parser *p, fr_wire message, fr_onnx_port *port, int depth);

/* A TypeProto.Sequence or a TypeProto.Map. */
static void parse_container(parser *p, fr_wire message, fr_onnx_port *port, bool is_map,
                            int depth) {
    fr_onnx_port inner = {0};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (is_map && f.number == 1) inner.key_dtype = (fr_dtype)fr_wire_integer(f);
        if (f.number == (is_map ? 2 : 1)) parse_type(p, fr_wire_message(f), &inner, depth + 1);
    }
    bool holds_maps = !is_map && inner.container == FR_ONNX_MAP;
    port->container = is_map ? FR_ONNX_MAP : holds_maps ? FR_ONNX_MAPS : FR_ONNX_SEQUENCE;
    port->element = inner.declared;
    port->key_dtype = inner.key_dtype;
    port->obstacle = inner.obstacle;
    if (inner.optional || (inner.container && !holds_maps))
        port->obstacle = "has nested containers";
}

/* A TypeProto. Nothing that is supported nests deeply. */
static void parse_type(parser *p, fr_wire message, fr_onnx_port *port, int depth) {
    for (fr_wire_field f; depth < 4 && fr_wire_next(&message, &f);) {
        if (f.number == 1) parse_tensor_type(p, fr_wire_message(f), port);
        if (f.number == 4 || f.number == 5)
            parse_container(p, fr_wire_message(f), port, f.number == 5, depth);
        if (f.number == 8) port->obstacle = "is a sparse tensor";
        if (f.number != 9 || port->optional) continue;
        port->optional = true;
        fr_wire optional = fr_wire_message(f);
        for (fr_wire_field element; fr_wire_next(&optional, &element);)
            if (element.number == 1) parse_type(p, fr_wire_message(element), port, depth + 1);
    }
}

static fr_onnx_port parse_port(parser *p, fr_wire message) {
    fr_onnx_port port = {.declared.name = ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) port.declared.name = text(p, f);
        if (f.number == 2) parse_type(p, fr_wire_message(f), &port, 0);
    }
    return port;
}

/* ---- Nodes. */

static void parse_reals(parser *p, fr_wire_field f, fr_onnx_attribute *attribute) {
    for (fr_wire run = fr_wire_numbers(f, FR_WIRE_FIXED32); fr_wire_more(&run);) {
        uint32_t bits = (uint32_t)fr_wire_number(&run, FR_WIRE_FIXED32);
        FR_PUSH(p->arena, attribute->reals, fr_get_float(FR_F32, &bits, 0));
    }
}

static void parse_integers(parser *p, fr_wire_field f, fr_onnx_attribute *attribute) {
    for (fr_wire run = fr_wire_numbers(f, FR_WIRE_VARINT); fr_wire_more(&run);)
        FR_PUSH(p->arena, attribute->integers, (int64_t)fr_wire_number(&run, FR_WIRE_VARINT));
}

static fr_onnx_attribute parse_attribute(parser *p, fr_wire message) {
    fr_onnx_attribute attribute = {.name = "", .reference = ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: attribute.name = text(p, f); break;
        case 2:
        case 7: parse_reals(p, f, &attribute); break;
        case 3:
        case 8: parse_integers(p, f, &attribute); break;
        case 4:
        case 9: FR_PUSH(p->arena, attribute.strings, text(p, f)); break;
        case 5:
        case 22:
            attribute.tensor = FR_NEW(p->arena, fr_onnx_stored, 1);
            *attribute.tensor = parse_stored(p, fr_wire_message(f), f.number == 22);
            break;
        case 6: attribute.graph = parse_graph(p, fr_wire_message(f)); break;
        case 20: attribute.type = (fr_onnx_attribute_type)fr_wire_integer(f); break;
        case 21: attribute.reference = text(p, f); break;
        default: break;
        }
    }
    return attribute;
}

static fr_onnx_node_proto parse_node(parser *p, fr_wire message) {
    fr_onnx_node_proto proto = {"", "", "", ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: FR_PUSH(p->arena, proto.inputs, text(p, f)); break;
        case 2: FR_PUSH(p->arena, proto.outputs, text(p, f)); break;
        case 3: proto.name = text(p, f); break;
        case 4: proto.op = text(p, f); break;
        case 5: FR_PUSH(p->arena, proto.attributes, parse_attribute(p, fr_wire_message(f))); break;
        case 7: proto.domain = domain(p, f); break;
        case 8: proto.overload = text(p, f); break;
        default: break;
        }
    }
    return proto;
}

/* ---- Graphs, functions and the model. */

static fr_onnx_graph *parse_graph(parser *p, fr_wire message) {
    fr_onnx_graph *g = FR_NEW(p->arena, fr_onnx_graph, 1);
    g->name = g->description = "";
    if (++p->depth > MAX_NESTING) p->too_deep = p->damaged = true;
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: FR_PUSH(p->arena, g->nodes, parse_node(p, fr_wire_message(f))); break;
        case 2: g->name = text(p, f); break;
        case 5:
        case 15:
            FR_PUSH(p->arena, g->initializers, parse_stored(p, fr_wire_message(f), f.number == 15));
            break;
        case 10: g->description = text(p, f); break;
        case 11: FR_PUSH(p->arena, g->inputs, parse_port(p, fr_wire_message(f))); break;
        case 12: FR_PUSH(p->arena, g->outputs, parse_port(p, fr_wire_message(f))); break;
        default: break;
        }
    }
    p->depth--;
    return g;
}

static fr_onnx_opset parse_opset(parser *p, fr_wire message) {
    fr_onnx_opset opset = {""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) opset.domain = domain(p, f);
        if (f.number == 2) opset.version = fr_wire_integer(f);
    }
    return opset;
}

static fr_property parse_property(parser *p, fr_wire message) {
    fr_property property = {"", ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) property.key = text(p, f);
        if (f.number == 2) property.value = text(p, f);
    }
    return property;
}

static fr_onnx_function parse_function(parser *p, fr_wire message) {
    fr_onnx_function fn = {"", "", "", {"", ""}};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: fn.name = fn.body.name = text(p, f); break;
        case 4: FR_PUSH(p->arena, fn.body.inputs, (fr_onnx_port){{text(p, f)}}); break;
        case 5: FR_PUSH(p->arena, fn.body.outputs, (fr_onnx_port){{text(p, f)}}); break;
        case 7: FR_PUSH(p->arena, fn.body.nodes, parse_node(p, fr_wire_message(f))); break;
        case 9: FR_PUSH(p->arena, fn.opsets, parse_opset(p, fr_wire_message(f))); break;
        case 10: fn.domain = domain(p, f); break;
        case 11: FR_PUSH(p->arena, fn.defaults, parse_attribute(p, fr_wire_message(f))); break;
        case 13: fn.overload = text(p, f); break;
        default: break;
        }
    }
    return fn;
}

static void parse_model(parser *p, fr_wire message, fr_onnx_model *m) {
    *m = (fr_onnx_model){0, 0, "", "", "", ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: m->ir_version = fr_wire_integer(f); break;
        case 2: m->producer = text(p, f); break;
        case 3: m->producer_version = text(p, f); break;
        case 4: m->domain = text(p, f); break;
        case 5: m->version = fr_wire_integer(f); break;
        case 6: m->description = text(p, f); break;
        case 7: m->graph = parse_graph(p, fr_wire_message(f)); break;
        case 8: FR_PUSH(p->arena, m->opsets, parse_opset(p, fr_wire_message(f))); break;
        case 14: FR_PUSH(p->arena, m->metadata, parse_property(p, fr_wire_message(f))); break;
        case 25: FR_PUSH(p->arena, m->functions, parse_function(p, fr_wire_message(f))); break;
        default: break;
        }
    }
}

bool fr_onnx_is_lfs_pointer(fr_bytes file) {
    static const char start[] = "version https://git-lfs";
    return file.size >= strlen(start) && memcmp(file.data, start, strlen(start)) == 0;
}

/* Formats that are mistaken for ONNX, which has no signature of its own. */
static const struct {
    size_t offset;
    const char *signature, *kind, *advice;
} other_formats[] = {
    {4, "ORTM", "in ONNX Runtime's .ort format",
     "give the .onnx file that it was converted from, which convert_onnx_models_to_ort leaves in "
     "place"},
    {4, "TFL3", "a TensorFlow Lite model", "convert it to ONNX"},
    {0, "GGUF", "in the GGUF format", "export the original model to ONNX"},
    {0, "\x89HDF", "in the HDF5 format", "export the model to ONNX"},
    {8, "{\"", "in the safetensors format, and has no graph", "export the model to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it"},
};

static fr_status refuse_other_formats(fr_bytes file, fr_error *err) {
    for (int i = 0; i < FR_COUNT(other_formats); i++) {
        size_t at = other_formats[i].offset, length = strlen(other_formats[i].signature);
        if (file.size >= at + length &&
            memcmp(file.data + at, other_formats[i].signature, length) == 0)
            return fr_fail(err, FR_E_UNSUPPORTED, "the file is %s: %s", other_formats[i].kind,
                           other_formats[i].advice);
    }
    return FR_OK;
}

fr_status fr_onnx_parse(fr_bytes file, fr_arena *arena, fr_onnx_model *model, fr_error *err) {
    if (file.size == 0) return fr_fail(err, FR_E_FORMAT, "the model file is empty");
    if (fr_onnx_is_lfs_pointer(file))
        return fr_fail(err, FR_E_FORMAT,
                       "the file is a Git LFS pointer, not the model: fetch it with git lfs pull");
    parser p = {arena};
    parse_model(&p, fr_wire_over(file, &p.damaged), model);
    if (p.too_deep)
        return fr_fail(err, FR_E_LIMIT, "graphs are nested more than %d deep", MAX_NESTING);
    if (p.damaged || !model->graph) FR_TRY(refuse_other_formats(file, err));
    if (p.damaged)
        return fr_fail(err, FR_E_FORMAT, "the file is truncated, damaged or not an ONNX model");
    if (!model->graph)
        return fr_fail(err, FR_E_FORMAT,
                       "the file has no graph: it is truncated, or not an ONNX model");
    return FR_OK;
}
