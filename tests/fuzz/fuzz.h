/* A libFuzzer target defines `parse`. Any status is fine: only a crash, a leak or a hang is not. */
#ifndef FR_TESTS_FUZZ_H
#define FR_TESTS_FUZZ_H

#include "base/file.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err);

#endif
