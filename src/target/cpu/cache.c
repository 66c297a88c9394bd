#include "ops/cache.h"

#include "target/common/layers.h"
#include "target/cpu/strategies.h"

static double cost(const fr_lowering *l, const fr_node *n) { return 0; }

static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val cache = n->in[0], fresh = n->in[1];
    fr_kernel k = fr_kernel_begin(b, "update_cache", &fr_template_update_cache);
    fr_kernel_operand(&k, "CACHE", cache);
    fr_attention_operand(&k, "FRESH", fr_locate_rows(fresh));
    fr_kernel_operand(&k, "STARTS", n->in[2]);
    fr_kernel_define(&k, "TYPE", fr_c_type(fr_dtype_of(cache)));
    fr_kernel_size(&k, "BATCHES", fr_extent(fresh, 0));
    fr_kernel_size(&k, "HEADS", fr_extent(fresh, 1));
    fr_kernel_size(&k, "COUNT", fr_extent(fresh, 2));
    fr_kernel_size(&k, "WIDTH", fr_extent(fresh, 3));
    fr_kernel_size(&k, "OLD_CAPACITY", fr_extent(cache, 2));
    fr_kernel_size(&k, "CAPACITY", fr_extent(n->out[0], 2));
    fr_kernel_int(&k, "CLEARS_REST", ((const fr_update_cache_attrs *)n->attrs)->clears_rest);
    fr_kernel_result(&k, "OUTPUT", n->out[0]->type);
    k.attrs.in_place = true;
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_update_cache = {"update_cache", &fr_op_update_cache, cost, lower};
