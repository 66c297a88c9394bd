// As much of CUDA C as the kernels use, for the host's C++ compiler.
#include <math.h>

#include <utility>

#include "mock.h"

static mock_place place;

struct mock_axes {
    unsigned x;
};

#define threadIdx (mock_axes{place.thread})
#define blockIdx (mock_axes{place.block})
#define gridDim (mock_axes{place.blocks})
#define __syncthreads() place.barrier()

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static // blocks run one at a time

struct __align__(16) float4 {
    float x, y, z, w;
};

template <class T> static T __ldg(const T *p) { return *p; }

template <class To, class From> static To mock_bits_as(From x) {
    To y;
    __builtin_memcpy(&y, &x, sizeof y);
    return y;
}

#define __float_as_uint mock_bits_as<unsigned, float>
#define __uint_as_float mock_bits_as<float, unsigned>

// Threads take turns only at barriers.
static int atomicCAS(int *p, int expected, int value) {
    int old = *p;
    if (old == expected) *p = value;
    return old;
}

// ---- Describing a kernel to the library.

template <class T> constexpr char mock_letter = sizeof(T) == 4 ? 'i' : 'l';
template <class T> constexpr char mock_letter<T *> = 'p';

template <auto kernel> struct mock_entry;

template <class... T, void (*kernel)(T...)> struct mock_entry<kernel> {
    static constexpr char parameters[] = {mock_letter<T>..., 0};

    template <size_t... i> static void spread(const long *arguments, std::index_sequence<i...>) {
        kernel((T)arguments[i]...);
    }

    static void call(const long *arguments) { spread(arguments, std::index_sequence_for<T...>{}); }
};

#define MOCK_KERNEL(name, threads)                                                                 \
    mock_kernel mock_##name = {threads, mock_entry<name>::parameters, mock_entry<name>::call, &place};
