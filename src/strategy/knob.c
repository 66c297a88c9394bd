#include "strategy/knob.h"

#include <string.h>

static bool has_choice(const fr_asked_knob *knob, int64_t value) {
    FR_EACH (choice, knob->choices)
        if (*choice == value) return true;
    return false;
}

static void add_choice(fr_arena *arena, fr_asked_knob *knob, int64_t value) {
    if (has_choice(knob, value)) return;
    FR_PUSH(arena, knob->choices, value);
    int64_t *at = knob->choices.at;
    int place = knob->choices.count - 1;
    for (; place > 0 && at[place - 1] > value; place--) at[place] = at[place - 1];
    at[place] = value;
}

/* Sets the knob's value. A knob with only one choice is not reported to the tuner. */
static int resolve(fr_knobs *knobs, fr_asked_knob *knob) {
    add_choice(knobs->arena, knob, knob->preferred);
    knob->value = knob->preferred;
    FR_EACH (setting, knobs->wanted)
        if (strcmp(setting->name, knob->name) == 0 && has_choice(knob, setting->value))
            knob->value = setting->value;
    if (knob->choices.count > 1) FR_PUSH(knobs->arena, knobs->asked, *knob);
    return (int)knob->value;
}

int fr_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices) {
    if (!l->knobs) return (int)preferred;
    fr_asked_knob knob = {name, preferred};
    for (int i = 0; i < choices.count; i++) add_choice(l->knobs->arena, &knob, choices.at[i]);
    return resolve(l->knobs, &knob);
}

int fr_knob_between(const fr_lowering *l, const char *name, int64_t preferred, int low, int high) {
    if (!l->knobs) return (int)preferred;
    fr_asked_knob knob = {name, preferred};
    for (int value = low; value <= high; value++) add_choice(l->knobs->arena, &knob, value);
    return resolve(l->knobs, &knob);
}

bool fr_bool_knob(const fr_lowering *l, const char *name, bool preferred) {
    return fr_knob_between(l, name, preferred, false, true);
}

fr_settings fr_changed_settings(fr_arena *arena, const fr_knobs *knobs) {
    fr_settings changed = {0};
    FR_EACH (knob, knobs->asked)
        if (knob->value != knob->preferred)
            FR_PUSH(
                arena, changed,
                (fr_setting){fr_copy_string(arena, knob->name, strlen(knob->name)), knob->value});
    return changed;
}
