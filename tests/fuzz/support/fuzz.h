/* A libFuzzer target defines `parse`. Any status is fine: only a crash, a leak or a hang is not. */
#ifndef FR_TESTS_FUZZ_H
#define FR_TESTS_FUZZ_H

#include "base/file.h"
#include "import/import.h"

fr_status parse(fr_arena *arena, fr_bytes input, fr_error *err);

/* Imports the model, and does all the rest of a compile that needs no C compiler. An internal
 * error counts as a crash. */
fr_status compile_model(fr_arena *arena, fr_bytes model,
                        fr_status (*importer)(fr_import *, fr_graph *, fr_error *), fr_error *err);

/* ---- For targets that mutate a structure, since most changes to its bytes would only break it. */

/* A number that is small, or at the edge of some type. */
int64_t awkward_number(unsigned *random);

/* From 0 to limit - 1. */
size_t below(unsigned *random, size_t limit);

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's names */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
/* NOLINTEND(readability-identifier-naming) */

#endif
