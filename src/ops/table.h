/* Declares every operator of ops.def, and finds one by name. */
#ifndef FR_OPS_TABLE_H
#define FR_OPS_TABLE_H

#include "ir/builder.h"

#define FR_OP(name) extern const fr_op fr_op_##name;
#include "ops/ops.def"
#undef FR_OP

/* The operator of that name, or NULL. */
const fr_op *fr_op_named(const char *name);

#endif
