/* I/O binding: the arguments of a run, kept from one run to the next. */
#include "session.h"
#include "value_list.h"

struct OrtIoBinding {
    const fr_model *model;
    ort_value_list inputs;
    ort_value_list outputs; /* NULL for one that each run allocates anew */
    ort_value_list results; /* the outputs, with what the last run allocated */
};

static OrtStatus *create_binding(OrtSession *session, OrtIoBinding **out) {
    *out = calloc(1, sizeof **out);
    if (!*out) return ort_no_memory();
    (*out)->model = session->model;
    return NULL;
}

static void clear_inputs(OrtIoBinding *binding) { ort_list_clear(&binding->inputs); }

static void clear_outputs(OrtIoBinding *binding) {
    ort_list_clear(&binding->outputs);
    ort_list_clear(&binding->results);
}

static void release_binding(OrtIoBinding *binding) {
    if (!binding) return;
    clear_inputs(binding);
    clear_outputs(binding);
    free(binding);
}

static OrtStatus *bind_input(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    if (fr_model_find_port(binding->model, FR_PORT_INPUT, name) < 0 &&
        fr_model_find_port(binding->model, FR_PORT_DEFAULTED, name) < 0)
        return ort_fail(ORT_INVALID_ARGUMENT, "the model has no input \"%s\"", name);
    return ort_list_set(&binding->inputs, name, value);
}

static OrtStatus *bind_output(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    ORT_TRY(ort_list_set(&binding->outputs, name, value));
    return ort_list_set(&binding->results, name, value);
}

static OrtStatus *bind_output_to_device(OrtIoBinding *binding, const char *name,
                                        const OrtMemoryInfo *memory) {
    return bind_output(binding, name, NULL);
}

static OrtStatus *run_with_binding(OrtSession *session, const OrtRunOptions *options,
                                   const OrtIoBinding *binding) {
    const ort_value_list *in = &binding->inputs;
    ort_value_list *out = (ort_value_list *)&binding->results;
    ORT_TRY(ort_list_set_all(out, &binding->outputs));
    return ort_run(session, options, (const char *const *)in->names,
                   (const OrtValue *const *)in->values, in->count, (const char *const *)out->names,
                   out->count, out->values);
}

/* The names lie end to end, without terminators. */
static OrtStatus *get_output_names(const OrtIoBinding *binding, OrtAllocator *allocator,
                                   char **text, size_t **lengths, size_t *count) {
    const ort_value_list *list = &binding->results;
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++) total += strlen(list->names[i]);
    void *letters, *numbers;
    ORT_TRY(ort_allocate(allocator, total, &letters));
    OrtStatus *status = ort_allocate(allocator, list->count * sizeof **lengths, &numbers);
    if (status) {
        allocator->Free(allocator, letters);
        return status;
    }
    *text = letters;
    *lengths = numbers;
    *count = list->count;
    for (size_t i = 0; i < list->count; i++) {
        (*lengths)[i] = strlen(list->names[i]);
        if ((*lengths)[i]) letters = mempcpy(letters, list->names[i], (*lengths)[i]);
    }
    return NULL;
}

static OrtStatus *get_output_values(const OrtIoBinding *binding, OrtAllocator *allocator,
                                    OrtValue ***values, size_t *count) {
    const ort_value_list *list = &binding->results;
    void *memory;
    ORT_TRY(ort_allocate(allocator, list->count * sizeof **values, &memory));
    *values = memory;
    *count = list->count;
    for (size_t i = 0; i < list->count; i++)
        (*values)[i] = list->values[i] ? ort_value_retain(list->values[i]) : NULL;
    return NULL;
}

void ort_fill_binding(OrtApi *api) {
    api->CreateIoBinding = create_binding;
    api->ReleaseIoBinding = release_binding;
    api->BindInput = bind_input;
    api->BindOutput = bind_output;
    api->BindOutputToDevice = bind_output_to_device;
    api->ClearBoundInputs = clear_inputs;
    api->ClearBoundOutputs = clear_outputs;
    api->RunWithBinding = run_with_binding;
    api->GetBoundOutputNames = get_output_names;
    api->GetBoundOutputValues = get_output_values;
    ORT_IGNORE(api->SynchronizeBoundInputs);
    ORT_IGNORE(api->SynchronizeBoundOutputs);
}
