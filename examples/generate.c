/* Prints the tokens that a language model generates after those on the command line.
 *
 *   cc generate.c -o generate -lferrule
 *   ./generate FOLDER COUNT TOKEN... */
#include <ferrule/generate.h>
#include <stdio.h>
#include <stdlib.h>

static fr_status generate(fr_sequence *sequence, const int32_t *prompt, int length, long count,
                          fr_error *err) {
    fr_status status = fr_sequence_start(sequence, prompt, length, NULL, err);
    for (int32_t token; status == FR_OK && count > 0; count--) {
        status = fr_sequence_next(sequence, &token, err);
        if (token == FR_END_OF_TEXT) break;
        printf("%d\n", (int)token);
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        (void)fprintf(stderr, "usage: %s FOLDER COUNT TOKEN...\n", argv[0]);
        return 2;
    }
    int length = argc - 3;
    int32_t *prompt = calloc((size_t)length, sizeof *prompt);
    if (!prompt) return 1;
    for (int i = 0; i < length; i++) prompt[i] = (int32_t)strtol(argv[3 + i], NULL, 10);

    fr_generator *generator = NULL;
    fr_sequence *sequence = NULL;
    fr_error err;
    fr_status status = fr_generator_open(argv[1], NULL, &generator, &err);
    if (status == FR_OK) status = fr_sequence_new(generator, &sequence, &err);
    if (status == FR_OK)
        status = generate(sequence, prompt, length, strtol(argv[2], NULL, 10), &err);
    if (status != FR_OK) (void)fprintf(stderr, "%s\n", err.message);
    fr_sequence_free(sequence);
    fr_generator_free(generator);
    free(prompt);
    return status != FR_OK;
}
