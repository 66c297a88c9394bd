/* Strings, which the IR does not have, as *codes*: each string that the file holds gets a number,
 * and the graph's notes list them. A caller gives any other strings the numbers that follow. That
 * serves the operators that move, compare or look up strings, but none that makes new ones.
 *
 * Codes are uint32. A model may not have both strings and real uint32 tensors, so the element type
 * tells strings apart wherever they go. */
#ifndef FR_IMPORT_ONNX_STRINGS_H
#define FR_IMPORT_ONNX_STRINGS_H

#include "import/onnx/importer.h"

#define FR_ONNX_STRING_TYPE ((fr_dtype)8) /* in the file */
#define FR_STRING_CODE FR_U32

/* Numbers the strings before any node is imported, so that all variants of a model agree. The empty
 * string is 0. */
fr_status fr_onnx_number_strings(fr_onnx_importer *importer, fr_error *err);

uint32_t fr_onnx_code_of(fr_onnx_importer *importer, const char *text);
fr_val fr_onnx_string_vector(fr_onnx_node *n, fr_onnx_strings texts);
bool fr_onnx_holds_strings(const fr_onnx_node *n, fr_val v);

/* Deals with a node that is given strings and would take their codes for numbers: it is refused, or
 * is a cast that changes nothing. False if its import function should run. */
bool fr_onnx_intercept_strings(fr_onnx_node *n);

#endif
