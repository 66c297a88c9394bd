#include "ops/table.h"

#include <string.h>

static const fr_op *const table[] = {
    &fr_op_check,
#define FR_OP(name) &fr_op_##name,
#include "ops/ops.def"
#undef FR_OP
};

const fr_op *fr_op_named(const char *name) {
    for (int i = 0; i < FR_COUNT(table); i++)
        if (strcmp(table[i]->name, name) == 0) return table[i];
    return NULL;
}
