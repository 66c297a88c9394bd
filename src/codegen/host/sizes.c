#include "codegen/host/sizes.h"

#include "codegen/loops/printer.h"
#include "ir/polynomial.h"

/* Sums and products have branches, and hundreds of those take the C compiler quadratic time. */
enum { MAX_INLINED_SIZES = 100 };

static const char *call_text(fr_host_function *f, const char *name, const char *x, const char *y) {
    const char *prefix = f->size_count < MAX_INLINED_SIZES ? "fr_" : "fr_later_";
    return fr_format(f->arena, "%s%s(%s, %s)", prefix, name, x, y);
}

static const char *atom_text(fr_host_function *f, const fr_atom *atom) {
    const char *arg[3] = {"", "", ""};
    for (int k = 0; k < 3 && atom->arg[k]; k++) arg[k] = fr_host_size(f, atom->arg[k]);
    switch (atom->kind) {
    case FR_ATOM_DIV: return call_text(f, "floor_div", arg[0], arg[1]);
    case FR_ATOM_MIN: return fr_format(f->arena, "fr_min_index(%s, %s)", arg[0], arg[1]);
    case FR_ATOM_MAX: return fr_format(f->arena, "fr_max_index(%s, %s)", arg[0], arg[1]);
    case FR_ATOM_GE0: return fr_format(f->arena, "%s >= 0", arg[0]);
    case FR_ATOM_EQ0: return fr_format(f->arena, "%s == 0", arg[0]);
    case FR_ATOM_SELECT: return fr_format(f->arena, "%s ? %s : %s", arg[0], arg[1], arg[2]);
    case FR_ATOM_SCALE:
        return fr_format(f->arena, "fr_scale_size(%s, %s, %s)", arg[0], arg[1], arg[2]);
    default: return arg[0];
    }
}

static const char *term_text(fr_host_function *f, const fr_term *t) {
    const char *text =
        t->coefficient == 1 && t->degree ? NULL : fr_c_integer(f->arena, t->coefficient);
    for (int i = 0; i < t->degree; i++) {
        const char *factor = fr_host_size(f, t->factor[i]->dim);
        text = text ? call_text(f, "times", text, factor) : factor;
    }
    return text;
}

/* The newest term comes first, so the rest of a running total has been computed already. */
static const char *expression_text(fr_host_function *f, fr_dim size) {
    if (fr_dim_is_atomic(size)) return atom_text(f, size->term[0].factor[0]);
    const char *first = term_text(f, &size->term[0]);
    if (size->count == 1) return first;
    return call_text(f, "plus", first, fr_host_size(f, fr_after_first_term(size)));
}

const char *fr_host_size(fr_host_function *f, fr_dim size) {
    if (fr_dim_is_const(size)) return fr_c_integer(f->arena, fr_dim_value(size));
    if (fr_dim_as_symbol(size)) return fr_format(f->arena, "s%d", fr_dim_as_symbol(size)->id);
    const fr_named_size *known = fr_map_get(&f->size_names, &size->id, sizeof size->id);
    if (known && known->name) return known->name;

    const char *expression = expression_text(f, size);
    fr_named_size *named = FR_NEW(f->arena, fr_named_size, 1);
    *named = (fr_named_size){size, fr_format(f->arena, "d%d", f->size_count++), f->depth};
    fr_map_put(&f->size_names, &size->id, sizeof size->id, named);
    if (fr_dim_uses_kind(size, FR_SYMBOL_LATE)) {
        fr_host_line(f, "const fr_index %s = %s;", named->name, expression);
        FR_PUSH(f->arena, f->late_sizes, named);
    } else {
        fr_printf(&f->entry_sizes, "    const fr_index %s = %s;\n", named->name, expression);
    }
    return named->name;
}

const char *fr_host_sizes(fr_host_function *f, const char *c_type, int count, const fr_dim *sizes) {
    if (count == 0) return "NULL";
    fr_text text = fr_text_in(f->arena);
    fr_printf(&text, "(const %s[]){", c_type);
    for (int i = 0; i < count; i++)
        fr_printf(&text, "%s%s", i ? ", " : "", fr_host_size(f, sizes[i]));
    fr_put(&text, "}");
    return text.data;
}

void fr_forget_sizes_of(fr_host_function *f, fr_dim symbol) {
    FR_EACH (named, f->late_sizes)
        if (fr_dim_uses((*named)->size, symbol)) (*named)->name = NULL;
}

void fr_forget_block_sizes(fr_host_function *f) {
    while (f->late_sizes.count > 0 && f->late_sizes.at[f->late_sizes.count - 1]->depth >= f->depth)
        f->late_sizes.at[--f->late_sizes.count]->name = NULL;
}
