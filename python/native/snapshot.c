/* Pickling. A session is pickled as the parts of an fr_snapshot, all in bytes: the tuple (model,
 * path or None, variants). Stored pickles hold that tuple, so its form must not change. */
#include "native.h"

static PyObject *bytes_object(fr_blob blob) {
    return PyBytes_FromStringAndSize(blob.data, (Py_ssize_t)blob.size);
}

PyObject *fr_py_snapshot(PyObject *self, PyObject *nothing) {
    const fr_py_session *s = fr_py_opened(self);
    if (!s) return NULL;
    const fr_snapshot *snapshot;
    fr_error err;
    if (fr_model_snapshot(s->model, &snapshot, &err) != FR_OK) return fr_py_raise(&err);
    PyObject *variants = PyTuple_New(snapshot->variant_count);
    for (int i = 0; variants && i < snapshot->variant_count; i++) {
        PyObject *variant = bytes_object(snapshot->variants[i]);
        if (!variant || PyTuple_SetItem(variants, i, variant) < 0) Py_CLEAR(variants);
    }
    PyObject *parts =
        Py_BuildValue("(NyN)", bytes_object(snapshot->model), snapshot->path, variants);
    fr_snapshot_free(snapshot);
    return parts;
}

static bool read_blob(PyObject *object, fr_blob *blob) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &data, &size) < 0) return false;
    *blob = (fr_blob){data, (size_t)size};
    return true;
}

fr_model *fr_py_restore(PyObject *parts, const fr_options *options) {
    PyObject *source, *path, *variants;
    fr_snapshot snapshot = {sizeof snapshot};
    if (!PyArg_ParseTuple(parts, "OOO!", &source, &path, &PyTuple_Type, &variants) ||
        !read_blob(source, &snapshot.model) ||
        (path != Py_None && !(snapshot.path = PyBytes_AsString(path))))
        return NULL;
    int count = snapshot.variant_count = (int)PyTuple_Size(variants);
    fr_blob *blobs = calloc((size_t)count + 1, sizeof *blobs);
    if (!blobs) return (void *)PyErr_NoMemory();
    snapshot.variants = blobs;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) ok = read_blob(PyTuple_GetItem(variants, i), &blobs[i]);
    fr_model *model = NULL;
    if (ok) {
        fr_error err;
        PyThreadState *thread = PyEval_SaveThread();
        fr_status status = fr_model_open_snapshot(&snapshot, options, &model, &err);
        PyEval_RestoreThread(thread);
        if (status != FR_OK) fr_py_raise(&err);
    }
    free(blobs);
    return model;
}
