#include "strategy/tuning.h"

#include <inttypes.h>
#include <string.h>

typedef struct winner {
    const fr_choice *choice;
    bool used;
} winner;

/* What is known of one workload. */
typedef struct entry {
    const fr_record *nearest; /* has the CPU model and the thread count that count */
    FR_LIST(winner) winners;  /* since the last retraction, in the file's order */
} entry;

struct fr_tuning {
    fr_arena *arena;
    fr_map by_workload;
    FR_LIST(entry *) entries;
    int used;
};

static double ratio(int a, int b) { return a > b ? (double)a / b : (double)b / a; }

/* Of two that are as near, the later. */
static bool is_nearer(const fr_record *r, const fr_record *than, const char *cpu, int threads) {
    bool ours = strcmp(r->cpu, cpu) == 0;
    if (ours != (strcmp(than->cpu, cpu) == 0)) return ours;
    return ratio(r->threads, threads) <= ratio(than->threads, threads);
}

static entry *entry_for(fr_tuning *tuning, const fr_record *r) {
    entry *e = fr_map_find(&tuning->by_workload, r->workload);
    if (e) return e;
    e = FR_NEW(tuning->arena, entry, 1);
    e->nearest = r;
    fr_map_set(&tuning->by_workload, r->workload, e);
    FR_PUSH(tuning->arena, tuning->entries, e);
    return e;
}

static void add_winner(fr_tuning *tuning, const fr_record *r) {
    entry *e = entry_for(tuning, r);
    if (r->threads != e->nearest->threads || strcmp(r->cpu, e->nearest->cpu) != 0) return;
    if (r->choice.strategy || r->choice.settings.count)
        FR_PUSH(tuning->arena, e->winners, (winner){&r->choice});
    else
        e->winners.count = 0;
}

/* Trials take part in finding the nearest machine: where it found nothing better than the default,
 * another's winner is not wanted. */
fr_tuning *fr_select_tuning(fr_arena *arena, const fr_records *records, const char *target_key,
                            const char *cpu, int threads) {
    fr_tuning *tuning = FR_NEW(arena, fr_tuning, 1);
    *tuning = (fr_tuning){arena, {arena}};
    FR_EACH (r, *records) {
        if (strcmp(r->target, target_key) != 0) continue;
        entry *e = entry_for(tuning, r);
        if (is_nearer(r, e->nearest, cpu, threads)) e->nearest = r;
    }
    FR_EACH (r, *records)
        if (r->kind == FR_WINNER && strcmp(r->target, target_key) == 0) add_winner(tuning, r);
    return tuning;
}

/* Nodes of one workload can differ in what applies: the accuracy rule goes by their depth. */
static const fr_choice *advise(void *context, const fr_question *q) {
    fr_tuning *tuning = context;
    entry *e = fr_map_find(&tuning->by_workload, q->workload.text);
    for (int i = e ? e->winners.count - 1 : -1; i >= 0; i--) {
        winner *w = &e->winners.at[i];
        if (!fr_chosen_strategy(q, w->choice)) continue;
        tuning->used += !w->used;
        w->used = true;
        return w->choice;
    }
    return NULL;
}

fr_adviser fr_tuning_adviser(fr_tuning *tuning) { return (fr_adviser){advise, tuning}; }

int fr_records_used(const fr_tuning *tuning) { return tuning->used; }

static void put_choice(fr_text *text, const fr_choice *choice) {
    fr_put_literal(text, choice->strategy ? choice->strategy : "");
    FR_EACH (setting, choice->settings) {
        fr_put_literal(text, setting->name);
        fr_printf(text, "%" PRId64, setting->value);
    }
    fr_put(text, "\n");
}

fr_digest fr_tuning_digest(const fr_tuning *tuning) {
    fr_text text = fr_text_in(tuning->arena);
    FR_EACH (e, tuning->entries)
        FR_EACH (w, (*e)->winners) {
            fr_put_literal(&text, (*e)->nearest->workload);
            put_choice(&text, w->choice);
        }
    return text.length ? fr_digest_of(text.data, text.length) : (fr_digest){""};
}
