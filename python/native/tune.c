/* fr_tune and fr_tune_serve, for `ferrule._tune`. They call back methods of a `listener`. An
 * exception that one of those raises stays with the thread, and stops the work. */
#include "ferrule/tune.h"

#include "native.h"

typedef struct call {
    PyObject *listener;
    PyObject *answer; /* the listener's last reply, kept alive while the library reads its text */
    fr_py_options compiling;
    fr_tune_options tuning;
} call;

static PyObject *winners_in(const fr_tune_report *r) {
    PyObject *list = PyList_New(r->winner_count);
    for (int i = 0; list && i < r->winner_count; i++) {
        const fr_tune_winner *w = &r->winners[i];
        PyObject *item = Py_BuildValue("(NNdd)", fr_py_text(w->workload), fr_py_text(w->choice),
                                       w->seconds, w->untuned_seconds);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static bool on_report(void *user, const fr_tune_report *r) {
    const call *c = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = NULL;
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
        result = PyObject_CallMethod(c->listener, "report", "zdiiiiiddN", r->stage, r->elapsed,
                                     r->threads, r->workloads, r->candidates, r->rejected,
                                     r->resumed, r->untuned_seconds, r->speedup, winners_in(r));
    bool go_on = result && result != Py_False;
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return go_on;
}

static void keep_answer(call *c, PyObject *answer) {
    Py_XDECREF(c->answer);
    c->answer = answer;
}

static const char *text_or_null(PyObject *text) {
    return text && PyBytes_Check(text) ? PyBytes_AsString(text) : NULL;
}

static void on_trials(void *user, const char *const *trials, const char **results, int count,
                      double seconds) {
    call *c = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *list = PyErr_Occurred() ? NULL : PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *trial = PyBytes_FromString(trials[i]);
        if (!trial || PyList_SetItem(list, i, trial) < 0) Py_CLEAR(list);
    }
    keep_answer(c, list ? PyObject_CallMethod(c->listener, "measure", "Nd", list, seconds) : NULL);
    for (int i = 0; c->answer && i < count && i < PyList_Size(c->answer); i++)
        results[i] = text_or_null(PyList_GetItem(c->answer, i));
    PyGILState_Release(gil);
}

static const char *on_result(void *user, const char *result) {
    call *c = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    keep_answer(c, PyErr_Occurred() ? NULL
                                    : PyObject_CallMethod(c->listener, "exchange", "y", result));
    const char *trial = text_or_null(c->answer);
    PyGILState_Release(gil);
    return trial;
}

/* Each is a name, a type, the shape as bytes, and the data as bytes or None. */
static bool read_inputs(PyObject *inputs, fr_tune_options *tuning) {
    Py_ssize_t count = PyTuple_Size(inputs);
    fr_array *arrays = calloc((size_t)count + 1, sizeof *arrays);
    if (!arrays) return PyErr_NoMemory();
    tuning->inputs = arrays;
    tuning->input_count = (int)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        int dtype;
        Py_ssize_t shape_bytes, data_bytes;
        if (!PyArg_ParseTuple(PyTuple_GetItem(inputs, i), "yiy#z#", &arrays[i].name, &dtype,
                              &arrays[i].shape, &shape_bytes, &arrays[i].data, &data_bytes))
            return false;
        arrays[i].dtype = (fr_dtype)dtype;
        arrays[i].rank = (int)(shape_bytes / (Py_ssize_t)sizeof *arrays[i].shape);
    }
    return true;
}

/* Calls fr_tune; or fr_tune_serve if `records` is NULL. */
static PyObject *work(call *c, const char *path, const char *records) {
    const fr_options *options = &c->compiling.options;
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = records ? fr_tune(path, records, options, &c->tuning, &err)
                               : fr_tune_serve(path, options, &c->tuning, on_result, &err);
    PyEval_RestoreThread(thread);
    if (status == FR_OK && !PyErr_Occurred()) Py_RETURN_NONE;
    return fr_py_raise(&err);
}

PyObject *fr_py_tune(PyObject *module, PyObject *args) {
    call c = {
        .tuning = {sizeof c.tuning, .progress = on_report, .user = &c, .delegate = on_trials}};
    const char *path, *records;
    Py_ssize_t length;
    PyObject *settings, *inputs, *result = NULL;
    if (!PyArg_ParseTuple(args, "yz#OO!diO", &path, &records, &length, &settings, &PyTuple_Type,
                          &inputs, &c.tuning.budget, &c.tuning.workers, &c.listener))
        return NULL;
    if (fr_py_read_options(settings, &c.compiling) && read_inputs(inputs, &c.tuning))
        result = work(&c, path, records);
    fr_py_release_options(&c.compiling);
    free((void *)c.tuning.inputs);
    Py_XDECREF(c.answer);
    return result;
}
