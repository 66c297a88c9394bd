#include "tune/space.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "driver/pipeline.h"

/* A strategy is not tried if its estimated cost is more than this many times the default's. */
static const double max_cost_ratio = 2.0;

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
    const fr_workload_model *model = spaces->model;
    const fr_strategy *strategy = fr_chosen_strategy(&space->question, choice);
    if (!strategy) return NULL;
    const char *name = fr_choice_name(model->arena, strategy->name, choice->settings);
    fr_candidate *c = fr_map_find(&space->by_name, name);
    if (c) return c;
    fr_answer answer;
    if (fr_dry_run(&space->question, model->graph, choice, &answer, NULL) != FR_OK) return NULL;
    c = add_candidate(model->arena, space, &answer);
    fr_map_set(&space->by_name, name, c);
    return c;
}

/* A trial's weight is its inverse variance. Besides the noise of timing, that includes the
 * variation between builds, whose code and pages fall at different addresses. */
void fr_add_timing(fr_candidate *c, fr_paired_time timing) {
    const double build_noise = 0.012;
    double weight = 1 / (timing.noise * timing.noise + build_noise * build_noise);
    c->trials++;
    c->weights += weight;
    c->log_ratios += weight * timing.log_ratio;
    c->squares += weight * timing.log_ratio * timing.log_ratio;
}

/* Trials may disagree by more than their noise explains: on a shared host, a kernel can gain a
 * quarter while its threads run on distant cores, and lose a minute later. The standard error is
 * therefore scaled up by the trials' scatter (their chi-square). */
fr_gaussian fr_mean_of_trials(const fr_candidate *c) {
    double mean = c->log_ratios / c->weights, scatter = c->squares - mean * c->log_ratios;
    return (fr_gaussian){mean, sqrt(fmax((1 + scatter) / c->trials, 1) / c->weights)};
}

fr_gaussian fr_posterior(const fr_candidate *c) {
    const fr_gaussian prior = {0.01, 0.05};
    if (c->trials == 0) return prior;
    fr_gaussian seen = fr_mean_of_trials(c);
    double trust = 1 / (1 + pow(seen.deviation / prior.deviation, 2));
    return (fr_gaussian){prior.mean + trust * (seen.mean - prior.mean),
                         seen.deviation * sqrt(trust)};
}

/* ---- Spaces and configurations. */

static const char *key_of(fr_arena *arena, const char *target_key, const char *workload) {
    return fr_format(arena, "%s\n%s", target_key, workload);
}

fr_space *fr_find_space(const fr_spaces *spaces, const char *target_key, const char *workload) {
    fr_arena *scratch = fr_arena_child(spaces->model->arena);
    fr_space *space = fr_map_find(&spaces->by_key, key_of(scratch, target_key, workload));
    fr_arena_release(scratch);
    return space;
}

fr_config fr_new_config(fr_arena *arena, const fr_spaces *spaces) {
    return FR_NEW(arena, fr_candidate *, spaces->all.count);
}

fr_config fr_copy_config(fr_arena *arena, const fr_spaces *spaces, fr_config config) {
    return fr_copy(arena, (const void *)config, (size_t)spaces->all.count * sizeof *config);
}

int fr_config_size(const fr_spaces *spaces, fr_config config) {
    int size = 0;
    for (int i = 0; i < spaces->all.count; i++) size += config[i] != NULL;
    return size;
}

/* ---- Collecting a model's spaces. */

static fr_space *add_space(fr_spaces *spaces, const char *target_key, const fr_question *q) {
    fr_arena *arena = spaces->model->arena;
    fr_space *space = FR_NEW(arena, fr_space, 1);
    *space = (fr_space){spaces->all.count, target_key, *q, .by_name = {arena}};
    fr_map_set(&spaces->by_key, key_of(arena, target_key, q->workload.text), space);
    FR_PUSH(arena, spaces->all, space);
    return space;
}

/* An adviser that only takes notes. A node that has tags already was made by the strategies of
 * those spaces, so they are coupled with its own. */
static const fr_choice *note_question(void *context, const fr_question *q) {
    fr_spaces *spaces = context;
    fr_arena *arena = spaces->model->arena;
    const char *target_key = q->target_key;
    fr_space *space = fr_find_space(spaces, target_key, q->workload.text);
    if (!space) space = add_space(spaces, target_key, q);
    space->nodes++;
    for (const fr_tag *tag = q->node->origin ? q->node->origin->tag : NULL; tag;
         tag = tag->earlier) {
        FR_PUSH(arena, space->coupled, spaces->all.at[tag->number]);
        FR_PUSH(arena, spaces->all.at[tag->number]->coupled, space);
    }
    fr_tag_answer(q, space);
    return NULL;
}

/* The first candidates are the default, and each plausible strategy with its own defaults. */
static void add_first_candidates(const fr_spaces *spaces, fr_space *space) {
    const fr_option *cheapest = space->question.options.at;
    fr_candidate *default_candidate = fr_candidate_for(spaces, space, &(fr_choice){0});
    if (!default_candidate) return;
    default_candidate->proposed = true;
    FR_EACH (option, space->question.options)
        if (option->cost <= max_cost_ratio * cheapest->cost)
            fr_candidate_for(spaces, space, &(fr_choice){option->strategy->name});
    space->tunable = space->candidates.count > 1 || default_candidate->knobs.asked.count > 0;
}

fr_status fr_collect_spaces(fr_workload_model *model, fr_spaces *spaces, fr_error *err) {
    *spaces = (fr_spaces){model, .by_key = {model->arena}};
    fr_request request = model->request;
    request.adviser = (fr_adviser){note_question, spaces};
    fr_target *target = FR_NEW(model->arena, fr_target, 1);
    FR_TRY(fr_request_target(model->arena, &request, 0, target, err));
    fr_pass_context passes = fr_request_passes(model->arena, &request, target);
    FR_TRY(fr_run_pipeline(model->graph, &passes, (fr_pass_hook){0}, err));
    FR_EACH (space, spaces->all) add_first_candidates(spaces, *space);
    return FR_OK;
}
