#include "driver/artifact.h"

#include <inttypes.h>

#include "base/integer.h"
#include "driver/describe.h"
#include "driver/pipeline.h"
#include "driver/toolchain.h"
#include "ir/print.h"
#include "ops/evaluate.h"
#include "runtime/cpu.h"

/* The work for one target. */
typedef struct part {
    fr_arena *arena;
    const fr_options *options;
    fr_target target;
    fr_program program;
    int passes_done;
    const char *compiler;
} part;

static fr_status dump(const part *p, const char *name, const fr_text *text, fr_error *err) {
    const char *folder = p->options->dump_dir;
    if (p->options->target_count > 1) folder = fr_format(p->arena, "%s/%s", folder, p->target.name);
    FR_TRY(fr_make_folder(p->arena, folder, 0777, err));
    return fr_write_file(p->arena, fr_format(p->arena, "%s/%s", folder, name), text->data,
                         text->length, err);
}

static fr_status after_pass(void *context, const char *pass, const fr_graph *g, fr_error *err) {
    part *p = context;
    if (p->options->dump_dir) {
        fr_text text = fr_text_in(p->arena);
        fr_print_graph(&text, g);
        FR_TRY(dump(p, fr_format(p->arena, "%02d-%s.ir", p->passes_done, pass), &text, err));
    }
    return fr_report_progress(p->options, "optimising", ++p->passes_done, 0, err);
}

static fr_status generate(part *p, fr_graph *g, fr_units *units, fr_error *err) {
    FR_TRY(after_pass(p, "import", g, err));
    FR_TRY(fr_run_pipeline(g, &p->target, (fr_pass_hook){after_pass, p}, err));
    FR_TRY(fr_generate(g, &p->target, &p->program, err));
    *units = fr_split_program(p->arena, &p->program, fr_cpu_count());
    if (!p->options->dump_dir) return FR_OK;
    FR_EACH (unit, *units)
        FR_TRY(dump(p, fr_format(p->arena, "%s.c", unit->name), &unit->text, err));
    return FR_OK;
}

/* Only one weight is in memory at a time. */
static fr_status write_weights(const part *p, fr_outfile *file, fr_error *err) {
    enum { REPORT_EVERY = 8 << 20 };
    int64_t start = file->size, total = p->program.weight_bytes, next_report = 0;
    FR_EACH (weight, p->program.weights) {
        if (weight->offset >= next_report) {
            FR_TRY(fr_report_progress(p->options, "packing weights", weight->offset, total, err));
            next_report = weight->offset + REPORT_EVERY;
        }
        if (file->size > start + weight->offset)
            return fr_fail(err, FR_E_INTERNAL, "weights overlap at %" PRId64, weight->offset);
        fr_outfile_pad_to(file, start + weight->offset);
        fr_arena *scratch = fr_arena_child(p->arena);
        fr_tensor tensor;
        FR_TRY(fr_evaluate_constant(weight->value, scratch, &tensor, err));
        fr_outfile_put(file, tensor.data, fr_tensor_bytes(&tensor));
        fr_arena_release(scratch);
        FR_TRY(fr_outfile_check(file, err));
    }
    fr_outfile_pad_to(file, start + total);
    return FR_OK;
}

/* The C compiler runs while the weights are written. */
static fr_status write_part(part *p, fr_graph *g, fr_outfile *file, fr_text *manifest,
                            fr_error *err) {
    fr_toolchain toolchain;
    fr_units units;
    fr_cc_job *job;
    FR_TRY(fr_find_toolchain(p->arena, &p->target, &toolchain, err));
    FR_TRY(generate(p, g, &units, err));
    FR_TRY(fr_cc_start(p->arena, &toolchain, units, &job, err));

    fr_code_record record = {.weight_offset = fr_round_up_int(file->size, FR_FORMAT_PAGE)};
    fr_outfile_pad_to(file, record.weight_offset);
    FR_TRY(write_weights(p, file, err));
    record.code_offset = file->size;

    fr_code code;
    FR_TRY(fr_cc_finish(job, p->options, &code, err));
    fr_outfile_put(file, code.bytes.data, code.bytes.size);
    record.checksum = fr_checksum(code.bytes.data, code.bytes.size);
    record.info = (fr_code_info){.target = p->target.name,
                                 .architecture = code.architecture,
                                 .features = p->target.features,
                                 .workspace = p->program.workspace,
                                 .code_bytes = (int64_t)code.bytes.size,
                                 .weight_bytes = record.code_offset - record.weight_offset};
    fr_describe_code(manifest, &record, &p->program);
    p->compiler = code.compiler;
    return FR_OK;
}

static fr_status write_parts(fr_arena *arena, const fr_request *request, fr_imported imported,
                             fr_outfile *file, fr_text *manifest, fr_error *err) {
    fr_text targets = fr_text_in(arena), compilers = fr_text_in(arena);
    for (int i = 0; i < request->options.target_count; i++) {
        part p = {fr_arena_child(arena), &request->options};
        FR_TRY(fr_request_target(p.arena, request, i, &p.target, err));
        if (i > 0) FR_TRY(fr_import_model(p.arena, request, &imported, err));
        FR_TRY(write_part(&p, imported.graph, file, manifest, err));
        fr_printf(&targets, "%s%s", i ? ", " : "", p.target.name);
        fr_printf(&compilers, "%s%s", i ? ", " : "", p.compiler);
        fr_arena_release(p.arena);
    }
    fr_describe_note(manifest, "build", "targets", targets.data);
    fr_describe_note(manifest, "build", "compiler", compilers.data);
    return FR_OK;
}

static void describe_build(fr_text *manifest, const fr_request *request) {
    fr_describe_note(manifest, "build", "version", FR_VERSION);
    fr_describe_note(manifest, "build", "build_id", fr_build_id);
    fr_describe_note(manifest, "build", "source_hash", request->digest.text);
    if (request->options.no_winograd) fr_describe_note(manifest, "build", "winograd", "off");
    if (request->key) fr_describe_note(manifest, "build", "cache_key", request->key);
}

static void end_progress(void *options) { fr_report_progress(options, NULL, 0, 0, NULL); }

fr_status fr_write_artifact(fr_arena *arena, const fr_request *request, const fr_imported *imported,
                            fr_outfile *file, fr_error *err) {
    fr_text manifest = fr_text_in(arena);
    fr_describe_graph(&manifest, request, imported);
    fr_describe_properties(&manifest, imported->graph);
    describe_build(&manifest, request);

    fr_header header = {FR_MAGIC, FR_FORMAT_VERSION};
    fr_outfile_pad_to(file, sizeof header);
    fr_arena *work = fr_arena_child(arena);
    fr_arena_defer(work, end_progress, fr_copy(work, &request->options, sizeof request->options));
    fr_status status = write_parts(work, request, *imported, file, &manifest, err);
    fr_arena_release(work);
    FR_TRY(status);

    header.manifest_offset = (uint64_t)file->size;
    header.manifest_size = manifest.length;
    header.manifest_checksum = fr_checksum(manifest.data, manifest.length);
    fr_outfile_put(file, manifest.data, manifest.length);
    header.file_size = (uint64_t)file->size;
    fr_outfile_patch(file, 0, &header, sizeof header);
    return fr_outfile_commit(file, err);
}
