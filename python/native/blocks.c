/* Kernels write a large output straight into the block that its array will own. Fresh memory costs
 * a fault for each page, often more than the model does; so when an array dies, its block goes on a
 * shelf, which has one place for each of the session's outputs, to wait for the next run. */
#include "native.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, PAGE = 4096, WORTH_HUGE_PAGES = 4 << 20 };

typedef struct block {
    fr_py_shelf *shelf;
    int output;
    size_t capacity;
    alignas(ALIGNMENT) char data[];
} block;

/* Arrays may outlive their session, so the shelf stays until the last of them has gone. */
struct fr_py_shelf {
    int holders, outputs; /* the GIL guards these */
    bool is_open;
    _Atomic(block *) spares[];
};

fr_py_shelf *fr_py_shelf_new(int outputs) {
    fr_py_shelf *shelf = calloc(1, sizeof *shelf + (size_t)outputs * sizeof *shelf->spares);
    if (!shelf) return (void *)PyErr_NoMemory();
    shelf->holders = 1;
    shelf->outputs = outputs;
    return shelf;
}

static void let_go(fr_py_shelf *shelf) {
    if (--shelf->holders == 0) free(shelf);
}

void fr_py_shelf_open(fr_py_shelf *shelf) { shelf->is_open = true; }

void fr_py_shelf_close(fr_py_shelf *shelf) {
    for (int i = 0; i < shelf->outputs; i++) free(atomic_exchange(&shelf->spares[i], NULL));
    shelf->is_open = false;
}

void fr_py_shelf_abandon(fr_py_shelf *shelf) {
    fr_py_shelf_close(shelf);
    let_go(shelf);
}

void *fr_py_block_take(fr_py_shelf *shelf, int output, size_t bytes) {
    block *b = atomic_exchange(&shelf->spares[output], NULL);
    if (b && b->capacity >= bytes && b->capacity / 2 <= bytes) return b->data;
    free(b);
    size_t capacity = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    b = aligned_alloc(ALIGNMENT, sizeof *b + capacity);
    if (!b) return NULL;
    *b = (block){shelf, output, capacity};
    if (capacity >= WORTH_HUGE_PAGES)
        madvise((char *)b + PAGE - (uintptr_t)b % PAGE, capacity - PAGE, MADV_HUGEPAGE);
    return b->data;
}

static block *block_of(void *data) { return (block *)((char *)data - offsetof(block, data)); }

void fr_py_block_return(void *data) {
    block *b = block_of(data);
    free(b->shelf->is_open ? atomic_exchange(&b->shelf->spares[b->output], b) : b);
}

static void owner_died(PyObject *capsule) {
    void *data = PyCapsule_GetPointer(capsule, NULL);
    fr_py_shelf *shelf = block_of(data)->shelf;
    fr_py_block_return(data);
    let_go(shelf);
}

PyObject *fr_py_block_owner(void *data) {
    PyObject *capsule = PyCapsule_New(data, NULL, owner_died);
    if (capsule)
        block_of(data)->shelf->holders++;
    else
        fr_py_block_return(data);
    return capsule;
}
