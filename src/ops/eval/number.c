#include "ops/eval/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

fr_domain fr_domain_of(fr_dtype dtype) {
    if (fr_is_float(dtype)) return FR_REAL;
    return fr_is_signed(dtype) ? FR_SIGNED : FR_UNSIGNED;
}

#define LOAD(type, member)                                                                         \
    for (int64_t k = 0; k < span.count; k++) {                                                     \
        type element;                                                                              \
        memcpy(&element, data + (span.offset + k * span.stride) * (int64_t)sizeof element,         \
               sizeof element);                                                                    \
        to[k].member = (__typeof__(to[k].member))element;                                          \
    }

void fr_load_numbers(const fr_tensor *t, fr_span span, fr_number *to) {
    const char *data = t->data;
    switch (t->dtype) {
    case FR_F32: LOAD(float, f) break;
    case FR_I8: LOAD(int8_t, i) break;
    case FR_U8: LOAD(uint8_t, u) break;
    case FR_I32: LOAD(int32_t, i) break;
    case FR_F64:
    case FR_I64:
    case FR_U64: LOAD(uint64_t, u) break;
    case FR_F16:
    case FR_BF16:
        for (int64_t k = 0; k < span.count; k++)
            to[k].f = fr_get_float(t->dtype, data, span.offset + k * span.stride);
        break;
    default:
        for (int64_t k = 0; k < span.count; k++)
            to[k].i = fr_get_int(t->dtype, data, span.offset + k * span.stride);
    }
}

void fr_read_numbers(const fr_tensor *t, fr_walk *walk, int64_t count, fr_number *to) {
    for (int64_t done = 0; done < count;) {
        fr_span span = fr_walk_next(walk, count - done);
        fr_load_numbers(t, span, to + done);
        done += span.count;
    }
}

fr_number fr_load_number(const fr_tensor *t, int64_t offset) {
    fr_number x;
    fr_load_numbers(t, (fr_span){offset, 1, 1}, &x);
    return x;
}

#define STORE(type, member)                                                                        \
    for (int64_t k = 0; k < count; k++) {                                                          \
        type element = (type)from[k].member;                                                       \
        memcpy(data + (offset + k) * (int64_t)sizeof element, &element, sizeof element);           \
    }

void fr_store_numbers(fr_tensor *t, int64_t offset, int64_t count, const fr_number *from) {
    char *data = t->data;
    switch (t->dtype) {
    case FR_F32: STORE(float, f) break;
    case FR_BOOL: STORE(bool, u) break;
    case FR_I8:
    case FR_U8: STORE(uint8_t, u) break;
    case FR_I16:
    case FR_U16: STORE(uint16_t, u) break;
    case FR_I32:
    case FR_U32: STORE(uint32_t, u) break;
    case FR_F16:
    case FR_BF16:
        for (int64_t k = 0; k < count; k++) fr_set_float(t->dtype, data, offset + k, from[k].f);
        break;
    default: STORE(uint64_t, u)
    }
}

static bool is_less(fr_domain domain, fr_number x, fr_number y) {
    if (domain == FR_REAL) return x.f < y.f;
    return domain == FR_SIGNED ? x.i < y.i : x.u < y.u;
}

fr_number fr_combine(fr_reduction kind, fr_domain domain, fr_number x, fr_number y) {
    bool real = domain == FR_REAL;
    switch (kind) {
    case FR_SUM: return real ? (fr_number){.f = x.f + y.f} : (fr_number){.u = x.u + y.u};
    case FR_PRODUCT: return real ? (fr_number){.f = x.f * y.f} : (fr_number){.u = x.u * y.u};
    case FR_MAX: return is_less(domain, x, y) || (real && isnan(y.f)) ? y : x;
    case FR_MIN: return is_less(domain, y, x) || (real && isnan(y.f)) ? y : x;
    default: return y;
    }
}

fr_number fr_combine_all(fr_reduction kind, fr_domain domain, fr_number total, int64_t count,
                         const fr_number *numbers) {
    for (int64_t k = 0; k < count; k++) total = fr_combine(kind, domain, total, numbers[k]);
    return total;
}

fr_number fr_identity_number(fr_reduction kind, fr_dtype dtype) {
    fr_domain domain = fr_domain_of(dtype);
    if (kind == FR_SUM) return (fr_number){.u = 0};
    if (kind == FR_PRODUCT) return domain == FR_REAL ? (fr_number){.f = 1} : (fr_number){.u = 1};
    if (domain == FR_REAL) return (fr_number){.f = kind == FR_MAX ? -INFINITY : INFINITY};
    int value_bits = dtype == FR_BOOL ? 1 : fr_dtype_bits(dtype) - (domain == FR_SIGNED);
    uint64_t highest = UINT64_MAX >> (64 - value_bits);
    if (kind == FR_MIN) return (fr_number){.u = highest};
    return (fr_number){.u = domain == FR_SIGNED ? ~highest : 0};
}

fr_status fr_resolve_index(int64_t *index, int64_t size, fr_error *err) {
    if (*index < -size || *index >= size)
        return fr_fail(err, FR_E_INPUT, "index %" PRId64 " is out of range for a size of %" PRId64,
                       *index, size);
    if (*index < 0) *index += size;
    return FR_OK;
}
