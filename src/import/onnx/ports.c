/* The model's inputs and outputs: their declarations, with the user's pins applied. */
#include <string.h>

#include "import/onnx/containers.h"
#include "import/pins.h"
#include "ir/speculate.h"
#include "ops/control.h"
#include "runtime/abi.h"

/* ---- Declarations. */

static fr_status check_port(fr_arena *arena, const char *role, const fr_onnx_port *port,
                            fr_error *err) {
    const fr_declaration tensor = fr_onnx_main_tensor(port), *declared = &tensor;
    if (port->obstacle)
        return fr_fail(err, FR_E_UNSUPPORTED, "%s \"%s\" %s, which is not supported", role,
                       declared->name, port->obstacle);
    if (declared->dtype != FR_NO_DTYPE && !fr_dtype_bits(declared->dtype))
        return fr_fail(err, FR_E_UNSUPPORTED, "%s \"%s\" holds %s, which is not supported", role,
                       declared->name, fr_onnx_type_name(arena, declared->dtype));
    return FR_OK;
}

/* Treats a declared size of 0 as open. Early exporters wrote 0 for a size that they did not know,
 * and an open size still allows a real 0. A vector keeps its 0, since an empty vector is how an
 * operand is left out. */
static void open_zero_sizes(fr_declaration *declared) {
    for (int axis = 0; axis < declared->shape.count; axis++)
        if (declared->shape.count > 1 && declared->shape.at[axis] == 0)
            declared->shape.at[axis] = -1;
}

fr_status fr_onnx_declare_ports(fr_onnx_importer *importer, fr_error *err) {
    const fr_onnx_graph *graph = importer->model.graph;
    fr_arena *arena = importer->b->arena;
    fr_map defaults = {importer->scratch}, seen = {importer->scratch};
    FR_EACH (stored, graph->initializers) fr_map_set(&defaults, stored->name, stored);
    FR_EACH (port, graph->inputs) {
        fr_declaration declared = fr_onnx_main_tensor(port);
        declared.has_default = fr_map_find(&defaults, declared.name) != NULL;
        /* Before IR version 4, every weight had to be listed as an input. */
        if (declared.has_default && importer->model.ir_version < 4) continue;
        /* Tools that add weights to that list may repeat one, or give it no type. */
        if (declared.has_default &&
            (declared.dtype == FR_NO_DTYPE || fr_map_find(&seen, declared.name)))
            continue;
        FR_TRY(check_port(arena, "input", port, err));
        if (declared.dtype == FR_NO_DTYPE)
            return fr_fail(err, FR_E_FORMAT, "input \"%s\" has no element type", declared.name);
        if (fr_map_find(&seen, declared.name))
            return fr_fail(err, FR_E_FORMAT, "input \"%s\" is listed twice", declared.name);
        fr_map_set(&seen, declared.name, port);
        open_zero_sizes(&declared);
        declared.any_shape = declared.has_rank && declared.shape.count == 0;
        FR_PUSH(arena, importer->import->inputs, declared);
    }
    FR_EACH (port, graph->outputs) {
        FR_TRY(check_port(arena, "output", port, err));
        FR_PUSH(arena, importer->import->outputs, fr_onnx_main_tensor(port));
    }
    if (graph->outputs.count == 0) return fr_fail(err, FR_E_FORMAT, "the model has no outputs");
    FR_TRY(fr_onnx_declare_containers(importer, err));
    FR_EACH (input, importer->import->inputs) fr_map_set(&seen, input->name, input);
    FR_EACH (pin, importer->import->pins) {
        if (!fr_map_find(&seen, pin->name))
            return fr_fail(err, FR_E_INPUT, "the model has no input \"%s\"", pin->name);
    }
    return FR_OK;
}

/* ---- Sizes. */

/* The name of an open size, which suggests that it equals the others of that name; NULL if it has
 * none, or only a placeholder such as "?". */
static const char *shared_name(const fr_onnx_importer *importer, const fr_declaration *declared,
                               int axis) {
    static const char *const unnamed[] = {"?", "-1", "*", "None"};
    const char *name = declared->size_names[axis];
    bool names_count =
        importer->import->mode.caches_as_state || fr_may_speculate(importer->b, FR_NAMESAKES_AGREE);
    if (!name || !names_count) return NULL;
    for (int i = 0; i < FR_COUNT(unnamed); i++)
        if (strcmp(name, unnamed[i]) == 0) return NULL;
    return name;
}

static fr_ints pinned_shape(fr_onnx_importer *importer, const fr_declaration *declared) {
    const fr_pin *pin = fr_pin_of(importer->import, declared->name);
    if (pin && declared->any_shape && importer->import->mode.exact_ranks) return pin->tensor.shape;
    return fr_pinned_shape(importer->b, declared, pin);
}

/* A size that is pinned on one input is fixed for all those that share its name. */
static void share_pinned_sizes(fr_onnx_importer *importer, fr_map *sizes) {
    FR_EACH (declared, importer->import->inputs) {
        fr_ints shape = pinned_shape(importer, declared);
        for (int axis = 0; axis < shape.count; axis++) {
            const char *name = shared_name(importer, declared, axis);
            if (name && shape.at[axis] >= 0)
                fr_map_set(sizes, name, fr_int(importer->b, shape.at[axis]));
        }
    }
}

static fr_type input_type(fr_onnx_importer *importer, fr_map *sizes,
                          const fr_declaration *declared) {
    fr_builder *b = importer->b;
    fr_ints shape = pinned_shape(importer, declared);
    fr_type type = {declared->dtype, {shape.count}};
    bool may_be_state = importer->import->mode.caches_as_state && shape.count == 4;
    for (int axis = 0; axis < shape.count; axis++) {
        const char *name = shared_name(importer, declared, axis);
        fr_dim size = name ? fr_map_find(sizes, name) : NULL;
        if (shape.at[axis] > FR_MAX_EXTENT)
            fr_build_fail(b, FR_E_LIMIT, "input \"%s\" has a size above %d", declared->name,
                          FR_MAX_EXTENT);
        if (shape.at[axis] >= 0) {
            size = fr_int(b, shape.at[axis]);
        } else if (!size || !(fr_dim_is_const(size) || may_be_state)) {
            fr_dim namesake = size;
            size = fr_new_extent(b, FR_SYMBOL_ENTRY, name);
            if (namesake) fr_dim_join_namesakes(size, namesake);
            if (name) fr_map_set(sizes, name, size);
        }
        type.shape.at[axis] = size;
    }
    return type;
}

/* ---- Adding them to the graph. */

static void ask_for_ranks(fr_builder *b, fr_import *import) {
    FR_EACH (declared, import->inputs) {
        if (declared->has_rank || declared->has_default || fr_pin_of(import, declared->name))
            continue;
        FR_PUSH(b->arena, import->needs, (fr_need){declared->name, FR_NEEDS_RANK});
        fr_build_fail(b, FR_E_SPECIALIZE, "the model does not give the rank of input \"%s\"",
                      declared->name);
    }
}

void fr_onnx_add_inputs(fr_onnx_walk *walk) {
    fr_onnx_importer *importer = walk->importer;
    fr_builder *b = importer->b;
    fr_map sizes = {importer->scratch};
    share_pinned_sizes(importer, &sizes);
    if (!fr_failed(b)) ask_for_ranks(b, importer->import);
    FR_EACH (declared, importer->import->inputs) {
        const fr_pin *pin = fr_pin_of(importer->import, declared->name);
        if (declared->has_default && !pin) continue;
        fr_type type = input_type(importer, &sizes, declared);
        if (fr_failed(b)) return;
        fr_val v = pin && pin->tensor.data ? fr_pinned_value(b, declared->name, type, &pin->tensor)
                                           : fr_add_input(b, declared->name, type);
        fr_onnx_define(walk, declared->name, fr_item_of(b, v));
    }
    if (!fr_failed(b)) fr_onnx_assemble_inputs(walk);
}

void fr_onnx_add_outputs(fr_onnx_importer *importer, const fr_item *outputs) {
    outputs = fr_onnx_take_outputs_apart(importer, outputs);
    for (int i = 0; outputs && i < importer->import->outputs.count; i++) {
        fr_declaration *declared = &importer->import->outputs.at[i];
        if (!fr_item_is_tensor(outputs[i])) {
            fr_build_fail(importer->b, FR_E_UNSUPPORTED,
                          "output \"%s\" is not a tensor, and is not declared as what it is",
                          declared->name);
            return;
        }
        declared->dtype = fr_dtype_of(outputs[i]->parts[0]);
        fr_add_output(importer->b, declared->name, outputs[i]->parts[0]);
        if (outputs[i]->kind != FR_ITEM_UNRANKED) continue;
        const fr_dim *rank = fr_extents_of(importer->b, outputs[i]->parts[FR_PART_RANK]);
        if (rank) importer->b->graph->outputs.at[i].rank = *rank;
    }
}
