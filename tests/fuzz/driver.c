#include "fuzz.h"

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static fr_status parse_input(fr_arena *arena, void *input, fr_error *err) {
    return parse(arena, *(const fr_bytes *)input, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fr_error err;
    (void)fr_with_arena(parse_input, &(fr_bytes){data, size}, &err);
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
