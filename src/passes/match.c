#include "passes/match.h"

#include <math.h>

static bool has_scalar_second(const fr_node *n, double *value) {
    return n && fr_is_float(fr_dtype_of(n->in[0])) && fr_is_scalar_literal(n->in[1], value) &&
           fr_rank(n->in[0]) == fr_rank(n->out[0]);
}

fr_val fr_strip_scale(fr_val v, double *factor) {
    /* a limit, or matching along a long chain would take quadratic time */
    enum { MAX_FACTORS = 8 };
    double c;
    for (int i = 0; i < MAX_FACTORS; i++, v = v->node->in[0]) {
        if (has_scalar_second(fr_producer(v, &fr_op_mul), &c))
            *factor *= c;
        else if (has_scalar_second(fr_producer(v, &fr_op_div), &c))
            *factor /= c;
        else
            break;
    }
    return v;
}

fr_val fr_match_shift(fr_val v, double *c) {
    return has_scalar_second(fr_producer(v, &fr_op_add), c) ? v->node->in[0] : NULL;
}

bool fr_is_about(double value, double exact) { return fabs(value - exact) <= 1e-6 * fabs(exact); }
