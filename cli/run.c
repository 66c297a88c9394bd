#include <stdio.h>
#include <string.h>

#include "base/outfile.h"
#include "commands.h"
#include "npy.h"
#include "npz.h"
#include "setup.h"
#include "terminal.h"

static void print_output(fr_arena *arena, const fr_array *output) {
    enum { SHOWN = 10 };
    printf("%s: %s", printable(arena, output->name), array_type_text(arena, output));
    char text[FR_ELEMENT_TEXT_SIZE];
    for (int i = 0; i <= SHOWN && fr_element_text(output, i, text); i++)
        printf(" %s", i < SHOWN ? text : "...");
    putchar('\n');
}

static fr_status save_outputs(fr_arena *arena, const fr_context *context, const char *path,
                              fr_error *err) {
    npz_members members = {0};
    for (const fr_array *output; (output = fr_context_output(context, members.count));) {
        fr_text npy = npy_format(arena, output);
        FR_PUSH(arena, members,
                (npz_member){output->name, {(const uint8_t *)npy.data, npy.length}});
    }
    const char *extension = strrchr(path, '.');
    if (!extension || strcmp(extension, ".npy") != 0) return npz_write(arena, path, members, err);
    if (members.count != 1)
        return fr_fail(err, FR_E_ARGUMENT,
                       "the model has %d outputs, and a .npy file holds one: use .npz",
                       members.count);
    return fr_write_file(arena, path, members.at->bytes.data, members.at->bytes.size, err);
}

fr_status run_command(fr_arena *arena, const arguments *args, fr_error *err) {
    fr_model *model;
    fr_context *context;
    array_list inputs;
    FR_TRY(open_model(arena, args, false, &model, err));
    FR_TRY(read_inputs(arena, args, model, &inputs, err));
    FR_TRY(new_context(arena, args, model, &context, err));
    FR_TRY(fr_context_run(context, inputs.at, inputs.count, err));
    if (args->output) return save_outputs(arena, context, args->output, err);
    const fr_array *output;
    for (int i = 0; (output = fr_context_output(context, i)); i++) print_output(arena, output);
    return FR_OK;
}
