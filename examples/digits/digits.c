/* Classifies handwritten digits with a compiled model, using only libferrule_runtime.
 *
 *     ferrule compile digits.onnx -o digits.frl
 *     cc digits.c -lferrule_runtime -o digits
 *     ./digits digits.frl samples.txt
 */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include <ferrule/runtime.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, FULL_INK = 16, CLASSES = 10, MOST = 10, TIMED_RUNS = 10000 };

typedef struct samples {
    int count;
    int labels[MOST];
    float images[MOST][PIXELS];
} samples;

/* A line is a label, a space, and a letter for each pixel. */
static bool read_samples(const char *path, samples *s) {
    FILE *file = fopen(path, "r");
    if (!file) return false;
    for (char line[128]; s->count < MOST && fgets(line, sizeof line, file);) {
        if (line[0] == '#' || strspn(line, "0123456789 abcdefghijklmnopq") != 2 + PIXELS) continue;
        for (int i = 0; i < PIXELS; i++)
            s->images[s->count][i] = (float)(line[2 + i] - 'a') / FULL_INK;
        s->labels[s->count++] = line[0] - '0';
    }
    return fclose(file) == 0 && s->count > 0;
}

/* The model was compiled once, and takes any number of images. */
static fr_status classify(fr_context *context, const samples *s, int count, fr_error *err) {
    fr_array input = {"image", FR_F32, 4, (int64_t[]){count, 1, SIDE, SIDE}, s->images};
    return fr_context_run(context, &input, 1, err);
}

static void draw(const samples *s) {
    for (int row = 0; row < SIDE; row++) {
        for (int k = 0; k < s->count; k++)
            for (int column = 0; column < SIDE; column++) {
                float ink = s->images[k][row * SIDE + column];
                putchar(ink > 0.75F ? '#' : " .+*"[ink > 0 ? (int)(ink * 4) : 0]);
            }
        putchar('\n');
    }
}

static void report(const samples *s, const float *probabilities) {
    int right = 0;
    for (int k = 0; k < s->count; k++, probabilities += CLASSES) {
        int best = 0;
        for (int digit = 1; digit < CLASSES; digit++)
            if (probabilities[digit] > probabilities[best]) best = digit;
        printf(" %d %3.0f%% ", best, 100 * probabilities[best]);
        right += best == s->labels[k];
    }
    printf("\n\n%d of %d are right\n", right, s->count);
}

static double seconds(void) {
    struct timespec now = {0};
    (void)timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static fr_status demonstrate(fr_context *context, const samples *s, fr_error *err) {
    fr_status status = classify(context, s, s->count, err);
    if (status != FR_OK) return status;
    draw(s);
    report(s, fr_context_output(context, 0)->data);

    double start = seconds();
    for (int i = 0; i < TIMED_RUNS && status == FR_OK; i++) status = classify(context, s, 1, err);
    printf("%.1f microseconds for one image\n", (seconds() - start) / TIMED_RUNS * 1e6);
    return status;
}

int main(int argc, char **argv) {
    samples s = {0};
    if (argc != 3 || !read_samples(argv[2], &s)) {
        (void)fputs("usage: digits MODEL.frl SAMPLES.txt\n", stderr);
        return 2;
    }
    fr_error err;
    fr_model *model = NULL;
    fr_context *context = NULL;
    fr_status status = fr_model_load(argv[1], &model, &err);
    if (status == FR_OK) status = fr_context_new(model, &context, &err);
    if (status == FR_OK) status = demonstrate(context, &s, &err);
    if (status != FR_OK) (void)fprintf(stderr, "digits: %s\n", err.message);
    fr_context_free(context);
    fr_model_free(model);
    return status != FR_OK;
}
