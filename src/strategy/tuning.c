#include "strategy/tuning.h"

#include <string.h>

static const char *key_of(fr_arena *arena, const char *target, const char *workload) {
    return fr_format(arena, "%s\n%s", target, workload);
}

/* ---- Selecting. */

/* What is known of one workload on one target. */
typedef struct entry {
    const fr_record *nearest; /* a record of the closest CPU model and thread count */
    const fr_record *winner;
} entry;

static double ratio(int a, int b) { return a > b ? (double)a / b : (double)b / a; }

/* Whether `r` was measured at least as close to our CPU and thread count as `than`. So on a tie,
 * the later record wins. */
static bool is_nearer(const fr_record *r, const fr_record *than, const char *cpu, int threads) {
    bool ours = strcmp(r->cpu, cpu) == 0;
    if (ours != (strcmp(than->cpu, cpu) == 0)) return ours;
    return ratio(r->threads, threads) <= ratio(than->threads, threads);
}

static entry *entry_for(fr_map *entries, const fr_record *r) {
    const char *key = key_of(entries->arena, r->target, r->workload);
    entry *e = fr_map_find(entries, key);
    if (e) return e;
    e = fr_copy(entries->arena, &(entry){r}, sizeof *e);
    fr_map_set(entries, key, e);
    return e;
}

/* Trials also count in finding the closest configuration. If tuning on that one found nothing
 * better than the default, a winner from a more distant one should not be used. */
fr_records fr_select_winners(fr_arena *arena, const fr_records *records, const char *cpu,
                             int threads) {
    fr_arena *scratch = fr_arena_child(arena);
    fr_map entries = {scratch};
    entry **of = FR_NEW(scratch, entry *, records->count);
    const fr_record *r = records->at;
    for (int i = 0; i < records->count; i++) {
        of[i] = entry_for(&entries, &r[i]);
        if (is_nearer(&r[i], of[i]->nearest, cpu, threads)) of[i]->nearest = &r[i];
    }
    for (int i = 0; i < records->count; i++)
        if (r[i].kind == FR_WINNER && r[i].threads == of[i]->nearest->threads &&
            strcmp(r[i].cpu, of[i]->nearest->cpu) == 0)
            of[i]->winner = &r[i];
    fr_records winners = {0};
    for (int i = 0; i < records->count; i++)
        if (of[i]->winner == &r[i] && (r[i].choice.strategy || r[i].choice.settings.count))
            FR_PUSH(arena, winners, fr_copy_record(arena, &r[i]));
    fr_arena_release(scratch);
    return winners;
}

/* ---- Looking up. */

typedef struct advice {
    const fr_choice *choice;
    bool used;
} advice;

struct fr_tuning {
    fr_map advice;
    int used;
};

fr_tuning *fr_tuning_of(fr_arena *arena, const fr_records *winners) {
    fr_tuning *tuning = fr_copy(arena, &(fr_tuning){{arena}}, sizeof *tuning);
    FR_EACH (r, *winners)
        fr_map_set(&tuning->advice, key_of(arena, r->target, r->workload),
                   fr_copy(arena, &(advice){&r->choice}, sizeof(advice)));
    return tuning;
}

const fr_choice *fr_tuned_choice(fr_tuning *tuning, const fr_question *q) {
    const char *key = key_of(q->builder->arena, q->target_key, q->workload.text);
    advice *a = fr_map_find(&tuning->advice, key);
    if (!a || !fr_chosen_strategy(q, a->choice)) return NULL;
    tuning->used += !a->used;
    a->used = true;
    return a->choice;
}

int fr_records_used(const fr_tuning *tuning) { return tuning ? tuning->used : 0; }
