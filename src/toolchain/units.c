#include "toolchain/units.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

/* Each unit costs a process and a parse of the prelude, and several need a separate link. */
enum { FEW_KERNELS = 3, SHORT_HOST = 32 << 10, MAX_KERNEL_UNITS = 16 };

/* The host program is one function, and optimising it takes more than linear time. It only calls
 * kernels, so a long one, of some thousand steps, is built with -O0 and loses little. */
enum { LONG_HOST = 256 << 10 };

typedef struct sized_kernel {
    size_t length;
    int kernel;
} sized_kernel;

static int longest_first(const void *a, const void *b) {
    const sized_kernel *x = a, *y = b;
    if (x->length != y->length) return x->length > y->length ? -1 : 1;
    return x->kernel - y->kernel;
}

static fr_unit new_unit(fr_arena *arena, const fr_program *program, const char *name,
                        const char *level) {
    fr_unit unit = {name, fr_text_in(arena), level};
    fr_put(&unit.text, program->prelude);
    return unit;
}

static void add_kernel(fr_unit *unit, const fr_program *program, int number) {
    fr_put_kernel(&unit->text, &program->schedule.host.kernels.at[number], "k", number);
}

/* Gives each kernel, longest first, to the shortest unit. Kernels of one template are about equally
 * long, so each kind is spread evenly. */
static void distribute_kernels(fr_arena *arena, const fr_program *program, fr_units units) {
    int count = program->schedule.host.kernels.count;
    sized_kernel *sorted = FR_NEW(arena, sized_kernel, count);
    for (int k = 0; k < count; k++)
        sorted[k] = (sized_kernel){strlen(program->schedule.host.kernels.at[k].text), k};
    qsort(sorted, (size_t)count, sizeof *sorted, longest_first);
    for (int k = 0; k < count; k++) {
        fr_unit *shortest = units.at;
        FR_EACH (unit, units)
            if (unit->text.length < shortest->text.length) shortest = unit;
        add_kernel(shortest, program, sorted[k].kernel);
    }
}

fr_units fr_split_program(fr_arena *arena, const fr_program *program, int cores) {
    fr_units units = {0};
    if (program->schedule.host.kernels.count <= FEW_KERNELS &&
        strlen(program->host) <= SHORT_HOST) {
        FR_PUSH(arena, units, new_unit(arena, program, "model", "-O2"));
        for (int k = 0; k < program->schedule.host.kernels.count; k++)
            add_kernel(units.at, program, k);
    } else {
        int64_t count =
            fr_min_int(fr_ceil_div_int(program->schedule.host.kernels.count, FEW_KERNELS),
                       fr_min_int(cores, MAX_KERNEL_UNITS));
        for (int k = 0; k < count; k++)
            FR_PUSH(arena, units,
                    new_unit(arena, program, fr_format(arena, "kernels%d", k), "-O2"));
        distribute_kernels(arena, program, units);
        FR_PUSH(
            arena, units,
            new_unit(arena, program, "host", strlen(program->host) > LONG_HOST ? "-O0" : "-O1"));
    }
    fr_printf(&units.at[units.count - 1].text, "\n%s", fr_host_source(arena, program));
    return units;
}
