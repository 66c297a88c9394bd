/* One look at every stored value finds the first that differs, with the kernels as they are. The
 * nodes between it and the values that agree are then bisected, by ending the model among them. */
#include "verify/locate.h"

#include <math.h>

#include "profile/report.h"
#include "verify/probe.h"

typedef enum standing { UNRELATED, SUSPECT, SOUND, SOUND_OPERAND } standing;

typedef struct locator {
    fr_probe probe;
    int value_count;
    fr_tap *found;
} locator;

static bool agrees(const locator *l, const fr_tap *tap) {
    return tap->error >= 0 && !fr_tap_differs(&l->probe, tap);
}

/* By value id. Only stored values count as sound: the others were seen in kernels of their own. */
static standing *find_sound(const locator *l) {
    standing *marks = FR_NEW(l->probe.arena, standing, l->value_count);
    for (fr_tap **tap = l->probe.taps.at; *tap != l->found; tap++)
        if ((*tap)->stored && (*tap)->value != l->found->value) marks[(*tap)->value->id] = SOUND;
    return marks;
}

/* Marks what `root` is computed from, as far back as sound values. */
static void mark_suspects(fr_arena *arena, standing *marks, fr_val root) {
    fr_vals pending = {0};
    FR_PUSH(arena, pending, root);
    while (pending.count > 0) {
        fr_val v = pending.at[--pending.count];
        if (!v || v->constant || marks[v->id] == SUSPECT) continue;
        marks[v->id] = marks[v->id] == UNRELATED ? SUSPECT : SOUND_OPERAND;
        if (marks[v->id] != SUSPECT || !v->node) continue;
        for (int i = 0; i < v->node->n_in; i++) FR_PUSH(arena, pending, v->node->in[i]);
        for (int k = 0; k < v->node->n_blocks; k++)
            FR_EACH (result, v->node->blocks[k]->results) FR_PUSH(arena, pending, *result);
    }
}

static const standing *suspects_of_found(const locator *l) {
    standing *marks = find_sound(l);
    mark_suspects(l->probe.arena, marks, l->found->value);
    return marks;
}

static fr_tap *first_that_differs(const locator *l, fr_taps taps) {
    FR_EACH (tap, taps)
        if (fr_tap_differs(&l->probe, *tap)) return *tap;
    return NULL;
}

/* Those that no later one is computed from. Looking at them alone leaves the rest fused. */
static fr_taps ends_of(const locator *l, fr_tap *const *taps, int count) {
    standing *marks = find_sound(l);
    bool *is_end = FR_NEW(l->probe.arena, bool, count);
    for (int i = count - 1; i >= 0; i--) {
        is_end[i] = marks[taps[i]->value->id] != SUSPECT;
        mark_suspects(l->probe.arena, marks, taps[i]->value);
    }
    fr_taps ends = {0};
    for (int i = 0; i < count; i++)
        if (is_end[i]) FR_PUSH(l->probe.arena, ends, taps[i]);
    return ends;
}

static fr_status bisect(locator *l, fr_error *err) {
    const standing *marks = suspects_of_found(l);
    fr_taps inner = {0};
    for (fr_tap **tap = l->probe.taps.at; *tap != l->found; tap++)
        if (marks[(*tap)->value->id] == SUSPECT && !(*tap)->stored)
            FR_PUSH(l->probe.arena, inner, *tap);
    for (int low = 0, high = inner.count; low < high;) {
        int middle = (low + high) / 2;
        fr_taps ends = ends_of(l, inner.at + low, middle + 1 - low);
        FR_TRY(fr_probe_look(&l->probe, ends, NULL, err));
        fr_tap *differing = first_that_differs(l, ends);
        if (differing) l->found = differing;
        for (; !differing && low <= middle; low++)
            inner.at[low]->error = fmax(inner.at[low]->error, 0);
        while (differing && inner.at[--high] != differing) continue;
    }
    return FR_OK;
}

/* ---- The verdict. */

static bool is_suspect(const fr_step *step, const standing *marks) {
    FR_EACH (n, step->nodes)
        for (int i = 0; i < (*n)->n_out; i++)
            if (marks[(*n)->out[i]->id] == SUSPECT) return true;
    /* A copy of a sound value may not be sound. */
    return step->nodes.count == 0 &&
           (marks[step->value->id] == SUSPECT || marks[step->value->id] == SOUND_OPERAND);
}

typedef enum role { NOT_INVOLVED, FOLDED, FUSED, APART } role;

/* Of each of the file's nodes, by its number. */
static role *find_roles(const locator *l, fr_numbers steps) {
    const fr_probe *p = &l->probe;
    const fr_file_nodes *sources =
        fr_sources_of_steps(&p->lowered.source_map, p->lowered.imported.graph, &p->part.program);
    role *roles = FR_NEW(p->arena, role, p->lowered.source_map.sources.count);
    for (int i = 0; i < steps.count; i++)
        FR_EACH (source, sources[steps.at[i]])
            if ((*source)->computes) roles[(*source)->number] = FOLDED;
    FR_EACH (tap, p->taps) {
        role *r = &roles[(*tap)->source->number];
        if (*r == NOT_INVOLVED || (*tap)->expected->node->op->flags & FR_VIEW) continue;
        *r = agrees(l, *tap) && !(*tap)->stored ? FUSED : APART;
    }
    return roles;
}

/* Returns their labels, and gives their names and operators in `parts`. */
static fr_names earlier_nodes(const locator *l, fr_arena *own, const role *roles, role wanted,
                              const fr_node_name **parts) {
    FR_LIST(const char *) labels = {0};
    FR_LIST(fr_node_name) nodes = {0};
    for (int i = 0; i < l->found->source->number; i++) {
        if (roles[i] != wanted) continue;
        const fr_origin *origin = l->probe.lowered.source_map.sources.at[i]->origin;
        FR_PUSH(own, labels, fr_format(own, "%s", origin->label));
        FR_PUSH(
            own, nodes,
            (fr_node_name){fr_format(own, "%s", origin->name), fr_format(own, "%s", origin->op)});
    }
    *parts = nodes.at;
    return (fr_names){labels.at, labels.count};
}

static void explain(const locator *l, fr_arena *own, fr_verdict *verdict) {
    const fr_program *program = &l->probe.part.program;
    const standing *marks = suspects_of_found(l);
    FR_LIST(int) steps = {0};
    for (int k = 0; k < program->steps.count; k++)
        if (is_suspect(&program->steps.at[k], marks)) FR_PUSH(own, steps, k);
    FR_EACH (tap, l->probe.taps)
        if (marks[(*tap)->value->id] == SOUND_OPERAND && agrees(l, *tap))
            verdict->error_before = fmax(verdict->error_before, (*tap)->error);
    fr_report *report = FR_NEW(own, fr_report, 1);
    fr_fill_report(own, l->probe.plan, NULL, report);
    verdict->finding = FR_DIVERGES_AT_NODE;
    verdict->node = fr_format(own, "%s", l->found->source->origin->label);
    verdict->error = l->found->error;
    verdict->report = report;
    verdict->steps = (fr_numbers){steps.at, steps.count};
    const role *roles = find_roles(l, verdict->steps);
    verdict->folded = earlier_nodes(l, own, roles, FOLDED, &verdict->folded_nodes);
    verdict->fused = earlier_nodes(l, own, roles, FUSED, &verdict->fused_nodes);
}

fr_status fr_find_parting(fr_arena *arena, const fr_search *search, fr_arena *own,
                          fr_verdict *verdict, fr_error *err) {
    locator l;
    FR_TRY(fr_probe_open(arena, search, &l.probe, err));
    l.value_count = l.probe.lowered.imported.graph->value_count;
    fr_taps stored = {0};
    FR_EACH (tap, l.probe.taps)
        if ((*tap)->stored) FR_PUSH(arena, stored, *tap);
    bool outputs_differ;
    FR_TRY(fr_probe_look(&l.probe, stored, &outputs_differ, err));
    l.found = outputs_differ ? first_that_differs(&l, stored) : NULL;
    verdict->finding = outputs_differ ? FR_DIVERGES_AT_OUTPUT : FR_NOT_REPRODUCED;
    if (!l.found) return FR_OK;
    FR_TRY(bisect(&l, err));
    explain(&l, own, verdict);
    return FR_OK;
}
