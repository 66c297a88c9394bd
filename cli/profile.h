/* A profile, as a table or as JSON. */
#ifndef FR_CLI_PROFILE_H
#define FR_CLI_PROFILE_H

#include "steps.h"

void print_profile(fr_arena *arena, const fr_report *profile);

/* A JSON array with an object for each step. */
json_t *profile_json(fr_arena *arena, const fr_report *profile);

#endif
