/* Fusion: which values are stored, and which are computed where they are used.
 *
 *   c = kernel conv(x, w)
 *   s = add(c, bias)            one kernel, which writes r straight into its part of y
 *   r = max(s, 0)
 *   y = concat(r, other)
 *
 * Nothing but a view is computed twice. */
#ifndef FR_CODEGEN_LOOPS_FUSE_H
#define FR_CODEGEN_LOOPS_FUSE_H

#include "strategy/kernel.h"

/* A fused group: the nodes that one kernel computes in order to write `root` to a destination. */
typedef struct fr_group {
    fr_val root;
    fr_shape strides;      /* of the destination */
    bool owns_root;        /* the destination is the root's own buffer; see fr_group_for_use */
    const fr_node *anchor; /* the template kernel whose epilogue this is, or NULL for a loop */
    bool is_prologue;      /* it has no destination: a template kernel reads the root row by row */
    bool on_device;
    const fr_block *block;
    int size; /* counts what is inlined, to limit the group's growth */
} fr_group;

typedef enum fr_storage {
    FR_STORED, /* in a buffer of its own; also all values that no node computes at run time */
    FR_ALIAS,  /* a dense part of its operand's buffer */
    FR_INLINED /* computed inside the group that uses it */
} fr_storage;

typedef struct fr_fusion {
    fr_graph *graph;
    fr_arena *arena;
    fr_storage *storage; /* by value id */
    fr_group **groups;   /* by value id: the one that stores it, or NULL */
    fr_map use_groups;   /* for fr_group_for_use */
    int64_t minor_flops; /* a template with no more counts for little in any run */
} fr_fusion;

fr_fusion *fr_fuse(fr_graph *g, fr_arena *arena);

/* The group that writes a value straight to where one use needs it, or NULL. `use` is the address
 * of a concat's operand, a loop's initial value or a block's result; a loop's conditions have no
 * such group. A kernel's first operand has one if it is fused as the kernel's prologue. */
const fr_group *fr_group_for_use(const fr_fusion *f, const fr_val *use);

/* Whether the group computes `v`, rather than loading it. */
static inline bool fr_computes(const fr_fusion *f, const fr_group *group, fr_val v) {
    return f->storage[v->id] == FR_INLINED || (group->owns_root && v == group->root);
}

#endif
