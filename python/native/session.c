/* The type that InferenceSession derives from: opening and describing a model. */
#include "native.h"

/* Lets Ctrl-C stop a compile: the exception stays with the thread until the call returns. */
static bool on_progress(void *user, const char *stage, int64_t done, int64_t total) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback, *result = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    if (!stage || PyErr_CheckSignals() == 0)
        result = fr_py_call("show_progress", "(zLL)", stage, (long long)done, (long long)total);
    bool go_on = result != NULL;
    Py_XDECREF(result);
    if (type)
        PyErr_Restore(type, value, traceback);
    else if (!stage)
        PyErr_Clear();
    PyGILState_Release(gil);
    return go_on;
}

static int adopt(fr_py_session *s, fr_model *model) {
    if (s->model) {
        fr_model_free(model);
        PyErr_SetString(PyExc_RuntimeError, "the session is open already");
        return -1;
    }
    s->shelf = fr_py_shelf_new(fr_model_port_count(model, FR_PORT_OUTPUT));
    if (!s->shelf) {
        fr_model_free(model);
        PyErr_NoMemory();
        return -1;
    }
    s->model = model;
    return 0;
}

/* NULL with an exception. */
static fr_model *open_source(PyObject *source, bool is_path, const fr_options *options) {
    if (PyTuple_Check(source)) return fr_py_restore(source, options);
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(source, &bytes, &size) < 0) return NULL;
    fr_model *model;
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = is_path ? fr_model_open(bytes, options, &model, &err)
                               : fr_model_open_memory(bytes, (size_t)size, options, &model, &err);
    PyEval_RestoreThread(thread);
    if (status != FR_OK) fr_py_raise(&err);
    return status == FR_OK ? model : NULL;
}

static int init(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"source",  "is_path",      "target", "winograd",
                            "threads", "keeps_memory", "seed",   NULL};
    fr_py_session *s = (fr_py_session *)self;
    const char *target;
    int is_path, winograd;
    PyObject *source, *seed;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OpzpipO", names, &source, &is_path, &target,
                                     &winograd, &s->threads, &s->keeps_memory, &seed))
        return -1;
    s->seeded = seed != Py_None;
    if (s->seeded) s->seed = PyLong_AsUnsignedLongLongMask(seed);
    if (PyErr_Occurred()) return -1;

    fr_options options = {sizeof options, &target, target != NULL, .no_winograd = !winograd,
                          .progress = on_progress};
    fr_model *model = open_source(source, is_path, &options);
    return model ? adopt(s, model) : -1;
}

PyObject *fr_py_compile(PyObject *module, PyObject *args) {
    const char *source, *output, *target;
    int winograd;
    if (!PyArg_ParseTuple(args, "yyzp", &source, &output, &target, &winograd)) return NULL;
    fr_options options = {sizeof options, &target, target != NULL, .no_winograd = !winograd,
                          .progress = on_progress};
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = fr_compile(source, output, &options, &err);
    PyEval_RestoreThread(thread);
    if (status == FR_OK) Py_RETURN_NONE;
    fr_py_raise(&err);
    return NULL;
}

static void dealloc(PyObject *self) {
    fr_py_session *s = (fr_py_session *)self;
    fr_py_free_runners(s);
    if (s->shelf) fr_py_shelf_close(s->shelf);
    fr_model_free(s->model);
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

fr_py_session *fr_py_opened(PyObject *self) {
    fr_py_session *s = (fr_py_session *)self;
    if (s->model) return s;
    PyErr_SetString(PyExc_RuntimeError, "the session has not been opened");
    return NULL;
}

/* Takes the item's reference. On any failure, the list becomes NULL. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe_shape(const fr_port_info *port) {
    PyObject *sizes = PyList_New(0);
    for (int axis = 0; sizes && axis < port->rank; axis++) {
        const char *name = port->size_names[axis];
        if (port->shape[axis] >= 0)
            append(&sizes, PyLong_FromLongLong(port->shape[axis]));
        else
            append(&sizes, *name ? fr_py_text(name) : Py_NewRef(Py_None));
    }
    return sizes;
}

static PyObject *ports(PyObject *self, PyObject *args) {
    const fr_py_session *s = fr_py_opened(self);
    int kind;
    if (!s || !PyArg_ParseTuple(args, "i", &kind)) return NULL;
    PyObject *list = PyList_New(0);
    const fr_port_info *port;
    for (int i = 0; list && (port = fr_model_port(s->model, (fr_port_kind)kind, i)); i++)
        append(&list, Py_BuildValue("(NiN)", fr_py_text(port->name), (int)port->dtype,
                                    describe_shape(port)));
    return list;
}

static PyObject *notes(PyObject *self, PyObject *nothing) {
    const fr_py_session *s = fr_py_opened(self);
    if (!s) return NULL;
    PyObject *list = PyList_New(0);
    const fr_note *note;
    for (int i = 0; list && (note = fr_model_note(s->model, i)); i++)
        append(&list, Py_BuildValue("(NNN)", fr_py_text(note->section), fr_py_text(note->key),
                                    fr_py_text(note->value)));
    return list;
}

static const char run_doc[] =
    "run($self, output_names, input_feed, run_options=None)\n--\n\n"
    "Compute the named outputs, or all if None, from a dict of inputs; return a list of arrays.";

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))fr_py_run, METH_FASTCALL | METH_KEYWORDS, run_doc},
    {"_ports", ports, METH_VARARGS, NULL},
    {"_notes", notes, METH_NOARGS, NULL},
    {"_snapshot", fr_py_snapshot, METH_NOARGS, NULL},
    {0},
};

PyObject *fr_py_session_type(void) {
    static PyType_Slot slots[] = {{Py_tp_init, (void *)init},
                                  {Py_tp_dealloc, (void *)dealloc},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"ferrule._native.Session", sizeof(fr_py_session), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return PyType_FromSpec(&spec);
}
