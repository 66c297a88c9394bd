#include "passes/conv_risks.h"

#include "base/integer.h"
#include "ops/cache.h"
#include "ops/coded.h"
#include "ops/eval/evaluate.h"
#include "ops/view.h"
#include "ops/window.h"
#include "strategy/filters.h"

/* ---- Filters that were designed, not learnt. */

/* Whether the node is a convolution with constant weights over all channels of several pixels. */
static bool is_dense_conv(const fr_node *n) {
    if (n->op != &fr_op_conv || ((const fr_conv_attrs *)n->attrs)->groups != 1) return false;
    fr_val w = n->in[1];
    bool has_taps = false;
    for (int axis = 0; axis < fr_rank(w) - 2; axis++) has_taps |= !fr_dim_is(fr_extent(w, axis), 1);
    return has_taps && w->constant && fr_is_float(fr_dtype_of(w));
}

static bool counts_or_masks(fr_arena *arena, const fr_node *n) {
    if (!is_dense_conv(n)) return false;
    fr_arena *scratch = fr_arena_child(arena);
    int axis = fr_rank(n->in[1]) - 1;
    fr_val weights = fr_before_transpose(n->in[1], &axis);
    fr_tensor w;
    fr_error ignored; /* writing the weights fails the same way, and reports it */
    bool found = fr_evaluate_constant(weights, scratch, &w, &ignored) == FR_OK &&
                 fr_has_designed_filter(&w, axis);
    fr_arena_release(scratch);
    return found;
}

/* ---- Raw data: the model's inputs, masks and fills, until a learnt filter has mixed them. */

typedef struct surveyor {
    fr_arena *arena;
    fr_conv_risks *risks; /* by value id, as is `raw` */
    bool *raw;
} surveyor;

static bool makes_mask_or_fill(const fr_node *n) {
    double fill;
    if (n->op == &fr_op_cast) return fr_dtype_of(n->in[0]) == FR_BOOL;
    if (n->op == &fr_op_select) return n->in[1]->constant || n->in[2]->constant;
    if (n->op == &fr_op_pad) return !fr_is_scalar_literal(n->in[1], &fill) || fill != 0;
    return n->op == &fr_op_scatter;
}

/* Its input is rounded to 8 bits, so nothing after it is exact anyway. */
static bool is_rounded_conv(const fr_node *n) {
    return n->op == &fr_op_coded_conv && fr_coded_operands(n).coding.may_round;
}

static bool gives_raw(const surveyor *s, const fr_node *n) {
    if (is_rounded_conv(n) || (is_dense_conv(n) && !s->risks[n->out[0]->id].counts)) return false;
    /* One condition for a whole tensor masks no part of it. */
    if (n->op == &fr_op_select && fr_static_elements(&n->in[0]->type.shape) == 1)
        return s->raw[n->in[1]->id] || s->raw[n->in[2]->id];
    bool raw = makes_mask_or_fill(n) || n->n_blocks > 0;
    for (int i = 0; i < n->n_in; i++) raw |= n->in[i] && s->raw[n->in[i]->id];
    return raw;
}

static void follow_raw_data(surveyor *s, const fr_block *block) {
    FR_EACH (parameter, block->parameters) s->raw[(*parameter)->id] = true;
    FR_EACH (node, block->nodes) {
        const fr_node *n = *node;
        if (n->n_out > 0 && n->out[0]->constant) continue;
        for (int k = 0; k < n->n_blocks; k++) follow_raw_data(s, n->blocks[k]);
        if (n->op == &fr_op_conv) {
            s->risks[n->out[0]->id].raw_input = s->raw[n->in[0]->id];
            s->risks[n->out[0]->id].counts = counts_or_masks(s->arena, n);
        }
        bool raw = gives_raw(s, n);
        for (int i = 0; i < n->n_out; i++) s->raw[n->out[i]->id] = raw;
    }
}

/* ---- Depth. */

static void note_use(fr_conv_risks *risks, fr_val v, int convs) {
    if (v && risks[v->id].convs_after < convs) risks[v->id].convs_after = convs;
}

/* A DenseNet's layer appends a little to its input, whose errors pass it unchanged. So its two
 * convolutions do not count. */
static int convs_across(const fr_node *n, int operand) {
    if (n->op == &fr_op_update_cache && operand == 1) return -2;
    return n->op == &fr_op_conv || is_rounded_conv(n);
}

/* `following` convolutions come after the block. */
static void count_convs(const fr_block *block, int following, fr_conv_risks *risks) {
    FR_EACH (result, block->results) note_use(risks, *result, following);
    for (int k = block->nodes.count - 1; k >= 0; k--) {
        const fr_node *n = block->nodes.at[k];
        int convs = 0;
        for (int i = 0; i < n->n_out; i++)
            convs = (int)fr_max_int(convs, risks[n->out[i]->id].convs_after);
        for (int i = 0; i < n->n_blocks; i++) count_convs(n->blocks[i], convs, risks);
        for (int i = 0; i < n->n_in; i++) note_use(risks, n->in[i], convs + convs_across(n, i));
    }
}

fr_conv_survey fr_survey_convs(fr_graph *g) {
    surveyor s = {g->arena, FR_NEW(g->arena, fr_conv_risks, g->value_count),
                  FR_NEW(g->arena, bool, g->value_count)};
    follow_raw_data(&s, &g->body);
    count_convs(&g->body, 0, s.risks);
    return (fr_conv_survey){s.risks, g->value_count};
}

fr_conv_risks fr_risks_of(const fr_conv_survey *survey, fr_arena *arena, const fr_node *n) {
    if (n->op != &fr_op_conv) return (fr_conv_risks){0};
    if (n->out[0]->id < survey->count) return survey->by_result[n->out[0]->id];
    return (fr_conv_risks){.raw_input = true, .counts = counts_or_masks(arena, n)};
}
