/* The commands. Each writes its report to standard output, and leaves errors to main. */
#ifndef FR_CLI_COMMANDS_H
#define FR_CLI_COMMANDS_H

#include "arguments.h"

fr_status compile_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status run_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status bench_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status tune_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status verify_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status inspect_command(fr_arena *arena, const arguments *args, fr_error *err);
fr_status cache_command(fr_arena *arena, const arguments *args, fr_error *err);

#endif
