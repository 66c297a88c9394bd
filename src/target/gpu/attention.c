/* Attention in one kernel, which reads heads where the projections left them. Heads too wide for
 * local memory are left to the expansion. */
#include <math.h>

#include "target/common/layers.h"
#include "target/gpu/strategies.h"

enum { MOST_RUN = 4, MOST_ACROSS = 16, MOST_DOWN = 16, WIDEST_HEAD = 512 };

/* A work-group of kernels/gpu_attention.c. */
typedef struct panel {
    int key_width, value_width;
    int across, keys_each, down, rows;
} panel;

static int value_run(panel p) { return fr_power_for((double)p.value_width / p.across, MOST_RUN); }

static int values_each(panel p) {
    return (int)fr_round_up_int(fr_ceil_div_int(p.value_width, p.across), value_run(p));
}

static int local_floats_of(panel p) {
    int block = p.keys_each * p.across;
    int keys = p.key_width * fr_pitch(block), values = block * values_each(p) * p.across;
    return (p.key_width + block + p.across) * fr_pitch(p.rows * p.down) +
           (keys > values ? keys : values);
}

static bool fits(const fr_lowering *l, panel p) {
    return p.across * p.down <= l->target->device->max_threads &&
           p.rows * (values_each(p) + p.keys_each) <= l->target->device->registers / 2 &&
           local_floats_of(p) <= fr_local_floats(l);
}

/* One query and one key for each thread of a row, which is as long as the values allow. */
static panel least_panel(const fr_lowering *l, const fr_node *n) {
    panel p = {(int)fr_dim_value(fr_extent(n->in[0], 3)), (int)fr_dim_value(fr_extent(n->in[2], 3)),
               .keys_each = 1, .down = 1, .rows = 1};
    p.across = fr_power_for(fmax((double)p.value_width / MOST_RUN, MOST_ACROSS / 2.0),
                            (int)fr_min_int(MOST_ACROSS, l->target->device->max_threads));
    return p;
}

/* Doubles `*setting`, which is in `p`, as far as it fits; and then lets the knob decide. */
static void turn(const fr_lowering *l, panel *p, int *setting, const char *name, double wanted,
                 int most) {
    while (*setting <= most && fits(l, *p)) *setting *= 2;
    *setting = fr_power_knob(l, name, fr_power_for(wanted, most), *setting / 2);
}

/* A group takes as many queries as leave one for every unit; more, if the batch may be larger. They
 * go first to each thread, which then loads less for each multiplication. */
static panel choose_panel(const fr_lowering *l, const fr_node *n) {
    enum { LARGER_BATCH = 4, FEWEST_THREADS = 64 };
    fr_val q = n->in[0];
    double all =
        (double)fr_guess_product(q, 0, 3) * (fr_shape_is_static(&q->type.shape) ? 1 : LARGER_BATCH);
    double queries = fr_gpu_guess(fr_extent(q, 2)),
           each = fmin(queries, all / l->target->device->units);
    panel p = least_panel(l, n);
    double down = fmax(each / MOST_RUN, (double)FEWEST_THREADS / p.across);
    turn(l, &p, &p.down, "down", fmin(queries, down), MOST_DOWN);
    turn(l, &p, &p.rows, "rows", each / p.down, MOST_RUN);
    turn(l, &p, &p.keys_each, "keys", fr_gpu_guess(fr_extent(n->in[1], 2)) / p.across, MOST_RUN);
    return p;
}

static bool is_usual_width(fr_dim width) {
    return fr_dim_is_const(width) && fr_dim_value(width) > 0 && fr_dim_value(width) <= WIDEST_HEAD;
}

static double attention_cost(const fr_lowering *l, const fr_node *n) {
    bool usual = fr_dtype_of(n->in[0]) == FR_F32 && is_usual_width(fr_extent(n->in[0], 3)) &&
                 is_usual_width(fr_extent(n->in[2], 3));
    return usual && fits(l, least_panel(l, n)) ? 0 : FR_DOES_NOT_APPLY;
}

static void add_panel(fr_kernel *k, panel p, fr_val q) {
    fr_kernel_int(k, "ACROSS", p.across);
    fr_kernel_int(k, "DOWN", p.down);
    fr_kernel_int(k, "ROWS", p.rows);
    fr_kernel_int(k, "KEYS_EACH", p.keys_each);
    fr_kernel_int(k, "VALUE_RUN", value_run(p));
    fr_kernel_int(k, "VALUE_RUNS", values_each(p) / value_run(p));
    fr_dim heads = fr_dim_mul(fr_extent(q, 0), fr_extent(q, 1));
    fr_dim panels = fr_dim_ceil_divi(fr_extent(q, 2), (int64_t)p.rows * p.down);
    fr_kernel_grid(k, fr_dim_mul(heads, panels), p.across * p.down, local_floats_of(p));
}

static void attention_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val q = n->in[0], bias = n->n_in > 3 ? n->in[3] : NULL;
    fr_shape scores = q->type.shape;
    scores.at[3] = fr_extent(n->in[1], 2);
    if (bias) bias = fr_broadcast(b, bias, scores);
    if (fr_failed(b)) return;

    fr_kernel k = fr_kernel_begin(b, "attention", &fr_template_gpu_attention);
    fr_heads_operand(&k, "Q", fr_locate(q));
    fr_heads_operand(&k, "K", fr_locate(n->in[1]));
    fr_heads_operand(&k, "V", fr_locate(n->in[2]));
    fr_heads_operand(&k, "BIAS", fr_locate(bias ? bias : q));
    add_panel(&k, choose_panel(l, n), q);
    out[0] = fr_end_attention(&k, n);
}

const fr_strategy fr_gpu_attention = {"attention", &fr_op_attention, attention_cost,
                                      attention_lower};
