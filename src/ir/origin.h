/* Where a node of the IR came from. An importer makes one origin for each node of the model's file,
 * and rewrites hand it on to the nodes that replace it, so equal pointers mean the same node of the
 * file. All of its text is the model's, and may hold any bytes. */
#ifndef FR_IR_ORIGIN_H
#define FR_IR_ORIGIN_H

#include "base/arena.h"

/* A number that a tool puts on a node, to find the steps that are made of it. */
typedef struct fr_tag {
    int number;
    const struct fr_tag *earlier; /* the tag that the node had already, or NULL */
} fr_tag;

typedef struct fr_origin {
    const char *name;  /* the node's or, if it has none, its first result's; may be "" */
    const char *op;    /* as the file calls it: "MatMul", "aten.add.Tensor" */
    const char *label; /* for messages: `node "blk3/qk" (MatMul)` */
    const fr_tag *tag; /* the latest, or NULL */
} fr_origin;

const fr_origin *fr_origin_new(fr_arena *arena, const char *name, const char *op,
                               const char *label);

/* A copy of `origin`, which may be NULL, with one more tag. */
const fr_origin *fr_origin_tagged(fr_arena *arena, const fr_origin *origin, int number);

/* The label, or `otherwise` if the origin is NULL or has none. */
const char *fr_origin_label(const fr_origin *origin, const char *otherwise);

/* Whether a user who writes `name` means this node: by its name or by its operator. PyTorch's
 * operators may be given without their overload, as aten.add for aten.add.Tensor. */
bool fr_origin_matches(const fr_origin *origin, const char *name);

#endif
