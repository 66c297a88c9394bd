/* After words.c and codes.c: BATCHES products of M rows, as round_blocks.c has left them in X,
 * STEPS and SUMS_OF_BLOCKS, by N columns of integer weights. The template before this one
 * (rounded_rows.c or rounded_windows.c) addresses the rows. Each block's sum is exact:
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
#define BLOCK_BYTES (BLOCK / 4 * QUAD_BYTES)
#define WIDTH (VECTORS * FR_LANES)
#define PANELS fr_ceil_div(STRIPS, VECTORS)
#define TILES fr_ceil_div(M, ROWS)
#define FEW_ROWS ((ROWS + 1) / 2)

/* x86 can multiply bytes in pairs without VNNI, but into int16. The pairs of a run of 32 terms with
 * 4-bit codes sum to at most 8 * 2 * 15 * 127, which fits. With 8-bit codes only one pair does, and
 * only since round_blocks.c has bounded it by 128 steps. */
#define IN_HALVES (WORDS == PAIRS && !WIDE && BITS < 8)
#define RUN (!IN_HALVES ? BLOCK : BLOCK % 32 == 0 ? 32 : 16)

#define ONES fr_splat_int(0x00010001)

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
    if (!IN_HALVES)
        __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum), "=&v"(pairs)
                : "v"(codes), "v"(first), "v"(ONES));
    else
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

/* Adds the terms from `first` of one run to the integer sums. They start at byte `at` of a row. */
FR_INLINE void k_add_run(fr_tile whole, int rows, int vectors, const k_tile_operands *o,
                         fr_index first, fr_index at) {
    fr_tile halves;
    fr_vec(*sum)[FR_TILE_VECTORS] = IN_HALVES ? halves : whole;
    fr_tile_clear(halves, rows, vectors);
    FR_UNROLL(GROUP_UNROLL)
    for (fr_index group = 0; group < RUN / TERMS; group++) {
        const fr_index k = first + group * TERMS;
        if (vectors == 1) k_stream(o->codes[0] + k * (GROUP_BYTES / TERMS));
        FR_UNROLLED (quad, TERMS / 4) {
            fr_ivec codes[FR_TILE_VECTORS];
            FR_UNROLLED (v, vectors)
                codes[v] = k_quad_of(o->codes[v] + k * (GROUP_BYTES / TERMS), quad);
            FR_UNROLLED (r, rows)
                FR_UNROLLED (v, vectors)
                    sum[r][v] =
                        k_add_quad(sum[r][v], codes[v],
                                   o->x[r] + at + (group * (TERMS / 4) + quad) * QUAD_BYTES);
        }
    }
    FR_UNROLLED (r, IN_HALVES * rows)
        FR_UNROLLED (v, vectors) whole[r][v] = k_dot(whole[r][v], (fr_ivec)halves[r][v], ONES);
}

FR_INLINE void k_add_block(fr_tile total, int rows, int vectors, const k_args *a,
                           const k_tile_operands *o, fr_index block) {
    const fr_index offset = k_block_offset(a, block);
    const int32_t *sums = (const int32_t *)a->at[SUMS_OF_BLOCKS] + offset;
    fr_tile whole;
    FR_UNROLLED (r, rows)
        FR_UNROLLED (v, vectors)
            whole[r][v] = (fr_vec)fr_splat_int(SIGNED_CODES ? 0 : sums[o->first_block[r]]);
    for (fr_index k = 0; k < BLOCK; k += RUN)
        k_add_run(whole, rows, vectors, o, block * BLOCK + k,
                  offset * BLOCK_BYTES + k / 4 * QUAD_BYTES);
    fr_vec scale[FR_TILE_VECTORS], zero[FR_TILE_VECTORS];
    FR_UNROLLED (v, vectors) {
        scale[v] = k_scale(a, o->strip[v], block);
        zero[v] = k_zero(a, o->strip[v], block) * (1.0f / MIDDLE);
    }
    FR_UNROLLED (r, rows) {
        const float step = ((const float *)a->at[STEPS])[o->first_block[r] + offset];
        FR_UNROLLED (v, vectors) {
            fr_vec sum = fr_to_float((fr_ivec)whole[r][v]);
            if (HAS_ZEROS) sum = fr_fma(zero[v], fr_splat((float)sums[o->first_block[r]]), sum);
            total[r][v] = fr_fma(sum, scale[v] * step, total[r][v]);
        }
    }
}

/* A tile's place in the product. Rows past `valid`, and strips past the last, repeat the last. */
typedef struct {
    const void *args;
    fr_index batch, row, strip;
    int valid;
    fr_lookahead ahead; /* for the next panel */
} k_place;

FR_INLINE void k_sum_tile(int rows, int vectors, int valid, float *totals, k_place *p) {
    FR_LOCAL_ARGS(k_args, a, p->args);
    k_tile_operands o;
    fr_index first[FR_TILE_ROWS];
    k_find_rows(a, first, p->row, rows, valid);
    FR_UNROLLED (r, rows) {
        o.first_block[r] = first[r];
        o.x[r] = (const char *)a->at[X] + first[r] * BLOCK_BYTES;
    }
    FR_UNROLLED (v, vectors) {
        o.strip[v] =
            k_first_strip(a, p->batch) +
            (STRIPS % vectors == 0 ? p->strip + v : fr_min_index(p->strip + v, STRIPS - 1));
        o.codes[v] = k_codes(a, o.strip[v]);
    }
    fr_tile total;
    fr_lookahead ahead = p->ahead;
    fr_tile_clear(total, rows, vectors);
#pragma GCC unroll 1
    for (fr_index block = 0; block < BLOCKS; block++) {
        __asm__("" : "+r"(block)); /* opaque, or gcc would keep an address for each row */
        k_add_block(total, rows, vectors, a, &o, block);
        for (fr_index at = 0; vectors > 1 && at < ahead.step; at += 64)
            __builtin_prefetch((const void *)(ahead.address + at), 0, 2);
        ahead.address += ahead.step;
    }
    p->ahead = ahead;
    fr_tile_store(total, rows, vectors, totals, WIDTH);
}

/* A tile needs nearly all the vector registers, and gets them only in a function of its own. */
FR_PART void k_whole_tile(float *totals, k_place *p) { k_sum_tile(ROWS, VECTORS, ROWS, totals, p); }

FR_PART void k_short_tile(float *totals, k_place *p) {
    k_sum_tile(FEW_ROWS, VECTORS, p->valid, totals, p);
}

FR_PART void k_one_row(float *totals, k_place *p) { k_sum_tile(1, 1, 1, totals, p); }

FR_PART void k_emit_tile(const float *totals, const k_place *p, int vectors) {
    FR_LOCAL_ARGS(k_args, a, p->args);
    const fr_index row = p->row, column = p->strip * FR_LANES,
                   width = fr_min_index(vectors * FR_LANES, N - column);
    for (int r = 0, rows = p->valid; r < rows; r++, totals += WIDTH)
        for (fr_index j = 0; j < width; j += FR_LANES)
            k_emit(a, row + r, column + j, fr_load(totals + j),
                   N % FR_LANES == 0 ? FR_LANES : (int)fr_min_index(width - j, FR_LANES));
}

static void k_row_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_args *a = shared;
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, strip = fr_next_digit(&batch, STRIPS);
        k_place p = {shared, batch, batch, strip, 1};
        fr_vec total;
        k_one_row((float *)&total, &p);
        k_emit_tile((float *)&total, &p, 1);
    }
}

static void k_tile_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    const k_args *a = shared;
    const fr_index blocks = ((const k_job *)shared)->blocks;
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, strip = fr_next_digit(&batch, PANELS) * VECTORS;
        const fr_index block = fr_next_digit(&batch, blocks);
        const fr_index first = fr_share(TILES, blocks, block),
                       last = fr_share(TILES, blocks, block + 1),
                       end_row = batch * M + fr_min_index(last * ROWS, M);
        k_place p = {shared, batch, batch * M + first * ROWS, strip};
        p.ahead = (fr_lookahead){(uintptr_t)k_codes(a, k_first_strip(a, batch) + strip) +
                                     VECTORS * STRIP_BYTES,
                                 fr_ceil_div(VECTORS * STRIP_BYTES / BLOCKS, last - first)};
        for (; p.row < end_row; p.row += p.valid) {
            fr_vec totals[ROWS * VECTORS];
            if (p.row + ROWS <= end_row) {
                p.valid = ROWS;
                k_whole_tile((float *)totals, &p);
            } else {
                p.valid = (int)fr_min_index(end_row - p.row, FEW_ROWS);
                k_short_tile((float *)totals, &p);
            }
            k_emit_tile((float *)totals, &p, VECTORS);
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
