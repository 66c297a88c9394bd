/* NumPy's .npy format. */
#ifndef FR_CLI_NPY_H
#define FR_CLI_NPY_H

#include "base/file.h"
#include "base/text.h"
#include "ferrule/runtime.h"

/* Fills all of `array` but its name; the data may be part of `file`. The format has no names for
 * the types of ml_dtypes, so raw elements are taken to be of type `expected` if they have its
 * width. `label` names the file in messages. */
fr_status npy_parse(fr_arena *arena, fr_bytes file, const char *label, fr_dtype expected,
                    fr_array *array, fr_error *err);

fr_text npy_format(fr_arena *arena, const fr_array *array);

#endif
