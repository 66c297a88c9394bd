/* A hand-written template as a kernel: its prologue and epilogue, its parameters, then its text. */
#include <string.h>

#include "codegen/loops/printer.h"
#include "ops/table.h"

static fr_dim parameter_value(const fr_node *kernel, int i) {
    const fr_kernel_attrs *attrs = kernel->attrs;
    fr_val values = kernel->in[kernel->n_in - 1];
    if (values->sizes) return values->sizes[i];
    return fr_dim_const(fr_algebra_of(attrs->flops), fr_get_int(FR_I64, values->data, i));
}

static const char *parameter_text(fr_printer *p, const fr_node *kernel, int i) {
    const fr_kernel_attrs *attrs = kernel->attrs;
    fr_dim value = parameter_value(kernel, i);
    if (p->call.on_device) return fr_index_text(p, value);
    const char *name = attrs->parameters.at[i];
    fr_hole_kind kind = fr_dim_is_const(value) ? FR_FIXED_HOLE : FR_SYMBOLIC_HOLE;
    FR_EACH (open, attrs->open)
        if (p->least_hole && strcmp(*open, name) == 0)
            kind = strncmp(name, "MAX_", 4) == 0 ? FR_BOUND_HOLE : FR_OPEN_HOLE;
    return fr_add_hole(p->arena, &p->call.holes, kind, value);
}

static void define_parameters(fr_printer *p, const fr_node *kernel) {
    const fr_kernel_attrs *attrs = kernel->attrs;
    for (int i = 0; i < attrs->parameters.count; i++)
        fr_print_define(p, attrs->parameters.at[i],
                        fr_format(p->arena, "((fr_index)%s)", parameter_text(p, kernel, i)));
    FR_EACH (define, attrs->defines)
        fr_print_macro(p, define->name, define->parameters, define->text);
}

/* Whether an epilogue is small enough to unroll over a register tile, which copies it some twenty
 * times. */
static bool is_light(const fr_body *body) {
    enum { MAX_STATEMENTS = 14 };
    static const fr_op *const cheap[] = {&fr_op_add, &fr_op_sub, &fr_op_mul, &fr_op_min,
                                         &fr_op_max};
    FR_EACH (s, body->statements) {
        bool found = s->kind != FR_COMPUTE;
        for (int i = 0; i < FR_COUNT(cheap) && !found; i++) found = s->value->node->op == cheap[i];
        if (!found) return false;
    }
    return body->statements.count <= MAX_STATEMENTS;
}

/* A closed kernel is a little faster, but shares nothing and has its tiles inlined. That is not
 * worth the C compiler's time for a small share of the work. */
static bool is_minor(const fr_fusion *f, const fr_group *group) {
    const fr_kernel_attrs *attrs = group->anchor->attrs;
    return attrs->closed_if_light && group->block == &f->graph->body &&
           fr_dim_range(attrs->flops).high <= f->minor_flops;
}

/* Prints k_prepare, which prefetches the destination and the epilogue's loads. It skips loads that
 * are the same for every row, or whose address may depend on a looked-up index. */
static void print_prefetches(fr_printer *p, const fr_group *group, const fr_body *body) {
    fr_add_kernel_name(p, "k_prepare");
    fr_print_line(p, "FR_INLINE void k_prepare(const k_args *a, fr_index i0, fr_index i1) {");
    const char *format = "__builtin_prefetch((const %s *)a->at[%d] + (%s));";
    FR_EACH (s, body->statements) {
        if (s->kind == FR_LOOK_UP) break;
        if (s->kind == FR_LOAD && s->varies && fr_dim_uses(s->index, body->loops.at[0].counter))
            fr_print_line(p, format, fr_c_type(s->dtype), p->first_buffer + s->buffer,
                          fr_index_text(p, s->index));
    }
    fr_print_line(p, format, fr_c_type(fr_dtype_of(group->root)), p->call.destination,
                  fr_index_text(p, body->destination));
    fr_print_line(p, "}");
}

static void print_epilogue(fr_printer *p, const fr_group *group, const fr_body *body) {
    fr_begin_body(p, body);
    fr_add_destination(p);
    print_prefetches(p, group, body);
    fr_add_kernel_name(p, "k_emit");
    fr_print_line(p,
                  "FR_INLINE void k_emit(const k_args *a, fr_index i0, fr_index i1, %s streamed, "
                  "int n) {",
                  fr_dtype_of(group->anchor->out[0]) == FR_F32 ? "fr_vec" : "fr_ivec");
    fr_print_all_statements(p);
    fr_print_store(p, fr_dtype_of(group->root), fr_result_text(p), true);
    fr_print_line(p, "}");
}

static void print_prologue_loop(fr_printer *p, const fr_body *prologue, const char *columns) {
    p->call.prologue = prologue;
    fr_begin_body(p, prologue);
    fr_print_statements(p, false);
    fr_print_line(p, "for (fr_index i1 = 0; i1 < %s; i1 += %s) {", columns,
                  prologue->vectorized ? "FR_LANES" : "1");
    if (prologue->vectorized)
        fr_print_line(p, "const int n = (int)fr_min_index(%s - i1, FR_LANES);", columns);
    fr_print_statements(p, true);
    fr_print_line(p, prologue->vectorized ? "fr_store_some(room + i1, %s, n);" : "room[i1] = %s;",
                  fr_result_text(p));
    fr_print_line(p, "}");
    fr_print_line(p, "return room;");
}

/* `prologue` is NULL if the operand is in memory. */
static void print_row_reader(fr_printer *p, const fr_body *prologue, fr_dim columns) {
    fr_print_define(p, "FR_FUSED_PROLOGUE", prologue ? "1" : "0");
    fr_add_kernel_name(p, "k_row");
    fr_print_line(p, "FR_INLINE const float *k_row(const k_args *a, fr_index i0, float *room) {");
    if (prologue)
        print_prologue_loop(p, prologue, fr_index_text(p, columns));
    else
        fr_print_line(p, "return (const float *)a->at[0] + i0 * %s;", fr_index_text(p, columns));
    fr_print_line(p, "}");
}

/* ---- On a device, a prologue and an epilogue work on one element. */

static void print_device_epilogue(fr_printer *p, const fr_group *group, const fr_body *body) {
    fr_begin_body(p, body);
    fr_add_destination(p);
    fr_add_kernel_name(p, "k_emit");
    fr_print_line(p,
                  "FR_INLINE void k_emit(const k_args *a, fr_index i0, fr_index i1, %s streamed) {",
                  fr_c_type(fr_dtype_of(group->anchor->out[0])));
    fr_print_all_statements(p);
    fr_print_store(p, fr_dtype_of(group->root), fr_result_text(p), false);
    fr_print_line(p, "}");
}

static void print_element_reader(fr_printer *p, const fr_body *prologue, fr_dim columns) {
    fr_print_define(p, "FR_FUSED_PROLOGUE", prologue ? "1" : "0");
    fr_add_kernel_name(p, "k_read");
    fr_print_line(p, "FR_INLINE float k_read(const k_args *a, fr_index i0, fr_index i1) {");
    if (prologue) {
        p->call.prologue = prologue;
        fr_begin_body(p, prologue);
        fr_print_all_statements(p);
        fr_print_line(p, "return %s;", fr_result_text(p));
    } else {
        fr_print_line(p, "return fr_fetch((const FR_GLOBAL float *)a->at[0] + (i0 * %s + i1));",
                      fr_index_text(p, columns));
    }
    fr_print_line(p, "}");
}

/* ---- The kernel. */

static void print_template(fr_printer *p, const fr_node *kernel, const fr_template *source) {
    fr_put(&p->out, source->text);
    for (const char *const *name = source->names; *name; name++) fr_add_kernel_name(p, *name);
    for (const char *const *macro = source->macros; *macro; macro++)
        fr_add_distinct(p->arena, &p->call.source.macros, *macro);
    p->call.source.uses_scratch |= source->uses_scratch;
    if (source->looks_up && !p->call.looks_up) p->call.looks_up = kernel;
}

/* The runtime finds a plain product's sizes in its call, even those that are constant. */
static void mark_plain_product(fr_printer *p, const fr_node *kernel) {
    const fr_kernel_attrs *attrs = kernel->attrs;
    p->call.source.plain_operands = fr_dtype_of(kernel->in[0]);
    for (const char *const *name = (const char *const[]){"M", "K", "N", NULL}; *name; name++) {
        int i = 0;
        while (strcmp(attrs->parameters.at[i], *name) != 0) i++;
        FR_PUSH(p->arena, p->call.sizes, parameter_value(kernel, i));
    }
}

fr_call fr_template_call(const fr_fusion *f, const fr_node *kernel, const fr_group *group,
                         fr_arena *arena) {
    const fr_kernel_attrs *attrs = kernel->attrs;
    bool on_device = attrs->groups != NULL;
    fr_printer p = fr_printer_in(arena, on_device);
    p.call.groups = attrs->groups;
    p.call.source.threads = attrs->threads;
    p.call.local_floats = attrs->local_floats;
    if (attrs->is_plain_product) mark_plain_product(&p, kernel);
    const fr_group *prologue = fr_group_for_use(f, &kernel->in[0]);
    for (int i = 0; i < kernel->n_in - 1; i++)
        FR_PUSH(arena, p.call.buffers, prologue && i == 0 ? NULL : kernel->in[i]);
    for (int i = group ? 1 : 0; i < kernel->n_out; i++)
        FR_PUSH(arena, p.call.buffers, kernel->out[i]);
    if (attrs->reads_rows)
        (on_device ? print_element_reader : print_row_reader)(
            &p, prologue ? fr_row_body(f, prologue, kernel, arena) : NULL, attrs->columns);
    const fr_body *epilogue = group ? fr_row_body(f, group, kernel, arena) : NULL;
    bool light = epilogue && is_light(epilogue) && !is_minor(f, group);
    if (attrs->open.count > 0 && !(attrs->closed_if_light && light)) p.least_hole = 2;
    if (epilogue) fr_print_define(&p, "FR_LIGHT_EPILOGUE", light ? "1" : "0");
    if (epilogue) (on_device ? print_device_epilogue : print_epilogue)(&p, group, epilogue);
    define_parameters(&p, kernel);
    FR_EACH (source, attrs->templates) print_template(&p, kernel, *source);
    return fr_finish_call(&p);
}
