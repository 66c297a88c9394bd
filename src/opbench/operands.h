/* Reads an operator's operands and attributes from the texts that docs/profiling.md describes. */
#ifndef FR_OPBENCH_OPERANDS_H
#define FR_OPBENCH_OPERANDS_H

#include "measure/result.h"

typedef struct fr_given_operand {
    fr_array array; /* its name is "" if it is left out */
    bool constant;
} fr_given_operand;

typedef FR_LIST(fr_given_operand) fr_given_operands;

/* `op` is without its domain and version. Contents that are not given are random. */
fr_status fr_read_operands(fr_arena *arena, const char *op, const fr_op_benchmark *benchmark,
                           fr_given_operands *operands, fr_error *err);

/* Items with commas between them, perhaps in brackets. */
typedef struct fr_items {
    FR_LIST(const char *) words;
    FR_LIST(double) numbers; /* empty unless all are numbers */
    bool whole;              /* all are written as integers */
} fr_items;

fr_items fr_read_items(fr_arena *arena, const char *text);

#endif
