/* I/O binding: the arguments of a run, kept from one run to the next. */
#include "session.h"
#include "value.h"

/* Names and values, in the arrays that a run takes. */
typedef struct bound {
    char **names;
    OrtValue **values;
    bool *fresh; /* an output that each run allocates anew; its value is the last run's */
    size_t count;
} bound;

struct OrtIoBinding {
    const fr_model *model;
    bound inputs, outputs;
};

static void clear(bound *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->names[i]);
        ort_value_release(list->values[i]);
    }
    free(list->names);
    free(list->values);
    free(list->fresh);
    *list = (bound){0};
}

static bool append(bound *list, const char *name) {
    char **names = reallocarray(list->names, list->count + 1, sizeof *names);
    if (names) list->names = names;
    OrtValue **values = reallocarray(list->values, list->count + 1, sizeof *values);
    if (values) list->values = values;
    bool *fresh = reallocarray(list->fresh, list->count + 1, sizeof *fresh);
    if (fresh) list->fresh = fresh;
    if (!names || !values || !fresh) return false;
    names[list->count] = strdup(name);
    if (!names[list->count]) return false;
    values[list->count++] = NULL;
    return true;
}

static OrtStatus *set(bound *list, const char *name, const OrtValue *value) {
    size_t i = 0;
    while (i < list->count && strcmp(list->names[i], name) != 0) i++;
    if (i == list->count && !append(list, name)) return ort_no_memory();
    OrtValue *earlier = list->values[i];
    list->values[i] = value ? ort_value_retain(value) : NULL;
    list->fresh[i] = !value;
    ort_value_release(earlier);
    return NULL;
}

static OrtStatus *create_binding(OrtSession *session, OrtIoBinding **out) {
    *out = calloc(1, sizeof **out);
    if (!*out) return ort_no_memory();
    (*out)->model = session->model;
    return NULL;
}

static void clear_inputs(OrtIoBinding *binding) { clear(&binding->inputs); }

static void clear_outputs(OrtIoBinding *binding) { clear(&binding->outputs); }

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
    return set(&binding->inputs, name, value);
}

static OrtStatus *bind_output(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    return set(&binding->outputs, name, value);
}

static OrtStatus *bind_output_to_device(OrtIoBinding *binding, const char *name,
                                        const OrtMemoryInfo *memory) {
    return set(&binding->outputs, name, NULL);
}

static OrtStatus *run_with_binding(OrtSession *session, const OrtRunOptions *options,
                                   const OrtIoBinding *binding) {
    const bound *in = &binding->inputs, *out = &binding->outputs;
    for (size_t i = 0; i < out->count; i++) {
        if (!out->fresh[i]) continue;
        ort_value_release(out->values[i]);
        out->values[i] = NULL;
    }
    return ort_run(session, options, (const char *const *)in->names,
                   (const OrtValue *const *)in->values, in->count, (const char *const *)out->names,
                   out->count, out->values);
}

/* The names lie end to end, without terminators. */
static OrtStatus *get_output_names(const OrtIoBinding *binding, OrtAllocator *allocator,
                                   char **text, size_t **lengths, size_t *count) {
    const bound *list = &binding->outputs;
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
    const bound *list = &binding->outputs;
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
