#include "base/progress.h"

#include "runtime/error.h"

fr_status fr_report_progress(const fr_options *options, const char *stage, int64_t done,
                             int64_t total, fr_error *err) {
    if (!options->progress || options->progress(options->progress_user, stage, done, total))
        return FR_OK;
    return fr_fail(err, FR_E_CANCELLED, "the compile was cancelled");
}
