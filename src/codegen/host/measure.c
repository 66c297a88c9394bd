/* fr_measure: the steps of the schedule that ask for memory, as far as the inputs' sizes tell.
 *
 * Both arms of a branch count, unless those sizes rule one out, and a loop's body counts once. Each
 * such block is a do-while. It ends at a check that fails, since the sizes after that mean nothing.
 */
#include "codegen/host/function.h"
#include "codegen/host/host.h"
#include "codegen/host/sizes.h"

typedef struct measurer {
    fr_host_function f;
    bool is_complete;
} measurer;

/* Without buffers, a kernel only asks for its scratch space: see fr_parallel_with_scratch. */
static void measure_call(measurer *m, const fr_call_step *call) {
    if (call->on_device || !m->f.schedule->host.kernels.at[call->kernel].uses_scratch) return;
    if (fr_known_on_entry(call->sizes.count, call->sizes.at))
        fr_host_line(&m->f, "k%d_entry(run, (void *[]){[%d] = NULL%s}, %s);", call->kernel,
                     call->arguments.count - 1, fr_host_parts(&m->f, call->kernel),
                     fr_host_indices(&m->f, call->sizes));
    else
        m->is_complete = false;
}

static void measure_check(measurer *m, const fr_check *check) {
    if (fr_known_on_entry(1, &check->truth))
        fr_host_line(&m->f, "if (!%s) %s;", fr_host_size(&m->f, check->truth),
                     m->f.depth > 1 ? "break" : "return 1");
}

static void measure_steps(measurer *m, fr_steps steps);

/* For steps that run only if the condition is as wanted. */
static void measure_block(measurer *m, fr_steps steps, fr_host_integer condition, bool wanted) {
    fr_host_line(&m->f, "do {");
    if (condition.size && fr_known_on_entry(1, &condition.size))
        fr_host_line(&m->f, "if (%s%s) break;", wanted ? "!" : "",
                     fr_host_size(&m->f, condition.size));
    measure_steps(m, steps);
    fr_host_line(&m->f, "} while (0);");
}

static void measure_steps(measurer *m, fr_steps steps) {
    FR_EACH (item, steps) {
        const fr_step *step = *item;
        switch (step->kind) {
        case FR_STEP_CALL: measure_call(m, &step->call); break;
        case FR_STEP_CHECK: measure_check(m, &step->check.condition); break;
        case FR_STEP_BRANCH:
            measure_block(m, step->branch.arms[0], step->branch.condition, true);
            measure_block(m, step->branch.arms[1], step->branch.condition, false);
            break;
        case FR_STEP_LOOP: measure_block(m, step->loop.body, step->loop.first, true); break;
        case FR_STEP_ALLOCATE:
        case FR_STEP_CUSTOM:
        case FR_STEP_COPY:
        case FR_STEP_ASSIGN: break;
        }
    }
}

static void measure_output(measurer *m, const fr_buffer *output) {
    if (fr_known_on_entry(output->sizes.count, output->sizes.at))
        fr_host_line(&m->f, "run->output(run, %d, %s);", output->number,
                     fr_host_indices(&m->f, output->sizes));
    else
        m->is_complete = false;
}

fr_measure_function fr_print_measure(fr_arena *arena, const fr_schedule *schedule) {
    measurer m = {fr_begin_function(arena, schedule), schedule->host.growing.count == 0};
    measure_steps(&m, schedule->steps);
    FR_EACH (output, schedule->outputs) measure_output(&m, *output);
    return (fr_measure_function){fr_end_function(arena, &m.f, "fr_measure"), m.is_complete};
}
