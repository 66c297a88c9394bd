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

/* The work that puts one value in one place. */
typedef struct fr_group {
    fr_val root;
    fr_shape strides; /* of the place */
    bool owns_root;   /* the place is the root's own buffer, rather than one that it is sent to */
    const fr_node *anchor; /* the template kernel whose epilogue this is, or NULL for a loop */
    bool is_prologue; /* there is no place: a template kernel asks for the root a row at a time */
    bool on_device;
    const fr_block *block;
    int size;
} fr_group;

typedef enum fr_fate {
    FR_STORED, /* in a buffer of its own; also all values that no node computes at run time */
    FR_ALIAS,  /* a dense part of its operand's buffer */
    FR_INLINED
} fr_fate;

typedef struct fr_fusion {
    fr_graph *graph;
    fr_arena *arena;
    fr_fate *fate;     /* by value id */
    fr_group **groups; /* by value id: the one that stores it, or NULL */
    fr_map deliveries;
} fr_fusion;

fr_fusion *fr_fuse(fr_graph *g, fr_arena *arena);

/* The group that sends a value to its place, given the address of its use as a part of a concat, an
 * initial value of a loop, or a result of a block. A loop's conditions have none. A kernel's first
 * operand has one if it is fused as the kernel's prologue. */
const fr_group *fr_delivery(const fr_fusion *f, const fr_val *use);

/* Whether the group computes `v`, rather than loading it. */
static inline bool fr_computes(const fr_fusion *f, const fr_group *group, fr_val v) {
    return f->fate[v->id] == FR_INLINED || (group->owns_root && v == group->root);
}

#endif
