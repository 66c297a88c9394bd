/* Opens a large model without reading it. The cache remembers what opening it last time came to,
 * with the stamps of its files (base/file_set.h). While those stand, neither hashing nor importing
 * could give anything else. */
#ifndef FR_SESSION_STAMPS_H
#define FR_SESSION_STAMPS_H

#include "session/session.h"

/* `request` has its path and options, and nothing of the file. If this returns true, it has a saved
 * file set and the model's digest too. */
bool fr_recall_opening(fr_arena *arena, fr_request *request, fr_opening *opening);

/* Does nothing for a small model, or if the cache cannot be written. */
void fr_remember_opening(fr_arena *arena, const fr_request *request, const fr_opening *opening);

#endif
