/* What splitting a graph adds to it. As functions, all are the identity.
 *
 * upload and download copy between the host's memory and a device's. No rewrite sees through a
 * fence. */
#ifndef FR_OPS_TRANSFER_H
#define FR_OPS_TRANSFER_H

#include "ops/table.h"

static inline bool fr_is_transfer(const fr_node *n) {
    return n && (n->op == &fr_op_upload || n->op == &fr_op_download);
}

#endif
