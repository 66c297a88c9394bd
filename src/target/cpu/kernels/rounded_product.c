/* After words.c and codes.c: BATCHES products of M rows, as round_blocks.c has left them in X,
 * STEPS and SUMS_OF_BLOCKS, by N columns of integer weights. Each block's sum is exact:
 *
 *   y = sum over blocks of  step * scale * (sum of x * code  -  zero * sum of x)
 *
 * SUMS_OF_BLOCKS holds -MIDDLE * (sum of x), so a block's integer sum starts from it, and only a
 * zero point other than MIDDLE costs anything more.
 *
 * One row, as in generating a token, is bound by memory: a task then reads one strip from end to
 * end. For more, a task is a block of rows by a panel of VECTORS strips, in tiles of ROWS rows. */

#define BYTE_MASK (0x01010101u * ((1u << BITS) - 1))
#define QUAD_BYTES (WIDE ? 8 : 4) /* of four terms of X */
#define ROW_BYTES (BLOCKS * BLOCK / 4 * QUAD_BYTES)
#define PANELS fr_ceil_div(STRIPS, VECTORS)
#define TILES fr_ceil_div(M, ROWS)
#define FEW_ROWS ((ROWS + 1) / 2)

/* x86 can multiply bytes in pairs without VNNI, but into int16. The pairs of a run of 32 terms with
 * 4-bit codes sum to at most 8 * 2 * 15 * 127, which fits. */
#if WORDS == PAIRS && !WIDE
#define RUN (BLOCK % 32 == 0 ? 32 : 16)
#else
#define RUN BLOCK
#endif

typedef struct {
    k_args args;
    fr_index blocks;
} k_job;

/* Adds four terms to each lane. `codes` has a byte for each. */
FR_INLINE fr_vec k_add_quad(fr_vec sum, fr_ivec codes, const char *x) {
    const fr_ivec first = fr_splat_int(*(const k_word *)x);
#if WIDE
    sum = k_dot(sum, codes & 0x00ff00ff, first);
    return k_dot(sum, codes >> 8 & 0x00ff00ff, fr_splat_int(((const k_word *)x)[1]));
#elif WORDS == PAIRS
    fr_ivec pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
            : "+v"(sum), "=&v"(pairs)
            : "v"(codes), "v"(first));
    return sum;
#else
    return k_dot(sum, codes, first);
#endif
}

/* NEON's dot product takes signed bytes, which 8-bit codes are once MIDDLE is subtracted. */
#define SIGNED_CODES (WORDS == DOTPROD && BITS == 8)

FR_INLINE fr_ivec k_quad_of(const char *group, int quad) {
    const fr_uvec word = (fr_uvec)fr_load((const float *)group);
    if (BITS == 8) return (fr_ivec)(SIGNED_CODES ? word ^ 0x80808080 : word);
    return (fr_ivec)(word >> quad * BITS & BYTE_MASK);
}

typedef struct {
    const char *x[FR_TILE_ROWS], *codes[FR_TILE_VECTORS];
    fr_index first_block[FR_TILE_ROWS], strip[FR_TILE_VECTORS];
} k_tile_operands;

/* Adds the terms from `first` of one run to the integer sums. */
FR_INLINE void k_add_run(fr_tile whole, int rows, int vectors, const k_tile_operands *o,
                         fr_index first) {
    const int in_halves = WORDS == PAIRS && !WIDE;
    fr_tile halves;
    fr_vec(*sum)[FR_TILE_VECTORS] = in_halves ? halves : whole;
    fr_tile_clear(halves, rows, vectors);
    FR_UNROLL(GROUP_UNROLL)
    for (fr_index k = first; k < first + RUN; k += TERMS) {
        if (vectors == 1) k_stream(o->codes[0] + k * (GROUP_BYTES / TERMS));
        FR_UNROLLED (quad, TERMS / 4) {
            fr_ivec codes[FR_TILE_VECTORS];
            FR_UNROLLED (v, vectors)
                codes[v] = k_quad_of(o->codes[v] + k * (GROUP_BYTES / TERMS), quad);
            FR_UNROLLED (r, rows)
                FR_UNROLLED (v, vectors)
                    sum[r][v] = k_add_quad(sum[r][v], codes[v],
                                           o->x[r] + k * (QUAD_BYTES / 4) + quad * QUAD_BYTES);
        }
    }
    FR_UNROLLED (r, in_halves ? rows : 0)
        FR_UNROLLED (v, vectors)
            whole[r][v] = k_dot(whole[r][v], (fr_ivec)halves[r][v], fr_splat_int(0x00010001));
}

FR_INLINE void k_add_block(fr_tile total, int rows, int vectors, const k_args *a,
                           const k_tile_operands *o, fr_index block) {
    const int32_t *sums = (const int32_t *)a->at[SUMS_OF_BLOCKS] + block;
    fr_tile whole;
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors)
            whole[r][v] = (fr_vec)fr_splat_int(SIGNED_CODES ? 0 : sums[o->first_block[r]]);
    for (fr_index k = block * BLOCK; k < (block + 1) * BLOCK; k += RUN)
        k_add_run(whole, rows, vectors, o, k);
    fr_vec scale[FR_TILE_VECTORS], zero[FR_TILE_VECTORS];
    FR_UNROLLED (v, vectors) {
        scale[v] = k_scale(a, o->strip[v], block);
        zero[v] = k_zero(a, o->strip[v], block) * (1.0f / MIDDLE);
    }
    FR_UNROLLED (r, rows) {
        const float step = ((const float *)a->at[STEPS])[o->first_block[r] + block];
        FR_UNROLLED (v, vectors) {
            fr_vec sum = fr_to_float((fr_ivec)whole[r][v]);
            if (HAS_ZEROS) sum = fr_fma(zero[v], fr_splat((float)sums[o->first_block[r]]), sum);
            total[r][v] = fr_fma(sum, scale[v] * step, total[r][v]);
        }
    }
}

/* Not inlined: the compiler would keep the epilogue's constants in the registers of the tile. */
FR_SHARED void k_emit_tile(const k_args *shared, fr_tile total, fr_index row, int rows,
                           fr_index column, int vectors) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index width = fr_min_index(vectors * FR_LANES, N - column);
    for (int r = 0; r < rows; r++)
        for (fr_index j = 0; j < width; j += FR_LANES)
            k_emit(a, row + r, column + j, total[r][j / FR_LANES],
                   N % FR_LANES == 0 ? FR_LANES : (int)fr_min_index(width - j, FR_LANES));
}

/* Rows past `valid`, and strips past the last, repeat the last. `ahead` is for the next panel. */
FR_INLINE void k_tile(int rows, int vectors, const k_args *a, const k_args *shared, fr_index batch,
                      fr_index row, int valid, fr_index strip, fr_lookahead *ahead) {
    k_tile_operands o;
    row += batch * M;
    FR_UNROLLED (r, rows) {
        o.first_block[r] = (row + fr_min_index(r, valid - 1)) * BLOCKS;
        o.x[r] = (const char *)a->at[X] + (row + fr_min_index(r, valid - 1)) * ROW_BYTES;
    }
    FR_UNROLLED (v, vectors) {
        o.strip[v] = k_first_strip(a, batch) +
                     (STRIPS % vectors == 0 ? strip + v : fr_min_index(strip + v, STRIPS - 1));
        o.codes[v] = k_codes(a, o.strip[v]);
    }
    fr_tile total, spilled;
    fr_tile_clear(total, rows, vectors);
#pragma GCC unroll 1
    for (fr_index block = 0; block < BLOCKS; block++) {
        k_add_block(total, rows, vectors, a, &o, block);
        for (fr_index at = 0; ahead && at < ahead->step; at += 64)
            __builtin_prefetch((const void *)(ahead->address + at), 0, 2);
        if (ahead) ahead->address += ahead->step;
    }
    fr_tile_store(total, rows, vectors, (float *)spilled, FR_TILE_VECTORS * FR_LANES);
    k_emit_tile(shared, spilled, row, valid, strip * FR_LANES, vectors);
}

static void k_row_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, strip = fr_next_digit(&batch, STRIPS);
        k_tile(1, 1, a, shared, batch, 0, 1, strip, NULL);
    }
}

static void k_tile_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    const fr_index blocks = ((const k_job *)shared)->blocks;
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, strip = fr_next_digit(&batch, PANELS) * VECTORS;
        const fr_index block = fr_next_digit(&batch, blocks);
        const fr_index first = fr_share(TILES, blocks, block),
                       last = fr_share(TILES, blocks, block + 1);
        fr_lookahead ahead = {(uintptr_t)k_codes(a, k_first_strip(a, batch) + strip) +
                                  VECTORS * STRIP_BYTES,
                              fr_ceil_div(VECTORS * STRIP_BYTES / BLOCKS, last - first)};
        for (fr_index row = first * ROWS; row < last * ROWS; row += ROWS) {
            if (row + ROWS <= M) {
                k_tile(ROWS, VECTORS, a, shared, batch, row, ROWS, strip, &ahead);
                continue;
            }
            for (fr_index rest = row; rest < M; rest += FEW_ROWS)
                k_tile(FEW_ROWS, VECTORS, a, shared, batch, rest,
                       (int)fr_min_index(M - rest, FEW_ROWS), strip, &ahead);
        }
    }
}

static int k_run(k_args *a) {
    const double cycles = (double)BATCHES * STRIPS * (M * BLOCKS * BLOCK / 6.0 + STRIP_BYTES / 8.0);
    if (M == 0 || BATCHES == 0) return 0;
    if (M == 1) return fr_parallel(a->run, k_row_tasks, a, BATCHES * STRIPS, cycles);
    k_job job = {*a, fr_blocks_for(TILES, BLOCK_ROWS / ROWS, BATCHES * PANELS,
                                   fr_threads_for(a->run, cycles))};
    return fr_parallel(a->run, k_tile_tasks, &job, BATCHES * job.blocks * PANELS, cycles);
}
