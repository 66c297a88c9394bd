#include "driver/artifact.h"

#include "base/integer.h"
#include "driver/describe.h"
#include "driver/part.h"
#include "driver/toolchain.h"
#include "strategy/tuning.h"

/* The C compiler runs while the weights are written. */
static fr_status write_part(fr_part *p, fr_graph *g, fr_outfile *file, fr_text *manifest,
                            const char **compiler, fr_error *err) {
    fr_toolchain toolchain;
    fr_cc_job *job;
    FR_TRY(fr_find_toolchain(p->arena, &p->target, &toolchain, err));
    FR_TRY(fr_generate_part(p, g, err));
    FR_TRY(fr_cc_start(p->arena, &toolchain, p->units, &job, err));

    fr_code_record record = {.weight_offset = fr_round_up_int(file->size, FR_FORMAT_PAGE)};
    fr_outfile_pad_to(file, record.weight_offset);
    FR_TRY(fr_write_weights(p, file, err));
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
    *compiler = code.compiler;
    return FR_OK;
}

static fr_status write_parts(fr_arena *arena, const fr_request *request, fr_imported imported,
                             fr_outfile *file, fr_text *manifest, fr_error *err) {
    fr_text targets = fr_text_in(arena), compilers = fr_text_in(arena);
    int records_used = 0;
    for (int i = 0; i < request->options.target_count; i++) {
        fr_part p = {fr_arena_child(arena), &request->options, .splitter = request->splitter};
        const char *compiler;
        FR_TRY(fr_request_target(p.arena, request, i, &p.target, err));
        if (i > 0) FR_TRY(fr_import_model(p.arena, request, &imported, err));
        FR_TRY(write_part(&p, imported.graph, file, manifest, &compiler, err));
        fr_printf(&targets, "%s%s", i ? ", " : "", p.target.name);
        fr_printf(&compilers, "%s%s", i ? ", " : "", compiler);
        records_used += fr_records_used(p.target.tuning);
        fr_arena_release(p.arena);
    }
    fr_describe_note(manifest, "build", "targets", targets.data);
    fr_describe_note(manifest, "build", "compiler", compilers.data);
    if (*request->options.tuning)
        fr_describe_note(manifest, "build", "tuning_records", fr_format(arena, "%d", records_used));
    return FR_OK;
}

static void describe_build(fr_text *manifest, const fr_request *request) {
    fr_describe_note(manifest, "build", "version", FR_VERSION);
    fr_describe_note(manifest, "build", "build_id", fr_build_id);
    fr_describe_note(manifest, "build", "source_hash", request->digest.text);
    if (request->options.no_winograd) fr_describe_note(manifest, "build", "winograd", "off");
    if (!request->key) return;
    fr_describe_note(manifest, "build", "cache_key", request->key);
    fr_describe_note(manifest, "build", "content_key", request->content_key);
    if (request->path) fr_describe_note(manifest, "build", "source_name", request->path);
}

fr_status fr_write_artifact(fr_arena *arena, const fr_request *request, const fr_imported *imported,
                            fr_outfile *file, fr_error *err) {
    fr_text manifest = fr_text_in(arena);
    fr_describe_graph(&manifest, request, imported);
    fr_describe_properties(&manifest, imported->graph);
    describe_build(&manifest, request);

    fr_header header = {FR_MAGIC, FR_FORMAT_VERSION};
    fr_outfile_pad_to(file, sizeof header);
    fr_arena *work = fr_arena_child(arena);
    fr_end_progress_with(work, &request->options);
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
