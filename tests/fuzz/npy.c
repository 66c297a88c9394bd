/* A .npy file, read and written again. */
#include "../../cli/npy.h"

#include "support/fuzz.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    fr_array array = {0};
    FR_TRY(npy_parse(arena, input, "input", FR_BF16, &array, err));
    npy_format(arena, &array);
    return FR_OK;
}
