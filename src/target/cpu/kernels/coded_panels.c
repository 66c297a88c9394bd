/* For product.c, after codes.c: decodes the part of a panel that one pass needs. A block of many
 * rows then shares that work, and only the narrow codes come from memory. */

#define CODED
#define PANEL_SLACK (2 * TERMS) /* a pass may start and end within a group */

/* Returns the address of term `first`. A strip past the last repeats it. */
FR_SHARED const float *k_decode_panel(const k_args *shared, float *to, fr_index batch,
                                      fr_index column, fr_index first, fr_index count) {
    FR_LOCAL_ARGS(k_args, a, shared);
#pragma GCC unroll 1
    for (int v = 0; v < VECTORS; v++)
        k_decode(a, to + v * FR_LANES, VECTORS * FR_LANES,
                 k_first_strip(a, batch) + fr_min_index(column / FR_LANES + v, STRIPS - 1),
                 fr_plain_div(first, TERMS), fr_ceil_div(first + count, TERMS));
    return to + first % TERMS * VECTORS * FR_LANES;
}

/* Prefetches the codes of the next panel, of which each pass takes its share. */
FR_INLINE fr_lookahead k_look_ahead(const k_args *a, fr_index batch, fr_index column,
                                    fr_index first, fr_index tiles) {
    const fr_index term_bytes = VECTORS * FR_LANES * BITS / 8;
    uintptr_t next = (uintptr_t)k_codes(a, k_first_strip(a, batch) + column / FR_LANES) +
                     VECTORS * STRIP_BYTES + first * term_bytes;
    return (fr_lookahead){next, fr_min_index(fr_ceil_div(term_bytes, tiles), 64)};
}
