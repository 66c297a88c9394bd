/* The text form of a graph, on through the verifier and the printer. */
#include "ir/parse.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/table.h"
#include "support/fuzz.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    const char *text = fr_copy_string(arena, (const char *)input.data, input.size);
    fr_graph *g;
    FR_TRY(fr_parse_graph(arena, text, fr_op_named, &g, err));
    FR_TRY(fr_verify(g, err));
    fr_text printed = fr_text_in(arena);
    fr_print_graph(&printed, g);
    return FR_OK;
}
