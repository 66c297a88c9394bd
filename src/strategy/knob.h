/* Knobs are a strategy's tunable parameters: numbers that change its speed, but not its meaning.
 *
 * A strategy asks for each knob while it lowers a node, giving a default and the choices. So the
 * tuner finds the search space by lowering the node:
 *
 *   int vectors = FR_KNOB(l, "vectors", 2, 1, 2, 3, 4);
 *   int rows = fr_knob_between(l, "rows", max_rows(vectors), 1, max_rows(vectors));
 *
 * Every choice must give a right answer, with the same bits at any thread count. A later knob's
 * choices may depend on an earlier one's value. A setting that is not among the choices is ignored,
 * so no tuning record can produce a kernel that the strategy does not offer. Records store knobs by
 * name: a released knob keeps its name and meaning. */
#ifndef FR_STRATEGY_KNOB_H
#define FR_STRATEGY_KNOB_H

#include "strategy/strategy.h"

typedef struct fr_setting {
    const char *name;
    int64_t value;
} fr_setting;

typedef FR_LIST(fr_setting) fr_settings;

/* A knob that a strategy asked for. */
typedef struct fr_asked_knob {
    const char *name;
    int64_t preferred, value;
    FR_LIST(int64_t) choices; /* ascending and distinct; includes `preferred` */
} fr_asked_knob;

/* The knobs of one lowering. */
struct fr_knobs {
    fr_arena *arena;
    fr_settings wanted;           /* from an adviser or a tuning record */
    FR_LIST(fr_asked_knob) asked; /* in the order that the strategy asked */
};

/* Returns the knob's wanted setting if that is among the choices, and otherwise `preferred`, its
 * default. While a cost is estimated, the result is always `preferred`. `name` must last as long as
 * the graph, and may be asked for only once in a lowering. */
int fr_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices);
#define FR_KNOB(l, name, preferred, ...) fr_knob(l, name, preferred, FR_INTS(__VA_ARGS__))

/* fr_knob with the choices `low` to `high`, inclusive; and with false and true. */
int fr_knob_between(const fr_lowering *l, const char *name, int64_t preferred, int low, int high);
bool fr_bool_knob(const fr_lowering *l, const char *name, bool preferred);

/* The context for a helper kernel, which must not ask for its main kernel's knobs again. */
static inline fr_lowering fr_without_knobs(const fr_lowering *l) {
    fr_lowering plain = *l;
    plain.knobs = NULL;
    return plain;
}

/* The settings that differ from their defaults. Given as `wanted`, they reproduce the lowering. */
fr_settings fr_changed_settings(fr_arena *arena, const fr_knobs *knobs);

#endif
