/* Stands in for libFuzzer in other builds: gives each file to the target, and prints the outcome.
 */
#include <stdio.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) { return size; }

static fr_status replay(fr_arena *arena, void *path, fr_error *err) {
    fr_bytes input;
    FR_TRY(fr_read_file(arena, path, &input, err));
    return parse(arena, input, err);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        fr_error err;
        fr_status status = fr_with_arena(replay, argv[i], &err);
        printf("%s: status %d %s\n", argv[i], status, status == FR_OK ? "" : err.message);
    }
    return 0;
}
