#include <inttypes.h>

#include "import/onnx/importer.h"
#include "import/onnx/strings.h"

static void describe(fr_graph *g, const fr_onnx_model *model) {
    const fr_property info[] = {
        {"producer_name", model->producer},
        {"producer_version", model->producer_version},
        {"graph_name", model->graph->name},
        {"graph_description", model->graph->description},
        {"domain", model->domain},
        {"description", model->description},
        {"version", fr_format(g->arena, "%" PRId64, model->version)},
    };
    for (int i = 0; i < FR_COUNT(info); i++) FR_PUSH(g->arena, g->info, info[i]);
    FR_EACH (property, model->metadata) FR_PUSH(g->arena, g->metadata, *property);
}

static fr_status check_opsets(const fr_onnx_opsets *opsets, fr_error *err) {
    FR_EACH (opset, *opsets) {
        if (!*opset->domain && opset->version > FR_ONNX_NEWEST_OPSET)
            return fr_fail(err, FR_E_UNSUPPORTED,
                           "the model uses opset %" PRId64 ", and the newest supported is %d",
                           opset->version, FR_ONNX_NEWEST_OPSET);
    }
    return FR_OK;
}

static fr_status prepare(fr_onnx_importer *importer, fr_error *err) {
    fr_onnx_model *model = &importer->model;
    if (model->opsets.count == 0 && model->ir_version >= 3)
        return fr_fail(err, FR_E_FORMAT, "the model names no opset: the file may be truncated");
    FR_TRY(check_opsets(&model->opsets, err));
    FR_TRY(fr_onnx_order(model->graph, importer->scratch, err));
    FR_EACH (function, model->functions) {
        FR_TRY(check_opsets(&function->opsets, err));
        FR_TRY(fr_onnx_order(&function->body, importer->scratch, err));
    }
    FR_TRY(fr_onnx_replace_initializers(importer, err));
    fr_onnx_index_operators(importer);
    FR_TRY(fr_onnx_check_operators(importer, err));
    FR_TRY(fr_onnx_check_expansion(importer));
    FR_TRY(fr_onnx_number_strings(importer, err));
    return fr_onnx_declare_ports(importer, err);
}

static fr_status import_model(fr_onnx_importer *importer, fr_graph *g, fr_error *err) {
    FR_TRY(fr_onnx_parse(importer->import->model, g->arena, &importer->model, err));
    describe(g, &importer->model);
    FR_TRY(prepare(importer, err));
    fr_onnx_walk walk = fr_onnx_begin(importer, NULL, importer->model.graph);
    fr_onnx_add_inputs(&walk);
    const fr_item *outputs = fr_onnx_finish(&walk);
    if (outputs) fr_onnx_add_outputs(importer, outputs);
    if (!fr_failed(importer->b)) fr_sweep(g);
    return importer->b->status;
}

fr_status fr_import_onnx(fr_import *import, fr_graph *g, fr_error *err) {
    *import = (fr_import){import->model,
                          import->path,
                          import->pins,
                          import->mode,
                          import->file_set ? import->file_set : fr_file_set_new(g->arena),
                          import->given};
    fr_arena *scratch = fr_arena_child(g->arena);
    /* Not the caller's error: the importer reads the message of a branch that fails, and may
     * recover. */
    fr_error fault = {0};
    fr_onnx_importer importer = {
        .import = import,
        .b = fr_builder_new(g, scratch, &fault),
        .scratch = scratch,
        .operators = {scratch},
        .functions = {scratch},
        .files = {scratch},
    };
    fr_status status = import_model(&importer, g, &fault);
    fr_arena_release(scratch);
    if (status != FR_OK && err) *err = fault;
    return status;
}
