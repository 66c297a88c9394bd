/* Calls the progress function of a compile. */
#ifndef FR_BASE_PROGRESS_H
#define FR_BASE_PROGRESS_H

#include "ferrule/compile.h"

/* Calls `options->progress`, if it is set. FR_E_CANCELLED if that returns false. */
fr_status fr_report_progress(const fr_options *options, const char *stage, int64_t done,
                             int64_t total, fr_error *err);

#endif
