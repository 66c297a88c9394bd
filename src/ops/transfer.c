
#include "ops/transfer.h"

#include "ops/eval/broadcasting.h"
#include "ops/expect.h"

static void transfer_infer(fr_builder *b, fr_node *n) {
    if (fr_expect_operands(b, n, 1)) fr_add_result(b, n, n->in[0]->type);
}

#define TRANSFER(text)                                                                             \
    {                                                                                              \
        .name = (text), .flags = FR_UNIQUE, .infer = transfer_infer,                               \
        .evaluate = fr_evaluate_same_bytes                                                         \
    }

const fr_op fr_op_upload = TRANSFER("upload"), fr_op_download = TRANSFER("download"),
            fr_op_fence = TRANSFER("fence");
