/* Builds the loop nest around a body, starting from one loop for each axis. A loop whose counter is
 * divided in an index is split, so that the division cancels. Adjacent loops that are contiguous in
 * every buffer are merged.
 *
 *   for i < 12: x[i / 4]                 =>    for i < 3, j < 4: x[i]
 *   for i < 3, j < 4: x[4*i + j]         =>    for j < 12: x[j] */
#include "codegen/loops/body.h"
#include "codegen/loops/dialect.h"
#include "ir/polynomial.h"
#include "ops/addressing.h"

enum { MAX_LOOPS = 2 * FR_MAX_RANK, MIN_VECTOR_EXTENT = 4 };

typedef struct nest {
    fr_nest_loop loop[MAX_LOOPS];
    int count;
    fr_shape index;
} nest;

static fr_nest_loop new_loop(fr_dim extent, bool reduces) {
    return (fr_nest_loop){fr_dim_counter(FR_SYMBOL_INDEX, extent), extent, reduces};
}

static nest loop_per_axis(const fr_fusion *f, const fr_group *group) {
    fr_val v = group->root;
    const fr_node *reduction = fr_computes(f, group, v) ? fr_producer(v, &fr_op_reduce) : NULL;
    fr_axes reduced = reduction ? ((const fr_reduce_attrs *)reduction->attrs)->axes : 0;
    const fr_shape *shape = &(reduction ? reduction->in[0] : v)->type.shape;
    nest n = {.index = fr_counters(shape)};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!fr_dim_is(shape->at[axis], 1))
            n.loop[n.count++] =
                (fr_nest_loop){n.index.at[axis], shape->at[axis], reduced & FR_AXIS(axis)};
    if (n.count == 0) n.loop[n.count++] = new_loop(fr_dim_const(f->graph->algebra, 1), false);
    return n;
}

/* A tensor whose elements are narrower than a byte is only ever copied whole. Each step moves a
 * byte, so there are fewer steps than elements. */
static nest loop_over_bytes(const fr_fusion *f, fr_val v) {
    fr_nest_loop loop = new_loop(fr_type_bytes(f->graph->algebra, &v->type), false);
    return (nest){{loop}, 1, fr_unflatten(loop.counter, &v->type.shape)};
}

/* ---- Splitting. */

/* The number of iterations after which the quotient changes, if that divides the loop's extent;
 * otherwise NULL. */
static fr_dim period_in(const fr_atom *quotient, const fr_nest_loop *loop) {
    fr_dim slope = fr_dim_slope(quotient->arg[0], loop->counter);
    fr_dim period = slope ? fr_dim_exact_div(quotient->arg[1], slope) : NULL;
    if (!period || fr_dim_uses_kind(period, FR_SYMBOL_INDEX) || fr_dim_range(period).low < 0)
        return NULL;
    fr_dim parts = fr_dim_exact_div(loop->extent, period);
    return parts && !fr_dim_is(parts, 1) && !fr_dim_is(period, 1) ? period : NULL;
}

static fr_dim find_period(fr_dim a, const fr_nest_loop *loop) {
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        for (int i = 0; i < t->degree; i++) {
            const fr_atom *atom = t->factor[i];
            if (atom->kind != FR_ATOM_DIV || !fr_dim_uses(atom->dim, loop->counter)) continue;
            fr_dim period = find_period(atom->arg[0], loop);
            if (!period) period = period_in(atom, loop);
            if (period) return period;
        }
    }
    return NULL;
}

static void split(nest *n, int k, fr_dim period) {
    fr_nest_loop old = n->loop[k];
    for (int i = n->count++; i > k; i--) n->loop[i] = n->loop[i - 1];
    n->loop[k] = new_loop(fr_dim_exact_div(old.extent, period), old.reduces);
    n->loop[k + 1] = new_loop(period, old.reduces);
    fr_dim both = fr_dim_add(fr_dim_mul(n->loop[k].counter, period), n->loop[k + 1].counter);
    for (int axis = 0; axis < n->index.rank; axis++)
        n->index.at[axis] = fr_dim_substitute(n->index.at[axis], old.counter, both);
}

static bool split_one(nest *n, const fr_body *body) {
    for (int k = n->count - 1; k >= 0 && n->count < MAX_LOOPS; k--) {
        FR_EACH (s, body->statements) {
            fr_dim period = s->index ? find_period(s->index, &n->loop[k]) : NULL;
            if (!period) continue;
            split(n, k, period);
            return true;
        }
    }
    return false;
}

/* ---- Merging. */

static bool is_contiguous_across(fr_dim a, const fr_nest_loop *outer, const fr_nest_loop *inner) {
    fr_dim slow = fr_dim_slope(a, outer->counter), fast = fr_dim_slope(a, inner->counter);
    return slow && fast && slow == fr_dim_mul(fast, inner->extent);
}

static bool merge(fr_body *body, const fr_nest_loop *outer, fr_nest_loop *inner) {
    if (outer->reduces != inner->reduces || !is_contiguous_across(body->destination, outer, inner))
        return false;
    FR_EACH (s, body->statements)
        if (s->index && !is_contiguous_across(s->index, outer, inner)) return false;
    fr_long_divide(body->destination, outer->counter, &body->destination);
    FR_EACH (s, body->statements)
        if (s->index) fr_long_divide(s->index, outer->counter, &s->index);
    inner->extent = fr_dim_mul(outer->extent, inner->extent);
    return true;
}

/* ---- The inner loop. */

static bool index_varies(const fr_body *body, const fr_statement *s) {
    if (fr_dim_uses(s->index, fr_inner_loop(body)->counter)) return true;
    for (const fr_statement *earlier = body->statements.at; earlier < s; earlier++)
        if (earlier->kind == FR_LOOK_UP && earlier->varies && fr_dim_uses(s->index, earlier->index))
            return true;
    return false;
}

static bool has_vector_form(const fr_body *body, const fr_statement *s) {
    if (!fr_has_vector_type(s->dtype) || s->kind == FR_LOOK_UP) return false;
    if (s->index) return fr_dim_slope(s->index, fr_inner_loop(body)->counter) != NULL;
    return s->kind != FR_COMPUTE || fr_spelling(body->arena, s->value->node, true) != NULL;
}

static bool has_wide_vectors(const fr_body *body) {
    FR_EACH (s, body->statements)
        if (s->varies && fr_is_wide(s->dtype)) return true;
    return fr_is_wide(body->statements.at[body->result].dtype);
}

/* The distance between the results of neighbouring lanes, if vectors are stored. */
static int64_t stored_step(const fr_body *body) {
    return body->interleaves ? fr_dim_value(fr_inner_loop(body)[-1].extent) : 1;
}

static void classify(fr_body *body) {
    body->vectorized = fr_has_vector_type(body->statements.at[body->result].dtype);
    FR_EACH (s, body->statements) {
        s->varies = s->kind == FR_STREAMED || (s->index && index_varies(body, s));
        for (int i = 0; i < s->n_args; i++) s->varies |= body->statements.at[s->args[i]].varies;
        if (s->varies && !has_vector_form(body, s)) body->vectorized = false;
    }
    const fr_nest_loop *inner = fr_inner_loop(body);
    fr_dim step = fr_dim_slope(body->destination, inner->counter);
    if (!inner->reduces && !(step && fr_dim_is(step, stored_step(body)))) body->vectorized = false;
}

static double most_turns(const fr_body *body, bool only_reducing) {
    double turns = 1;
    FR_EACH (loop, body->loops)
        if (loop->reduces || !only_reducing) turns *= (double)fr_dim_range(loop->extent).high;
    return turns;
}

/* The longest row of a reduction that does not pay for combining the lanes at its end, as measured.
 * Extremes of int64 are faster in scalars at any length. */
static int64_t longest_scalar_row(const fr_body *body) {
    fr_reduction kind = fr_reduction_of(body);
    fr_dtype dtype = fr_dtype_of(body->reduction->in[0]);
    bool is_along = fr_inner_loop(body)->reduces;
    if (kind > FR_MIN) return is_along && dtype == FR_F64 ? 31 : 7;
    return is_along && dtype == FR_I64 && (kind == FR_MAX || kind == FR_MIN) ? INT64_MAX : 0;
}

/* The positions of an argmax or an argmin must fit their lanes. */
static bool reduction_suits_vectors(const fr_body *body) {
    return (fr_reduction_of(body) <= FR_MIN || most_turns(body, true) <= INT32_MAX) &&
           fr_dim_range(fr_inner_loop(body)->extent).high > longest_scalar_row(body);
}

/* Whether to vectorize. It gains nothing on a very short loop, or on a plain copy at a long or
 * unknown stride. Nor is the arithmetic on a model's shapes worth compiling as wide vectors. */
static bool vectors_pay(const fr_body *body, int lanes) {
    enum { MIN_WIDE_ELEMENTS = 512 };
    const fr_nest_loop *inner = fr_inner_loop(body);
    bool is_wide = has_wide_vectors(body);
    if (fr_dim_range(inner->extent).high < MIN_VECTOR_EXTENT ||
        (is_wide && most_turns(body, false) < MIN_WIDE_ELEMENTS))
        return false;
    if (body->reduction) return reduction_suits_vectors(body);
    const fr_statement *result = &body->statements.at[body->result];
    if (result->kind != FR_LOAD) return true;
    fr_range step = fr_dim_range(fr_dim_slope(result->index, inner->counter));
    bool picks = step.low == step.high && !is_wide && fr_dim_range(inner->extent).high >= lanes;
    return step.low >= 0 && step.high <= (picks ? fr_max_picked_step(lanes) : 1);
}

/* Whether some load runs along the loop, and none jumps. */
static bool runs_along(const fr_body *body, const fr_nest_loop *loop, int64_t max_step) {
    bool runs = false;
    FR_EACH (s, body->statements) {
        if (!s->index || !fr_dim_uses(s->index, loop->counter)) continue;
        fr_dim step = s->kind == FR_LOAD ? fr_dim_slope(s->index, loop->counter) : NULL;
        if (!step || fr_dim_range(step).low < 0 || fr_dim_range(step).high > max_step) return false;
        runs = true;
    }
    return runs;
}

/* A reduction's vectors may lie along its terms or across its results. If the inner loop suits them
 * badly, and the last loop of the other kind suits them, that one moves inside. */
static void turn_reduction(fr_body *body) {
    enum { MIN_EXTENT = 16 };
    fr_nest_loop *inner = &body->loops.at[body->loops.count - 1], *other = inner;
    while (other > body->loops.at && other->reduces == inner->reduces) other--;
    if (other->reduces == inner->reduces || fr_dim_range(other->extent).high < MIN_EXTENT) return;
    int64_t extent = fr_dim_range(inner->extent).high;
    bool is_short = extent < MIN_VECTOR_EXTENT;
    if (!is_short && runs_along(body, inner, MIN_VECTOR_EXTENT)) return;
    if (!runs_along(body, other,
                    is_short && !fr_is_wide(fr_dtype_of(body->reduction->in[0])) ? extent : 1))
        return;
    fr_nest_loop moved = *other;
    for (; other < inner; other++) other[0] = other[1];
    *inner = moved;
}

/* Swaps a very short inner loop, as over three colour channels, with the loop around it, to save
 * loop overhead. One that is a little longer is swapped if it gathers from separate planes. */
static void lengthen_inner_loop(fr_body *body, int lanes) {
    if (body->loops.count < 2) return;
    fr_nest_loop *last = &body->loops.at[body->loops.count - 1], inner = *last;
    fr_dim step = fr_dim_slope(body->destination, inner.counter);
    int64_t extent = fr_dim_range(inner.extent).high;
    bool can_zip = fr_dim_is_const(inner.extent) && extent > 1 && step && fr_dim_is(step, 1) &&
                   !fr_is_wide(body->statements.at[body->result].dtype);
    bool zips_planes = can_zip && extent <= fr_max_picked_step(lanes) &&
                       fr_dim_guess(last[-1].extent) >= lanes && !runs_along(body, last, 1) &&
                       runs_along(body, last - 1, 1);
    if ((extent >= MIN_VECTOR_EXTENT && !zips_planes) ||
        fr_dim_guess(last[-1].extent) < MIN_VECTOR_EXTENT)
        return;
    last[0] = last[-1];
    last[-1] = inner;
    body->interleaves = can_zip;
}

int fr_transposed_loop(const fr_body *body, int min_step) {
    FR_EACH (s, body->statements) {
        fr_dim step =
            s->kind == FR_LOAD ? fr_dim_slope(s->index, fr_inner_loop(body)->counter) : NULL;
        if (!step || fr_dim_guess(step) < min_step) continue;
        for (int i = 0; i < body->loops.count - 1; i++) {
            fr_dim outer_step = fr_dim_slope(s->index, body->loops.at[i].counter);
            if (outer_step && fr_dim_is(outer_step, 1) && !body->loops.at[i].reduces) return i;
        }
    }
    return -1;
}

fr_body *fr_loop_body(const fr_fusion *f, const fr_group *group, int lanes, fr_arena *arena) {
    bool is_packed = fr_dtype_bits(fr_dtype_of(group->root)) < 8;
    nest n = is_packed ? loop_over_bytes(f, group->root) : loop_per_axis(f, group);
    fr_body *body;
    do body = fr_body_at(f, group, &n.index, arena);
    while (split_one(&n, body));
    for (int k = 0; k < n.count; k++)
        if (k == n.count - 1 || !merge(body, &n.loop[k], &n.loop[k + 1]))
            FR_PUSH(arena, body->loops, n.loop[k]);
    if (group->on_device) return body;
    if (body->reduction)
        turn_reduction(body);
    else
        lengthen_inner_loop(body, lanes);
    classify(body);
    body->vectorized = body->vectorized && vectors_pay(body, lanes);
    body->interleaves &= body->vectorized;
    return body;
}

/* If a row is several whole axes, they are unravelled apart from the others. With open sizes, the
 * algebra could not prove that the others do not depend on the column. */
static fr_shape index_at(const fr_shape *shape, fr_dim row, const fr_nest_loop *column) {
    for (int axis = shape->rank - 2; axis > 0; axis--) {
        if (fr_shape_product(fr_algebra_of(row), shape, axis, shape->rank) != column->extent ||
            fr_dim_is_const(column->extent))
            continue;
        fr_shape outer = *shape, inner = {shape->rank - axis};
        outer.rank = axis;
        for (int i = 0; i < inner.rank; i++) inner.at[i] = shape->at[axis + i];
        fr_shape index = fr_unflatten(row, &outer), rest = fr_unflatten(column->counter, &inner);
        for (int i = 0; i < rest.rank; i++) index.at[index.rank++] = rest.at[i];
        return index;
    }
    return fr_unflatten(fr_dim_add(fr_dim_mul(row, column->extent), column->counter), shape);
}

fr_body *fr_row_body(const fr_fusion *f, const fr_group *group, const fr_node *kernel,
                     fr_arena *arena) {
    const fr_shape *shape = &group->root->type.shape;
    fr_dim columns = ((const fr_kernel_attrs *)kernel->attrs)->columns;
    fr_dim rows = fr_dim_div(fr_shape_elements(f->graph->algebra, shape), columns);
    fr_nest_loop row = new_loop(rows, false), column = new_loop(columns, false);
    fr_shape index = index_at(shape, row.counter, &column);
    fr_body *body = fr_body_at(f, group, &index, arena);
    FR_PUSH(arena, body->loops, row);
    FR_PUSH(arena, body->loops, column);
    if (group->on_device) return body;
    classify(body);
    body->vectorized &= !has_wide_vectors(body); /* a tile leaves them too few registers */
    return body;
}
