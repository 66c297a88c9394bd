#include <stdlib.h>

#include "fuzz.h"

static fr_status parse_input(fr_arena *arena, void *input, fr_error *err) {
    return parse(arena, *(const fr_bytes *)input, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fr_error err;
    (void)fr_with_arena(parse_input, &(fr_bytes){data, size}, &err);
    return 0;
}

size_t below(unsigned *random, size_t limit) { return (size_t)rand_r(random) % limit; }

int64_t awkward_number(unsigned *random) {
    static const int bits[] = {4, 8, 16, 20, 30, 31, 32, 40, 62, 63};
    if (below(random, 2)) return (int64_t)below(random, 17) - 3;
    uint64_t edge = ((uint64_t)1 << bits[below(random, FR_COUNT(bits))]) - below(random, 2);
    return (int64_t)(below(random, 4) ? edge : 0 - edge);
}
