/* The names and types of a session's inputs and outputs. */
#include "allocator.h"
#include "session.h"
#include "shape.h"

static OrtStatus *port_count(const OrtSession *session, fr_port_kind kind, size_t *out) {
    *out = fr_model_port_count(session->model, kind);
    return NULL;
}

static OrtStatus *find_port(const OrtSession *session, fr_port_kind kind, size_t index,
                            const fr_port_info **out) {
    int count = fr_model_port_count(session->model, kind);
    if (index >= (size_t)count)
        return ort_fail(ORT_FAIL, "index %zu is past the model's %d %s", index, count,
                        kind == FR_PORT_OUTPUT ? "outputs" : "inputs");
    *out = fr_model_port(session->model, kind, (int)index);
    return NULL;
}

static OrtStatus *port_name(const OrtSession *session, fr_port_kind kind, size_t index,
                            OrtAllocator *allocator, char **out) {
    const fr_port_info *port;
    ORT_TRY(find_port(session, kind, index, &port));
    return ort_copy_text(allocator, port->name, out);
}

/* A size that the client has fixed by name is shown as fixed. The code still takes any. */
static OrtStatus *port_type(const OrtSession *session, fr_port_kind kind, size_t index,
                            OrtTypeInfo **out) {
    const fr_port_info *port;
    ORT_TRY(find_port(session, kind, index, &port));
    ORT_TRY(ort_type_info_new(port->dtype, port->rank, port->shape, port->size_names, out));
    OrtTensorTypeAndShapeInfo *tensor = &(*out)->tensor;
    for (int axis = 0; axis < port->rank; axis++) {
        const char *fixed = ort_pairs_get(&session->fixed_sizes, port->size_names[axis]);
        if (!fixed) continue;
        tensor->sizes[axis] = strtoll(fixed, NULL, 10);
        tensor->names[axis][0] = '\0';
    }
    return NULL;
}

static OrtStatus *port_memory(const OrtSession *session, const OrtMemoryInfo **out, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = &ort_host_memory;
    return NULL;
}

static OrtStatus *input_count(const OrtSession *session, size_t *out) {
    return port_count(session, FR_PORT_INPUT, out);
}

static OrtStatus *input_name(const OrtSession *session, size_t index, OrtAllocator *allocator,
                             char **out) {
    return port_name(session, FR_PORT_INPUT, index, allocator, out);
}

static OrtStatus *input_type(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return port_type(session, FR_PORT_INPUT, index, out);
}

static OrtStatus *output_count(const OrtSession *session, size_t *out) {
    return port_count(session, FR_PORT_OUTPUT, out);
}

static OrtStatus *output_name(const OrtSession *session, size_t index, OrtAllocator *allocator,
                              char **out) {
    return port_name(session, FR_PORT_OUTPUT, index, allocator, out);
}

static OrtStatus *output_type(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return port_type(session, FR_PORT_OUTPUT, index, out);
}

static OrtStatus *defaulted_count(const OrtSession *session, size_t *out) {
    return port_count(session, FR_PORT_DEFAULTED, out);
}

static OrtStatus *defaulted_name(const OrtSession *session, size_t index, OrtAllocator *allocator,
                                 char **out) {
    return port_name(session, FR_PORT_DEFAULTED, index, allocator, out);
}

static OrtStatus *defaulted_type(const OrtSession *session, size_t index, OrtTypeInfo **out) {
    return port_type(session, FR_PORT_DEFAULTED, index, out);
}

void ort_fill_ports(OrtApi *api) {
    api->SessionGetInputCount = input_count;
    api->SessionGetInputName = input_name;
    api->SessionGetInputTypeInfo = input_type;
    api->SessionGetOutputCount = output_count;
    api->SessionGetOutputName = output_name;
    api->SessionGetOutputTypeInfo = output_type;
    api->SessionGetOverridableInitializerCount = defaulted_count;
    api->SessionGetOverridableInitializerName = defaulted_name;
    api->SessionGetOverridableInitializerTypeInfo = defaulted_type;
    api->SessionGetMemoryInfoForInputs = port_memory;
    api->SessionGetMemoryInfoForOutputs = port_memory;
}
