/* A generated loop nest as a device's kernel. Neighbouring threads take neighbouring steps of the
 * inner loop, so their accesses coalesce. There are three forms:
 *
 *   - a thread for each element;
 *   - where loads and stores are contiguous along different loops, a work-group for each square,
 *     which it turns in local memory;
 *   - for a reduction, some lanes for each result. Each takes every so many elements, and a tree in
 *     local memory joins them. The order of a sum is thus fixed by the kernel's text. */
#include "base/integer.h"
#include "codegen/loops/dialect.h"
#include "codegen/loops/printer.h"

enum { MOST_THREADS = 256, SQUARE = 32 };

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

/* Uses up the variable `number`. */
static void print_digits(fr_printer *p, const char *number, fr_digits digits) {
    for (int d = digits.count - 1; d > 0; d--)
        fr_print_line(p, "const fr_index %s = fr_next_digit(&%s, %s);", digits.at[d].name, number,
                      fr_index_text(p, digits.at[d].extent));
    if (digits.count > 0) fr_print_line(p, "const fr_index %s = %s;", digits.at[0].name, number);
}

static fr_dtype element_type(const device_loop *k) {
    return k->body->statements.at[k->body->result].dtype;
}

/* Takes room for `count` elements from the work-group's local memory. */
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

/* ---- Squares. */

/* The outer loop to turn against the inner one, or -1 if that would not pay. */
static int turned_loop(const device_loop *k) {
    enum { LEAST_SIDE = SQUARE / 2, LEAST_STEP = 8 };
    const fr_body *body = k->body;
    const fr_nest_loop *inner = fr_inner_loop(body);
    int across = fr_transposed_loop(body, LEAST_STEP);
    if (across < 0 || fr_dim_guess(inner->extent) < LEAST_SIDE ||
        fr_dim_guess(body->loops.at[across].extent) < LEAST_SIDE ||
        SQUARE * (SQUARE + 1) * fr_dtype_bits(element_type(k)) / 8 > k->device->local_bytes)
        return -1;
    FR_EACH (s, body->statements) {
        fr_dim step = s->kind == FR_LOAD ? fr_dim_slope(s->index, inner->counter) : NULL;
        if (step && fr_dim_is(step, 1) && fr_dim_uses(s->index, body->loops.at[across].counter))
            return -1;
    }
    return across;
}

/* Opens a pass over the square, in which threads lie along loop `fast`. */
static void open_square(fr_printer *p, int slow, int fast) {
    const fr_nest_loop *loops = p->call.body->loops.at;
    fr_print_line(p, "for (int t = fr_thread(); t < %d; t += FR_THREADS) {", SQUARE * SQUARE);
    fr_print_line(p, "const fr_index i%d = square%d * %d + t / %d, i%d = square%d * %d + t %% %d;",
                  slow, slow, SQUARE, SQUARE, fast, fast, SQUARE, SQUARE);
    const char *rows = fr_index_text(p, loops[slow].extent);
    fr_print_line(p, "if (i%d >= %s || i%d >= %s) continue;", slow, rows, fast,
                  fr_index_text(p, loops[fast].extent));
}

/* Rows are one element longer than the square, so that a column spreads over all banks. */
static void print_squares(device_loop *k, int across) {
    fr_printer *p = &k->p;
    int inner = k->body->loops.count - 1;
    fr_digits digits = digits_of(k, false);
    for (int i = 0; i < digits.count; i++)
        if (i == across || i == inner)
            digits.at[i] = (fr_digit){fr_format(p->arena, "square%d", i),
                                      fr_dim_ceil_divi(digits.at[i].extent, SQUARE)};
    p->call.groups = count_of(k, digits);
    fr_print_line(p, "fr_index group = fr_group();");
    print_digits(p, "group", digits);
    print_local(p, "turned", element_type(k), SQUARE * (SQUARE + 1));
    open_square(p, inner, across);
    fr_print_all_statements(p);
    fr_print_line(p, "turned[t + t / %d] = %s;", SQUARE, fr_result_text(p));
    fr_print_line(p, "}");
    fr_print_line(p, "fr_barrier();");
    open_square(p, across, inner);
    fr_print_store(p, element_type(k),
                   fr_format(p->arena, "turned[t %% %d * %d + t / %d]", SQUARE, SQUARE + 1, SQUARE),
                   false);
    fr_print_line(p, "}");
}

/* ---- Reductions. */

/* Along the inner loop, lanes coalesce, so there are as many as have a few elements each. Across it
 * results do, so a run of those stays together, and lanes are only added to fill the device. */
static int lanes_for(const device_loop *k, int64_t results, int64_t length) {
    enum { FEWEST_EACH = 4, RUN = 16, GROUPS_PER_UNIT = 4 };
    bool along = fr_inner_loop(k->body)->reduces;
    int64_t wanted = (int64_t)k->device->units * GROUPS_PER_UNIT * k->threads;
    int lanes = 1;
    while (2 * lanes <= k->threads && length / (2 * lanes) >= FEWEST_EACH &&
           (along ||
            (results < wanted / lanes && k->threads / (2 * lanes) >= fr_min_int(results, RUN))))
        lanes *= 2;
    return lanes;
}

/* Takes `x`, which stands at `position`, into the total. Of equals, the first position wins. */
static void print_step(device_loop *k, const char *x, const char *position) {
    fr_printer *p = &k->p;
    fr_reduction kind = fr_reduction_of(k->body);
    if (kind <= FR_MIN) {
        fr_print_line(p, "total = %s;", fr_device_step(p->arena, kind, element_type(k), x));
        return;
    }
    fr_print_line(p, "const int tie = %s == total || (%s != %s && total != total);", x, x, x);
    fr_print_line(p,
                  "if (tie ? %s < best : total == total && !(%s %s total)) total = %s, best = %s;",
                  position, x, kind == FR_ARGMAX ? "<=" : ">=", x, position);
}

/* `gap` is the distance between the threads of neighbouring lanes. */
static void print_tree(device_loop *k, int lanes, int gap) {
    fr_printer *p = &k->p;
    bool finds = fr_reduction_of(k->body) > FR_MIN;
    const char *publish = finds ? "totals[fr_thread()] = total, bests[fr_thread()] = best;"
                                : "totals[fr_thread()] = total;";
    print_local(p, "totals", element_type(k), k->threads);
    if (finds) print_local(p, "bests", FR_I32, k->threads);
    fr_print_line(p, "%s", publish);
    fr_print_line(p, "for (int reach = %d; reach > 0; reach /= 2) {", lanes / 2);
    fr_print_line(p, "fr_barrier();");
    fr_print_line(p, "if (lane < reach) {");
    fr_print_line(p, "const int other = fr_thread() + reach * %d;", gap);
    print_step(k, "totals[other]", "bests[other]");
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
    print_step(k, fr_result_text(p), "seen");
    fr_print_line(p, "}");
}

static void print_reduction(device_loop *k) {
    fr_printer *p = &k->p;
    fr_digits kept = digits_of(k, false), reduced = digits_of(k, true);
    fr_dim results = count_of(k, kept);
    int lanes = lanes_for(k, fr_dim_guess(results), fr_dim_guess(count_of(k, reduced)));
    int each = k->threads / lanes;
    bool along = fr_inner_loop(k->body)->reduces;
    p->call.groups = fr_dim_ceil_divi(results, each);
    fr_print_line(p, "const int lane = fr_thread() %s %d;", along ? "%" : "/",
                  along ? lanes : each);
    fr_print_line(p, "fr_index item = fr_group() * %d + fr_thread() %s %d;", each,
                  along ? "/" : "%", along ? lanes : each);
    fr_print_line(p, "const int present = item < %s;", fr_index_text(p, results));
    print_digits(p, "item", kept);
    print_lane(k, reduced, lanes);
    if (lanes > 1) print_tree(k, lanes, along ? 1 : each);
    fr_print_line(p, "if (!present || lane > 0) return;");
    fr_print_store(p, fr_dtype_of(k->body->reduction->out[0]),
                   fr_reduction_of(k->body) > FR_MIN ? "best" : "total", false);
}

fr_call fr_device_loop_call(const fr_fusion *f, const fr_group *group,
                            const fr_device_target *device, fr_arena *arena) {
    device_loop k = {fr_printer_in(arena, true), fr_loop_body(f, group, arena), device,
                     (int)fr_min_int(device->max_threads, MOST_THREADS)};
    k.p.call.source.threads = k.threads;
    fr_take_body(&k.p, k.body);
    fr_take_destination(&k.p);
    fr_print_line(&k.p, "FR_INLINE void k_run(const k_args *a, FR_LOCAL float *room) {");
    int across = turned_loop(&k);
    if (k.body->reduction)
        print_reduction(&k);
    else if (across >= 0)
        print_squares(&k, across);
    else
        print_elements(&k);
    fr_print_line(&k.p, "}");
    return fr_finish_call(&k.p);
}
