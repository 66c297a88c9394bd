/* Divides a CPU's loop nest into tasks. A task is one piece of the inner loop, at one position of
 * the outer loops. Reduction loops are never divided among tasks. */
#include "codegen/loops/loop_kernel.h"

/* The elements in a piece. A transpose or a reduction takes narrow pieces, so that the cache lines
 * that it strides across stay in the cache. */
enum { WIDE_PIECE = 2048, NARROW_PIECE = 64, SWEPT_PIECE = 256, COPIED_BYTES = 32 << 10 };

static bool is_plain_transpose(const fr_loop_kernel *k, int across) {
    const fr_body *body = k->body;
    if (across < 0 || body->reduction || body->statements.count != 1) return false;
    const fr_nest_loop *outer = &body->loops.at[across];
    fr_dim step = fr_dim_slope(body->destination, k->inner->counter);
    int bits = fr_dtype_bits(body->statements.at[0].dtype);
    bool fills_squares =
        bits == 32 ? fr_dim_guess(outer->extent) > k->lanes / 4 : bits == 8 || bits == 16;
    return fills_squares && step && fr_dim_is(step, 1) &&
           fr_dim_slope(body->destination, outer->counter);
}

/* Whether it goes to kernels/narrow_transpose.h. */
static bool is_narrow_transpose(const fr_loop_kernel *k) {
    enum { FEW_COLUMNS = 4 };
    return fr_element_bytes(k) < 4 || fr_dim_range(k->inner->extent).low <= FEW_COLUMNS;
}

/* Vectors of 32-bit lanes move a short run as well as a copy does. */
static bool is_plain_copy(const fr_loop_kernel *k) {
    enum { LONG_RUN = 1024 };
    const fr_body *body = k->body;
    const fr_statement *result = &body->statements.at[body->result];
    if (body->reduction || result->kind != FR_LOAD) return false;
    FR_EACH (s, body->statements)
        if (s->varies != (s == result)) return false;
    fr_dim from = fr_dim_slope(result->index, k->inner->counter);
    fr_dim to = fr_dim_slope(body->destination, k->inner->counter);
    int64_t shortest = fr_element_bytes(k) == 4 ? LONG_RUN : 4 * k->lanes / fr_element_bytes(k);
    return from && from == to && fr_dim_is(to, 1) && fr_dim_guess(k->inner->extent) >= shortest;
}

static void add_loop_digit(fr_loop_kernel *k, int i) {
    if (!k->body->loops.at[i].reduces) FR_PUSH(k->p.arena, k->digits, fr_loop_digit(&k->p, i));
}

/* Whether a reduction over outer axes covers too much memory to go down one column at a time. */
static bool should_sweep(const fr_loop_kernel *k) {
    enum { MIN_TERMS = 16, MIN_VECTORS = 4, MIN_ELEMENTS = 1 << 15 };
    if (!k->body->reduction || k->inner->reduces) return false;
    FR_EACH (s, k->body->statements) {
        if (s->kind != FR_LOAD || !s->varies) continue;
        fr_dim step = fr_dim_slope(s->index, k->inner->counter);
        if (!step || fr_dim_guess(step) != 1) return false;
    }
    double terms = fr_count_terms(k->body, false), width = (double)fr_dim_guess(k->inner->extent);
    return terms >= MIN_TERMS && width >= MIN_VECTORS * k->lanes && terms * width >= MIN_ELEMENTS;
}

static int64_t piece_length(const fr_loop_kernel *k, bool transposes) {
    if (k->copies) return COPIED_BYTES / fr_element_bytes(k);
    if (k->sweeps) return k->lanes > 8 ? 2 * SWEPT_PIECE : SWEPT_PIECE;
    return transposes || k->body->reduction ? NARROW_PIECE : WIDE_PIECE;
}

/* At a shorter step, a load's lanes are picked from whole vectors, or share their cache lines. */
static int shortest_tiled_step(const fr_loop_kernel *k) {
    if (k->body->statements.count > 1 || k->body->reduction) return k->lanes;
    return 1 + (fr_element_bytes(k) < 4 ? 4 : fr_max_picked_step(k->lanes));
}

static void add_band_digit(fr_loop_kernel *k) {
    fr_dim rows = k->body->loops.at[k->tiled_loop].extent;
    FR_PUSH(k->p.arena, k->digits, (fr_digit){"band", fr_dim_ceil_divi(rows, k->band)});
}

/* Threads divide a transpose's longer axis. That is usually an image's pixels, which they also
 * divide in the steps beside it, so that the data stays with its core. */
static bool has_longer_bands(const fr_loop_kernel *k) {
    enum { MAX_STREAMS = 512 };
    int64_t columns = fr_dim_guess(k->inner->extent);
    return columns <= MAX_STREAMS &&
           fr_dim_guess(k->body->loops.at[k->tiled_loop].extent) > columns;
}

void fr_plan_tasks(fr_loop_kernel *k) {
    int fastest = k->body->interleaves ? -1 : fr_transposed_loop(k->body, shortest_tiled_step(k));
    k->copies = is_plain_copy(k);
    k->sweeps = should_sweep(k);
    k->piece = piece_length(k, fastest >= 0);
    k->slot = k->sweeps ? "[slot]" : "";
    k->tiled_loop = is_plain_transpose(k, fastest) ? fastest : -1;
    k->band = is_narrow_transpose(k) ? NARROW_PIECE : k->lanes;
    /* Interleaved planes are all picked from a piece while it is in the cache. */
    if (fastest < 0 && !k->body->interleaves && fr_dim_guess(k->inner->extent) > k->piece)
        fastest = fr_transposed_loop(k->body, 2);
    for (int i = 0; i < k->inner_number - k->body->interleaves; i++)
        if (i != fastest) add_loop_digit(k, i);
    bool bands_first = k->tiled_loop >= 0 && has_longer_bands(k);
    if (bands_first) add_band_digit(k);
    if (!k->inner->reduces)
        FR_PUSH(
            k->p.arena, k->digits,
            (fr_digit){"piece", k->sweeps ? NULL : fr_dim_ceil_divi(k->inner->extent, k->piece)});
    if (k->tiled_loop < 0 && fastest >= 0) add_loop_digit(k, fastest);
    if (k->tiled_loop >= 0 && !bands_first) add_band_digit(k);
}

void fr_print_piece_bounds(fr_loop_kernel *k) {
    int i = k->inner_number;
    const char *extent = fr_index_text(&k->p, k->inner->extent);
    if (k->sweeps)
        fr_print_line(&k->p, "fr_index i%d = left, stop = right;", i);
    else if (k->inner->reduces || fr_dim_range(k->inner->extent).high <= k->piece)
        fr_print_line(&k->p, "fr_index i%d = 0, stop = %s;", i, extent);
    else
        fr_print_line(&k->p, "fr_index i%d = piece * %d, stop = fr_min_index(i%d + %d, %s);", i,
                      (int)k->piece, i, (int)k->piece, extent);
}

/* The tasks, apart from a sweep's pieces. */
static fr_dim count_tasks(const fr_loop_kernel *k) {
    fr_dim tasks = fr_dim_const(fr_algebra_of(k->inner->extent), 1);
    FR_EACH (d, k->digits)
        if (d->extent) tasks = fr_dim_mul(tasks, d->extent);
    return tasks;
}

/* A sweep's pieces are as wide as the number of threads allows. */
static void print_piece_count(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    if (!k->sweeps) return;
    fr_print_line(p, "const fr_index strips = %s;",
                  fr_index_text(p, fr_dim_ceil_divi(k->inner->extent, NARROW_PIECE)));
    fr_print_line(p, "const fr_index pieces = fr_blocks_for(strips, %d, %s, a->run->threads);",
                  (int)k->piece / NARROW_PIECE, fr_index_text(p, count_tasks(k)));
}

static void print_swept_piece(fr_loop_kernel *k) {
    fr_print_line(&k->p, "const fr_index left = fr_share(strips, pieces, piece) * %d;",
                  NARROW_PIECE);
    fr_print_line(
        &k->p, "const fr_index right = fr_min_index(fr_share(strips, pieces, piece + 1) * %d, %s);",
        NARROW_PIECE, fr_index_text(&k->p, k->inner->extent));
}

static const char *base_text(fr_loop_kernel *k, int digit) {
    fr_dim extent = k->digits.at[digit].extent;
    return extent ? fr_index_text(&k->p, extent) : "pieces";
}

static void print_task_loop(fr_loop_kernel *k, void (*print_task)(fr_loop_kernel *)) {
    fr_printer *p = &k->p;
    fr_add_kernel_name(p, "k_tasks");
    fr_print_line(p, "static void k_tasks(const void *shared, fr_index begin, fr_index end, "
                     "void *scratch) {");
    fr_print_line(p, "FR_LOCAL_ARGS(k_args, a, shared);");
    print_piece_count(k);
    fr_print_line(p, "fr_index rest = begin;");
    for (int d = k->digits.count - 1; d >= 0; d--)
        fr_print_line(p, "fr_index %s = fr_next_digit(&rest, %s);", k->digits.at[d].name,
                      base_text(k, d));
    fr_print_line(p, "for (fr_index task = begin; task < end; task++) {");
    if (k->sweeps) print_swept_piece(k);
    print_task(k);
    for (int d = k->digits.count - 1; d >= 0; d--)
        fr_print_line(p, "if (fr_count_on(&%s, %s)) continue;", k->digits.at[d].name,
                      base_text(k, d));
    fr_print_line(p, "}");
    fr_print_line(p, "}");
}

static void print_run(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    fr_dim elements = fr_dim_const(fr_algebra_of(k->inner->extent), 1);
    int per_cycle = k->copies             ? 4 * k->lanes / fr_element_bytes(k)
                    : k->body->vectorized ? k->lanes
                                          : 2;
    FR_EACH (loop, k->body->loops) elements = fr_dim_mul(elements, loop->extent);
    fr_print_line(p, "static int k_run(k_args *a) {");
    print_piece_count(k);
    fr_print_line(p, "return fr_parallel(a->run, k_tasks, a, %s%s, (double)%s * %d / %d);",
                  k->sweeps ? "pieces * " : "", fr_index_text(p, count_tasks(k)),
                  fr_index_text(p, elements), k->body->statements.count + 2, per_cycle);
    fr_print_line(p, "}");
}

void fr_print_tasks(fr_loop_kernel *k, void (*print_task)(fr_loop_kernel *)) {
    print_task_loop(k, print_task);
    print_run(k);
}
