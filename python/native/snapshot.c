/* What pickling a session needs: its model as (source, path or None, variants), all in bytes. */
#include "native.h"

#include "session/snapshot.h"

static PyObject *bytes_object(fr_bytes bytes) {
    return PyBytes_FromStringAndSize((const char *)bytes.data, (Py_ssize_t)bytes.size);
}

typedef struct taking {
    const fr_model *model;
    PyObject *result;
} taking;

static fr_status take(fr_arena *arena, void *context, fr_error *err) {
    taking *t = context;
    fr_snapshot snapshot;
    FR_TRY(fr_take_snapshot(arena, t->model, &snapshot, err));
    PyObject *variants = PyTuple_New(snapshot.variants.count);
    for (int i = 0; variants && i < snapshot.variants.count; i++) {
        PyObject *variant = bytes_object(snapshot.variants.at[i]);
        if (!variant || PyTuple_SetItem(variants, i, variant) < 0) Py_CLEAR(variants);
    }
    t->result = Py_BuildValue("(NyN)", bytes_object(snapshot.model), snapshot.path, variants);
    return FR_OK;
}

PyObject *fr_py_snapshot(PyObject *self, PyObject *nothing) {
    const fr_py_session *s = fr_py_opened(self);
    if (!s) return NULL;
    taking t = {s->model};
    fr_error err;
    return fr_with_arena(take, &t, &err) == FR_OK ? t.result : fr_py_raise(&err);
}

static bool read_bytes(PyObject *object, fr_bytes *bytes) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &data, &size) < 0) return false;
    *bytes = (fr_bytes){(const uint8_t *)data, (size_t)size};
    return true;
}

fr_model *fr_py_restore(PyObject *parts, const fr_options *options) {
    PyObject *source, *path, *variants;
    fr_snapshot snapshot = {0};
    if (!PyArg_ParseTuple(parts, "OOO!", &source, &path, &PyTuple_Type, &variants) ||
        !read_bytes(source, &snapshot.model) ||
        (path != Py_None && !(snapshot.path = PyBytes_AsString(path))))
        return NULL;
    int count = snapshot.variants.count = (int)PyTuple_Size(variants);
    snapshot.variants.at = calloc((size_t)count + 1, sizeof(fr_bytes));
    if (!snapshot.variants.at) return (void *)PyErr_NoMemory();
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = read_bytes(PyTuple_GetItem(variants, i), &snapshot.variants.at[i]);
    fr_model *model = NULL;
    if (ok) {
        fr_error err;
        PyThreadState *thread = PyEval_SaveThread();
        fr_status status = fr_open_snapshot(&snapshot, options, &model, &err);
        PyEval_RestoreThread(thread);
        if (status != FR_OK) fr_py_raise(&err);
    }
    free(snapshot.variants.at);
    return model;
}
