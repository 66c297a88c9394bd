/* Between the search's state and tuning records. */
#ifndef FR_TUNE_RECORDS_IO_H
#define FR_TUNE_RECORDS_IO_H

#include "tune/space.h"

/* A candidate's record, without times. NULL stands for the default. */
fr_record fr_record_of(fr_arena *arena, const fr_spaces *spaces, const fr_space *space,
                       fr_record_kind kind, const fr_candidate *c);

/* A timing is of all the space's nodes, and a record's times are of one. */
void fr_set_times(fr_record *record, const fr_space *space, fr_timing timing);
fr_timing fr_timing_in(const fr_record *record, const fr_space *space);

/* A message as a record's fault: one short line of ASCII, whatever a compiler has printed. */
const char *fr_fault_text(fr_arena *arena, const fr_error *err);

/* The space that a record is about, if it was made on a machine like this one; or NULL. */
fr_space *fr_space_of(const fr_spaces *spaces, const fr_record *record);

/* Creates the file if need be, and takes in what it holds. `resumed` counts the candidates. */
fr_status fr_resume(const fr_spaces *spaces, const char *path, int *resumed, fr_error *err);

#endif
