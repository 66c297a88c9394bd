/* Inputs and outputs that are sequences, maps or optionals. Each becomes a tensor port under its
 * own name, and perhaps more, its *companions*, which are named NAME#PART and follow all the
 * others. The graph's notes say how to put them together. docs/c-api.md has the layouts. */
#ifndef FR_IMPORT_ONNX_CONTAINERS_H
#define FR_IMPORT_ONNX_CONTAINERS_H

#include "import/onnx/importer.h"

/* The tensor that bears a port's name. */
fr_declaration fr_onnx_main_tensor(const fr_onnx_port *port);

/* Declares the companions and writes the notes, once the main tensors are declared. */
fr_status fr_onnx_declare_containers(fr_onnx_importer *importer, fr_error *err);

/* Defines each input that is a container, once all the tensors are defined. A map stays the vector
 * of its values. */
void fr_onnx_assemble_inputs(fr_onnx_walk *walk);

/* The keys of the map that is the node's first operand. */
fr_val fr_onnx_map_keys(fr_onnx_node *n);

/* An item for each declared output, companions included, from those of the model's graph. */
const fr_item *fr_onnx_take_outputs_apart(fr_onnx_importer *importer, const fr_item *outputs);

#endif
