/* Writes the records of a manifest, as runtime/format.h lays them out. */
#ifndef FR_ARTIFACT_MANIFEST_WRITER_H
#define FR_ARTIFACT_MANIFEST_WRITER_H

#include "base/options.h"
#include "codegen/program.h"
#include "import/import.h"
#include "runtime/manifest.h"

/* Writes a graph's inputs, outputs and ties. */
void fr_describe_graph(fr_text *manifest, const fr_options *options, const fr_imported *imported);

/* Notes the shapes that the graph gives the outputs for which the file declares none. */
void fr_describe_undeclared_shapes(fr_text *manifest, const fr_imported *imported);

/* Writes the inputs and outputs as the model's file declares them. This is for a model that has no
 * single graph, because it is specialised to its inputs. */
void fr_describe_declarations(fr_text *manifest, const fr_options *options,
                              const fr_imported *imported);

/* Writes the model's own information and metadata. */
void fr_describe_properties(fr_text *manifest, const fr_graph *g);

void fr_describe_note(fr_text *manifest, const char *section, const char *key, const char *value);
void fr_describe_code(fr_text *manifest, const fr_code_record *code, const fr_program *program);

/* Writes the record of one device weight. It belongs to the last fr_describe_code. */
void fr_describe_device_weight(fr_text *manifest, const fr_weight_record *weight);

void fr_describe_weight_span(fr_text *manifest, fr_section span);

#endif
