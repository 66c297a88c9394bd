// As client.c, through ONNX Runtime's C++ classes: options, a model in memory, I/O binding and
// asynchronous runs.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>

namespace {

constexpr int64_t width = 16;
const char *const input_names[] = {"x"}, *const output_names[] = {"y"};

Ort::Value matrix(int64_t rows, int seed) {
    const int64_t shape[] = {rows, width};
    auto value = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape, 2);
    float *data = value.GetTensorMutableData<float>();
    for (int i = 0; i < rows * width; i++) data[i] = float((i * 29 + seed * 13) % 47) / 23 - 1;
    return value;
}

void print(const std::string &label, const Ort::Value &value) {
    auto info = value.GetTensorTypeAndShapeInfo();
    std::printf("%s in %s, %zu bytes:", label.c_str(),
                value.GetTensorMemoryInfo().GetAllocatorName().c_str(),
                value.GetTensorSizeInBytes());
    for (int64_t size : info.GetShape()) std::printf(" [%ld]", size);
    for (size_t i = 0; i < info.GetElementCount(); i++)
        std::printf(" %.8e", value.GetTensorData<float>()[i]);
    std::printf("\n");
}

std::vector<char> read(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

Ort::Session open(const Ort::Env &env, const std::string &path,
                  const Ort::SessionOptions &options) {
    std::vector<char> bytes = read(path);
    return {env, bytes.data(), bytes.size(), options};
}

// Beside the model lies a copy, whose matrix `w` is in the file `weights`.
void supply_weights(const Ort::Env &env, const std::string &path) {
    std::string folder = path.substr(0, path.rfind('/'));
    std::vector<char> file = read(folder + "/weights");
    std::reverse((float *)file.data(), (float *)(file.data() + file.size()));
    Ort::Value x = matrix(2, 3), first = matrix(width, 4), second = matrix(width, 5);
    auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    auto borrow = [&](Ort::Value &w) {
        const int64_t shape[] = {width, width};
        return Ort::Value::CreateTensor(memory, w.GetTensorMutableData<float>(), width * width,
                                        shape, 2);
    };
    Ort::Value shared = borrow(first);
    std::vector<Ort::Value> external;
    external.push_back(borrow(second));

    Ort::SessionOptions ways[4];
    ways[0].AddInitializer("w", shared);
    ways[1].AddExternalInitializers({"w"}, external);
    ways[2].AddExternalInitializersFromFilesInMemory({"weights"}, {file.data()}, {file.size()});
    ways[3].AddConfigEntry("session.model_external_initializers_file_folder_path", folder.c_str());
    for (int i = 0; i < 4; i++) {
        Ort::Session session = open(env, i ? path + ".apart" : path, ways[i].Clone());
        print("supplied", session.Run(Ort::RunOptions(), input_names, &x, 1, output_names, 1)[0]);
    }
}

// Each step's output is the next one's input, and the binding outlives the values that it was
// given.
void run_with_binding(Ort::Session &session) {
    Ort::IoBinding binding(session);
    auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    binding.BindInput("x", matrix(2, 1));
    binding.BindOutput("total", memory);
    for (int step = 0; step < 3; step++) {
        binding.BindOutput("y", memory);
        session.Run(Ort::RunOptions(), binding);
        binding.SynchronizeOutputs();
        auto names = binding.GetOutputNames();
        auto values = binding.GetOutputValues();
        for (size_t i = 0; i < names.size(); i++) print(names[i], values[i]);
        binding.BindInput("x", values[1]);
    }
    Ort::Value y = matrix(2, 0);
    binding.ClearBoundOutputs();
    binding.BindOutput("y", y);
    session.Run(Ort::RunOptions(), binding);
    print("bound", y);
    try {
        binding.BindInput("z", y);
    } catch (const Ort::Exception &) {
        std::printf("there is no z\n");
    }
}

void run_async(Ort::Session &session) {
    Ort::RunOptions options;
    options.SetRunTag("tag").SetRunLogSeverityLevel(4);
    std::printf("%s %d\n", options.GetRunTag(), options.GetRunLogSeverityLevel());
    for (const char *name : {"x", "z"}) {
        Ort::Value x = matrix(3, 2), y(nullptr);
        std::promise<std::pair<size_t, bool>> done;
        auto callback = [](void *user, OrtValue **, size_t count, OrtStatus *status) {
            static_cast<decltype(done) *>(user)->set_value({count, Ort::Status(status).IsOK()});
        };
        session.RunAsync(options, &name, &x, 1, output_names, &y, 1, callback, &done);
        auto [count, ok] = done.get_future().get();
        std::printf("%zu outputs, ok: %d\n", count, ok);
        if (ok) print("later", y);
    }
}

// Half of the threads share a session, and the others open their own at once.
void run_from_threads(const Ort::Env &env, const char *path, Ort::Session &shared) {
    std::vector<std::future<Ort::Value>> results;
    for (int i = 0; i < 8; i++) {
        results.push_back(std::async(std::launch::async, [&, i] {
            Ort::Session own =
                i % 2 ? open(env, path, Ort::SessionOptions()) : Ort::Session(nullptr);
            Ort::Session &session = i % 2 ? own : shared;
            Ort::Value x = matrix(i + 1, i);
            for (int turn = 0; turn < 3; turn++)
                x = std::move(
                    session.Run(Ort::RunOptions(nullptr), input_names, &x, 1, output_names, 1)[0]);
            return x;
        }));
    }
    for (auto &result : results) print("thread", result.get());
}

} // namespace

int main(int argc, char **argv) try {
    if (argc != 2) return 2;
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL).DisableCpuMemArena();
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    Ort::SessionOptions clone = options.Clone();
    std::printf("%s %d\n", clone.GetConfigEntry("session.intra_op.allow_spinning").c_str(),
                clone.HasConfigEntry("absent"));
    std::printf("%s\n", Ort::GetAvailableProviders().back().c_str());

    Ort::Session session = open(env, argv[1], clone);
    for (const std::string &name : session.GetOutputNames()) std::printf("%s\n", name.c_str());
    run_with_binding(session);
    run_async(session);
    run_from_threads(env, argv[1], session);
    supply_weights(env, argv[1]);

    options.AddFreeDimensionOverrideByName("rows", 5);
    Ort::TypeInfo type = open(env, argv[1], options).GetInputTypeInfo(0);
    for (int64_t size : type.GetTensorTypeAndShapeInfo().GetShape()) std::printf("%ld\n", size);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
