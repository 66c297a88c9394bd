/* Runs the cases in tests/passes (support/pass_cases.h). The result must have the expected
 * structure, and give what the first graph gives at several sizes. */
#include <string.h>

#include "passes/passes.h"
#include "support/pass_cases.h"

/* The text without entry checks, and with the names of unnamed symbols in order of appearance. */
static const char *structure_of(fr_arena *arena, fr_graph *g) {
    fr_sweep(g);
    fr_graph unchecked = *g;
    unchecked.checks.count = 0;
    fr_text out = fr_text_in(arena);
    fr_map renamed = {arena};
    for (const char *start = graph_text(arena, &unchecked), *c = start; *c;) {
        bool starts_word = c > start && strchr(" ([=*-", c[-1]);
        size_t digits = starts_word && *c == 's' ? strspn(c + 1, "0123456789") : 0;
        if (digits > 0 && !fr_map_get(&renamed, c, 1 + digits))
            fr_map_put(&renamed, c, 1 + digits, fr_format(arena, "s%zu", renamed.count));
        if (digits > 0)
            fr_put(&out, fr_map_get(&renamed, c, 1 + digits));
        else
            fr_put_bytes(&out, c, 1);
        c += 1 + digits;
    }
    return out.data;
}

static void run_passes(fr_arena *arena, char *names, fr_graph *g) {
    fr_error err;
    char *rest;
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        const fr_pass *pass = fr_pass_named(name);
        if (!pass) fail_msg("there is no pass named %s", name);
        fr_target target = pass_target(arena, pass && pass->needs_device);
        assert_ok(fr_pass_run(pass, g, &(fr_pass_context){&target, fr_precision_of(NULL)}, &err),
                  &err);
    }
}

static void check_case(fr_arena *arena, const pass_case *c) {
    fr_graph *g = parse_graph(arena, c->before);
    run_passes(arena, fr_format(arena, "%s", c->passes), g);
    const char *actual = structure_of(arena, g);
    const char *expected = structure_of(arena, parse_graph(arena, c->after));
    if (strcmp(actual, expected) != 0) {
        print_error("%s", c->before);
        print_error("gives\n%s", actual);
        fail_msg("and should give\n%s", expected);
    }
    assert_same_results(arena, parse_graph(arena, c->before), g);
}

int main(void) { return run_pass_cases(check_case) != 0; }
