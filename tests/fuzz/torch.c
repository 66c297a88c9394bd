/* A .pt2 file, with its zip directory and size expressions, on through shape inference and folding.
 */
#include "fuzz.h"
#include "import/import.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    return fr_import_torch(&(fr_import){.model = input}, fr_graph_new(arena), err);
}
