#include "codegen/program.h"

#include <string.h>

#include "codegen/loops/printer.h"
#include "codegen/schedule/memory.h"

static const char *describe_workspace(fr_graph *g, const fr_program *program) {
    const fr_schedule *schedule = &program->schedule;
    fr_host_memory memory = program->memory;
    const char *host =
        fr_dim_str(memory.fixed_bytes ? fr_dim_const(g->algebra, memory.fixed_bytes)
                                      : fr_dim_addi(fr_workspace_bytes(g->algebra, &schedule->host),
                                                    memory.scratch_bytes));
    if (schedule->device.workspace.count == 0) return host;
    return fr_format(g->arena, "%s, and %s on the device", host,
                     fr_dim_str(fr_workspace_bytes(g->algebra, &schedule->device)));
}

static fr_device_program device_program(fr_arena *arena, const fr_device_target *target,
                                        const fr_processor *device) {
    fr_text source = fr_text_in(arena);
    fr_put(&source, target->prelude);
    for (int k = 0; k < device->kernels.count; k++)
        fr_put_kernel(&source, &device->kernels.at[k], "k", k);
    return (fr_device_program){target, source.data, device->kernels.count};
}

static bool uses_part(const fr_processor *host, const fr_prelude_part *part) {
    FR_EACH (kernel, host->kernels)
        for (int i = 0; i < FR_COUNT(part->keys) && part->keys[i]; i++)
            if (strstr(kernel->text, part->keys[i])) return true;
    return false;
}

static const char *host_prelude(fr_arena *arena, const fr_target *target,
                                const fr_processor *host) {
    fr_text text = fr_text_in(arena);
    fr_put(&text, target->prelude);
    for (const fr_prelude_part *part = target->prelude_parts; part->text; part++)
        if (uses_part(host, part)) fr_printf(&text, "%s\n", part->text);
    return text.data;
}

fr_status fr_generate(fr_graph *g, const fr_target *target, fr_program *program, fr_error *err) {
    *program = (fr_program){0};
    const fr_schedule *schedule = &program->schedule;
    FR_TRY(fr_make_schedule(g, target, &program->schedule, err));
    program->prelude = host_prelude(g->arena, target, &schedule->host);
    program->host = fr_print_main(g->arena, schedule);
    program->memory = fr_host_memory_of(schedule, target);
    program->workspace = describe_workspace(g, program);
    if (target->device)
        program->device = device_program(g->arena, target->device, &schedule->device);
    return FR_OK;
}

const char *fr_host_source(fr_arena *arena, const fr_program *program) {
    const fr_weights *weights = &program->schedule.host.weights;
    fr_text out = fr_text_in(arena);
    for (int i = 0; i < weights->count; i++)
        fr_printf(&out, "#define weight%d %s\n", i, fr_c_integer(arena, weights->at[i].offset));
    fr_put(&out, program->host);
    return out.data;
}

int64_t fr_program_weight_bytes(const fr_program *program) {
    return program->schedule.host.weight_bytes + program->schedule.device.weight_bytes;
}
