/* Reads the archive's JSON. Like jansson, these functions give NULL or 0 for a value that is
 * missing or has the wrong type, so the error is reported where the value is used. */
#ifndef FR_IMPORT_TORCH_JSON_H
#define FR_IMPORT_TORCH_JSON_H

#include <jansson.h>

#include "base/file.h"
#include "ir/type.h"

/* The document lasts as long as the arena. NULL if it is not JSON. */
const json_t *fr_json_parse(fr_arena *arena, fr_bytes text, json_error_t *error);

/* Follows keys that are separated by dots. */
const json_t *fr_json_at(const json_t *object, const char *path);
const char *fr_json_text(const json_t *object, const char *path); /* "" if there is none */

/* The file writes a tagged union as an object with one key. These give that key, or "" for any
 * other JSON, and its value. */
const char *fr_json_tag(const json_t *object);
const json_t *fr_json_content(const json_t *object);

/* ---- What PyTorch records of a tensor: its `meta`. */

/* FR_NO_DTYPE for a code that Ferrule has no type for. */
fr_dtype fr_torch_dtype(int64_t code);
fr_dtype fr_torch_meta_dtype(const json_t *meta);

/* The type of a complex tensor's two parts; FR_NO_DTYPE for any other tensor. */
fr_dtype fr_torch_part_dtype(const json_t *meta);

/* The value of a recorded size. For a symbolic size it is the value in the export's example, or -1
 * if it depends on data. */
int64_t fr_torch_example(const json_t *size);

/* Whether the tensor is contiguous when its axes are taken in `order`, outermost first. */
bool fr_torch_is_dense(const json_t *meta, fr_ints order);

/* The tensor's axes in order of decreasing stride. */
fr_ints fr_torch_memory_order(const json_t *meta);

#endif
