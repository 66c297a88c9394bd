/* The text that replaces each @KEY@ in the templates. */
#ifndef FR_DRIVER_STANDALONE_PLACEHOLDERS_H
#define FR_DRIVER_STANDALONE_PLACEHOLDERS_H

#include "base/map.h"
#include "base/text.h"
#include "codegen/schedule/schedule.h"

/* A placeholder's text, for the caller to append to. It is empty at first. */
fr_text *fr_placeholder(fr_map *placeholders, const char *key);

/* Expands a template. A placeholder without text expands to nothing. Any other @ stays, as in a
 * Makefile's $@. */
const char *fr_fill_placeholders(const fr_map *placeholders, const char *template);

/* Makes part of a C identifier from a model's text: its letters and digits, with one underscore for
 * each run of anything else. */
const char *fr_identifier(fr_arena *arena, const char *text);

/* Sets the placeholders that describe the graph's inputs and outputs. */
void fr_describe_interface(fr_map *placeholders, const char *name, const fr_schedule *schedule);

#endif
