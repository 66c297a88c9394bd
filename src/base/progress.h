/* Calls the progress function of a compile. */
#ifndef FR_BASE_PROGRESS_H
#define FR_BASE_PROGRESS_H

#include "ferrule/compile.h"

/* Tells the caller how far the work is. FR_E_CANCELLED if it wants no more. */
fr_status fr_report_progress(const fr_options *options, const char *stage, int64_t done,
                             int64_t total, fr_error *err);

#endif
