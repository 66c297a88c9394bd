/* Knobs: the numbers in a strategy that change its speed, and that the tuner may therefore vary.
 *
 * A strategy asks for each while it lowers a node, so a space of settings is found by lowering:
 *
 *   int vectors = FR_KNOB(l, "vectors", 2, 1, 2, 3, 4);
 *   int rows = fr_knob_between(l, "rows", most_for(vectors), 1, most_for(vectors));
 *
 * Every choice must give a right answer, with the same bits at any thread count. A later knob's
 * choices may depend on an earlier one's value. A setting that is not among the choices is ignored,
 * so no record can lead outside them. */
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
    FR_LIST(int64_t) choices; /* rising, each once; `preferred` is among them */
} fr_asked_knob;

/* The knobs of one lowering. */
struct fr_knobs {
    fr_arena *arena;
    fr_settings wanted;
    FR_LIST(fr_asked_knob) asked; /* in the order of asking */
};

/* The setting in force, which is `preferred` or one of the choices. `name` must last as long as the
 * graph, and is asked for once in a lowering. While a cost is estimated, the result is
 * `preferred`. */
int fr_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices);
#define FR_KNOB(l, name, preferred, ...) fr_knob(l, name, preferred, FR_INTS(__VA_ARGS__))

/* The same, for any of `low` to `high`; and for yes or no. */
int fr_knob_between(const fr_lowering *l, const char *name, int64_t preferred, int low, int high);
bool fr_switch(const fr_lowering *l, const char *name, bool preferred);

/* The context for a helper kernel, which must not ask for its main kernel's knobs again. */
static inline fr_lowering fr_without_knobs(const fr_lowering *l) {
    fr_lowering plain = *l;
    plain.knobs = NULL;
    return plain;
}

/* The settings that differ from what was preferred, and that give the same lowering again. */
fr_settings fr_changed_settings(fr_arena *arena, const fr_knobs *knobs);

#endif
