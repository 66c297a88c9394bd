#include <stdio.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "terminal.h"

typedef struct listing {
    fr_arena *arena;
    bool prints_rows;
    json_t *rows; /* if JSON is wanted */
    int count;
    int64_t bytes;
} listing;

static void print_row(fr_arena *arena, const fr_cache_entry *entry) {
    char used[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){entry->last_used}, &local))
        (void)strftime(used, sizeof used, "%Y-%m-%d %H:%M", &local);
    const char *model = *entry->model ? entry->model : *entry->targets ? "(bytes)" : "(unusable)";
    printf("%.8s  %s  %9s  %-10s  %s\n", strrchr(entry->path, '/') + 1, used,
           bytes_text(arena, entry->bytes), printable(arena, entry->targets),
           printable(arena, model));
}

static void visit(void *user, const fr_cache_entry *entry) {
    listing *l = user;
    l->count++;
    l->bytes += entry->bytes;
    if (l->prints_rows) print_row(l->arena, entry);
    if (l->rows)
        json_array_append_new(l->rows, json_pack("{so so so sI sI}", "path",
                                                 text_json(l->arena, entry->path), "model",
                                                 text_json(l->arena, entry->model), "targets",
                                                 text_json(l->arena, entry->targets), "bytes",
                                                 (json_int_t)entry->bytes, "last_used",
                                                 (json_int_t)entry->last_used));
}

fr_status cache_command(fr_arena *arena, const arguments *args, fr_error *err) {
    static const char *const verbs[] = {
        [LIST_CACHE] = "cached", [CLEAR_CACHE] = "removed", [EXPORT_CACHE] = "exported"};
    listing l = {arena, !args->json && args->action != CLEAR_CACHE,
                 args->json ? json_array() : NULL};
    fr_status status = args->action == LIST_CACHE ? fr_cache_list(visit, &l, err)
                       : args->action == CLEAR_CACHE
                           ? fr_cache_clear(visit, &l, err)
                           : fr_cache_export(args->output, visit, &l, err);
    if (status != FR_OK) {
        json_decref(l.rows);
        return status;
    }
    if (args->json) return print_json(l.rows, err);
    printf("%d artifact%s %s, %s\n", l.count, l.count == 1 ? "" : "s", verbs[args->action],
           bytes_text(arena, l.bytes));
    return FR_OK;
}
