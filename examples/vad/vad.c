/* Streams sound through Silero VAD, and prints how likely each 32 ms is to be speech.
 *
 *     ferrule compile silero_vad.onnx --emit c -o silero && make -C silero
 *     cc -Isilero vad.c silero/libsilero.a -lm -o vad
 *     ./vad < sound.f32      (bare float32 samples at 16 kHz) */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "silero.h"

enum { CHUNK = 512, OVERLAP = 64, STATE = 2 * 128 };

int main(void) {
    const silero_sizes sizes = {.n_input_0 = 1, .n_input_1 = OVERLAP + CHUNK, .n_state_1 = 1};
    const int64_t rate = 16000;
    silero_context context = {.workspace_size = silero_workspace_size(&sizes, 1)};
    context.workspace = malloc(context.workspace_size);

    float sound[OVERLAP + CHUNK] = {0}, states[2][STATE] = {{0}}, speech;
    int failed = 0;
    for (int turn = 0; fread(sound + OVERLAP, sizeof *sound, CHUNK, stdin) == CHUNK; turn = !turn) {
        failed = silero_run(&context, &sizes, sound, states[turn], &rate, &speech, states[!turn]);
        if (failed) break;
        printf("%f\n", speech);
        memcpy(sound, sound + CHUNK, OVERLAP * sizeof *sound);
    }
    if (failed) (void)fprintf(stderr, "vad: %s\n", context.error);
    free(context.workspace);
    return failed != 0;
}
