/* The OpenCL C 1.2 part of the prelude that strategy/device.h describes. */

#pragma OPENCL FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wconstant-logical-operand" /* parameters are constants */

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;

#define FR_INLINE static inline __attribute__((always_inline))
#define FR_GLOBAL __global
#define FR_LOCAL __local
#define FR_KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define FR_LOCAL_ARRAY(name, floats) __local float name[floats] __attribute__((aligned(16)))

#define fr_thread() ((int32_t)get_local_id(0))
#define fr_group() ((int32_t)get_group_id(0))
#define fr_groups() ((int32_t)get_num_groups(0))
#define fr_barrier() barrier(CLK_LOCAL_MEM_FENCE)

/* Reads global memory that the kernel does not write. */
#define fr_fetch(p) (*(p))
#define fr_swap_if_zero(p, value) atomic_cmpxchg(p, 0, value)
#define fr_float_bits(x) as_uint(x)
#define fr_bits_float(bits) as_float(bits)
