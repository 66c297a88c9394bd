#include "passes/rewrite_log.h"

#include "base/map.h"
#include "ir/print.h"

fr_rewrite_log *fr_rewrite_log_new(fr_arena *arena, int64_t max_rewrites) {
    fr_rewrite_log *log = FR_NEW(arena, fr_rewrite_log, 1);
    *log = (fr_rewrite_log){arena, max_rewrites == 0 ? INT64_MAX : max_rewrites, .pass = ""};
    return log;
}

void fr_log_pass(fr_rewrite_log *log, const char *pass) {
    log->pass_number++;
    log->pass = pass;
}

bool fr_may_rewrite(const fr_rewrite_log *log) { return log->rewrites.count < log->limit; }

void fr_log_rewrite(fr_rewrite_log *log, const char *rule, fr_exactness exactness,
                    const fr_origin *origin) {
    FR_PUSH(log->arena, log->rewrites,
            (fr_logged_rewrite){log->pass_number, log->pass, rule, exactness, origin});
}

void fr_log_no_fixed_point(fr_rewrite_log *log, int rounds, int first) {
    fr_text text = fr_text_in(log->arena);
    fr_printf(&text,
              "the pass %s reached no fixed point in %d rounds, so the code may be slower than it "
              "could be",
              log->pass, rounds);
    fr_map named = {log->arena};
    for (int i = first; i < log->rewrites.count; i++) {
        const char *rule = log->rewrites.at[i].rule;
        if (fr_map_find(&named, rule)) continue;
        fr_printf(&text, "%s%s", i == first ? "; rules that still fire: " : ", ", rule);
        fr_map_set(&named, rule, log);
    }
    FR_PUSH(log->arena, log->warnings, text.data);
}

void fr_print_rewrites(fr_text *out, const fr_rewrite_log *log) {
    for (int i = 0; i < log->rewrites.count; i++) {
        const fr_logged_rewrite *r = &log->rewrites.at[i];
        fr_printf(out, "%d\t%02d-%s\t%s\t%s\t", i + 1, r->pass_number, r->pass, r->rule,
                  r->exactness == FR_EXACT ? "exact" : "may round");
        fr_print_label(out, fr_origin_label(r->origin, "-"));
        fr_put(out, "\n");
    }
}
