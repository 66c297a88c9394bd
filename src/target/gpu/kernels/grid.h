/* Arguments, indices and memory on a device, in either dialect. */

typedef int32_t fr_index;

#define FR_ADDRESS(name) FR_GLOBAL char *name##_buffer, int64_t name##_offset
#define FR_POINTER(name) ((FR_GLOBAL void *)(name##_buffer + name##_offset))

#define FR_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define FR_ROLLED(i, begin, end, step)                                                             \
    _Pragma("unroll 1") for (fr_index i = (begin); i < (end); i += (step))

/* A loop that is unrolled four times, so that the loads of four iterations are in flight
 * together. */
#define FR_STRIDED(i, begin, end, step)                                                            \
    _Pragma("unroll 4") for (fr_index i = (begin); i < (end); i += (step))

/* The same for a constant `count` of items that a work-group's threads divide among them. The loop
 * tests `done`, so that the compiler can see that all threads have the same trip count. */
#define FR_SPREAD(i, count)                                                                        \
    _Pragma("unroll 4") for (fr_index done = 0, i = fr_thread();                                   \
                             done < (count) && ((count) % FR_THREADS == 0 || i < (count));         \
                             done += FR_THREADS, i += FR_THREADS)

/* ---- Sizes and indices. */

FR_INLINE fr_index fr_min_index(fr_index a, fr_index b) { return a < b ? a : b; }
FR_INLINE fr_index fr_max_index(fr_index a, fr_index b) { return a > b ? a : b; }
FR_INLINE fr_index fr_plain_div(fr_index a, fr_index b) { return (uint32_t)a / (uint32_t)b; }
FR_INLINE fr_index fr_ceil_div(fr_index a, fr_index b) { return fr_plain_div(a + b - 1, b); }
FR_INLINE int fr_within(fr_index i, fr_index size) { return (uint32_t)i < (uint32_t)size; }

FR_INLINE fr_index fr_floor_div(fr_index a, fr_index b) {
    if (b == 0 || b == -1) return a * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Returns *rest % base, and divides *rest by base: one step of unravelling a flat index. */
FR_INLINE fr_index fr_next_digit(fr_index *rest, fr_index base) {
    const fr_index above = fr_plain_div(*rest, fr_max_index(base, 1)), digit = *rest - above * base;
    *rest = above;
    return digit;
}

typedef struct {
    FR_GLOBAL int32_t *at;
    int32_t code;
} fr_fault;

/* Checks an index that came from data; a negative one counts from the end. One out of range gives
 * 0, and makes the run fail later. */
FR_INLINE fr_index fr_look_up(int64_t i, fr_index size, fr_fault fault) {
    if (i < 0) i += size;
    if (i >= 0 && i < size) return (fr_index)i;
    fr_swap_if_zero(fault.at, fault.code);
    return 0;
}

/* ---- Memory. */

/* The padded length of a row in local memory. The padding spreads a column over the banks, to avoid
 * bank conflicts. */
#define FR_PITCH(floats) (((floats) + 3) / 4 * 4 + 4)

/* Element `at` of an operand of floats if `in_bounds`; `otherwise` if not, with no access. */
FR_INLINE float fr_fetch_or(float otherwise, const FR_GLOBAL void *operand, fr_index at,
                            int in_bounds) {
    return in_bounds ? fr_fetch((const FR_GLOBAL float *)operand + at) : otherwise;
}

/* ---- Runs of `count` consecutive floats, to and from private memory. A run of 4 is one access,
 * and so must be aligned to 16 bytes. */

FR_INLINE void fr_unpack(float *to, float4 v) {
    to[0] = v.x;
    to[1] = v.y;
    to[2] = v.z;
    to[3] = v.w;
}

/* Gives zeros, with no access, unless `in_bounds`. */
FR_INLINE void fr_fetch_run(float *to, const FR_GLOBAL void *operand, fr_index at, int count,
                            int in_bounds) {
    FR_UNROLLED (i, count) to[i] = 0;
    if (!in_bounds) return;
    const FR_GLOBAL float *from = (const FR_GLOBAL float *)operand + at;
    if (count == 4)
        fr_unpack(to, fr_fetch((const FR_GLOBAL float4 *)from));
    else
        FR_UNROLLED (i, count) to[i] = fr_fetch(from + i);
}

FR_INLINE void fr_load_run(float *to, const FR_LOCAL float *from, int count) {
    if (count == 4)
        fr_unpack(to, *(const FR_LOCAL float4 *)from);
    else
        FR_UNROLLED (i, count) to[i] = from[i];
}

FR_INLINE void fr_store_run(FR_LOCAL float *to, const float *from, int count) {
    if (count == 4) {
        const float4 v = {from[0], from[1], from[2], from[3]};
        *(FR_LOCAL float4 *)to = v;
    } else {
        FR_UNROLLED (i, count) to[i] = from[i];
    }
}
