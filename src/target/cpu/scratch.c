/* Each function bounds what one template passes to fr_parallel_with_scratch, in floats.
 * tests/python/test_standalone_memory.py holds the kernels to these bounds. */
#include "target/cpu/scratch.h"

#include <math.h>
#include <string.h>

#include "ir/tensor.h"
#include "target/cpu/strategies.h"

/* Sizes are doubles, so that one that is not constant can be NaN, and spoil what depends on it. */
typedef struct instance {
    const fr_kernel_attrs *attrs;
    fr_val values;
    int lanes;
} instance;

static double parameter_or(const instance *k, const char *name, double otherwise) {
    for (int i = 0; i < k->attrs->parameters.count; i++) {
        if (strcmp(k->attrs->parameters.at[i], name) != 0) continue;
        if (!k->values->sizes) return fr_get_float(FR_I64, k->values->data, i);
        fr_dim size = k->values->sizes[i];
        return fr_dim_is_const(size) ? (double)fr_dim_value(size) : NAN;
    }
    return otherwise;
}

static double parameter(const instance *k, const char *name) { return parameter_or(k, name, NAN); }

static bool defines(const instance *k, const char *name, const char *text) {
    FR_EACH (define, k->attrs->defines)
        if (strcmp(define->name, name) == 0) return strcmp(define->text, text) == 0;
    return false;
}

static double round_up(double size, double unit) { return ceil(size / unit) * unit; }
static double tile_width(const instance *k) { return parameter(k, "VECTORS") * k->lanes; }

static double few_rows(const instance *k) {
    return parameter_or(k, "FEW_ROWS", 0) * parameter_or(k, "BAND", 0);
}

static double product(const instance *k) {
    enum { MAX_PANEL_SLACK = 32 };
    double pass = parameter_or(k, "SEGMENTS_PER_PASS", 1) * parameter(k, "DEPTH");
    double terms = parameter_or(k, "K",
                                parameter(k, "TAPS_D") * parameter(k, "TAPS_H") *
                                    parameter(k, "TAPS_W") * parameter(k, "DEPTH"));
    double panel = defines(k, "PACKED", "1") ? 0 : pass + MAX_PANEL_SLACK;
    return (panel + (terms <= pass ? 0 : parameter(k, "BLOCK_ROWS"))) * tile_width(k) + few_rows(k);
}

static double packed_product(const instance *k) {
    return parameter(k, "WORK_FLOATS") + parameter(k, "BLOCK_ROWS") * parameter(k, "LEFT_ROW");
}

static double typed_product(const instance *k) { return parameter(k, "DEPTH") * tile_width(k); }

static double odd_lines(double floats) {
    enum { LINE = 16 };
    return round_up(floats + LINE, 2 * LINE) - LINE;
}

static double winograd(const instance *k) {
    double channels = parameter(k, "CHANNELS"), tiles = parameter(k, "BLOCK_TILES");
    double phases = parameter(k, "PHASES_H") * parameter(k, "PHASES_W");
    double row = odd_lines(phases * channels + parameter(k, "INPUT_SLACK"));
    return parameter(k, "POINTS_H") * parameter(k, "POINTS_W") *
           (odd_lines(tiles * row) + odd_lines(tiles * tile_width(k)));
}

static double window(const instance *k) {
    return round_up(parameter(k, "CHANNELS"), k->lanes) + k->lanes;
}

static double plane_pool(const instance *k) {
    double read = (parameter(k, "OUT_W") - 1) * parameter(k, "STRIDE_W") +
                  (parameter(k, "TAPS_W") - 1) * parameter(k, "DILATION_W") + 1;
    double filled = parameter(k, "PAD_W") + parameter(k, "IN_W");
    return 3 * round_up(read > filled ? read : filled, k->lanes);
}

static double plane_conv(const instance *k) { return parameter(k, "BLOCK_FLOATS"); }

static double one_row(const instance *k) { return round_up(parameter(k, "COLUMNS"), k->lanes); }

static double attention(const instance *k) {
    double block = parameter(k, "KEY_BLOCK");
    double row = parameter(k, "KEY_WIDTH") +
                 round_up(parameter(k, "VALUE_WIDTH"), parameter(k, "VALUE_VECTORS") * k->lanes);
    return (block + parameter(k, "ROWS") + row) * tile_width(k) +
           parameter(k, "HALF_CACHE") * block * row;
}

static double scan(const instance *k) { return 2 * parameter(k, "INNER"); }

static double top_k(const instance *k) {
    enum { FEWEST_TO_SORT = 256, FLOATS_PER_ITEM = 4 };
    return parameter(k, "K") < FEWEST_TO_SORT ? 0 : 2 * FLOATS_PER_ITEM * parameter(k, "LENGTH");
}

static double trees(const instance *k) {
    enum { WALKS = 8, MAX_BLOCK = 256, MAX_KEYS = 16384 };
    double columns = parameter(k, "COLUMNS");
    double rows = fmin(fmin(parameter(k, "ROWS"), MAX_BLOCK), MAX_KEYS / columns);
    return round_up(rows, WALKS) * columns * (defines(k, "KEY", "int64_t") ? 2 : 1);
}

static const struct {
    const fr_template *source;
    double (*floats)(const instance *k);
} bounds[] = {{&fr_template_product, product},       {&fr_template_packed_product, packed_product},
              {&fr_template_few_rows, few_rows},     {&fr_template_typed_product, typed_product},
              {&fr_template_winograd, winograd},     {&fr_template_window, window},
              {&fr_template_plane_conv, plane_conv}, {&fr_template_plane_pool, plane_pool},
              {&fr_template_softmax, one_row},       {&fr_template_layer_norm, one_row},
              {&fr_template_attention, attention},   {&fr_template_scan, scan},
              {&fr_template_top_k, top_k},           {&fr_template_trees, trees}};

int64_t fr_cpu_scratch_bound(const fr_target *target, const fr_node *kernel) {
    instance k = {kernel->attrs, kernel->in[kernel->n_in - 1], target->lanes};
    const fr_template *last = k.attrs->templates.at[k.attrs->templates.count - 1];
    for (int i = 0; i < FR_COUNT(bounds); i++) {
        if (bounds[i].source != last) continue;
        double bytes = bounds[i].floats(&k) * sizeof(float);
        return bytes >= 0 && bytes < 0x1p53 ? (int64_t)bytes : -1;
    }
    return -1;
}
