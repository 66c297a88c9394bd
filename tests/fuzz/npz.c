/* The archive of a .npz file. Its checksums would turn away most changes to a member, so those have
 * a target of their own. */
#include "../../cli/npz.h"

#include "support/fuzz.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    npz_members members;
    return npz_parse(arena, input, "input", &members, err);
}
