/* Writes the records of a manifest, as runtime/format.h lays them out. */
#ifndef FR_ARTIFACT_MANIFEST_WRITER_H
#define FR_ARTIFACT_MANIFEST_WRITER_H

#include "base/options.h"
#include "codegen/program.h"
#include "import/import.h"
#include "runtime/manifest.h"

typedef FR_LIST(fr_tie) fr_ties;

/* The pairs of the inputs' sizes that are one symbol. */
fr_ties fr_find_ties(fr_arena *arena, const fr_graph *g);

/* The ports of a graph, and its ties. */
void fr_describe_graph(fr_text *manifest, const fr_options *options, const fr_imported *imported);

/* The ports as the model's file declares them: for a model that has no one graph. */
void fr_describe_declarations(fr_text *manifest, const fr_options *options,
                              const fr_imported *imported);

/* What the model says of itself. */
void fr_describe_properties(fr_text *manifest, const fr_graph *g);

void fr_describe_note(fr_text *manifest, const char *section, const char *key, const char *value);
void fr_describe_code(fr_text *manifest, const fr_code_record *code, const fr_program *program);

/* Of the code that was described last. */
void fr_describe_device_weight(fr_text *manifest, const fr_weight_record *weight);

#endif
