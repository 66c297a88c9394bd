/* A client of ONNX Runtime's C API, which knows nothing of Ferrule. It prints what it is told, for
 * test_clients.py to compare between the two libraries.
 *
 *     client MODEL    the model is `layer` of that file */
#include <inttypes.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <stdio.h>

enum { WIDTH = 16, MAX_ROWS = 40, MAX_RANK = 4, THREADS = 8, TURNS = 200 };

static const OrtApi *api;
static OrtAllocator *allocator;
static OrtMemoryInfo *memory;
static const char *const input_names[] = {"x"}, *const output_names[] = {"y"};

static void check(OrtStatus *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", api->GetErrorMessage(status));
    exit(1);
}

static void print_status(const char *label, OrtStatus *status) {
    printf("%s: code %d\n", label, status ? (int)api->GetErrorCode(status) : 0);
    api->ReleaseStatus(status);
}

static void print_text(const char *label, char *text) {
    printf("%s: %s\n", label, text ? text : "(none)");
    if (text) check(api->AllocatorFree(allocator, text));
}

static void print_shape(const OrtTensorTypeAndShapeInfo *info) {
    ONNXTensorElementDataType type;
    size_t rank;
    int64_t sizes[MAX_RANK];
    const char *names[MAX_RANK];
    check(api->GetTensorElementType(info, &type));
    check(api->GetDimensionsCount(info, &rank));
    check(api->GetDimensions(info, sizes, rank));
    check(api->GetSymbolicDimensions(info, names, rank));
    printf("type %d, shape", (int)type);
    for (size_t i = 0; i < rank; i++) printf(" %" PRId64 "(%s)", sizes[i], names[i]);
    printf("\n");
}

static void *data_of(OrtValue *value) {
    void *data;
    check(api->GetTensorMutableData(value, &data));
    return data;
}

static void print_and_release(const char *label, OrtValue *value) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    size_t count;
    check(api->GetTensorTypeAndShape(value, &info));
    check(api->GetTensorElementType(info, &type));
    check(api->GetTensorShapeElementCount(info, &count));
    printf("%s: ", label);
    print_shape(info);
    for (size_t i = 0; i < count; i++) {
        if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
            printf(" %.8e", ((float *)data_of(value))[i]);
        else
            printf(" %" PRId64, ((int64_t *)data_of(value))[i]);
    }
    printf("\n");
    api->ReleaseTensorTypeAndShapeInfo(info);
    api->ReleaseValue(value);
}

static OrtValue *matrix(int rows, int columns, int seed) {
    OrtValue *value;
    check(api->CreateTensorAsOrtValue(allocator, (int64_t[]){rows, columns}, 2,
                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    float *data = data_of(value);
    for (int i = 0; i < rows * columns; i++) data[i] = (float)((i * 37 + seed * 11) % 53) / 26 - 1;
    return value;
}

static OrtStatus *run(OrtSession *session, const OrtRunOptions *options, OrtValue *x,
                      OrtValue **y) {
    OrtStatus *status =
        api->Run(session, options, input_names, (const OrtValue *[]){x}, 1, output_names, 1, y);
    api->ReleaseValue(x);
    return status;
}

static void print_ports(const OrtSession *session, const char *label,
                        OrtStatus *(*get_count)(const OrtSession *, size_t *),
                        OrtStatus *(*get_name)(const OrtSession *, size_t, OrtAllocator *, char **),
                        OrtStatus *(*get_type)(const OrtSession *, size_t, OrtTypeInfo **)) {
    size_t count;
    char *name;
    check(get_count(session, &count));
    for (size_t i = 0; i < count; i++) {
        OrtTypeInfo *type;
        const OrtTensorTypeAndShapeInfo *tensor;
        check(get_name(session, i, allocator, &name));
        check(get_type(session, i, &type));
        check(api->CastTypeInfoToTensorInfo(type, &tensor));
        print_text(label, name);
        print_shape(tensor);
        api->ReleaseTypeInfo(type);
    }
    print_status("past the last", get_name(session, count, allocator, &name));
}

static void describe(const OrtSession *session) {
    print_ports(session, "input", api->SessionGetInputCount, api->SessionGetInputName,
                api->SessionGetInputTypeInfo);
    print_ports(session, "output", api->SessionGetOutputCount, api->SessionGetOutputName,
                api->SessionGetOutputTypeInfo);
    print_ports(session, "initializer", api->SessionGetOverridableInitializerCount,
                api->SessionGetOverridableInitializerName,
                api->SessionGetOverridableInitializerTypeInfo);
}

static void print_metadata(OrtModelMetadata *metadata) {
    char *text, **keys;
    int64_t number;
    check(api->ModelMetadataGetProducerName(metadata, allocator, &text));
    print_text("producer", text);
    check(api->ModelMetadataGetGraphName(metadata, allocator, &text));
    print_text("graph", text);
    check(api->ModelMetadataGetGraphDescription(metadata, allocator, &text));
    print_text("graph's description", text);
    check(api->ModelMetadataGetDomain(metadata, allocator, &text));
    print_text("domain", text);
    check(api->ModelMetadataGetDescription(metadata, allocator, &text));
    print_text("description", text);
    check(api->ModelMetadataGetVersion(metadata, &number));
    printf("version: %" PRId64 "\n", number);
    check(api->ModelMetadataLookupCustomMetadataMap(metadata, allocator, "absent", &text));
    print_text("absent", text);
    check(api->ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &keys, &number));
    for (int64_t i = 0; i < number; i++) {
        check(api->ModelMetadataLookupCustomMetadataMap(metadata, allocator, keys[i], &text));
        print_text("key", keys[i]);
        print_text("value", text);
    }
    check(api->AllocatorFree(allocator, keys));
}

/* The outputs are read after all the runs, so that one which a later run overwrote would show. */
static void run_at_several_sizes(OrtSession *session) {
    enum { SIZES = 4, OUTPUTS = 4 };
    const char *names[OUTPUTS] = {"positive", "y", "same", "total"};
    OrtValue *outputs[SIZES][OUTPUTS] = {0};
    for (int i = 0; i < SIZES; i++) {
        OrtValue *x = matrix((int[]){3, 1, 0, 3}[i], WIDTH, i);
        check(api->Run(session, NULL, input_names, (const OrtValue *[]){x}, 1, names, OUTPUTS,
                       outputs[i]));
        api->ReleaseValue(x);
    }
    for (int i = 0; i < SIZES; i++)
        for (int j = 0; j < OUTPUTS; j++) print_and_release(names[j], outputs[i][j]);
}

static void run_on_own_memory(OrtSession *session) {
    float gain = -2.5f, result[2][WIDTH] = {0};
    OrtValue *inputs[] = {NULL, matrix(2, WIDTH, 5)}, *y;
    check(api->CreateTensorWithDataAsOrtValue(memory, &gain, sizeof gain, (int64_t[]){1}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &inputs[0]));
    check(api->CreateTensorWithDataAsOrtValue(memory, result, sizeof result, (int64_t[]){2, WIDTH},
                                              2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    check(api->Run(session, NULL, (const char *[]){"gain", "x"}, (const OrtValue *const *)inputs, 2,
                   output_names, 1, &y));
    void *element;
    check(api->TensorAt(y, (int64_t[]){1, 3}, 2, &element));
    printf("in place: %d %.8e\n", element == &result[1][3], result[1][3]);
    print_status("outside", api->TensorAt(y, (int64_t[]){2, 0}, 2, &element));
    print_and_release("with a gain", y);
    api->ReleaseValue(inputs[0]);
    api->ReleaseValue(inputs[1]);
}

static void make_mistakes(const OrtEnv *env, OrtSession *session) {
    OrtSession *other;
    OrtValue *x = matrix(1, WIDTH, 0), *y = NULL;
    const OrtValue *inputs[] = {x};
    const char *wrong[] = {"z"};
    print_status("no file", api->CreateSession(env, "absent.onnx", NULL, &other));
    print_status("no model", api->CreateSessionFromArray(env, "\xff\xff\xff", 3, NULL, &other));
    print_status("input's name", api->Run(session, NULL, wrong, inputs, 1, output_names, 1, &y));
    print_status("output's name", api->Run(session, NULL, input_names, inputs, 1, wrong, 1, &y));
    print_status("input's shape", run(session, NULL, matrix(1, WIDTH + 1, 0), &y));
    print_status("short buffer",
                 api->CreateTensorWithDataAsOrtValue(memory, data_of(x), 4, (int64_t[]){2}, 1,
                                                     ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    print_status("negative size",
                 api->CreateTensorWithDataAsOrtValue(memory, data_of(x), 4, (int64_t[]){-1}, 1,
                                                     ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    for (int rows = 1; rows <= 3; rows++) {
        OrtValue *given = matrix(rows, WIDTH, 0);
        OrtStatus *status = run(session, NULL, matrix(2, WIDTH, 0), &given);
        printf("2 rows into %d: %s\n", rows, status ? "refused" : "done");
        api->ReleaseStatus(status);
        api->ReleaseValue(given);
    }
    api->ReleaseValue(x);

    OrtRunOptions *options;
    check(api->CreateRunOptions(&options));
    check(api->RunOptionsSetTerminate(options));
    print_status("terminated", run(session, options, matrix(1, WIDTH, 0), &y));
    check(api->RunOptionsUnsetTerminate(options));
    check(run(session, options, matrix(1, WIDTH, 0), &y));
    print_and_release("after the mistakes", y);
    api->ReleaseRunOptions(options);
}

typedef struct worker {
    pthread_t thread;
    OrtSession *session;
    int seed;
    double sum;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        int rows = 1 + (turn * 7 + w->seed) % MAX_ROWS;
        OrtValue *y = NULL;
        check(run(w->session, NULL, matrix(rows, WIDTH, w->seed + turn), &y));
        const float *data = data_of(y);
        for (int i = 0; i < rows * WIDTH; i++) w->sum += data[i] * (1 + i % 5);
        api->ReleaseValue(y);
    }
    return NULL;
}

static void run_from_threads(OrtSession *session) {
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.session = session, .seed = i};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) exit(1);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        printf("thread %d: %.8e\n", i, workers[i].sum);
    }
}

int main(int argc, char **argv) {
    api = OrtGetApiBase()->GetApi(17);
    if (!api || argc != 2) return 2;
    OrtEnv *env;
    OrtSession *session;
    OrtModelMetadata *metadata;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "client", &env));
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateSession(env, argv[1], NULL, &session));
    describe(session);
    run_from_threads(session);
    run_at_several_sizes(session);
    run_on_own_memory(session);
    make_mistakes(env, session);
    check(api->SessionGetModelMetadata(session, &metadata));
    api->ReleaseSession(session);
    print_metadata(metadata);
    api->ReleaseModelMetadata(metadata);
    api->ReleaseMemoryInfo(memory);
    api->ReleaseEnv(env);
    return 0;
}
