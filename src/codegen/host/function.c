#include "codegen/host/function.h"

#include "codegen/host/sizes.h"
#include "codegen/loops/printer.h"
#include "runtime/abi.h"

void fr_host_line(fr_host_function *f, const char *format, ...) {
    fr_text line = fr_text_in(f->arena);
    va_list args;
    va_start(args, format);
    fr_vprintf(&line, format, args);
    va_end(args);
    if (line.data[0] == '}') fr_forget_block_sizes(f);
    fr_line(&f->body, &f->depth, line.data);
}

const char *fr_host_indices(fr_host_function *f, fr_dims sizes) {
    return fr_host_sizes(f, "fr_index", sizes.count, sizes.at);
}

const char *fr_host_parts(fr_host_function *f, int kernel) {
    if (f->schedule->host.kernels.at[kernel].parts.count == 0) return "";
    return fr_format(f->arena, ", (void *)k%d_parts", kernel);
}

const char *fr_host_string(fr_host_function *f, const char *text) {
    if (!text) return "NULL";
    fr_text literal = fr_text_in(f->arena);
    fr_put_literal(&literal, text);
    return literal.data;
}

void fr_host_check(fr_host_function *f, const fr_check_step *check) {
    const fr_check *c = &check->condition;
    const char *truth = fr_host_size(f, c->truth);
    unsigned status = check->status | c->speculation << FR_SPECULATION_SHIFT;
    fr_host_line(f, "if (!%s) return run->fail(run, %u, %s, %d, %s);", truth, status,
                 fr_host_string(f, c->message ? c->message : ""), c->shown.rank,
                 fr_host_sizes(f, "fr_index", c->shown.rank, c->shown.at));
}

fr_memory_words fr_memory_words_for(bool on_device) {
    return on_device ? (fr_memory_words){"device_", "fr_address ", "run->device->buffer", "0"}
                     : (fr_memory_words){"", "char *", "run->buffer", "NULL"};
}

/* ---- The start. */

static const char *slot_bytes(fr_host_function *f, const fr_slot *slot, bool on_device) {
    const char *bytes = "0";
    FR_EACH (size, slot->sizes)
        bytes = fr_format(f->arena, "fr_max_index(%s, %s)", bytes, fr_host_size(f, *size));
    if (!on_device) return bytes;
    return fr_format(f->arena, "fr_plus(%s, %d) & -%d", bytes, FR_DEVICE_ALIGNMENT - 1,
                     FR_DEVICE_ALIGNMENT);
}

/* The offset of the slot past the last is the workspace's size. */
static void lay_out_workspace(fr_host_function *f, fr_slots slots, bool on_device) {
    enum { INLINED_SLOTS = 16 };
    fr_memory_words words = fr_memory_words_for(on_device);
    const char *prefix = words.prefix;
    if (slots.count == 0) return;
    fr_host_line(f, "const fr_index %sslot0 = 0;", prefix);
    for (int n = 0; n < slots.count; n++)
        fr_host_line(f, "const fr_index %sslot%d = fr_%sslot_after(%sslot%d, %s);", prefix, n + 1,
                     n < INLINED_SLOTS ? "" : "later_", prefix, n,
                     slot_bytes(f, slots.at[n], on_device));
    fr_host_line(f, "%sconst %sworkspace = %s(run, 0, %sslot%d, 0);", words.address_type, prefix,
                 words.allocator, prefix, slots.count);
    fr_host_line(f, "if (!%sworkspace) return 1;", prefix);
}

fr_host_function fr_begin_function(fr_arena *arena, const fr_schedule *schedule) {
    fr_arena *own = fr_arena_child(arena);
    fr_host_function f = {schedule, own, fr_text_in(own), 1, {own}, .entry_sizes = fr_text_in(own)};
    FR_EACH (check, schedule->graph->checks)
        fr_host_check(&f, &(fr_check_step){*check, fr_check_status(check)});
    lay_out_workspace(&f, schedule->host.workspace, false);
    lay_out_workspace(&f, schedule->device.workspace, true);
    return f;
}

/* ---- The end. Only now is it known which sizes the function needs. */

/* A symbol of the inputs' shapes starts with its value, and a late one with 0. */
static void declare_symbols(const fr_host_function *f, fr_text *out) {
    const fr_graph *g = f->schedule->graph;
    int count = f->schedule->symbol_count;
    const char **sources = FR_NEW(f->arena, const char *, count);
    for (int i = g->inputs.count - 1; i >= 0; i--) {
        const fr_shape *shape = &g->inputs.at[i].declared.shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const fr_symbol *symbol = fr_dim_as_symbol(shape->at[axis]);
            if (symbol)
                sources[symbol->id] = fr_format(f->arena, "run->inputs[%d].shape[%d]", i, axis);
        }
    }
    for (int id = 0; id < count; id++)
        fr_printf(out, "    fr_index s%d = %s;\n", id, sources[id] ? sources[id] : "0");
}

static void declare_tables_of_parts(fr_kernel_sources kernels, fr_text *out) {
    FR_EACH (kernel, kernels) {
        if (kernel->parts.count == 0) continue;
        fr_printf(out, "    FR_TABLE_OF_PARTS k%d_parts[] = {", (int)(kernel - kernels.at));
        FR_EACH (part, kernel->parts) fr_printf(out, *part < 0 ? "NULL, " : "&k%d_entry, ", *part);
        fr_put(out, "};\n");
    }
}

const char *fr_end_function(fr_arena *arena, fr_host_function *f, const char *name) {
    fr_kernel_sources kernels = f->schedule->host.kernels;
    fr_text out = fr_text_in(arena);
    for (int k = 0; k < kernels.count; k++)
        fr_printf(&out, "%s k%d_entry;\n",
                  kernels.at[k].is_part ? "extern const fr_function" : "fr_kernel", k);
    fr_printf(&out, "\nFR_EXPORT int %s(fr_run *run) {\n", name);
    declare_tables_of_parts(kernels, &out);
    declare_symbols(f, &out);
    fr_printf(&out, "%s%s    return 0;\n}\n", f->entry_sizes.data, f->body.data);
    fr_arena_release(f->arena);
    return out.data;
}
