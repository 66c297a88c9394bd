#include "tune/space.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "driver/pipeline.h"

/* A strategy whose estimate is this many times the default's is not worth a build. */
static const double hopeless_cost = 2.0;

void fr_tag_answer(const fr_question *q, const fr_space *space) {
    q->builder->origin = fr_origin_tagged(q->builder->arena, q->node->origin, space->number);
}

/* ---- Candidates. */

const char *fr_choice_name(fr_arena *arena, const char *strategy, fr_settings settings) {
    fr_text name = fr_text_in(arena);
    fr_put(&name, strategy);
    FR_EACH (setting, settings) fr_printf(&name, " %s=%" PRId64, setting->name, setting->value);
    return name.data;
}

static fr_candidate *add_candidate(fr_arena *arena, fr_space *space, const fr_answer *answer) {
    fr_choice choice = {answer->strategy->name, fr_changed_settings(arena, &answer->knobs)};
    const char *name = fr_choice_name(arena, choice.strategy, choice.settings);
    fr_candidate *c = fr_map_find(&space->by_name, name);
    if (c) return c;
    c = FR_NEW(arena, fr_candidate, 1);
    *c = (fr_candidate){name, choice, space->question.options.at, answer->knobs};
    while (c->option->strategy != answer->strategy) c->option++;
    fr_map_set(&space->by_name, name, c);
    FR_PUSH(arena, space->candidates, c);
    return c;
}

fr_candidate *fr_candidate_for(const fr_spaces *spaces, fr_space *space, const fr_choice *choice) {
    const fr_workload_model *s = spaces->subject;
    const fr_strategy *strategy = fr_chosen_strategy(&space->question, choice);
    if (!strategy) return NULL;
    const char *name = fr_choice_name(s->arena, strategy->name, choice->settings);
    fr_candidate *c = fr_map_find(&space->by_name, name);
    if (c) return c;
    fr_answer answer;
    if (fr_dry_run(&space->question, s->graph, choice, &answer, NULL) != FR_OK) return NULL;
    c = add_candidate(s->arena, space, &answer);
    fr_map_set(&space->by_name, name, c);
    return c;
}

/* However steady a trial is, its build had luck of its own in where its code and pages fell. */
void fr_add_timing(fr_candidate *c, fr_timing timing) {
    const double luck = 0.012;
    double weight = 1 / (timing.noise * timing.noise + luck * luck);
    c->trials++;
    c->weights += weight;
    c->changes += weight * timing.change;
    c->squares += weight * timing.change * timing.change;
}

/* Trials may disagree by more than their noise. On a shared host, a kernel can gain a quarter while
 * its threads are far apart, and lose a minute later. The deviation grows to match. */
fr_belief fr_average(const fr_candidate *c) {
    double mean = c->changes / c->weights, scatter = c->squares - mean * c->changes;
    return (fr_belief){mean, sqrt(fmax((1 + scatter) / c->trials, 1) / c->weights)};
}

fr_belief fr_measured(const fr_candidate *c) {
    const fr_belief usual = {0.01, 0.05};
    if (c->trials == 0) return usual;
    fr_belief seen = fr_average(c);
    double trust = 1 / (1 + pow(seen.deviation / usual.deviation, 2));
    return (fr_belief){usual.mean + trust * (seen.mean - usual.mean), seen.deviation * sqrt(trust)};
}

/* ---- Spaces and plans. */

static const char *key_of(fr_arena *arena, const char *target_key, const char *workload) {
    return fr_format(arena, "%s\n%s", target_key, workload);
}

fr_space *fr_find_space(const fr_spaces *spaces, const char *target_key, const char *workload) {
    fr_arena *scratch = fr_arena_child(spaces->subject->arena);
    fr_space *space = fr_map_find(&spaces->by_key, key_of(scratch, target_key, workload));
    fr_arena_release(scratch);
    return space;
}

fr_plan fr_new_plan(fr_arena *arena, const fr_spaces *spaces) {
    return FR_NEW(arena, fr_candidate *, spaces->all.count);
}

fr_plan fr_copy_plan(fr_arena *arena, const fr_spaces *spaces, fr_plan plan) {
    return fr_copy(arena, (const void *)plan, (size_t)spaces->all.count * sizeof *plan);
}

int fr_plan_size(const fr_spaces *spaces, fr_plan plan) {
    int size = 0;
    for (int i = 0; i < spaces->all.count; i++) size += plan[i] != NULL;
    return size;
}

/* ---- The survey. */

static fr_space *add_space(fr_spaces *spaces, const char *target_key, const fr_question *q) {
    fr_arena *arena = spaces->subject->arena;
    fr_space *space = FR_NEW(arena, fr_space, 1);
    *space = (fr_space){spaces->all.count, target_key, *q, .by_name = {arena}};
    fr_map_set(&spaces->by_key, key_of(arena, target_key, q->workload.text), space);
    FR_PUSH(arena, spaces->all, space);
    return space;
}

static const fr_choice *note_question(void *context, const fr_question *q) {
    fr_spaces *spaces = context;
    fr_arena *arena = spaces->subject->arena;
    const char *target_key = q->target_key;
    fr_space *space = fr_find_space(spaces, target_key, q->workload.text);
    if (!space) space = add_space(spaces, target_key, q);
    space->nodes++;
    for (const fr_tag *tag = q->node->origin ? q->node->origin->tag : NULL; tag;
         tag = tag->earlier) {
        FR_PUSH(arena, space->relatives, spaces->all.at[tag->number]);
        FR_PUSH(arena, spaces->all.at[tag->number]->relatives, space);
    }
    fr_tag_answer(q, space);
    return NULL;
}

static void open_space(const fr_spaces *spaces, fr_space *space) {
    const fr_option *cheapest = space->question.options.at;
    fr_candidate *usual = fr_candidate_for(spaces, space, &(fr_choice){0});
    if (!usual) return;
    usual->proposed = true;
    FR_EACH (option, space->question.options)
        if (option->cost <= hopeless_cost * cheapest->cost)
            fr_candidate_for(spaces, space, &(fr_choice){option->strategy->name});
    space->tunable = space->candidates.count > 1 || usual->knobs.asked.count > 0;
}

fr_status fr_survey(fr_workload_model *s, fr_spaces *spaces, fr_error *err) {
    *spaces = (fr_spaces){s, .by_key = {s->arena}};
    fr_request request = s->request;
    request.adviser = (fr_adviser){note_question, spaces};
    fr_target *target = FR_NEW(s->arena, fr_target, 1);
    FR_TRY(fr_request_target(s->arena, &request, 0, target, err));
    fr_pass_context passes = fr_request_passes(s->arena, &request, target);
    FR_TRY(fr_run_pipeline(s->graph, &passes, (fr_pass_hook){0}, err));
    FR_EACH (space, spaces->all) open_space(spaces, *space);
    return FR_OK;
}
