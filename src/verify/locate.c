/* One build compares every value that a step stores, which leaves the kernels unchanged, and finds
 * the first that differs. The fused nodes between that value and the stored values that agree are
 * then bisected, by compiling models that end among them. */
#include "verify/locate.h"

#include <math.h>

#include "profile/report.h"
#include "verify/probe.h"

/* How a value relates to the first one that is known to differ. */
typedef enum value_status {
    UNRELATED,
    SUSPECT,         /* the differing value is computed from it, and it is not known to agree */
    VERIFIED,        /* it is stored, and agrees */
    VERIFIED_OPERAND /* likewise, and a suspect reads it */
} value_status;

typedef struct locator {
    fr_probe probe;
    int value_count;
    fr_probe_point *found; /* the earliest point that is known to differ */
} locator;

static bool agrees(const locator *l, const fr_probe_point *point) {
    return point->error >= 0 && !fr_point_differs(&l->probe, point);
}

/* Marks the stored values before `found`, by value id. A fused value is never verified: it was
 * compared in a kernel that ended with it, and not in the real one. */
static value_status *mark_verified(const locator *l) {
    value_status *marks = FR_NEW(l->probe.arena, value_status, l->value_count);
    for (fr_probe_point **point = l->probe.points.at; *point != l->found; point++)
        if ((*point)->stored && (*point)->value != l->found->value)
            marks[(*point)->value->id] = VERIFIED;
    return marks;
}

/* Marks `root` and the values that it is computed from, as far back as verified values. */
static void mark_suspects(fr_arena *arena, value_status *marks, fr_val root) {
    fr_vals pending = {0};
    FR_PUSH(arena, pending, root);
    while (pending.count > 0) {
        fr_val v = pending.at[--pending.count];
        if (!v || v->constant || marks[v->id] == SUSPECT) continue;
        marks[v->id] = marks[v->id] == UNRELATED ? SUSPECT : VERIFIED_OPERAND;
        if (marks[v->id] != SUSPECT || !v->node) continue;
        for (int i = 0; i < v->node->n_in; i++) FR_PUSH(arena, pending, v->node->in[i]);
        for (int k = 0; k < v->node->n_blocks; k++)
            FR_EACH (result, v->node->blocks[k]->results) FR_PUSH(arena, pending, *result);
    }
}

static const value_status *suspects_of_found(const locator *l) {
    value_status *marks = mark_verified(l);
    mark_suspects(l->probe.arena, marks, l->found->value);
    return marks;
}

static fr_probe_point *first_that_differs(const locator *l, fr_probe_points points) {
    FR_EACH (point, points)
        if (fr_point_differs(&l->probe, *point)) return *point;
    return NULL;
}

/* The points from which none of the later ones is computed. Comparing only these keeps the others
 * fused, and an error in those carries through to them. */
static fr_probe_points sinks_of(const locator *l, fr_probe_point *const *points, int count) {
    value_status *marks = mark_verified(l);
    bool *is_sink = FR_NEW(l->probe.arena, bool, count);
    for (int i = count - 1; i >= 0; i--) {
        is_sink[i] = marks[points[i]->value->id] != SUSPECT;
        mark_suspects(l->probe.arena, marks, points[i]->value);
    }
    fr_probe_points sinks = {0};
    for (int i = 0; i < count; i++)
        if (is_sink[i]) FR_PUSH(l->probe.arena, sinks, points[i]);
    return sinks;
}

/* Moves `found` back to the first fused value that differs. */
static fr_status bisect(locator *l, fr_error *err) {
    const value_status *marks = suspects_of_found(l);
    fr_probe_points fused = {0};
    for (fr_probe_point **point = l->probe.points.at; *point != l->found; point++)
        if (marks[(*point)->value->id] == SUSPECT && !(*point)->stored)
            FR_PUSH(l->probe.arena, fused, *point);
    for (int low = 0, high = fused.count; low < high;) {
        int middle = (low + high) / 2;
        fr_probe_points sinks = sinks_of(l, fused.at + low, middle + 1 - low);
        FR_TRY(fr_probe_compare(&l->probe, sinks, NULL, err));
        fr_probe_point *differing = first_that_differs(l, sinks);
        if (differing) l->found = differing;
        for (; !differing && low <= middle; low++)
            fused.at[low]->error = fmax(fused.at[low]->error, 0);
        while (differing && fused.at[--high] != differing) continue;
    }
    return FR_OK;
}

/* ---- The verdict. */

static bool is_suspect(const fr_step_facts *step, const value_status *marks) {
    FR_EACH (n, step->nodes)
        for (int i = 0; i < (*n)->n_out; i++)
            if (marks[(*n)->out[i]->id] == SUSPECT) return true;
    /* A step without nodes is a copy, which may be wrong even if its operand is verified. */
    return step->nodes.count == 0 &&
           (marks[step->value->id] == SUSPECT || marks[step->value->id] == VERIFIED_OPERAND);
}

/* What can be said of a source node of the suspect steps. */
typedef enum role {
    NOT_INVOLVED,
    FOLDED,  /* it has no value of its own to compare */
    FUSED,   /* it agrees, but only in a kernel that ends with it */
    SEPARATE /* its value is stored, or is not known to agree */
} role;

/* The role of each of the file's nodes, by its number. */
static role *find_roles(const locator *l, fr_numbers steps) {
    const fr_probe *p = &l->probe;
    const fr_file_nodes *sources =
        fr_sources_of_steps(&p->lowered.source_map, &p->build.program.schedule);
    role *roles = FR_NEW(p->arena, role, p->lowered.source_map.sources.count);
    for (int i = 0; i < steps.count; i++)
        FR_EACH (source, sources[steps.at[i]])
            if ((*source)->computes) roles[(*source)->number] = FOLDED;
    FR_EACH (point, p->points) {
        role *r = &roles[(*point)->source->number];
        if (*r == NOT_INVOLVED || (*point)->expected->node->op->flags & FR_VIEW) continue;
        *r = agrees(l, *point) && !(*point)->stored ? FUSED : SEPARATE;
    }
    return roles;
}

/* The nodes before the diverging one that have this role: returns their labels, and sets their
 * names. */
static fr_names earlier_nodes(const locator *l, fr_arena *result_arena, const role *roles,
                              role wanted, const fr_node_name **names) {
    FR_LIST(const char *) labels = {0};
    FR_LIST(fr_node_name) nodes = {0};
    for (int i = 0; i < l->found->source->number; i++) {
        if (roles[i] != wanted) continue;
        const fr_origin *origin = l->probe.lowered.source_map.sources.at[i]->origin;
        FR_PUSH(result_arena, labels, fr_format(result_arena, "%s", origin->label));
        FR_PUSH(result_arena, nodes,
                (fr_node_name){fr_format(result_arena, "%s", origin->name),
                               fr_format(result_arena, "%s", origin->op)});
    }
    *names = nodes.at;
    return (fr_names){labels.at, labels.count};
}

static void explain(const locator *l, fr_arena *result_arena, fr_verdict *verdict) {
    const fr_program *program = &l->probe.build.program;
    const value_status *marks = suspects_of_found(l);
    FR_LIST(int) steps = {0};
    for (int k = 0; k < program->schedule.facts.count; k++)
        if (is_suspect(&program->schedule.facts.at[k], marks)) FR_PUSH(result_arena, steps, k);
    FR_EACH (point, l->probe.points)
        if (marks[(*point)->value->id] == VERIFIED_OPERAND && agrees(l, *point))
            verdict->error_before = fmax(verdict->error_before, (*point)->error);
    fr_report *report = FR_NEW(result_arena, fr_report, 1);
    fr_fill_report(result_arena, l->probe.plan, NULL, report);
    verdict->finding = FR_DIVERGES_AT_NODE;
    verdict->node = fr_format(result_arena, "%s", l->found->source->origin->label);
    verdict->error = l->found->error;
    verdict->report = report;
    verdict->steps = (fr_numbers){steps.at, steps.count};
    const role *roles = find_roles(l, verdict->steps);
    verdict->folded = earlier_nodes(l, result_arena, roles, FOLDED, &verdict->folded_nodes);
    verdict->fused = earlier_nodes(l, result_arena, roles, FUSED, &verdict->fused_nodes);
}

fr_status fr_locate_divergence(fr_arena *arena, const fr_divergence_search *search,
                               fr_arena *result_arena, fr_verdict *verdict, fr_error *err) {
    locator l;
    FR_TRY(fr_probe_open(arena, search, &l.probe, err));
    l.value_count = l.probe.lowered.imported.graph->value_count;
    fr_probe_points stored = {0};
    FR_EACH (point, l.probe.points)
        if ((*point)->stored) FR_PUSH(arena, stored, *point);
    bool outputs_differ;
    FR_TRY(fr_probe_compare(&l.probe, stored, &outputs_differ, err));
    l.found = outputs_differ ? first_that_differs(&l, stored) : NULL;
    verdict->finding = outputs_differ ? FR_DIVERGES_AT_OUTPUT : FR_NOT_REPRODUCED;
    if (!l.found) return FR_OK;
    FR_TRY(bisect(&l, err));
    explain(&l, result_arena, verdict);
    return FR_OK;
}
