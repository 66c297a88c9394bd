/* The text of the host program. Symbol n is the variable `sn`, and buffer n is `bn`. */
#include <string.h>

#include "codegen/host/host.h"
#include "ir/polynomial.h"

enum { LONGEST_IN_LINE = 24 }; /* characters of a size: about one operation */

void fr_host_line_of(fr_host *h, const char *format, ...) {
    fr_text line = fr_text_in(h->arena);
    va_list args;
    va_start(args, format);
    fr_vprintf(&line, format, args);
    va_end(args);
    FR_PUSH(h->arena, h->lines, (fr_host_line){line.data});
}

const char *fr_host_string(fr_host *h, const char *text) {
    fr_text literal = fr_text_in(h->arena);
    fr_put_literal(&literal, text ? text : "");
    return literal.data;
}

/* ---- Sizes. Sums and products saturate, so that a size that overflows is refused, not wrapped. */

static const char *atom_text(fr_host *h, const fr_atom *atom) {
    static const char *const functions[] = {[FR_ATOM_DIV] = "fr_floor_div",
                                            [FR_ATOM_MIN] = "fr_min_index",
                                            [FR_ATOM_MAX] = "fr_max_index"};
    if (atom->symbol) return fr_format(h->arena, "s%d", atom->symbol->id);
    const char *x = fr_host_size(h, atom->arg[0]);
    if (!atom->arg[1])
        return fr_format(h->arena, "(%s %s 0)", x, atom->kind == FR_ATOM_GE0 ? ">=" : "==");
    const char *y = fr_host_size(h, atom->arg[1]);
    if (!atom->arg[2]) return fr_format(h->arena, "%s(%s, %s)", functions[atom->kind], x, y);
    return fr_format(h->arena, "(%s ? %s : %s)", x, y, fr_host_size(h, atom->arg[2]));
}

static const char *term_text(fr_host *h, const fr_term *t) {
    const char *text =
        t->coefficient == 1 && t->degree ? NULL : fr_c_integer(h->arena, t->coefficient);
    for (int i = 0; i < t->degree; i++) {
        const char *factor = fr_host_size(h, t->factor[i]->dim);
        text = text ? fr_format(h->arena, "fr_times(%s, %s)", text, factor) : factor;
    }
    return text;
}

static const char *expression_text(fr_host *h, fr_dim size) {
    if (size->count == 1 && size->term[0].factor[0]->dim == size)
        return atom_text(h, size->term[0].factor[0]);
    const char *text = term_text(h, &size->term[0]);
    for (int i = 1; i < size->count; i++)
        text = fr_format(h->arena, "fr_plus(%s, %s)", text, term_text(h, &size->term[i]));
    return text;
}

/* The variables that the text of a size reads. */
static void find_variables(fr_host *h, fr_dim size, fr_dims *found) {
    if (!size || fr_dim_is_const(size)) return;
    if (fr_dim_as_symbol(size) || !fr_dim_uses_kind(size, FR_SYMBOL_LATE)) {
        FR_EACH (known, *found)
            if (*known == size) return;
        FR_PUSH(h->arena, *found, size);
        return;
    }
    for (const fr_term *t = size->term; t < size->term + size->count; t++) {
        for (int i = 0; i < t->degree; i++) {
            const fr_atom *atom = t->factor[i];
            if (atom->dim != size) find_variables(h, atom->dim, found);
            for (int k = 0; k < 3 && atom->dim == size; k++) find_variables(h, atom->arg[k], found);
        }
    }
}

/* Late symbols change during the run, so a size that uses them cannot be computed once. Written out
 * at each use, a long one would take most of the compiler's time. */
static const char *late_size(fr_host *h, fr_dim size, const char *expression) {
    if (strlen(expression) <= LONGEST_IN_LINE) return expression;
    fr_dims variables = {0};
    find_variables(h, size, &variables);
    fr_text parameters = fr_text_in(h->arena), arguments = fr_text_in(h->arena);
    FR_EACH (variable, variables) {
        const char *comma = arguments.length ? ", " : "", *name = fr_host_size(h, *variable);
        fr_printf(&parameters, "%sfr_index %s", comma, name);
        fr_printf(&arguments, "%s%s", comma, name);
    }
    fr_printf(&h->late_sizes,
              "\nstatic __attribute__((noinline, const, unused))\n"
              "fr_index late%zu(%s) {\n    return %s;\n}\n",
              h->size_names.count, parameters.data, expression);
    return fr_format(h->arena, "late%zu(%s)", h->size_names.count, arguments.data);
}

const char *fr_host_size(fr_host *h, fr_dim size) {
    if (fr_dim_is_const(size)) return fr_c_integer(h->arena, fr_dim_value(size));
    if (fr_dim_as_symbol(size)) return expression_text(h, size);
    const char *name = fr_map_get(&h->size_names, &size->id, sizeof size->id);
    if (name) return name;
    const char *expression = expression_text(h, size);
    if (fr_dim_uses_kind(size, FR_SYMBOL_LATE)) {
        name = late_size(h, size, expression);
    } else {
        name = fr_format(h->arena, "d%zu", h->size_names.count);
        fr_printf(&h->entry_sizes, "    const fr_index %s = %s;\n", name, expression);
    }
    fr_map_put(&h->size_names, &size->id, sizeof size->id, name);
    return name;
}

const char *fr_host_sizes(fr_host *h, const char *c_type, int count, const fr_dim *sizes) {
    if (count == 0) return "NULL";
    fr_text text = fr_text_in(h->arena);
    fr_printf(&text, "(const %s[]){", c_type);
    for (int i = 0; i < count; i++)
        fr_printf(&text, "%s%s", i ? ", " : "", fr_host_size(h, sizes[i]));
    fr_put(&text, "}");
    return text.data;
}

const char *fr_host_check(fr_host *h, const fr_check *check) {
    return fr_format(h->arena, "if (!%s) return run->fail(run, %d, %s, %d, %s);",
                     fr_host_size(h, check->truth), FR_E_INPUT, fr_host_string(h, check->message),
                     check->shown.rank,
                     fr_host_sizes(h, "fr_index", check->shown.rank, check->shown.at));
}

/* ---- The whole. */

static void declare_symbols(const fr_host *h, fr_text *out, int count) {
    const char **sources = FR_NEW(h->arena, const char *, count);
    for (int i = h->graph->inputs.count - 1; i >= 0; i--) {
        const fr_shape *shape = &h->graph->inputs.at[i].declared.shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const fr_symbol *symbol = fr_dim_as_symbol(shape->at[axis]);
            if (symbol)
                sources[symbol->id] = fr_format(h->arena, "run->inputs[%d].shape[%d]", i, axis);
        }
    }
    for (int id = 0; id < count; id++)
        fr_printf(out, "    fr_index s%d = %s;\n", id, sources[id] ? sources[id] : "0");
}

static const char *slot_bytes(fr_host *h, const fr_slot *slot) {
    const char *bytes = "0";
    FR_EACH (size, slot->sizes)
        bytes = fr_format(h->arena, "fr_max_index(%s, %s)", bytes, fr_host_size(h, *size));
    return bytes;
}

/* How the text speaks of one side's memory. */
typedef struct side {
    const char *prefix, *type, *allocator, *nowhere;
} side;

static side side_of(bool on_device) {
    return on_device ? (side){"device_", "fr_address ", "run->device->buffer", "0"}
                     : (side){"", "char *", "run->buffer", "NULL"};
}

/* Slot n starts at `slotn`, and the one past the last is the workspace's size. */
static void lay_out_workspace(fr_host *h, fr_text *out, bool on_device) {
    enum { INLINED_SLOTS = 16 };
    const fr_slots *slots = on_device ? &h->memory.device : &h->memory.host;
    side s = side_of(on_device);
    if (slots->fixed.count == 0) return;
    fr_printf(out, "    const fr_index %sslot0 = 0;\n", s.prefix);
    FR_EACH (slot, slots->fixed) {
        const char *bytes = slot_bytes(h, *slot);
        if (on_device)
            bytes = fr_format(h->arena, "fr_plus(%s, %d) & -%d", bytes, FR_DEVICE_ALIGNMENT - 1,
                              FR_DEVICE_ALIGNMENT);
        int n = (*slot)->number;
        fr_printf(out, "    const fr_index %sslot%d = fr_%sslot_after(%sslot%d, %s);\n", s.prefix,
                  n + 1, n < INLINED_SLOTS ? "" : "later_", s.prefix, n, bytes);
    }
    fr_printf(out, "    %sconst %sworkspace = %s(run, 0, %sslot%d, 0);\n", s.type, s.prefix,
              s.allocator, s.prefix, slots->fixed.count);
    fr_printf(out, "    if (!%sworkspace) return 1;\n", s.prefix);
}

static const char *finish_line(const fr_host *h, const fr_host_line *line) {
    if (!line->buffer) return line->text;
    const fr_slot *slot = line->buffer->slot;
    side s = side_of(line->buffer->on_device);
    if (!slot->grows)
        return fr_format(h->arena, "%s = FR_IN_%sSLOT(%d, %s);", line->text,
                         line->buffer->on_device ? "DEVICE_" : "", slot->number, line->bytes);
    return fr_format(h->arena, "if (!(%s = %s(run, %d, %s, %s))) return 1;", line->text,
                     s.allocator, slot->number + 1, line->bytes, line->keep);
}

/* Tests define them otherwise, to give each buffer an allocation whose ends a sanitizer can see. */
static const char in_slot[] =
    "#ifndef FR_IN_SLOT\n"
    "#define FR_IN_SLOT(n, bytes) (workspace + slot##n)\n"
    "#endif\n"
    "#ifndef FR_IN_DEVICE_SLOT\n"
    "#define FR_IN_DEVICE_SLOT(n, bytes) (device_workspace + device_slot##n)\n"
    "#endif\n";

/* A function up to the point where it has its workspace. */
static fr_text open_function(const fr_host *h, const char *name, const char *start) {
    fr_text out = fr_text_in(h->graph->arena);
    fr_put(&out, in_slot);
    for (int k = 0; k < h->program->kernels.count; k++)
        fr_printf(&out, "fr_kernel k%d_entry;\n", k);
    fr_put(&out, h->late_sizes.data);
    fr_printf(&out, "\nFR_EXPORT int %s(fr_run *run) {\n", name);
    declare_symbols(h, &out, h->symbol_count);
    fr_put(&out, h->entry_sizes.data);
    fr_put(&out, start);
    return out;
}

void fr_finish_host(fr_host *h) {
    fr_text start = fr_text_in(h->arena);
    FR_EACH (check, h->graph->checks) fr_printf(&start, "    %s\n", fr_host_check(h, check));
    lay_out_workspace(h, &start, false);
    lay_out_workspace(h, &start, true);

    fr_text out = open_function(h, "fr_measure", start.data);
    fr_printf(&out, "%s    return 0;\n}\n", h->measure.data);
    h->program->measure = out.data;

    out = open_function(h, "fr_main", start.data);
    FR_EACH (buffer, h->memory.buffers) {
        side s = side_of((*buffer)->on_device);
        fr_printf(&out, "    %sb%d = %s;\n", s.type, (*buffer)->number, s.nowhere);
    }
    int depth = 1;
    FR_EACH (line, h->lines) fr_line(&out, &depth, finish_line(h, line));
    fr_put(&out, "    return 0;\n}\n");
    h->program->host = out.data;
}

const char *fr_host_source(fr_arena *arena, const fr_program *program) {
    fr_text out = fr_text_in(arena);
    for (int i = 0; i < program->weights.count; i++)
        fr_printf(&out, "#define weight%d %s\n", i,
                  fr_c_integer(arena, program->weights.at[i].offset));
    fr_put(&out, program->host);
    return out.data;
}
