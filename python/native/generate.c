/* Generators and their sequences, as capsules for ferrule._generator. */
#include "native.h"

#include "ferrule/generate.h"

static const char generator_name[] = "ferrule generator", sequence_name[] = "ferrule sequence";

static void free_generator(PyObject *capsule) {
    fr_generator_free(PyCapsule_GetPointer(capsule, generator_name));
}

/* A sequence's context is its generator, which must outlive it. */
static void free_sequence(PyObject *capsule) {
    fr_sequence_free(PyCapsule_GetPointer(capsule, sequence_name));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static int as_sequence(PyObject *capsule, void *sequence) {
    return (*(void **)sequence = PyCapsule_GetPointer(capsule, sequence_name)) != NULL;
}

/* Steals the generator. */
static PyObject *describe(fr_generator *generator) {
    PyObject *capsule =
        PyErr_Occurred() ? NULL : PyCapsule_New(generator, generator_name, free_generator);
    if (!capsule) {
        fr_generator_free(generator);
        return NULL;
    }
    const fr_generator_info *info = fr_generator_describe(generator);
    const fr_sampling *s = info->sampling;
    return Py_BuildValue("(NyiLL(dLddy#))", capsule, info->folder, info->encoder != NULL,
                         (long long)info->vocabulary, (long long)info->context_length,
                         s->temperature, (long long)s->top_k, s->top_p, s->repetition_penalty,
                         s->stop, (Py_ssize_t)((size_t)s->stop_count * sizeof *s->stop));
}

PyObject *fr_py_open_generator(PyObject *module, PyObject *args) {
    const char *path;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "yO", &path, &settings)) return NULL;
    fr_py_options o;
    fr_generator *generator = NULL;
    if (fr_py_read_options(settings, &o)) {
        fr_error err;
        PyThreadState *thread = PyEval_SaveThread();
        fr_status status = fr_generator_open(path, &o.options, &generator, &err);
        PyEval_RestoreThread(thread);
        if (status != FR_OK) fr_py_raise(&err);
    }
    fr_py_release_options(&o);
    return describe(generator);
}

PyObject *fr_py_new_sequence(PyObject *module, PyObject *args) {
    PyObject *owner;
    int threads;
    long long memory_limit;
    if (!PyArg_ParseTuple(args, "OiL", &owner, &threads, &memory_limit)) return NULL;
    const fr_generator *generator = PyCapsule_GetPointer(owner, generator_name);
    fr_sequence *sequence;
    fr_error err;
    if (!generator) return NULL;
    if (fr_sequence_new(generator, &sequence, &err) != FR_OK) return fr_py_raise(&err);
    fr_context *context;
    for (int i = 0; (context = fr_sequence_context(sequence, i)); i++) {
        fr_context_set_threads(context, threads);
        fr_context_set_memory_limit(context, memory_limit);
        fr_context_set_watcher(context, fr_py_check_signals, NULL);
    }
    PyObject *capsule = PyCapsule_New(sequence, sequence_name, free_sequence);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    else
        fr_sequence_free(sequence);
    return capsule;
}

/* Tokens come as the bytes of int32 arrays. */
PyObject *fr_py_reusable_tokens(PyObject *module, PyObject *args) {
    fr_sequence *sequence;
    const int32_t *prompt;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "O&y#", as_sequence, &sequence, &prompt, &bytes)) return NULL;
    return PyLong_FromLongLong(fr_sequence_reusable(sequence, prompt, bytes / 4));
}

PyObject *fr_py_start_sequence(PyObject *module, PyObject *args) {
    fr_sequence *sequence;
    const int32_t *prompt;
    Py_ssize_t bytes, stop_bytes;
    fr_sampling s = {sizeof s};
    long long top_k;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "O&y#(dLddy#)K", as_sequence, &sequence, &prompt, &bytes,
                          &s.temperature, &top_k, &s.top_p, &s.repetition_penalty, &s.stop,
                          &stop_bytes, &seed))
        return NULL;
    s.top_k = top_k;
    s.seed = seed;
    s.stop_count = (int)(stop_bytes / 4);
    fr_error err;
    if (fr_sequence_start(sequence, prompt, bytes / 4, &s, &err) != FR_OK) return fr_py_raise(&err);
    Py_RETURN_NONE;
}

PyObject *fr_py_next_token(PyObject *module, PyObject *capsule) {
    fr_sequence *sequence;
    if (!as_sequence(capsule, (void *)&sequence)) return NULL;
    int32_t token;
    fr_error err;
    PyThreadState *thread = PyEval_SaveThread();
    fr_status status = fr_sequence_next(sequence, &token, &err);
    PyEval_RestoreThread(thread);
    return status == FR_OK && !PyErr_Occurred() ? PyLong_FromLong(token) : fr_py_raise(&err);
}
