#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "ir/polynomial.h"

static const char *const function_names[] = {
    [FR_ATOM_DIV] = "div",     [FR_ATOM_MIN] = "min",   [FR_ATOM_MAX] = "max",
    [FR_ATOM_GE0] = "ge0",     [FR_ATOM_EQ0] = "eq0",   [FR_ATOM_SELECT] = "select",
    [FR_ATOM_SCALE] = "scale", [FR_ATOM_BRACKETS] = "",
};

static bool is_identifier(const char *name) {
    if (!name || !*name || isdigit((unsigned char)*name)) return false;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        if (*c > '~' || !(isalnum(*c) || *c == '_')) return false;
    return true;
}

static void print_atom(fr_text *out, const fr_atom *atom) {
    if (atom->symbol) {
        if (is_identifier(atom->symbol->name))
            fr_put(out, atom->symbol->name);
        else
            fr_printf(out, "s%d", atom->symbol->id);
        return;
    }
    fr_put(out, function_names[atom->kind]);
    for (int k = 0; k < 3 && atom->arg[k]; k++) {
        fr_put(out, k ? ", " : "(");
        if (atom->arg[k]->weight > FR_MAX_PRINTED_WEIGHT)
            fr_put(out, "...");
        else
            fr_dim_print(out, atom->arg[k]);
    }
    fr_put(out, ")");
}

void fr_dim_print(fr_text *out, fr_dim a) {
    if (a->count == 0) fr_put(out, "0");
    for (const fr_term *t = a->term; t < a->term + a->count; t++) {
        bool negative = t->coefficient < 0;
        uint64_t magnitude = negative ? 0 - (uint64_t)t->coefficient : (uint64_t)t->coefficient;
        if (t > a->term)
            fr_put(out, negative ? " - " : " + ");
        else if (negative)
            fr_put(out, "-");
        if (magnitude != 1 || t->degree == 0)
            fr_printf(out, "%" PRIu64 "%s", magnitude, t->degree ? "*" : "");
        for (int64_t i = t->degree - 1; i >= 0; i--) {
            print_atom(out, t->factor[i]);
            if (i > 0) fr_put(out, "*");
        }
    }
}

const char *fr_dim_str(fr_dim a) {
    fr_text text = fr_text_in(a->algebra->arena);
    fr_dim_print(&text, a);
    return text.data;
}
