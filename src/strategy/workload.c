#include "strategy/workload.h"

#include "ir/print.h"
#include "ops/addressing.h"

typedef struct describer {
    fr_text text;
    fr_algebra *algebra; /* separate, so that the graph gains no symbols */
    fr_dims open, names;
} describer;

static void rename_size(fr_dim *size, void *context) {
    describer *d = context;
    if (fr_dim_is_const(*size)) return;
    int i = 0;
    while (i < d->open.count && d->open.at[i] != *size) i++;
    if (i == d->open.count) {
        fr_arena *arena = d->text.arena;
        FR_PUSH(arena, d->open, *size);
        FR_PUSH(arena, d->names,
                fr_dim_symbol(d->algebra, FR_SYMBOL_ENTRY, fr_format(arena, "n%d", i),
                              (fr_range){INT64_MIN, INT64_MAX}));
    }
    *size = d->names.at[i];
}

static fr_shape renamed(describer *d, fr_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) rename_size(&shape.at[axis], d);
    return shape;
}

static void put_type(describer *d, fr_val v) {
    fr_print_type(&d->text, &(fr_type){fr_dtype_of(v), renamed(d, v->type.shape)});
}

static void put_strides(describer *d, fr_val v) {
    fr_view view = fr_locate(v).view;
    if (fr_view_is_dense(&view)) return;
    fr_shape strides = renamed(d, view.strides);
    fr_printf(&d->text, " by %s", fr_shape_str(d->text.arena, &strides));
}

static void put_operand(describer *d, fr_val v) {
    if (!v) {
        fr_put(&d->text, "_");
        return;
    }
    if (v->constant) fr_put(&d->text, "const ");
    put_type(d, v);
    if (!v->constant && fr_rank(v) > 0) put_strides(d, v);
}

static void put_attributes(describer *d, const fr_node *n) {
    if (!n->attrs) return;
    fr_node copy = {n->op, fr_copy(d->text.arena, n->attrs, n->op->attrs_size)};
    fr_each_attr_dim(&copy, rename_size, d);
    fr_print_fields(&d->text, n->op, copy.attrs);
}

fr_workload fr_workload_of(fr_arena *arena, const fr_node *n) {
    fr_arena *scratch = fr_arena_child(arena);
    describer d = {fr_text_in(scratch), fr_algebra_new(scratch)};
    fr_put(&d.text, n->op->name);
    for (int i = 0; i < n->n_in; i++) {
        fr_put(&d.text, i ? ", " : " ");
        put_operand(&d, n->in[i]);
    }
    put_attributes(&d, n);
    for (int i = 0; i < n->n_out; i++) {
        fr_put(&d.text, i ? ", " : " : ");
        put_type(&d, n->out[i]);
    }
    fr_workload workload = {fr_copy_string(arena, d.text.data, d.text.length)};
    FR_EACH (size, d.open) FR_PUSH(arena, workload.open, *size);
    fr_arena_release(scratch);
    return workload;
}
