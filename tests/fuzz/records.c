/* Tuning records, on through the choice of those that count. */
#include "strategy/tuning.h"
#include "support/fuzz.h"

static void ignore(void *user, const char *message) {}

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err) {
    fr_records records = fr_parse_records(arena, input, "input", (fr_warner){ignore});
    fr_records winners = fr_select_winners(arena, &records, "a", 2);
    fr_tuning_of(arena, &winners);
    return FR_OK;
}
