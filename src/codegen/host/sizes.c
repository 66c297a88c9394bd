#include "codegen/host/sizes.h"

#include <string.h>

#include "codegen/loops/printer.h"
#include "ir/polynomial.h"

enum { MAX_INLINE_LENGTH = 24 }; /* characters of a size: about one operation */

fr_size_printer fr_size_printer_in(fr_arena *arena) {
    return (fr_size_printer){arena, {arena}, fr_text_in(arena), fr_text_in(arena)};
}

static const char *atom_text(fr_size_printer *p, const fr_atom *atom) {
    static const char *const functions[] = {[FR_ATOM_DIV] = "fr_floor_div",
                                            [FR_ATOM_MIN] = "fr_min_index",
                                            [FR_ATOM_MAX] = "fr_max_index"};
    if (atom->symbol) return fr_format(p->arena, "s%d", atom->symbol->id);
    const char *x = fr_host_size(p, atom->arg[0]);
    if (!atom->arg[1])
        return fr_format(p->arena, "(%s %s 0)", x, atom->kind == FR_ATOM_GE0 ? ">=" : "==");
    const char *y = fr_host_size(p, atom->arg[1]);
    if (!atom->arg[2]) return fr_format(p->arena, "%s(%s, %s)", functions[atom->kind], x, y);
    return fr_format(p->arena, "(%s ? %s : %s)", x, y, fr_host_size(p, atom->arg[2]));
}

static const char *term_text(fr_size_printer *p, const fr_term *t) {
    const char *text =
        t->coefficient == 1 && t->degree ? NULL : fr_c_integer(p->arena, t->coefficient);
    for (int i = 0; i < t->degree; i++) {
        const char *factor = fr_host_size(p, t->factor[i]->dim);
        text = text ? fr_format(p->arena, "fr_times(%s, %s)", text, factor) : factor;
    }
    return text;
}

static const char *expression_text(fr_size_printer *p, fr_dim size) {
    if (size->count == 1 && size->term[0].factor[0]->dim == size)
        return atom_text(p, size->term[0].factor[0]);
    const char *text = term_text(p, &size->term[0]);
    for (int i = 1; i < size->count; i++)
        text = fr_format(p->arena, "fr_plus(%s, %s)", text, term_text(p, &size->term[i]));
    return text;
}

/* The variables that the text of a size reads. */
static void find_variables(fr_size_printer *p, fr_dim size, fr_dims *found) {
    if (!size || fr_dim_is_const(size)) return;
    if (fr_dim_as_symbol(size) || !fr_dim_uses_kind(size, FR_SYMBOL_LATE)) {
        FR_EACH (known, *found)
            if (*known == size) return;
        FR_PUSH(p->arena, *found, size);
        return;
    }
    for (const fr_term *t = size->term; t < size->term + size->count; t++) {
        for (int i = 0; i < t->degree; i++) {
            const fr_atom *atom = t->factor[i];
            if (atom->dim != size) find_variables(p, atom->dim, found);
            for (int k = 0; k < 3 && atom->dim == size; k++) find_variables(p, atom->arg[k], found);
        }
    }
}

/* Late symbols change during the run, so a size that uses them cannot be computed once. Written out
 * at each use, a long one would take most of the compiler's time. */
static const char *late_size(fr_size_printer *p, fr_dim size, const char *expression) {
    if (strlen(expression) <= MAX_INLINE_LENGTH) return expression;
    fr_dims variables = {0};
    find_variables(p, size, &variables);
    fr_text parameters = fr_text_in(p->arena), arguments = fr_text_in(p->arena);
    FR_EACH (variable, variables) {
        const char *comma = arguments.length ? ", " : "", *name = fr_host_size(p, *variable);
        fr_printf(&parameters, "%sfr_index %s", comma, name);
        fr_printf(&arguments, "%s%s", comma, name);
    }
    fr_printf(&p->functions,
              "\nstatic __attribute__((noinline, const, unused))\n"
              "fr_index late%zu(%s) {\n    return %s;\n}\n",
              p->names.count, parameters.data, expression);
    return fr_format(p->arena, "late%zu(%s)", p->names.count, arguments.data);
}

const char *fr_host_size(fr_size_printer *p, fr_dim size) {
    if (fr_dim_is_const(size)) return fr_c_integer(p->arena, fr_dim_value(size));
    if (fr_dim_as_symbol(size)) return expression_text(p, size);
    const char *name = fr_map_get(&p->names, &size->id, sizeof size->id);
    if (name) return name;
    const char *expression = expression_text(p, size);
    if (fr_dim_uses_kind(size, FR_SYMBOL_LATE)) {
        name = late_size(p, size, expression);
    } else {
        name = fr_format(p->arena, "d%zu", p->names.count);
        fr_printf(&p->constants, "    const fr_index %s = %s;\n", name, expression);
    }
    fr_map_put(&p->names, &size->id, sizeof size->id, name);
    return name;
}

const char *fr_host_sizes(fr_size_printer *p, const char *c_type, int count, const fr_dim *sizes) {
    if (count == 0) return "NULL";
    fr_text text = fr_text_in(p->arena);
    fr_printf(&text, "(const %s[]){", c_type);
    for (int i = 0; i < count; i++)
        fr_printf(&text, "%s%s", i ? ", " : "", fr_host_size(p, sizes[i]));
    fr_put(&text, "}");
    return text.data;
}
