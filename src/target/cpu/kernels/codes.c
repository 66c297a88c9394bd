/* For the templates that read coded weights (ops/coded.h): their layout, and how to decode them.
 *
 * A strip is FR_LANES columns of the product's result, so that a lane is a column and nothing is
 * ever summed across lanes. Each strip lies in one piece, and its terms come in groups:
 *
 *   CODES    [strips, groups, TERMS, lanes] of floats, if BITS is 16 or 32;
 *            otherwise [strips, groups, lanes] of 32-bit words that hold TERMS codes each
 *   SCALES   [strips, BLOCKS, lanes] of float16 if HALF_SCALES, and otherwise of float32
 *   ZEROS    the same shape, of uint8 if BYTE_ZEROS; only if HAS_ZEROS
 *   LEVELS   16 floats, for a format whose codes are not their own levels; only if HAS_LEVELS
 *
 * Byte i of a word holds the terms i, i + 4, ..., low bits first, so one shift and one mask give
 * four consecutive terms as bytes. A strip has BLOCKS blocks of BLOCK terms, with padding at its
 * end, and a matrix has STRIPS strips. With HAS_CHOICES, CHOICES names each batch's matrix. */

#define HAS_SCALES (BITS <= 8)
#define TERMS (HAS_SCALES ? 32 / BITS : 8)
#define GROUP_BYTES (TERMS * BITS / 8 * FR_LANES)
#define BLOCK_GROUPS (BLOCK / TERMS)
#define STRIP_BYTES (BLOCKS * BLOCK_GROUPS * GROUP_BYTES)
#define CODE_BITS (HAS_SCALES ? BITS : 8) /* so that shifts are valid in code that is dead */
#define MIDDLE (HAS_LEVELS ? 0 : 1 << (CODE_BITS - 1))

/* Far enough ahead to cover the latency of memory, at the rate that one core can read it. */
#define STREAM_AHEAD 4096

FR_INLINE fr_index k_first_strip(const k_args *a, fr_index batch) {
    return HAS_CHOICES ? ((const int64_t *)a->at[CHOICES])[batch] * STRIPS : 0;
}

FR_INLINE const char *k_codes(const k_args *a, fr_index strip) {
    return (const char *)a->at[CODES] + strip * STRIP_BYTES;
}

FR_INLINE void k_stream(const char *group) {
    FR_UNROLLED (line, (GROUP_BYTES + 63) / 64)
        __builtin_prefetch((const void *)((uintptr_t)group + STREAM_AHEAD + 64 * line), 0, 2);
}

FR_INLINE fr_vec k_scale(const k_args *a, fr_index strip, fr_index block) {
    const fr_index at = (strip * BLOCKS + block) * FR_LANES;
    if (!HAS_SCALES) return fr_splat(1);
    return HALF_SCALES ? fr_load_f16((const uint16_t *)a->at[SCALES] + at)
                       : fr_load((const float *)a->at[SCALES] + at);
}

/* The zero point, less MIDDLE. */
FR_INLINE fr_vec k_zero(const k_args *a, fr_index strip, fr_index block) {
    const fr_index at = (strip * BLOCKS + block) * FR_LANES;
    if (!HAS_ZEROS) return fr_splat(0);
    if (!BYTE_ZEROS) return fr_load((const float *)a->at[ZEROS] + at) - (float)MIDDLE;
    return fr_to_float(fr_load_some_u8((const uint8_t *)a->at[ZEROS] + at, FR_LANES) - MIDDLE);
}

/* Looks up the low four bits of each lane. */
FR_INLINE fr_vec k_listed_level(const k_args *a, fr_ivec codes) {
    fr_vec level = {0};
    FR_UNROLLED (part, 16 / FR_LANES) {
        fr_vec levels = fr_load((const float *)a->at[LEVELS] + part * FR_LANES);
        level = fr_blend((codes & (16 - FR_LANES)) == part * FR_LANES, fr_permute(levels, codes),
                         level);
    }
    return level;
}

/* The code at bit `shift` of each word, less MIDDLE and an integer `zero`. A code is put in the
 * mantissa of the power of two that makes its lowest bit worth 1, which spares a shift and a
 * conversion. */
FR_INLINE fr_vec k_integer_level(fr_uvec word, int shift, fr_vec zero) {
    const fr_vec power = fr_splat(1 << (23 - shift % 16));
    const fr_uvec code = word >> shift / 16 * 16 & ((1u << CODE_BITS) - 1) << shift % 16;
    return (fr_vec)(code | (fr_uvec)power) - (power + (float)MIDDLE + zero);
}

/* Term `t` of a group, before it is scaled. */
FR_INLINE fr_vec k_steps(const k_args *a, const char *group, int t, fr_vec zero) {
    if (BITS == 32) return fr_load((const float *)group + t * FR_LANES);
    if (BITS == 16) {
        const uint16_t *halves = (const uint16_t *)group + t * FR_LANES;
        return BFLOAT ? fr_from_bf16(fr_load_some_u16(halves, FR_LANES)) : fr_load_f16(halves);
    }
    const fr_uvec word = (fr_uvec)fr_load((const float *)group);
    const int shift = t % 4 * 8 + t / 4 * CODE_BITS, mask = (1 << CODE_BITS) - 1;
    const int looks_up = FR_PERMUTES_16 && BITS <= 4; /* which both masks and converts */
    if (!HAS_LEVELS && !looks_up && BYTE_ZEROS) return k_integer_level(word, shift, zero);
    const fr_ivec codes = (fr_ivec)(word >> shift);
    const fr_vec level = HAS_LEVELS ? k_listed_level(a, codes)
                         : looks_up
                             ? fr_permute(fr_to_float((fr_lane_numbers() & mask) - MIDDLE), codes)
                             : k_integer_level(word, shift, fr_splat(0));
    return HAS_ZEROS ? level - zero : level;
}

/* Decodes groups `begin` to `end` - 1 of a strip, to a vector a term, `step` floats apart. */
FR_INLINE void k_decode(const k_args *a, float *to, fr_index step, fr_index strip, fr_index begin,
                        fr_index end) {
    for (fr_index g = begin; g < end; g++, to += TERMS * step) {
        const char *group = k_codes(a, strip) + g * GROUP_BYTES;
        const fr_index block = fr_plain_div(g, BLOCK_GROUPS);
        const fr_vec scale = k_scale(a, strip, block), zero = k_zero(a, strip, block);
        FR_UNROLLED (t, TERMS) fr_store(to + t * step, k_steps(a, group, t, zero) * scale);
    }
}
