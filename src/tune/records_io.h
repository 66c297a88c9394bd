/* Converts between the search's state and tuning records (strategy/records.h): candidates and their
 * timings become records, and a search resumes from the records of an earlier one. */
#ifndef FR_TUNE_RECORDS_IO_H
#define FR_TUNE_RECORDS_IO_H

#include "tune/space.h"

/* The record of a candidate, without times. A NULL candidate stands for the default. */
fr_record fr_record_of(fr_arena *arena, const fr_spaces *spaces, const fr_space *space,
                       fr_record_kind kind, const fr_candidate *c);

/* A timing covers all nodes of the space together, while a record holds the time of one node. */
void fr_set_times(fr_record *record, const fr_space *space, fr_paired_time timing);
fr_paired_time fr_timing_in(const fr_record *record, const fr_space *space);

/* An error's message as a record's `fault`: one short line of ASCII, whatever a C compiler has
 * printed. */
const char *fr_fault_text(fr_arena *arena, const fr_error *err);

/* The search space of a record's workload. NULL if the model has no such workload, or the record
 * was measured on another processor model or thread count. */
fr_space *fr_space_of(const fr_spaces *spaces, const fr_record *record);

/* Loads the trials and winners that the file holds, and creates it if it is missing. Adds the
 * number of candidates that were tried before to `resumed`. */
fr_status fr_resume_search(const fr_spaces *spaces, const char *path, int *resumed, fr_error *err);

#endif
