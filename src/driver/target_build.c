#include "driver/target_build.h"

#include <string.h>

#include "artifact/step_metadata.h"
#include "artifact/weights.h"
#include "base/progress.h"
#include "codegen/schedule/print.h"
#include "driver/pipeline.h"
#include "ir/print.h"
#include "runtime/os/cpu.h"
#include "strategy/device.h"

fr_status fr_begin_target_build(fr_arena *arena, const fr_request *request, int index,
                                fr_target_build *p, fr_error *err) {
    *p = (fr_target_build){arena, &request->options, .splitter = request->splitter};
    p->passes = fr_request_passes(arena, request, &p->target);
    return fr_request_target(arena, request, index, &p->target, err);
}

static fr_status dump(const fr_target_build *p, const char *name, const fr_text *text,
                      fr_error *err) {
    const char *folder = p->options->dump_dir;
    if (p->options->target_count > 1) folder = fr_format(p->arena, "%s/%s", folder, p->target.name);
    FR_TRY(fr_make_folder(p->arena, folder, 0777, err));
    return fr_write_file(p->arena, fr_format(p->arena, "%s/%s", folder, name), text->data,
                         text->length, err);
}

static fr_status after_pass(void *context, const char *pass, const fr_graph *g, fr_error *err) {
    fr_target_build *p = context;
    if (p->options->dump_dir) {
        fr_text text = fr_text_in(p->arena);
        fr_print_graph(&text, g);
        FR_TRY(dump(p, fr_format(p->arena, "%02d-%s.ir", p->passes_done, pass), &text, err));
    }
    return fr_report_progress(p->options, "optimising", ++p->passes_done, 0, err);
}

static fr_status report_rewrites(const fr_target_build *p, fr_error *err) {
    const fr_options *options = p->options;
    FR_EACH (warning, p->passes.log->warnings)
        if (options->warn) options->warn(options->progress_user, *warning);
    if (!options->dump_dir) return FR_OK;
    fr_text text = fr_text_in(p->arena);
    fr_print_rewrites(&text, p->passes.log);
    return dump(p, "rewrites.txt", &text, err);
}

/* The rewrites are reported even if a pass fails, since the last of them may be the cause. */
static fr_status run_passes(fr_target_build *p, fr_graph *g, fr_error *err) {
    fr_status status = fr_run_pipeline(g, &p->passes, (fr_pass_hook){after_pass, p}, err);
    if (status == FR_OK) return report_rewrites(p, err);
    report_rewrites(p, NULL);
    return status;
}

static fr_status dump_schedule(const fr_target_build *p, fr_error *err) {
    fr_text text = fr_text_in(p->arena);
    fr_print_schedule(&text, &p->program.schedule);
    return dump(p, "schedule.txt", &text, err);
}

fr_status fr_generate_program(fr_target_build *p, fr_graph *g, fr_error *err) {
    FR_TRY(after_pass(p, "import", g, err));
    fr_source_map source_map = fr_source_map_of(p->arena, g);
    FR_TRY(run_passes(p, g, err));
    FR_TRY(fr_generate(g, &p->target, &p->program, err));
    fr_add_step_metadata(&source_map, &p->program.schedule);
    return p->options->dump_dir ? dump_schedule(p, err) : FR_OK;
}

static fr_status dump_device_source(const fr_target_build *p, fr_error *err) {
    const fr_device_program *device = &p->program.device;
    fr_text text = fr_text_in(p->arena);
    fr_put(&text, device->source);
    return dump(p, strcmp(device->target->name, "cuda") == 0 ? "device.cu" : "device.cl", &text,
                err);
}

fr_status fr_generate_units(fr_target_build *p, fr_error *err) {
    p->units = p->splitter.split ? p->splitter.split(p->splitter.context, p->arena, &p->program)
                                 : fr_split_program(p->arena, &p->program, fr_cpu_count());
    if (!p->options->dump_dir) return FR_OK;
    FR_EACH (unit, p->units)
        FR_TRY(dump(p, fr_format(p->arena, "%s.c", unit->name), &unit->text, err));
    return p->program.device.target ? dump_device_source(p, err) : FR_OK;
}

fr_status fr_generate_for_target(fr_target_build *p, fr_graph *g, fr_error *err) {
    FR_TRY(fr_generate_program(p, g, err));
    return fr_generate_units(p, err);
}

fr_status fr_write_weights(const fr_target_build *p, fr_outfile *file, fr_error *err) {
    return fr_put_weights(&(fr_weight_store){file, p->options, file->size},
                          p->program.schedule.host.weights, err);
}

static void end_progress(void *options) { fr_report_progress(options, NULL, 0, 0, NULL); }

void fr_end_progress_with(fr_arena *arena, const fr_options *options) {
    fr_arena_defer(arena, end_progress, fr_copy(arena, options, sizeof *options));
}
