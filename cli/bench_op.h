/* `ferrule bench --op`. */
#ifndef FR_CLI_BENCH_OP_H
#define FR_CLI_BENCH_OP_H

#include "arguments.h"

fr_status bench_op_command(fr_arena *arena, const arguments *args, fr_error *err);

#endif
