#include "ferrule/types.h"

typedef struct dtype_info {
    const char *name;
    int bits;
} dtype_info;

static const dtype_info dtypes[] = {
    [FR_F32] = {"float32", 32},
    [FR_U8] = {"uint8", 8},
    [FR_I8] = {"int8", 8},
    [FR_U16] = {"uint16", 16},
    [FR_I16] = {"int16", 16},
    [FR_I32] = {"int32", 32},
    [FR_I64] = {"int64", 64},
    [FR_BOOL] = {"bool", 8},
    [FR_F16] = {"float16", 16},
    [FR_F64] = {"float64", 64},
    [FR_U32] = {"uint32", 32},
    [FR_U64] = {"uint64", 64},
    [FR_BF16] = {"bfloat16", 16},
    [FR_F8E4M3FN] = {"float8_e4m3fn", 8},
    [FR_F8E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [FR_F8E5M2] = {"float8_e5m2", 8},
    [FR_F8E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [FR_U4] = {"uint4", 4},
    [FR_I4] = {"int4", 4},
    [FR_F4E2M1] = {"float4_e2m1fn", 4},
    [FR_F8E8M0] = {"float8_e8m0fnu", 8},
    [FR_U2] = {"uint2", 2},
    [FR_I2] = {"int2", 2},
    [FR_F6E2M3] = {"float6_e2m3fn", 6},
    [FR_F6E3M2] = {"float6_e3m2fn", 6},
};

static dtype_info info_of(fr_dtype dtype) {
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? dtypes[dtype] : (dtype_info){0};
}

const char *fr_dtype_name(fr_dtype dtype) { return info_of(dtype).name; }

int fr_dtype_bits(fr_dtype dtype) { return info_of(dtype).bits; }
