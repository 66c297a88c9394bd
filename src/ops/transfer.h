/* Copies between the host's memory and a device's. As functions, both are the identity. Only the
 * pass `place` makes them. */
#ifndef FR_OPS_TRANSFER_H
#define FR_OPS_TRANSFER_H

#include "ops/table.h"

static inline bool fr_is_transfer(const fr_node *n) {
    return n && (n->op == &fr_op_upload || n->op == &fr_op_download);
}

#endif
