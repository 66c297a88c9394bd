/* Parses the operands of `bench --op`, in the syntax that docs/profiling.md describes:
 *
 *   1x3x8x8, const:float16:8, int64:4x4=0..9, [2,-1], _ */
#ifndef FR_OPBENCH_OPERANDS_H
#define FR_OPBENCH_OPERANDS_H

#include "measure/result.h"

typedef struct fr_given_operand {
    fr_array array; /* its name is "" if the operand is left out */
    bool constant;
} fr_given_operand;

typedef FR_LIST(fr_given_operand) fr_given_operands;

/* `op` is the operator's name, without a domain or version. Contents that are not given are random.
 */
fr_status fr_read_operands(fr_arena *arena, const char *op, const fr_op_benchmark *benchmark,
                           fr_given_operands *operands, fr_error *err);

/* A list such as `1,2.5` or `[a, b]`: the values of an operand or an attribute. */
typedef struct fr_items {
    FR_LIST(const char *) words;
    FR_LIST(double) numbers; /* empty unless all are numbers */
    bool integers;           /* all are written as integers */
} fr_items;

fr_items fr_read_items(fr_arena *arena, const char *text);

#endif
