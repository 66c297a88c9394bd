#include "ir/op.h"

#include <string.h>

void fr_each_attr_dim(const fr_node *n, void (*visit)(fr_dim *dim, void *context), void *context) {
    for (const fr_field *f = n->op->fields; f && f->name; f++) {
        void *member = (char *)n->attrs + f->offset;
        if (f->kind == FR_FIELD_DIM && *(fr_dim *)member) visit(member, context);
        if (f->kind != FR_FIELD_SHAPE) continue;
        fr_shape *shape = member;
        for (int axis = 0; axis < shape->rank && axis < FR_MAX_RANK; axis++)
            if (shape->at[axis]) visit(&shape->at[axis], context);
    }
}

static void put_array(fr_text *key, const void *items, int count, size_t size) {
    fr_put_bytes(key, &count, sizeof count);
    fr_put_bytes(key, items, (size_t)count * size);
}

/* Appends one attribute to a key. The structure's bytes cannot be used whole, because its padding
 * and the unused entries of its lists are undefined. */
static void put_field(fr_text *key, const fr_field *f, const void *member) {
    const fr_ints *ints = member;
    const fr_shape *shape = member;
    const char *const *text = member;
    switch (f->kind) {
    case FR_FIELD_BOOL: fr_put_bytes(key, member, sizeof(bool)); break;
    case FR_FIELD_FLOAT: fr_put_bytes(key, member, sizeof(double)); break;
    case FR_FIELD_DIM: fr_put_bytes(key, member, sizeof(fr_dim)); break;
    case FR_FIELD_INTS: put_array(key, ints->at, ints->count, sizeof(int64_t)); break;
    case FR_FIELD_SHAPE: put_array(key, shape->at, shape->rank, sizeof(fr_dim)); break;
    case FR_FIELD_TEXT: put_array(key, *text, *text ? (int)strlen(*text) : 0, 1); break;
    default: fr_put_bytes(key, member, sizeof(int));
    }
}

void fr_node_key(fr_text *key, const fr_node *n) {
    fr_put_bytes(key, &n->op, sizeof(const fr_op *));
    put_array(key, n->in, n->n_in, sizeof(fr_val));
    for (const fr_field *f = n->op->fields; f && f->name; f++)
        put_field(key, f, (const char *)n->attrs + f->offset);
}
