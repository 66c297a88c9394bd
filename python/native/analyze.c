/* Traces, and benchmarks of an operator's implementations. */
#include "ferrule/analyze.h"
#include "native.h"

static const char trace_name[] = "ferrule.trace";

static void free_trace(PyObject *capsule) {
    fr_trace_free(PyCapsule_GetPointer(capsule, trace_name));
}

PyObject *fr_py_start_trace(PyObject *self, PyObject *nothing) {
    fr_trace *trace;
    fr_error err;
    if (fr_trace_new(&trace, &err) != FR_OK) return fr_py_raise(&err);
    PyObject *capsule = PyCapsule_New(trace, trace_name, free_trace);
    if (!capsule) {
        fr_trace_free(trace);
        return NULL;
    }
    fr_py_session *s = (fr_py_session *)self;
    Py_XDECREF(s->trace);
    s->trace = capsule;
    return Py_NewRef(capsule);
}

PyObject *fr_py_stop_trace(PyObject *self, PyObject *nothing) {
    Py_CLEAR(((fr_py_session *)self)->trace);
    Py_RETURN_NONE;
}

fr_status fr_py_run_context(const fr_py_session *s, fr_context *context, const fr_array *inputs,
                            int count, fr_error *err) {
    PyObject *capsule = Py_XNewRef(s->trace); /* another thread may stop the trace meanwhile */
    fr_trace *trace = capsule ? PyCapsule_GetPointer(capsule, trace_name) : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = trace ? fr_trace_run(trace, context, inputs, count, err)
                             : fr_context_run(context, inputs, count, err);
    PyEval_RestoreThread(thread);
    Py_XDECREF(capsule);
    return status;
}

PyObject *fr_py_write_trace(PyObject *module, PyObject *args) {
    PyObject *capsule;
    const char *path;
    if (!PyArg_ParseTuple(args, "Oy", &capsule, &path)) return NULL;
    fr_trace *trace = PyCapsule_GetPointer(capsule, trace_name);
    if (!trace) return NULL;
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = fr_trace_write(trace, path, FR_TRACE_ARRAY, &err);
    PyEval_RestoreThread(thread);
    return status == FR_OK ? Py_NewRef(Py_None) : fr_py_raise(&err);
}

/* ---- Operator benchmarks. */

/* Each item is a name, a dtype, the shape as int64 and the contents. */
static bool read_inputs(PyObject *items, fr_array *inputs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++) {
        int dtype;
        PyArrayObject *shape, *contents;
        if (!PyArg_ParseTuple(PyTuple_GetItem(items, i), "yiO!O!", &inputs[i].name, &dtype,
                              &PyArray_Type, &shape, &PyArray_Type, &contents))
            return false;
        inputs[i] = (fr_array){inputs[i].name, (fr_dtype)dtype, (int)PyArray_DIM(shape, 0),
                               PyArray_DATA(shape), PyArray_DATA(contents)};
    }
    return true;
}

static bool read_texts(PyObject *items, const char **texts) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++)
        if (!PyArg_Parse(PyTuple_GetItem(items, i), "y", &texts[i])) return false;
    return true;
}

static PyObject *describe_candidate(const fr_op_candidate *c) {
    int count = c->report ? c->report->step_count : 0;
    PyObject *steps = PyTuple_New(count);
    for (int i = 0; steps && i < count; i++) {
        const fr_step_report *step = c->report->steps[i];
        PyObject *item =
            Py_BuildValue("(ssd)", step->info->implementation, step->info->operators, step->ms);
        if (!item || PyTuple_SetItem(steps, i, item) < 0) Py_CLEAR(steps);
    }
    return Py_BuildValue("(sNNNdddNNN)", c->implementation, fr_py_text(c->target),
                         fr_py_text(c->workload), PyBool_FromLong(c->is_default), c->ms,
                         c->kernel_ms, c->error, PyBool_FromLong(c->agrees), fr_py_text(c->failure),
                         steps);
}

static PyObject *run_benchmark(const fr_op_benchmark *benchmark) {
    const fr_op_results *results;
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = fr_run_op_benchmark(benchmark, &results, &err);
    PyEval_RestoreThread(thread);
    if (status != FR_OK) return fr_py_raise(&err);
    PyObject *list = PyErr_Occurred() ? NULL : PyList_New(results->candidate_count);
    for (int i = 0; list && i < results->candidate_count; i++) {
        PyObject *item = describe_candidate(results->candidates[i]);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    fr_analysis_free(results);
    return list;
}

PyObject *fr_py_benchmark(PyObject *module, PyObject *args) {
    fr_py_options o;
    fr_op_benchmark c = {sizeof c, .options = &o.options};
    PyObject *attributes, *given, *settings, *result = NULL;
    if (!PyArg_ParseTuple(args, "zzO!yO!Oid", &c.op, &c.operands, &PyTuple_Type, &attributes,
                          &c.path, &PyTuple_Type, &given, &settings, &c.effort.runs,
                          &c.effort.seconds))
        return NULL;
    if (c.op) c.path = NULL;
    c.attributes.count = (int)PyTuple_Size(attributes);
    c.input_count = (int)PyTuple_Size(given);
    const char **texts = calloc((size_t)c.attributes.count + 1, sizeof *texts);
    fr_array *inputs = calloc((size_t)c.input_count + 1, sizeof *inputs);
    c.attributes.at = texts;
    c.inputs = inputs;
    if (fr_py_read_options(settings, &o)) {
        if (!texts || !inputs)
            PyErr_NoMemory();
        else if (read_texts(attributes, texts) && read_inputs(given, inputs))
            result = run_benchmark(&c);
    }
    fr_py_release_options(&o);
    free((void *)texts);
    free(inputs);
    return result;
}
