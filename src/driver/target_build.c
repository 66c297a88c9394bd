#include "driver/target_build.h"

#include <string.h>

#include "artifact/step_metadata.h"
#include "artifact/weights.h"
#include "base/progress.h"
#include "codegen/schedule/print.h"
#include "driver/pipeline.h"
#include "ir/print.h"
#include "runtime/os/cores.h"
#include "strategy/device.h"

fr_status fr_begin_target_build(fr_arena *arena, const fr_request *request, int index,
                                fr_target_build *build, fr_error *err) {
    *build = (fr_target_build){arena, &request->options, .splitter = request->splitter,
                               .code_store = request->code_store};
    build->passes = fr_request_passes(arena, request, &build->target);
    FR_TRY(fr_request_target(arena, request, index, &build->target, err));
    /* The tuner keeps each kernel's object, and blames a trial's fault on what it changed. */
    build->target.keeps_kernels_whole = request->splitter.split != NULL;
    return FR_OK;
}

static fr_status dump(const fr_target_build *build, const char *name, const fr_text *text,
                      fr_error *err) {
    const char *folder = build->options->dump_dir;
    if (build->options->target_count > 1)
        folder = fr_format(build->arena, "%s/%s", folder, build->target.name);
    FR_TRY(fr_make_folder(build->arena, folder, 0777, err));
    return fr_write_file(build->arena, fr_format(build->arena, "%s/%s", folder, name), text->data,
                         text->length, err);
}

static fr_status after_pass(void *context, const char *pass, const fr_graph *g, fr_error *err) {
    fr_target_build *build = context;
    if (build->options->dump_dir) {
        fr_text text = fr_text_in(build->arena);
        fr_print_graph(&text, g);
        FR_TRY(dump(build, fr_format(build->arena, "%02d-%s.ir", build->passes_done, pass), &text,
                    err));
    }
    return fr_report_progress(build->options, "optimising", ++build->passes_done, 0, err);
}

static fr_status report_rewrites(const fr_target_build *build, fr_error *err) {
    const fr_options *options = build->options;
    FR_EACH (warning, build->passes.log->warnings)
        if (options->warn) options->warn(options->progress_user, *warning);
    if (!options->dump_dir) return FR_OK;
    fr_text text = fr_text_in(build->arena);
    fr_print_rewrites(&text, build->passes.log);
    return dump(build, "rewrites.txt", &text, err);
}

/* The rewrites are reported even if a pass fails, since the last of them may be the cause. */
static fr_status run_passes(fr_target_build *build, fr_graph *g, fr_error *err) {
    fr_status status = fr_run_pipeline(g, &build->passes, (fr_pass_hook){after_pass, build}, err);
    if (status == FR_OK) return report_rewrites(build, err);
    report_rewrites(build, NULL);
    return status;
}

static fr_status dump_schedule(const fr_target_build *build, fr_error *err) {
    fr_text text = fr_text_in(build->arena);
    fr_print_schedule(&text, &build->program.schedule);
    return dump(build, "schedule.txt", &text, err);
}

fr_status fr_generate_program(fr_target_build *build, fr_graph *g, fr_error *err) {
    FR_TRY(after_pass(build, "import", g, err));
    fr_source_map source_map = fr_source_map_of(build->arena, g);
    FR_TRY(run_passes(build, g, err));
    FR_TRY(fr_generate(g, &build->target, &build->program, err));
    fr_add_step_metadata(&source_map, &build->program.schedule);
    return build->options->dump_dir ? dump_schedule(build, err) : FR_OK;
}

static fr_status dump_device_source(const fr_target_build *build, fr_error *err) {
    const fr_device_program *device = &build->program.device;
    fr_text text = fr_text_in(build->arena);
    fr_put(&text, device->source);
    return dump(build, strcmp(device->target->name, "cuda") == 0 ? "device.cu" : "device.cl", &text,
                err);
}

fr_status fr_generate_units(fr_target_build *build, fr_error *err) {
    build->units =
        build->splitter.split
            ? build->splitter.split(build->splitter.context, build->arena, &build->program)
            : fr_split_program(build->arena, &build->program, fr_cpu_count());
    if (!build->options->dump_dir) return FR_OK;
    FR_EACH (unit, build->units)
        FR_TRY(dump(build, fr_format(build->arena, "%s.c", unit->name), &unit->text, err));
    return build->program.device.target ? dump_device_source(build, err) : FR_OK;
}

fr_status fr_generate_for_target(fr_target_build *build, fr_graph *g, fr_error *err) {
    FR_TRY(fr_generate_program(build, g, err));
    return fr_generate_units(build, err);
}

fr_status fr_write_weights(fr_target_build *build, fr_weight_store *store, fr_error *err) {
    fr_processor *host = &build->program.schedule.host;
    FR_TRY(fr_put_weights(store, host->weights, err));
    host->weight_bytes = fr_distinct_weight_bytes(build->arena, host->weights);
    return FR_OK;
}

static void end_progress(void *options) { fr_report_progress(options, NULL, 0, 0, NULL); }

void fr_end_progress_with(fr_arena *arena, const fr_options *options) {
    fr_arena_defer(arena, end_progress, fr_copy(arena, options, sizeof *options));
}
