/* The size expressions of a .pt2 file: a line of SymPy for each of three axes, and then guards. */
#include <string.h>

#include "import/torch/importer.h"
#include "support/fuzz.h"

enum { AXES = 3 };

static void free_json(void *value) { json_decref(value); }

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    json_t *program = json_pack("{s[] s{s{sisi}}}", "guards_code", "range_constraints", "s0",
                                "min_val", 3, "max_val", 100);
    fr_arena_defer(arena, free_json, program);
    fr_builder *b = fr_builder_new(fr_graph_new(arena), arena, err);
    fr_torch_importer importer = {.b = b, .scratch = arena, .archive.program = program};
    fr_torch_open_sizes sizes = {0};
    char *text = fr_copy_string(arena, (const char *)input.data, input.size);
    for (const char *line; (line = strsep(&text, "\n"));) {
        if (sizes.count == AXES) {
            json_array_append_new(json_object_get(program, "guards_code"), json_string(line));
            continue;
        }
        fr_dim size = fr_new_extent(b, FR_SYMBOL_ENTRY, NULL);
        FR_PUSH(arena, sizes, (fr_torch_open_size){line, "a size", "x", 0, sizes.count, size});
    }
    fr_torch_require_assumptions(&importer, &sizes);
    return b->status;
}
