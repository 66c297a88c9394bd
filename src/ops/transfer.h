/* The operators that placement adds to a graph. Each computes the identity.
 *
 * upload copies from the host's memory to a device's, and download copies back. A fence is a
 * barrier that no rewrite rule matches across (passes/keep_on_cpu.c). */
#ifndef FR_OPS_TRANSFER_H
#define FR_OPS_TRANSFER_H

#include "ops/table.h"

static inline bool fr_is_transfer(const fr_node *n) {
    return n && (n->op == &fr_op_upload || n->op == &fr_op_download);
}

#endif
