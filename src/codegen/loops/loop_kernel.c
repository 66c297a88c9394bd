/* A generated loop nest as a CPU kernel: what each of its tasks (tasks.c) does. */
#include "codegen/loops/loop_kernel.h"

#include "codegen/loops/dialect.h"

enum { RUN_LENGTH = 4 }; /* see fr_start_run */

/* ---- Reductions. */

/* Prints the accumulator, and the outer reduction loops around what `inside` prints. */
static void print_terms(fr_loop_kernel *k, void (*inside)(fr_loop_kernel *)) {
    fr_start_total(k);
    int depth = k->p.depth;
    for (int i = 0; i < k->inner_number; i++)
        if (i == k->run_loop)
            fr_print_line(&k->p, "for (fr_index top = 0; top < %s; top += %d) {",
                          fr_index_text(&k->p, k->body->loops.at[i].extent), RUN_LENGTH);
        else if (k->body->loops.at[i].reduces)
            fr_print_line(&k->p, "for (fr_index i%d = 0; i%d < %s; i%d++) {", i, i,
                          fr_index_text(&k->p, k->body->loops.at[i].extent), i);
    inside(k);
    while (k->p.depth > depth) fr_print_line(&k->p, "}");
}

static void print_reduction(fr_loop_kernel *k, void (*inside)(fr_loop_kernel *)) {
    print_terms(k, inside);
    fr_store_total(k);
}

/* ---- The inner loop. */

/* Whether the body is so short that a reduction's time would go to updating its total. */
static bool takes_runs(const fr_loop_kernel *k) {
    enum { MAX_STATEMENTS = 4 };
    FR_EACH (s, k->body->statements)
        if (s->kind == FR_LOOK_UP) return false;
    return k->body->vectorized && fr_reduction_of(k->body) <= FR_MIN &&
           k->body->statements.count <= MAX_STATEMENTS;
}

static void print_runs_along_inner(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    fr_print_line(p, "while (i%d + %d <= stop) {", k->inner_number, RUN_LENGTH * k->lanes);
    fr_print_line(p, "const int n = %d;", k->lanes);
    fr_start_run(k);
    fr_print_line(p, "FR_UNROLLED (term, %d) {", RUN_LENGTH);
    fr_print_statements(p, true);
    fr_add_to_run(k);
    fr_print_line(p, "i%d += n;", k->inner_number);
    fr_print_line(p, "}");
    fr_add_to_total(k, "run");
    fr_print_line(p, "}");
}

/* Whether counting the turns of a long loop would take as long as its body. */
static bool is_short_and_scalar(const fr_loop_kernel *k) {
    enum { MAX_STATEMENTS = 3, LONG_LOOP = 64 };
    return !k->body->vectorized && !k->body->reduction &&
           k->body->statements.count <= MAX_STATEMENTS &&
           fr_dim_guess(k->inner->extent) >= LONG_LOOP;
}

static void print_inner_loop(fr_loop_kernel *k, void (*step)(fr_loop_kernel *)) {
    fr_printer *p = &k->p;
    int i = k->inner_number, lanes = fr_turn_length(k);
    fr_print_piece_bounds(k);
    if (k->inner->reduces && takes_runs(k) && fr_reduction_of(k->body) != FR_SUM &&
        fr_dim_range(k->inner->extent).high >= 4 * RUN_LENGTH * (int64_t)lanes)
        print_runs_along_inner(k);
    if (is_short_and_scalar(k)) fr_print_line(p, "FR_UNROLL(4)");
    fr_print_line(p, "for (; i%d + %d <= stop; i%d += %d) {", i, lanes, i, lanes);
    if (lanes > 1) fr_print_line(p, "const int n = %d;", lanes);
    step(k);
    fr_print_line(p, "}");
    if (fr_dim_is(
            fr_dim_mod(k->inner->extent, fr_dim_const(fr_algebra_of(k->inner->extent), lanes)), 0))
        return;
    fr_print_line(p, "if (i%d < stop) {", i);
    fr_print_line(p, "const int n = (int)(stop - i%d);", i);
    step(k);
    fr_print_line(p, "}");
}

static void store_step(fr_loop_kernel *k) {
    fr_print_statements(&k->p, true);
    fr_print_store(&k->p, k->body->statements.at[k->body->result].dtype, fr_result_text(&k->p),
                   k->body->vectorized);
}

static void print_copy(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    const fr_statement *load = &k->body->statements.at[k->body->result];
    const char *type = fr_c_type(load->dtype);
    fr_print_statements(p, false);
    fr_print_piece_bounds(k);
    const char *to = fr_index_text(p, k->body->destination), *from = fr_index_text(p, load->index);
    fr_print_line(
        p, "fr_copy_run((%s *)a->at[%d] + (%s), (const %s *)a->at[%d] + (%s), (stop - i%d) * %d);",
        type, p->call.destination, to, type, load->buffer, from, k->inner_number,
        fr_element_bytes(k));
}

/* Computes a vector for each turn of the short loop around the inner one, and zips them. */
static void interleave_step(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    const fr_nest_loop *turns = k->inner - 1;
    int count = (int)fr_dim_value(turns->extent), i = k->inner_number - 1;
    fr_dtype dtype = k->body->statements.at[k->body->result].dtype;
    fr_dim first = fr_dim_sub(k->body->destination, turns->counter);
    fr_print_line(p, "fr_vec parts[%d];", count);
    fr_print_line(p, "FR_UNROLLED (turn, %d) {", count);
    fr_print_line(p, "const fr_index i%d = turn;", i);
    fr_print_all_statements(p);
    fr_print_line(p, "parts[i%d] = (fr_vec)%s;", i, fr_result_text(p));
    fr_print_line(p, "}");
    fr_print_line(p, "FR_UNROLLED (v, %d) if (v * FR_LANES < %d * n) {", count, count);
    fr_print_line(p,
                  "fr_store_some%s((%s *)a->at[%d] + (%s) + v * FR_LANES, (%s)fr_interleave(parts, "
                  "%d, v), fr_min_index(%d * n - v * FR_LANES, FR_LANES));",
                  fr_vector_suffix(dtype), fr_c_type(dtype), p->call.destination,
                  fr_index_text(p, first), fr_vector_type(dtype), count, count);
    fr_print_line(p, "}");
}

static void accumulate_step(fr_loop_kernel *k) {
    fr_print_statements(&k->p, true);
    fr_add_to_total(k, fr_result_text(&k->p));
}

static void accumulate_along_inner(fr_loop_kernel *k) {
    fr_print_line(&k->p, "if (%s > 0) {", fr_index_text(&k->p, k->inner->extent));
    fr_print_statements(&k->p, false);
    print_inner_loop(k, accumulate_step);
}

static void accumulate_across_inner(fr_loop_kernel *k) {
    fr_print_statements(&k->p, false);
    accumulate_step(k);
}

static void reduce_step(fr_loop_kernel *k) { print_reduction(k, accumulate_across_inner); }

static void print_slot(fr_loop_kernel *k) {
    fr_print_line(&k->p, "const uint64_t slot = (uint64_t)(i%d - left) / %d;", k->inner_number,
                  fr_turn_length(k));
}

/* The CPU's own prefetcher does not follow short runs of rows that lie far apart. */
static void prefetch_later_rows(fr_loop_kernel *k) {
    enum { ROWS_AHEAD = RUN_LENGTH };
    const fr_nest_loop *rows = k->inner;
    while (!rows->reduces) rows--;
    FR_EACH (s, k->body->statements) {
        if (s->kind == FR_LOOK_UP) break;
        fr_dim step =
            s->kind == FR_LOAD && s->varies ? fr_dim_slope(s->index, rows->counter) : NULL;
        if (!step) continue;
        fr_dim later = fr_dim_add(s->index, fr_dim_muli(step, ROWS_AHEAD));
        fr_print_line(&k->p, "__builtin_prefetch((const %s *)a->at[%d] + (%s));",
                      fr_c_type(s->dtype), k->p.first_buffer + s->buffer,
                      fr_index_text(&k->p, later));
    }
}

static void sweep_step(fr_loop_kernel *k) {
    print_slot(k);
    if (k->body->vectorized) prefetch_later_rows(k);
    accumulate_step(k);
}

static void sweep_run_step(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    int i = k->run_loop;
    print_slot(k);
    fr_start_run(k);
    fr_print_line(p, "FR_UNROLLED (term, %d) {", RUN_LENGTH);
    fr_print_line(p, "const fr_index i%d = top + term;", i);
    fr_print_line(p, "if (i%d >= %s) break;", i, fr_index_text(p, k->body->loops.at[i].extent));
    prefetch_later_rows(k);
    fr_print_all_statements(p);
    fr_add_to_run(k);
    fr_print_line(p, "}");
    fr_add_to_total(k, "run");
}

static void sweep_rows(fr_loop_kernel *k) { print_inner_loop(k, sweep_run_step); }

static void sweep_row(fr_loop_kernel *k) {
    fr_print_statements(&k->p, false);
    print_inner_loop(k, sweep_step);
}

static void finish_step(fr_loop_kernel *k) {
    print_slot(k);
    fr_store_total(k);
}

/* Prints a reduction with the inner loop inside the reduction loops, so that it reads a run of each
 * row. The order of an element's terms does not depend on the pieces. */
static void print_sweep(fr_loop_kernel *k) {
    for (int i = 0; i < k->inner_number && takes_runs(k); i++)
        if (k->body->loops.at[i].reduces) k->run_loop = i;
    print_terms(k, k->run_loop >= 0 ? sweep_rows : sweep_row);
    print_inner_loop(k, finish_step);
}

/* Prints a plain transpose. A task moves one band of the outer loop. */
static void print_transpose(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    const fr_nest_loop *outer = &k->body->loops.at[k->tiled_loop];
    fr_dim from = k->body->statements.at[0].index, to = k->body->destination;
    fr_print_line(p, "const fr_index i%d = band * %d, i%d = piece * %d;", k->tiled_loop, k->band,
                  k->inner_number, (int)k->piece);
    const char *rows = fr_index_text(p, outer->extent),
               *columns = fr_index_text(p, k->inner->extent);
    const char *target = fr_index_text(p, to), *source = fr_index_text(p, from);
    const char *target_step = fr_index_text(p, fr_dim_slope(to, outer->counter));
    int bits = fr_dtype_bits(k->body->statements.at[0].dtype);
    fr_dtype moved = bits == 32 ? FR_F32 : bits == 16 ? FR_U16 : FR_U8;
    bool is_narrow = k->band != k->lanes; /* that function cuts off the piece by itself */
    const char *rest = fr_format(p->arena, "%s - i%d", columns, k->inner_number);
    fr_print_line(
        p,
        "%s%s((%s *)a->at[1] + (%s), %s, (const %s *)a->at[0] + (%s), %s, fr_min_index(%s - i%d, "
        "%d), %s);",
        is_narrow ? "fr_narrow_transpose" : "fr_transpose_band", fr_vector_suffix(moved),
        fr_c_type(moved), target, target_step, fr_c_type(moved), source,
        fr_index_text(p, fr_dim_slope(from, k->inner->counter)), rows, k->tiled_loop, k->band,
        is_narrow ? rest : fr_format(p->arena, "fr_min_index(%s, %d)", rest, (int)k->piece));
}

enum { FEW_TERMS = 4 };

/* Whether a plain sum's one axis is open, and may be as short as a colour or a point is. */
static bool may_sum_few(const fr_loop_kernel *k) {
    const fr_body *body = k->body;
    FR_EACH (loop, body->loops)
        if (loop->reduces && loop != k->inner) return false;
    return body->vectorized && body->statements.count == 1 && body->statements.at[0].varies &&
           body->statements.at[0].dtype == FR_F32 && fr_reduction_of(body) == FR_SUM &&
           !fr_dim_is_const(k->inner->extent) && fr_dim_range(k->inner->extent).low <= FEW_TERMS;
}

/* So few terms are added sooner one by one than across the lanes of a vector. */
static void print_few_or_many(fr_loop_kernel *k) {
    fr_printer *p = &k->p;
    const char *extent = fr_index_text(p, k->inner->extent);
    int i = k->inner_number;
    fr_print_line(p, "if (%s <= %d) {", extent, FEW_TERMS);
    fr_print_line(p, "float total = 0;");
    fr_print_line(p, "FR_UNROLLED (i%d, %d) if (i%d < %s) total += ((const float *)a->at[0])[%s];",
                  i, FEW_TERMS, i, extent, fr_index_text(p, k->body->statements.at[0].index));
    fr_print_store(p, FR_F32, "total", false);
    fr_print_line(p, "} else {");
    print_reduction(k, accumulate_along_inner);
    fr_print_line(p, "}");
}

static void print_task(fr_loop_kernel *k) {
    if (k->tiled_loop >= 0) {
        print_transpose(k);
    } else if (k->copies) {
        print_copy(k);
    } else if (k->inner->reduces && may_sum_few(k)) {
        print_few_or_many(k);
    } else if (k->inner->reduces) {
        print_reduction(k, accumulate_along_inner);
    } else if (k->sweeps) {
        print_sweep(k);
    } else if (k->body->reduction) {
        print_inner_loop(k, reduce_step);
    } else if (k->body->interleaves) {
        print_inner_loop(k, interleave_step);
    } else {
        fr_print_statements(&k->p, false);
        print_inner_loop(k, store_step);
    }
}

/* Loops gain from knowing their sizes if they are scalar, since the C compiler may vectorize them,
 * or short, since it may unroll them. */
static int64_t least_hole(const fr_loop_kernel *k) {
    enum { MIN_VECTORS = 2, MIN_TERMS = 16 };
    if (!k->body->vectorized ||
        fr_dim_range(k->inner->extent).high < MIN_VECTORS * (int64_t)k->lanes)
        return 0;
    return k->body->reduction ? MIN_TERMS : 2;
}

fr_call fr_loop_call(const fr_fusion *f, const fr_group *group, int lanes, fr_arena *arena) {
    const fr_body *body = fr_loop_body(f, group, lanes, arena);
    fr_loop_kernel k = {fr_printer_in(arena, false), body,  fr_inner_loop(body),
                        body->loops.count - 1,       lanes, .run_loop = -1};
    fr_begin_body(&k.p, body);
    fr_add_destination(&k.p);
    fr_plan_tasks(&k);
    k.p.least_hole = least_hole(&k);
    fr_print_tasks(&k, print_task);
    return fr_finish_call(&k.p);
}
