/* The running total of a reduction in a CPU's loop: a sum, an extreme, or an extreme's position. */
#include "codegen/loops/dialect.h"
#include "codegen/loops/loop_kernel.h"

double fr_count_terms(const fr_body *body, bool at_most) {
    double terms = 1;
    FR_EACH (loop, body->loops)
        if (loop->reduces)
            terms *=
                (double)(at_most ? fr_dim_range(loop->extent).high : fr_dim_guess(loop->extent));
    return terms;
}

static fr_dtype term_type(const fr_loop_kernel *k) {
    return fr_dtype_of(k->body->reduction->in[0]);
}

/* The cast matters in a vector, whose lanes may be wider than the type. */
static const char *identity_text(const fr_loop_kernel *k) {
    return fr_format(k->p.arena, "(%s)%s", fr_c_type(term_type(k)),
                     fr_identity_text(k->p.arena, fr_reduction_of(k->body), term_type(k)));
}

/* Whether the reduction is a sum that needs compensating (kernels/sums.h). A scalar loop needs none
 * for float32, which it sums in float64. */
static bool is_long_sum(const fr_loop_kernel *k) {
    enum { SHORT = 64 };
    return fr_reduction_of(k->body) == FR_SUM && fr_count_terms(k->body, true) > SHORT &&
           (k->body->vectorized ? fr_is_float(term_type(k)) : term_type(k) == FR_F64);
}

/* That of the prelude's functions on totals. */
static const char *suffix(const fr_loop_kernel *k) {
    return k->body->vectorized ? fr_lane_suffix(term_type(k)) : "_double";
}

static const char *const operations[] = {"sum", "product", "max", "min"};

static void declare_total(fr_loop_kernel *k, const char *type, const char *name,
                          const char *start) {
    if (!k->sweeps) {
        fr_print_line(&k->p, "%s %s = %s;", type, name, start);
        return;
    }
    int slots = (int)k->piece / fr_turn_length(k);
    fr_print_line(&k->p, "%s %s[%d];", type, name, slots);
    fr_print_line(&k->p, "for (int slot = 0; slot < %d; slot++) %s[slot] = %s;", slots, name,
                  start);
}

void fr_start_total(fr_loop_kernel *k) {
    fr_arena *arena = k->p.arena;
    fr_dtype dtype = term_type(k);
    bool vector = k->body->vectorized;
    if (is_long_sum(k)) {
        const char *type = fr_format(arena, "fr_long_sum%s", suffix(k));
        declare_total(k, type, "total", fr_format(arena, "(%s){0}", type));
    } else if (vector) {
        declare_total(k, fr_vector_type(dtype), "total",
                      fr_format(arena, "fr_splat%s(%s)", suffix(k), identity_text(k)));
    } else {
        declare_total(k, fr_c_type(fr_is_float(dtype) ? FR_F64 : dtype), "total", identity_text(k));
    }
    if (fr_reduction_of(k->body) <= FR_MIN) return;
    declare_total(k, vector ? "fr_ivec" : "int64_t", "best", vector ? "fr_splat_int(0)" : "0");
    declare_total(k, vector ? "int32_t" : "int64_t", "seen", "0");
}

/* The first NaN wins, or else the first of the best. */
static void accumulate_position(fr_loop_kernel *k, const char *x) {
    enum { RARE = 4096 };
    fr_printer *p = &k->p;
    bool is_max = fr_reduction_of(k->body) == FR_ARGMAX;
    bool along = k->body->vectorized && k->inner->reduces;
    const char *s = k->slot, *total = fr_format(p->arena, "total%s", s);
    const char *lesser = is_max ? x : total, *greater = is_max ? total : x;
    /* Far along a row, a better element is so rare that a branch is faster than the blends. */
    if (along && fr_dim_range(k->inner->extent).high > RARE)
        fr_print_line(p, "if (seen < %d || fr_any(~fr_le%s(%s, %s)))", RARE, suffix(k), lesser,
                      greater);
    if (k->body->vectorized)
        fr_print_line(p, "fr_keep_best%s(&%s, &best%s, %s, fr_le%s(%s, %s), %s + seen%s);",
                      suffix(k), total, s, x, suffix(k), lesser, greater,
                      along ? "fr_lane_numbers()" : "fr_splat_int(0)", s);
    else
        fr_print_line(p, "if (%s == %s && !(%s <= %s)) %s = %s, best%s = seen%s;", total, total,
                      lesser, greater, total, x, s, s);
    fr_print_line(p, "seen%s += %s;", s, along ? "n" : "1");
}

void fr_add_to_total(fr_loop_kernel *k, const char *x) {
    static const char *const scalar_steps[] = {"FR_SUM", "FR_PRODUCT", "FR_GREATER", "FR_LESSER"};
    fr_printer *p = &k->p;
    fr_reduction kind = fr_reduction_of(k->body);
    const char *s = k->slot;
    if (k->body->vectorized && k->inner->reduces)
        x = fr_format(p->arena, "fr_first%s(%s, n, %s)", suffix(k), x, identity_text(k));
    if (kind > FR_MIN)
        accumulate_position(k, x);
    else if (is_long_sum(k))
        fr_print_line(p, "fr_add_term%s(&total%s, %s);", suffix(k), s, x);
    else if (k->body->vectorized)
        fr_print_line(p, "total%s = fr_%s%s(total%s, %s);", s, operations[kind], suffix(k), s, x);
    else
        fr_print_line(p, "total%s = %s(total%s, %s);", s, scalar_steps[kind], s, x);
}

void fr_start_run(fr_loop_kernel *k) {
    fr_print_line(&k->p, "%s run = fr_splat%s(%s);", fr_vector_type(term_type(k)), suffix(k),
                  identity_text(k));
}

void fr_add_to_run(fr_loop_kernel *k) {
    fr_print_line(&k->p, "run = fr_%s%s(run, %s);", operations[fr_reduction_of(k->body)], suffix(k),
                  fr_result_text(&k->p));
}

/* The one value that the lanes of a vector's total come to. */
static const char *across_lanes(const fr_loop_kernel *k, const char *total) {
    fr_reduction kind = fr_reduction_of(k->body);
    if (kind <= FR_MIN)
        return fr_format(k->p.arena, "fr_lane_%s%s(%s)", operations[kind], suffix(k), total);
    return fr_format(k->p.arena, "fr_first_position%s(total, best, fr_lane_%s%s(total))", suffix(k),
                     kind == FR_ARGMAX ? "max" : "min", suffix(k));
}

void fr_store_total(fr_loop_kernel *k) {
    fr_arena *arena = k->p.arena;
    bool is_position = fr_reduction_of(k->body) > FR_MIN;
    bool is_vector = k->body->vectorized && !k->inner->reduces;
    const char *value = fr_format(arena, "%s%s", is_position ? "best" : "total", k->slot);
    if (is_long_sum(k)) value = fr_format(arena, "fr_total%s(&%s)", suffix(k), value);
    if (k->body->vectorized && !is_vector) value = across_lanes(k, value);
    if (is_position && is_vector) value = fr_format(arena, "fr_extend_i64(%s)", value);
    fr_print_store(&k->p, fr_dtype_of(k->body->reduction->out[0]), value, is_vector);
}
