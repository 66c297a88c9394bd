/* Runs an artifact on the arrays of standard input, and writes its outputs in the same form. The
 * tests build it, with the runtime, for a processor that they can only emulate. */
#include <stdio.h>
#include <stdlib.h>

#include "ferrule/runtime.h"
#include "wire.h"

enum { MOST_INPUTS = 64 };

static int read_inputs(fr_array *inputs) {
    static wire_header headers[MOST_INPUTS];
    int count = 0;
    for (; count < MOST_INPUTS && fread(&headers[count], sizeof *headers, 1, stdin) == 1; count++) {
        const wire_header *h = &headers[count];
        void *data = malloc((size_t)h->bytes + 1);
        if (!data || fread(data, 1, (size_t)h->bytes, stdin) != (size_t)h->bytes) exit(1);
        inputs[count] = (fr_array){NULL, h->dtype, h->rank, h->shape, data};
    }
    return count;
}

int main(int argc, char **argv) {
    static fr_array inputs[MOST_INPUTS];
    fr_error err = {.message = "usage: run_artifact MODEL.frl"};
    fr_model *model;
    fr_context *context;
    if (argc != 2 || fr_model_load(argv[1], &model, &err) ||
        fr_context_new(model, &context, &err) ||
        fr_context_run(context, inputs, read_inputs(inputs), &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    for (int i = 0; i < fr_model_port_count(model, FR_PORT_OUTPUT); i++)
        write_array(stdout, fr_context_output(context, i));
    return 0;
}
