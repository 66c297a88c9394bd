/* A kernel's names start with its number in the program (`k12_run`), which changes from one build
 * to the next. Here each distinct kernel gets a stable number (`kept3_run`), and macros in the host
 * program map the one to the other. */
#include "toolchain/objects.h"

#include <string.h>

#include "base/digest.h"
#include "runtime/os/cores.h"

typedef struct object {
    const char *path;
    int build; /* the number of the last build that links it */
    bool exists;
} object;

typedef struct kept_kernel {
    int number;
    object *file;
} kept_kernel;

struct fr_objects {
    fr_arena *arena;
    const char *folder;
    fr_map kernels; /* by the digest of their text */
    int kernel_count, build;
    FR_LIST(object *) fresh; /* the objects that the last build compiles */
};

/* The units of one build: `units` compile the fresh objects, and `linked` name the reused ones. */
typedef struct split {
    fr_objects *objects;
    fr_arena *arena;
    const fr_program *program;
    fr_units units, linked;
} split;

static fr_unit new_unit(const split *s, const char *name, const char *level, const char *path) {
    fr_unit unit = {name, fr_text_in(s->arena), level, path};
    fr_put(&unit.text, s->program->prelude);
    return unit;
}

/* The unit for a new kernel: a new one until there is one for each core, and then the shortest. */
static int unit_with_room(split *s) {
    fr_objects *o = s->objects;
    if (o->fresh.count < fr_cpu_count()) {
        const char *name = fr_format(s->arena, "kernels%d_%d", o->build, o->fresh.count);
        object file = {fr_format(o->arena, "%s/%s.o", o->folder, name), o->build};
        FR_PUSH(o->arena, o->fresh, fr_copy(o->arena, &file, sizeof file));
        FR_PUSH(s->arena, s->units, new_unit(s, name, "-O2", file.path));
    }
    int shortest = 0;
    for (int i = 1; i < s->units.count; i++)
        if (s->units.at[i].text.length < s->units.at[shortest].text.length) shortest = i;
    return shortest;
}

static const kept_kernel *find_or_add_kernel(split *s, int number) {
    fr_objects *o = s->objects;
    const fr_kernel_source *source = &s->program->schedule.host.kernels.at[number];
    fr_digest digest = fr_digest_of(source->text, strlen(source->text));
    kept_kernel *kernel = fr_map_find(&o->kernels, digest.text);
    if (kernel && kernel->file->exists) {
        if (kernel->file->build != o->build)
            FR_PUSH(s->arena, s->linked, (fr_unit){"kept", .object = kernel->file->path});
        kernel->file->build = o->build;
        return kernel;
    }
    int unit = unit_with_room(s);
    kernel = FR_NEW(o->arena, kept_kernel, 1);
    *kernel = (kept_kernel){o->kernel_count++, o->fresh.at[unit]};
    fr_map_set(&o->kernels, digest.text, kernel);
    fr_put_kernel(&s->units.at[unit].text, source, "kept", kernel->number);
    return kernel;
}

static fr_units split_program(void *context, fr_arena *arena, const fr_program *program) {
    split s = {context, arena, program};
    s.objects->build++;
    s.objects->fresh.count = 0;
    fr_unit host = new_unit(&s, "host", "-O0", NULL);
    for (int k = 0; k < program->schedule.host.kernels.count; k++)
        fr_printf(&host.text, "\n#define k%d_entry kept%d_entry", k,
                  find_or_add_kernel(&s, k)->number);
    fr_printf(&host.text, "\n%s", fr_host_source(arena, program));
    FR_EACH (unit, s.linked) FR_PUSH(arena, s.units, *unit);
    FR_PUSH(arena, s.units, host);
    return s.units;
}

fr_objects *fr_objects_new(fr_arena *arena, const char *folder) {
    return fr_copy(arena, &(fr_objects){arena, folder, {arena}}, sizeof(fr_objects));
}

fr_splitter fr_objects_splitter(fr_objects *objects) {
    return (fr_splitter){split_program, objects};
}

void fr_objects_keep(fr_objects *objects) {
    FR_EACH (fresh, objects->fresh) (*fresh)->exists = true;
}
