/* The text form of a graph. ir/parse.h reads it back, and describes it. */
#ifndef FR_IR_PRINT_H
#define FR_IR_PRINT_H

#include "ir/graph.h"

/* Values are numbered in order of appearance, so graphs with the same structure print the same,
 * apart from comments. */
void fr_print_graph(fr_text *out, const fr_graph *g);

/* Writes "f32" for float32, "i64" for int64, and so on. */
void fr_print_dtype(fr_text *out, fr_dtype dtype);

/* Writes "f32[batch, 8]". */
void fr_print_type(fr_text *out, const fr_type *type);

/* Writes " name=value" for each of an operator's attributes. */
void fr_print_fields(fr_text *out, const fr_op *op, const void *attrs);

/* An origin's label, with "?" for each byte that is not printable ASCII: it is the model's text,
 * and must neither end the line nor control a terminal. */
void fr_print_label(fr_text *out, const char *label);

#endif
