/* What goes between the @ signs of the templates. */
#ifndef FR_DRIVER_STANDALONE_PLACEHOLDERS_H
#define FR_DRIVER_STANDALONE_PLACEHOLDERS_H

#include "base/map.h"
#include "base/text.h"
#include "ir/graph.h"

/* The text for a placeholder, to add to. It is empty at first. */
fr_text *fr_placeholder(fr_map *placeholders, const char *key);

/* A placeholder that has no text is left out. Any other @ stays, as in a Makefile's $@. */
const char *fr_fill_placeholders(const fr_map *placeholders, const char *template);

/* The letters and digits of a model's text, with one underscore for each run of anything else. */
const char *fr_identifier(fr_arena *arena, const char *text);

/* The placeholders that describe the graph's inputs and outputs. */
void fr_describe_interface(fr_map *placeholders, const char *name, const fr_graph *g);

#endif
