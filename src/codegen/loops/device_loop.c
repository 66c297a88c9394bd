/* A generated loop nest as a device's kernel. Neighbouring threads take neighbouring iterations of
 * the inner loop, so their accesses coalesce. There are three forms:
 *
 *   - elementwise: a thread for each element;
 *   - a transpose, whose loads and stores are contiguous along different loops: a work-group for
 *     each square tile, which it transposes in local memory;
 *   - a reduction: several threads (lanes) for each result. Each reduces a strided share, and a
 *     tree in local memory combines them. The order of a sum is thus fixed by the kernel's text. */
#include "base/integer.h"
#include "codegen/loops/dialect.h"
#include "codegen/loops/printer.h"

enum { MAX_THREADS = 256, TILE = 32 };

typedef struct device_loop {
    fr_printer p;
    const fr_body *body;
    const fr_device_target *device;
    int threads;
} device_loop;

static fr_digits digits_of(const device_loop *k, bool reducing) {
    fr_digits digits = {0};
    for (int i = 0; i < k->body->loops.count; i++)
        if (k->body->loops.at[i].reduces == reducing)
            FR_PUSH(k->p.arena, digits, fr_loop_digit(&k->p, i));
    return digits;
}

static fr_dim count_of(const device_loop *k, fr_digits digits) {
    fr_dim count = fr_dim_const(fr_algebra_of(k->body->destination), 1);
    FR_EACH (d, digits) count = fr_dim_mul(count, d->extent);
    return count;
}

/* Splits the C variable `number` into loop counters. The printed code overwrites it. */
static void print_digits(fr_printer *p, const char *number, fr_digits digits) {
    for (int d = digits.count - 1; d > 0; d--)
        fr_print_line(p, "const fr_index %s = fr_next_digit(&%s, %s);", digits.at[d].name, number,
                      fr_index_text(p, digits.at[d].extent));
    if (digits.count > 0) fr_print_line(p, "const fr_index %s = %s;", digits.at[0].name, number);
}

static fr_dtype element_type(const device_loop *k) {
    return k->body->statements.at[k->body->result].dtype;
}

/* Declares an array of `count` elements in the work-group's local memory. */
static void print_local(fr_printer *p, const char *name, fr_dtype dtype, int count) {
    const char *type = fr_c_type(dtype);
    fr_print_line(p, "FR_LOCAL %s *const %s = (FR_LOCAL %s *)(room + %d);", type, name, type,
                  p->call.local_floats);
    p->call.local_floats += (int)fr_ceil_div_int((int64_t)count * fr_dtype_bits(dtype), 32);
}

/* ---- Elements. */

static void print_elements(device_loop *k) {
    fr_printer *p = &k->p;
    fr_digits digits = digits_of(k, false);
    fr_dim count = count_of(k, digits);
    p->call.groups = fr_dim_ceil_divi(count, k->threads);
    fr_print_line(p, "fr_index item = fr_group() * FR_THREADS + fr_thread();");
    fr_print_line(p, "if (item >= %s) return;", fr_index_text(p, count));
    print_digits(p, "item", digits);
    fr_print_all_statements(p);
    fr_print_store(p, element_type(k), fr_result_text(p), false);
}

/* ---- Transposes. */

/* The outer loop to transpose with the inner one, or -1 if tiling would not pay. */
static int loop_to_transpose(const device_loop *k) {
    enum { MIN_EXTENT = TILE / 2, MIN_STEP = 8 };
    const fr_body *body = k->body;
    const fr_nest_loop *inner = fr_inner_loop(body);
    int across = fr_transposed_loop(body, MIN_STEP);
    if (across < 0 || fr_dim_guess(inner->extent) < MIN_EXTENT ||
        fr_dim_guess(body->loops.at[across].extent) < MIN_EXTENT ||
        TILE * (TILE + 1) * fr_dtype_bits(element_type(k)) / 8 > k->device->local_bytes)
        return -1;
    FR_EACH (s, body->statements) {
        fr_dim step = s->kind == FR_LOAD ? fr_dim_slope(s->index, inner->counter) : NULL;
        if (step && fr_dim_is(step, 1) && fr_dim_uses(s->index, body->loops.at[across].counter))
            return -1;
    }
    return across;
}

/* Opens a loop over the tile, in which neighbouring threads lie along loop `fast`. */
static void open_tile_loop(fr_printer *p, int slow, int fast) {
    const fr_nest_loop *loops = p->call.body->loops.at;
    fr_print_line(p, "for (int t = fr_thread(); t < %d; t += FR_THREADS) {", TILE * TILE);
    fr_print_line(p, "const fr_index i%d = square%d * %d + t / %d, i%d = square%d * %d + t %% %d;",
                  slow, slow, TILE, TILE, fast, fast, TILE, TILE);
    const char *rows = fr_index_text(p, loops[slow].extent);
    fr_print_line(p, "if (i%d >= %s || i%d >= %s) continue;", slow, rows, fast,
                  fr_index_text(p, loops[fast].extent));
}

/* The tile's rows are padded by one element, so that reading a column has no bank conflicts. */
static void print_transpose(device_loop *k, int across) {
    fr_printer *p = &k->p;
    int inner = k->body->loops.count - 1;
    fr_digits digits = digits_of(k, false);
    for (int i = 0; i < digits.count; i++)
        if (i == across || i == inner)
            digits.at[i] = (fr_digit){fr_format(p->arena, "square%d", i),
                                      fr_dim_ceil_divi(digits.at[i].extent, TILE)};
    p->call.groups = count_of(k, digits);
    fr_print_line(p, "fr_index group = fr_group();");
    print_digits(p, "group", digits);
    print_local(p, "turned", element_type(k), TILE * (TILE + 1));
    open_tile_loop(p, inner, across);
    fr_print_all_statements(p);
    fr_print_line(p, "turned[t + t / %d] = %s;", TILE, fr_result_text(p));
    fr_print_line(p, "}");
    fr_print_line(p, "fr_barrier();");
    open_tile_loop(p, across, inner);
    fr_print_store(p, element_type(k),
                   fr_format(p->arena, "turned[t %% %d * %d + t / %d]", TILE, TILE + 1, TILE),
                   false);
    fr_print_line(p, "}");
}

/* ---- Reductions. */

/* The number of threads that share one result. If the inner loop is reduced, their loads coalesce,
 * so there are as many as still get a few elements each. Otherwise the loads of neighbouring
 * results coalesce, so a work-group keeps a run of results, and lanes are added only to fill the
 * device. */
static int lanes_for(const device_loop *k, int64_t results, int64_t length) {
    enum { MIN_PER_LANE = 4, RUN = 16, GROUPS_PER_UNIT = 4 };
    bool along = fr_inner_loop(k->body)->reduces;
    int64_t wanted = (int64_t)k->device->units * GROUPS_PER_UNIT * k->threads;
    int lanes = 1;
    while (2 * lanes <= k->threads && length / (2 * lanes) >= MIN_PER_LANE &&
           (along ||
            (results < wanted / lanes && k->threads / (2 * lanes) >= fr_min_int(results, RUN))))
        lanes *= 2;
    return lanes;
}

/* Accumulates `x`. For argmax and argmin, `position` is its index, and the lowest wins a tie. */
static void print_accumulate(device_loop *k, const char *x, const char *position) {
    fr_printer *p = &k->p;
    fr_reduction kind = fr_reduction_of(k->body);
    if (kind <= FR_MIN) {
        fr_print_line(p, "total = %s;", fr_device_accumulate(p->arena, kind, element_type(k), x));
        return;
    }
    fr_print_line(p, "const int tie = %s == total || (%s != %s && total != total);", x, x, x);
    fr_print_line(p,
                  "if (tie ? %s < best : total == total && !(%s %s total)) total = %s, best = %s;",
                  position, x, kind == FR_ARGMAX ? "<=" : ">=", x, position);
}

/* Combines the lanes' totals in local memory. Neighbouring lanes are `gap` threads apart. */
static void print_tree(device_loop *k, int lanes, int gap) {
    fr_printer *p = &k->p;
    bool is_arg_reduction = fr_reduction_of(k->body) > FR_MIN;
    const char *publish = is_arg_reduction
                              ? "totals[fr_thread()] = total, bests[fr_thread()] = best;"
                              : "totals[fr_thread()] = total;";
    print_local(p, "totals", element_type(k), k->threads);
    if (is_arg_reduction) print_local(p, "bests", FR_I32, k->threads);
    fr_print_line(p, "%s", publish);
    fr_print_line(p, "for (int reach = %d; reach > 0; reach /= 2) {", lanes / 2);
    fr_print_line(p, "fr_barrier();");
    fr_print_line(p, "if (lane < reach) {");
    fr_print_line(p, "const int other = fr_thread() + reach * %d;", gap);
    print_accumulate(k, "totals[other]", "bests[other]");
    fr_print_line(p, "%s", publish);
    fr_print_line(p, "}");
    fr_print_line(p, "}");
}

static void print_lane(device_loop *k, fr_digits reduced, int lanes) {
    fr_printer *p = &k->p;
    fr_reduction kind = fr_reduction_of(k->body);
    const char *type = fr_c_type(element_type(k));
    fr_print_line(p, "%s total = (%s)%s;", type, type,
                  fr_identity_text(p->arena, kind, element_type(k)));
    if (kind > FR_MIN) fr_print_line(p, "fr_index best = 0;");
    fr_print_line(p, "for (fr_index seen = lane; present && seen < %s; seen += %d) {",
                  fr_index_text(p, count_of(k, reduced)), lanes);
    fr_print_line(p, "fr_index rest = seen;");
    print_digits(p, "rest", reduced);
    fr_print_all_statements(p);
    print_accumulate(k, fr_result_text(p), "seen");
    fr_print_line(p, "}");
}

static void print_reduction(device_loop *k) {
    fr_printer *p = &k->p;
    fr_digits kept = digits_of(k, false), reduced = digits_of(k, true);
    fr_dim results = count_of(k, kept);
    int lanes = lanes_for(k, fr_dim_guess(results), fr_dim_guess(count_of(k, reduced)));
    int results_per_group = k->threads / lanes;
    bool along = fr_inner_loop(k->body)->reduces;
    p->call.groups = fr_dim_ceil_divi(results, results_per_group);
    fr_print_line(p, "const int lane = fr_thread() %s %d;", along ? "%" : "/",
                  along ? lanes : results_per_group);
    fr_print_line(p, "fr_index item = fr_group() * %d + fr_thread() %s %d;", results_per_group,
                  along ? "/" : "%", along ? lanes : results_per_group);
    fr_print_line(p, "const int present = item < %s;", fr_index_text(p, results));
    print_digits(p, "item", kept);
    print_lane(k, reduced, lanes);
    if (lanes > 1) print_tree(k, lanes, along ? 1 : results_per_group);
    fr_print_line(p, "if (!present || lane > 0) return;");
    fr_print_store(p, fr_dtype_of(k->body->reduction->out[0]),
                   fr_reduction_of(k->body) > FR_MIN ? "best" : "total", false);
}

fr_call fr_device_loop_call(const fr_fusion *f, const fr_group *group,
                            const fr_device_target *device, fr_arena *arena) {
    device_loop k = {fr_printer_in(arena, true), fr_loop_body(f, group, 1, arena), device,
                     (int)fr_min_int(device->max_threads, MAX_THREADS)};
    k.p.call.source.threads = k.threads;
    fr_begin_body(&k.p, k.body);
    fr_add_destination(&k.p);
    fr_print_line(&k.p, "FR_INLINE void k_run(const k_args *a, FR_LOCAL float *room) {");
    int across = loop_to_transpose(&k);
    if (k.body->reduction)
        print_reduction(&k);
    else if (across >= 0)
        print_transpose(&k, across);
    else
        print_elements(&k);
    fr_print_line(&k.p, "}");
    return fr_finish_call(&k.p);
}
