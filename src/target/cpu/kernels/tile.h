/* The register tile: a block of a product's result whose sums stay in vector registers. It is the
 * inner loop (the microkernel) of matrix products, convolutions and attention. */

#define FR_TILE_ROWS 14
#define FR_TILE_VECTORS 4

/* With `rows` and `vectors` constant at each call, a tile lives in registers. */
typedef fr_vec fr_tile[FR_TILE_ROWS][FR_TILE_VECTORS];

/* Compilers hoist an epilogue's constants out of the loop over tiles, and then spill the tile's
 * sums to make room for them. fr_free_registers prevents that by clobbering every vector
 * register. */
#define FR_EIGHT(prefix, a, b, c, d, e, f, g, h)                                                   \
    prefix #a, prefix #b, prefix #c, prefix #d, prefix #e, prefix #f, prefix #g, prefix #h
#define FR_LOW_REGISTERS(prefix)                                                                   \
    FR_EIGHT(prefix, 0, 1, 2, 3, 4, 5, 6, 7), FR_EIGHT(prefix, 8, 9, 10, 11, 12, 13, 14, 15)
#define FR_HIGH_REGISTERS(prefix)                                                                  \
    FR_EIGHT(prefix, 16, 17, 18, 19, 20, 21, 22, 23),                                              \
        FR_EIGHT(prefix, 24, 25, 26, 27, 28, 29, 30, 31)

FR_INLINE void fr_free_registers(void) {
#if defined(FR_NEON)
    __asm__ volatile("" ::: FR_LOW_REGISTERS("v"), FR_HIGH_REGISTERS("v"));
#elif defined(FR_FMA) && FR_LANES == 16
    __asm__ volatile("" ::: FR_LOW_REGISTERS("xmm"), FR_HIGH_REGISTERS("xmm"));
#elif defined(__x86_64__)
    __asm__ volatile("" ::: FR_LOW_REGISTERS("xmm"));
#endif
}

FR_INLINE void fr_tile_clear(fr_tile sum, int rows, int vectors) {
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sum[r][v] = fr_splat(0);
}

FR_INLINE void fr_tile_load(fr_tile sum, int rows, int vectors, const float *from, fr_index step) {
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) sum[r][v] = fr_load(from + r * step + v * FR_LANES);
}

FR_INLINE void fr_tile_store(fr_tile sum, int rows, int vectors, float *to, fr_index step) {
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors) fr_store(to + r * step + v * FR_LANES, sum[r][v]);
}

/* A prefetch stream for the weights that are needed next. Each step of a tile prefetches a few more
 * bytes, so that the weights arrive from memory without stalling the arithmetic. */
typedef struct fr_lookahead {
    uintptr_t address;
    fr_index step;
} fr_lookahead;

/* A stream that prefetches a panel of `width` floats, at `next`, while `tiles` tiles go through the
 * current one. It advances by at most `lines` cache lines per step. */
FR_INLINE fr_lookahead fr_look_ahead(const float *next, fr_index width, fr_index tiles,
                                     fr_index lines) {
    return (fr_lookahead){(uintptr_t)next,
                          fr_min_index(fr_ceil_div(width * sizeof(float), tiles), 64 * lines)};
}

/* NEON can multiply by one lane of a register, which saves a broadcast. `volatile` stops gcc from
 * first loading the factors of all rows, for which there are not enough registers. */
FR_INLINE fr_vec fr_add_scaled(fr_vec sum, fr_vec row, float factor) {
#if defined(FR_NEON)
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(row), "w"(factor));
    return sum;
#else
    return fr_fma(fr_splat(factor), row, sum);
#endif
}

#define FR_PRAGMA(text) _Pragma(#text)
#define FR_UNROLL(steps) FR_PRAGMA(GCC unroll steps)

/* Defines the function `name`, which adds x[r][k * x_step] times the row at y + k * y_step to
 * sum[r], for each k below `depth`. Each step prefetches so many `lines`, unless `ahead` is NULL.
 * This is a macro because the unroll pragma needs a literal. */
#define FR_DEFINE_TILE_ADD(name, unroll, lines, factor_type, add_scaled)                           \
    FR_INLINE void name(fr_tile sum, int rows, int vectors, const float *const *x,                 \
                        fr_index x_step, const float *y, fr_index y_step, fr_index depth,          \
                        fr_lookahead *ahead) {                                                     \
        const fr_lookahead next = ahead ? *ahead : (fr_lookahead){0};                              \
        if (ahead) ahead->address += depth * next.step;                                            \
        FR_UNROLL(unroll)                                                                          \
        for (fr_index k = 0; k < depth; k++) {                                                     \
            fr_vec row[FR_TILE_VECTORS];                                                           \
            FR_UNROLLED (v, vectors) row[v] = fr_load(y + k * y_step + v * FR_LANES);              \
            FR_UNROLLED (r, rows) {                                                                \
                factor_type factor = *(const factor_type *)(x[r] + k * x_step);                    \
                FR_UNROLLED (v, vectors) sum[r][v] = add_scaled(sum[r][v], row[v], factor);        \
            }                                                                                      \
            if (!ahead) continue;                                                                  \
            FR_UNROLLED (i, lines)                                                                 \
                __builtin_prefetch((const void *)(next.address + k * next.step + 64 * i), 0, 2);   \
        }                                                                                          \
    }

/* Sets x[r] to the address of each of `rows` rows. Only `valid` exist, and the rest repeat the last
 * of those. */
FR_INLINE void fr_tile_rows(const float **x, int rows, int valid, const float *first,
                            fr_index step) {
    FR_UNROLLED (r, rows) x[r] = first + fr_min_index(r, valid - 1) * step;
}

/* Chooses as it is parsed, so that the compiler spends nothing on the other expression. */
#define FR_IF_CONSTANT(x, yes, no) __builtin_choose_expr(__builtin_constant_p(x), yes, no)

/* Calls `tile(rows, ...)` for a last tile that has only `valid` of the `full` rows. `rows` must be
 * a constant, so it is `valid` if that is constant, and otherwise the smallest of a few sizes that
 * holds it. */
#define FR_SHORT_TILE(tile, valid, full, ...)                                                      \
    do {                                                                                           \
        if (FR_IF_CONSTANT(valid, 1, 0))                                                           \
            tile(valid, __VA_ARGS__);                                                              \
        else if ((valid) == 1)                                                                     \
            tile(1, __VA_ARGS__);                                                                  \
        else if ((valid) <= ((full) + 2) / 3)                                                      \
            tile(((full) + 2) / 3, __VA_ARGS__);                                                   \
        else if ((valid) <= (2 * (full) + 2) / 3 && (full) > 5)                                    \
            tile((2 * (full) + 2) / 3, __VA_ARGS__);                                               \
        else                                                                                       \
            tile((full)-1, __VA_ARGS__);                                                           \
    } while (0)

/* ---- Tiles as functions of their own. Unrolled tiles take most of the C compiler's time. These
 * depend on neither a kernel's sizes nor its epilogue, so a few serve a whole model. */

#define FR_TILE_SEGMENTS 16

/* The terms of a tile: `segments` runs of `depth`. */
typedef struct fr_terms {
    const void *args; /* the kernel's */
    fr_index segments, depth;
    int resumes; /* the sums go on from their values, and not from 0 */
    fr_lookahead ahead;
    const float *y[FR_TILE_SEGMENTS], *x[FR_TILE_SEGMENTS][FR_TILE_ROWS];
} fr_terms;

/* The plain tile, which leaves its sums in rows as wide as the panel. It needs the kernel's
 * k_tile_add, WIDTH, X_DEPTH_STEP and PREFETCH_DISTANCE. */
#define FR_SUM_TERMS(rows, vectors, sums, t)                                                       \
    do {                                                                                           \
        const k_args *a __attribute__((unused)) = (t)->args;                                       \
        fr_tile sum;                                                                               \
        fr_lookahead ahead = (t)->ahead;                                                           \
        fr_tile_clear(sum, rows, vectors);                                                         \
        if (__builtin_expect((t)->resumes, 0)) fr_tile_load(sum, rows, vectors, sums, WIDTH);      \
        FR_UNROLL(1)                                                                               \
        for (fr_index s = 0; s < (t)->segments; s++)                                               \
            k_tile_add(sum, rows, vectors, (t)->x[s], X_DEPTH_STEP, (t)->y[s], WIDTH, (t)->depth,  \
                       PREFETCH_DISTANCE ? &ahead : NULL);                                         \
        if (PREFETCH_DISTANCE) (t)->ahead = ahead;                                                 \
        fr_tile_store(sum, rows, vectors, sums, WIDTH);                                            \
    } while (0)

/* ---- Packing at run time. */

/* The orders that interleave two vectors of so many elements, from element `h` of each. */
#define FR_ZIP_ORDER_4(h) h, h + 4, h + 1, h + 5
#define FR_ZIP_ORDER_8(h) h, h + 8, h + 1, h + 9, h + 2, h + 10, h + 3, h + 11
#define FR_ZIP_ORDER_16(h)                                                                         \
    h, h + 16, h + 1, h + 17, h + 2, h + 18, h + 3, h + 19, h + 4, h + 20, h + 5, h + 21, h + 6,   \
        h + 22, h + 7, h + 23
#if FR_LANES == 16
#define FR_ZIP_ORDER FR_ZIP_ORDER_16
#elif FR_LANES == 8
#define FR_ZIP_ORDER FR_ZIP_ORDER_8
#else
#define FR_ZIP_ORDER FR_ZIP_ORDER_4
#endif
#if defined(__clang__)
#define FR_ZIP_IN(type, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define FR_ZIP_IN(type, x, y, ...) __builtin_shuffle(x, y, (type){__VA_ARGS__})
#endif
#define FR_ZIP(x, y, h) FR_ZIP_IN(fr_ivec, x, y, FR_ZIP_ORDER(h))

/* Transposes a square of vectors by interleaving its two halves, log2(FR_LANES) times. */
FR_INLINE void fr_transpose(fr_vec square[FR_LANES]) {
    FR_UNROLLED (round, __builtin_ctz(FR_LANES)) {
        fr_vec mixed[FR_LANES];
        FR_UNROLLED (i, FR_LANES / 2) {
            mixed[2 * i] = FR_ZIP(square[i], square[i + FR_LANES / 2], 0);
            mixed[2 * i + 1] = FR_ZIP(square[i], square[i + FR_LANES / 2], FR_LANES / 2);
        }
        FR_UNROLLED (i, FR_LANES) square[i] = mixed[i];
    }
}

/* Reduces each of FR_LANES vectors across its lanes, and leaves the result for vectors[l] in lane l
 * of vectors[0]. That takes far fewer shuffles than reducing them one by one. */
#define FR_REDUCE_EACH(vectors, combine)                                                           \
    FR_UNROLLED (round, __builtin_ctz(FR_LANES))                                                   \
        FR_UNROLLED (each_i, FR_LANES / 2 >> round) {                                              \
            const fr_vec low = (vectors)[each_i],                                                  \
                         high = (vectors)[each_i + (FR_LANES / 2 >> round)];                       \
            (vectors)[each_i] = combine(FR_ZIP(low, high, 0), FR_ZIP(low, high, FR_LANES / 2));    \
        }

/* to[r * to_step + c] = from[c * from_step + r], for at most FR_LANES rows. */
FR_SHARED void fr_transpose_band(float *to, fr_index to_step, const float *from, fr_index from_step,
                                 int rows, fr_index columns) {
    if (rows <= FR_LANES / 4) { /* most of a square would be wasted */
        for (int r = 0; r < rows; r++) {
            fr_index c = 0; /* an image's three colours are picked from whole vectors */
            for (; FR_PERMUTES_16 && from_step == 3 && c + FR_LANES <= columns; c += FR_LANES)
                fr_store(to + r * to_step + c, fr_load_every(from + c * 3 + r, 3, FR_LANES));
            FR_UNROLL(4)
            for (; c < columns; c++) to[r * to_step + c] = from[c * from_step + r];
        }
        return;
    }
    for (fr_index c = 0; c < columns; c += FR_LANES) {
        int n = (int)fr_min_index(columns - c, FR_LANES);
        fr_vec square[FR_LANES];
        FR_UNROLLED (l, FR_LANES) {
            const float *column = from + (c + fr_min_index(l, n - 1)) * from_step;
            square[l] = fr_load_some(column, rows);
            /* The CPU follows few of so many streams. Later bands and pieces need these lines. */
            __builtin_prefetch(column + 32, 0, 2);
            __builtin_prefetch(to + (l + FR_LANES) * to_step + c, 0, 2);
            __builtin_prefetch(to + l * to_step + c + 64, 0, 2);
        }
        fr_transpose(square);
        FR_UNROLLED (r, FR_LANES)
            if (r < rows) fr_store_some(to + r * to_step + c, square[r], n);
    }
}

/* Packs `depth` rows of `n` strided elements into one vector each, `width` floats apart. Where the
 * source is contiguous down its columns, it is transposed in registers. */
FR_INLINE void fr_pack_vector(float *to, fr_index width, const float *from, fr_index row_step,
                              fr_index column_step, fr_index depth, int n) {
    if (row_step != 1 || column_step == 1) {
        for (fr_index k = 0; k < depth; k++)
            fr_store(to + k * width, fr_load_every(from + k * row_step, column_step, n));
        return;
    }
    for (fr_index k = 0; n < FR_LANES && k < depth; k++) fr_store(to + k * width, fr_splat(0));
    for (fr_index k = 0; k < depth; k += FR_LANES)
        fr_transpose_band(to + k * width, width, from + k, column_step,
                          (int)fr_min_index(depth - k, FR_LANES), n);
}

/* Packs `depth` rows of `columns` elements into a panel of `width`. The panel's unused columns get
 * arbitrary values. */
FR_INLINE void fr_pack_panel(float *to, fr_index width, const float *from, fr_index row_step,
                             fr_index column_step, fr_index depth, fr_index columns) {
    if (column_step == 1 && columns == width) { /* a row at a time, as it lies */
        for (fr_index k = 0; k < depth; k++, from += row_step, to += width) {
            FR_UNROLLED (v, width / FR_LANES) {
                __builtin_prefetch(from + 8 * row_step + v * FR_LANES);
                fr_store(to + v * FR_LANES, fr_load(from + v * FR_LANES));
            }
        }
        return;
    }
#pragma GCC unroll 1
    for (fr_index j = 0; j < width; j += FR_LANES) {
        fr_index first = fr_min_index(j, columns - 1);
        fr_pack_vector(to + j, width, from + first * column_step, row_step, column_step, depth,
                       (int)fr_min_index(columns - first, FR_LANES));
    }
}
