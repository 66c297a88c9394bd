#include "codegen/loops/kernel_source.h"

static fr_strings copy_strings(fr_arena *arena, fr_strings strings) {
    fr_strings copy = {0};
    FR_EACH (string, strings) FR_PUSH(arena, copy, fr_format(arena, "%s", *string));
    return copy;
}

fr_kernel_source fr_copy_kernel_source(fr_arena *arena, const fr_kernel_source *source) {
    fr_kernel_source copy = *source;
    copy.text = fr_format(arena, "%s", source->text);
    copy.names = copy_strings(arena, source->names);
    copy.macros = copy_strings(arena, source->macros);
    copy.math = copy_strings(arena, source->math);
    return copy;
}

void fr_put_kernel(fr_text *out, const fr_kernel_source *source, const char *prefix, int number) {
    fr_put(out, "\n");
    FR_EACH (name, source->names)
        fr_printf(out, "#define %s %s%d%s\n", *name, prefix, number, *name + 1);
    fr_put(out, source->text);
    FR_EACH (macro, source->macros) fr_printf(out, "#undef %s\n", *macro);
    FR_EACH (name, source->names) fr_printf(out, "#undef %s\n", *name);
}
