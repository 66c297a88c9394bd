#include "runtime/device/run.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/os/clock.h"

/* The host waits after this many commands. That bounds the time that cancelling takes and the
 * memory that a long loop queues, and costs one launch's latency. */
enum { MAX_PENDING = 64 };

/* A small upload is copied here, so that the host need not wait until the device has read it. */
enum { STAGING_BYTES = 1 << 20 };

/* An fr_address divided by this unit selects the memory: 0 is null, 1 the weights, and the buffers
 * follow. */
#define ADDRESS_UNIT FR_DEVICE_WEIGHTS
enum { FIRST_BUFFER = 2 };

typedef struct device_buffer {
    fr_device_memory memory;
    int64_t capacity;
    size_t charged;
} device_buffer;

struct fr_device_run {
    const fr_device *device;
    fr_queue queue;
    bool timed;
    void **kernels; /* not shared, since an OpenCL kernel holds its arguments */
    int kernel_count;
    device_buffer *buffers;
    int buffer_count;

    int pending;                     /* commands since the last wait */
    const char *faults[MAX_PENDING]; /* each command's message; a fault code is its index + 1 */
    bool may_fault;
    fr_device_memory fault_word;
    bool fault_word_is_clear;

    fr_region staging;
    size_t staged;
};

static fr_status check(const fr_context *c, int code, const char *action) {
    return fr_device_status(c->device->device, code, action, c->err);
}

/* ---- Waiting. */

static fr_status wait_for_device(fr_device_run *r, fr_error *err) {
    const fr_driver *driver = r->device->driver;
    if (r->pending == 0) return FR_OK;
    int32_t fault = 0;
    int read = r->may_fault
                   ? driver->read(&r->queue, &fault, (fr_device_place){r->fault_word}, sizeof fault)
                   : 0;
    int waited = driver->wait(&r->queue), count = r->pending;
    r->pending = 0;
    r->staged = 0;
    r->may_fault = false;
    if (read || waited || fault) r->fault_word_is_clear = false;
    FR_TRY(fr_device_status(r->device, waited ? waited : read, "run the model", err));
    if (!fault) return FR_OK;
    const char *message = fault > 0 && fault <= count ? r->faults[fault - 1] : NULL;
    return fr_fail(err, FR_E_INPUT, "%s", message ? message : "an index is out of range");
}

/* Counts a command that the driver was given, with the result `code`. */
static fr_status enqueued(fr_context *c, int code, const char *action, const char *fault,
                          bool wait) {
    fr_device_run *r = c->device;
    FR_TRY(check(c, code, action));
    r->faults[r->pending++] = fault;
    r->may_fault |= fault != NULL;
    return wait || c->profiling || r->pending == MAX_PENDING ? wait_for_device(r, c->err) : FR_OK;
}

/* ---- Buffers. */

static fr_device_place place_of(const fr_context *c, fr_address address) {
    /* Round to the nearest unit, since an empty view may start before its buffer. */
    int64_t number = (address + ADDRESS_UNIT / 2) / ADDRESS_UNIT;
    int64_t offset = address - number * ADDRESS_UNIT;
    if (number >= FIRST_BUFFER && number - FIRST_BUFFER < c->device->buffer_count)
        return (fr_device_place){c->device->buffers[number - FIRST_BUFFER].memory, offset};
    return number == 1 ? fr_device_weight_at(&c->chosen->device_code, offset)
                       : (fr_device_place){0};
}

static fr_status add_buffers(fr_device_run *r, int count, fr_error *err) {
    device_buffer *buffers = realloc(r->buffers, (size_t)count * sizeof *buffers);
    if (!buffers) return fr_fail(err, FR_E_MEMORY, "out of memory");
    for (int i = r->buffer_count; i < count; i++) buffers[i] = (device_buffer){0};
    r->buffers = buffers;
    r->buffer_count = count;
    return FR_OK;
}

static fr_status grow(fr_context *c, device_buffer *buffer, int64_t bytes, int64_t keep) {
    const fr_device *d = c->device->device;
    FR_TRY(wait_for_device(c->device, c->err));
    if (keep > buffer->capacity) keep = buffer->capacity;
    if (keep <= 0) {
        fr_device_release(d, &buffer->memory);
        buffer->capacity = 0;
    }
    /* Grow geometrically, so that a loop that appends does not copy at every iteration. */
    if (bytes < 2 * buffer->capacity && 2 * buffer->capacity <= d->limits.buffer_bytes)
        bytes = 2 * buffer->capacity;
    fr_device_place from = {buffer->memory}, to = {0};
    FR_TRY(fr_device_allocate(d, bytes, &to.memory, c->err));
    fr_status status = FR_OK;
    if (keep > 0)
        status = enqueued(c, d->driver->copy(&c->device->queue, to, from, (size_t)keep), "copy",
                          NULL, true);
    fr_device_release(d, &from.memory);
    buffer->memory = to.memory;
    buffer->capacity = bytes;
    return status;
}

static fr_status reserve(fr_context *c, int32_t id, fr_index bytes, fr_index keep) {
    fr_device_run *r = c->device;
    if (bytes < 0 || bytes >= ADDRESS_UNIT / 2 || id >= INT64_MAX / ADDRESS_UNIT - FIRST_BUFFER)
        return fr_fail(c->err, FR_E_LIMIT, "these inputs make a tensor too large to address");
    if (id >= r->buffer_count) FR_TRY(add_buffers(r, 2 * id + 1, c->err));
    device_buffer *buffer = &r->buffers[id];
    if (!fr_run_charge(c, &buffer->charged, bytes)) return c->status;
    return buffer->memory.object && bytes <= buffer->capacity ? FR_OK
                                                              : grow(c, buffer, bytes, keep);
}

/* ---- The calls. */

static int record_status(fr_context *c, fr_status status) {
    if (status != FR_OK) c->status = status;
    return (int)status;
}

static fr_address get_buffer(fr_run *run, int32_t id, fr_index bytes, fr_index keep) {
    fr_context *c = fr_context_of(run);
    return record_status(c, reserve(c, id, bytes, keep)) ? 0 : (FIRST_BUFFER + id) * ADDRESS_UNIT;
}

static int upload(fr_run *run, fr_address to, const void *from, fr_index bytes) {
    fr_context *c = fr_context_of(run);
    fr_device_run *r = c->device;
    if (bytes <= 0) return 0;
    bool fits = (size_t)bytes <= STAGING_BYTES - r->staged;
    if (fits) {
        from = memcpy(r->staging.data + r->staged, from, (size_t)bytes);
        r->staged += (size_t)bytes;
    }
    int code = r->device->driver->write(&r->queue, place_of(c, to), from, (size_t)bytes);
    return record_status(c, enqueued(c, code, "take a tensor", NULL, !fits));
}

static int download(fr_run *run, void *to, fr_address from, fr_index bytes) {
    fr_context *c = fr_context_of(run);
    fr_device_run *r = c->device;
    if (bytes <= 0) return 0;
    int code = r->device->driver->read(&r->queue, to, place_of(c, from), (size_t)bytes);
    return record_status(c, enqueued(c, code, "give back a tensor", NULL, true));
}

static int copy(fr_run *run, fr_address to, fr_address from, fr_index bytes) {
    fr_context *c = fr_context_of(run);
    fr_device_run *r = c->device;
    if (bytes <= 0) return 0;
    int code =
        r->device->driver->copy(&r->queue, place_of(c, to), place_of(c, from), (size_t)bytes);
    return record_status(c, enqueued(c, code, "copy", NULL, false));
}

static int call_kernel(const fr_context *c, const fr_launch *l, int64_t *nanoseconds) {
    const fr_device_run *r = c->device;
    fr_device_place places[FR_MAX_DEVICE_ARGUMENTS / 2];
    int32_t fault_code = r->pending + 1;
    fr_argument arguments[FR_MAX_DEVICE_ARGUMENTS + 2], *next = arguments;
    *next++ = (fr_argument){&r->fault_word, sizeof(void *)};
    *next++ = (fr_argument){&fault_code, sizeof fault_code};
    for (int i = 0; i < l->buffer_count; i++) {
        places[i] = place_of(c, l->buffers[i]);
        *next++ = (fr_argument){&places[i].memory, sizeof(void *)};
        *next++ = (fr_argument){&places[i].offset, sizeof(int64_t)};
    }
    for (int i = 0; i < l->size_count; i++) *next++ = (fr_argument){&l->sizes[i], sizeof(fr_index)};
    fr_kernel_call call = {r->kernels[l->kernel], l->groups,
                           c->chosen->manifest.device_kernels[l->kernel].threads,
                           (int)(next - arguments), arguments};
    return r->device->driver->launch(&r->queue, &call, nanoseconds);
}

static fr_status run_kernel(fr_context *c, const fr_launch *l) {
    if (fr_must_stop(&c->run)) return fr_fail_cancelled(c->err);
    if (l->kernel < 0 || l->kernel >= c->device->kernel_count ||
        2 * l->buffer_count + l->size_count > FR_MAX_DEVICE_ARGUMENTS)
        return fr_fail(c->err, FR_E_INTERNAL, "step %d is no call that a device can make", l->step);
    if (l->groups > INT32_MAX)
        return fr_fail(c->err, FR_E_LIMIT, "these inputs make a tensor too large for the device");
    int64_t nanoseconds = 0;
    if (l->groups > 0)
        FR_TRY(enqueued(c, call_kernel(c, l, c->profiling ? &nanoseconds : NULL), "run a kernel",
                        l->fault, false));
    if (c->profiling) {
        int64_t now = fr_nanoseconds();
        fr_run_count_step(c, l->step, now - nanoseconds, now);
    }
    return FR_OK;
}

static int launch(fr_run *run, const fr_launch *l) {
    fr_context *c = fr_context_of(run);
    return record_status(c, run_kernel(c, l));
}

static const fr_device_calls calls = {get_buffer, upload, download, copy, launch};

/* ---- Around a run. */

static void close_queue(fr_device_run *r) {
    if (r->queue.handle) r->device->driver->close_queue(&r->queue);
    r->queue = (fr_queue){r->device};
}

/* A queue with timing enabled may be slower, so one is used only while profiling. */
static fr_status open_queue(fr_device_run *r, bool timed, fr_error *err) {
    if (r->queue.handle && r->timed == timed) return FR_OK;
    close_queue(r);
    r->timed = timed;
    return fr_device_status(r->device, r->device->driver->open_queue(&r->queue, timed),
                            "open a queue", err);
}

static fr_status open_kernels(fr_device_run *r, const fr_model *model, fr_error *err) {
    const fr_manifest *m = &model->manifest;
    if (!r->kernels)
        r->kernels = (void **)calloc((size_t)m->device_kernel_count + 1, sizeof(void *));
    if (!r->kernels) return fr_fail(err, FR_E_MEMORY, "out of memory");
    for (; r->kernel_count < m->device_kernel_count; r->kernel_count++) {
        int code = r->device->driver->open_kernel(r->device, model->device_code.module,
                                                  m->device_kernels[r->kernel_count].name,
                                                  &r->kernels[r->kernel_count]);
        FR_TRY(fr_device_status(r->device, code, "find a kernel", err));
    }
    return FR_OK;
}

static fr_status clear_fault_word(fr_context *c) {
    static const int32_t zero = 0;
    fr_device_run *r = c->device;
    if (r->fault_word_is_clear) return FR_OK;
    if (!r->fault_word.object)
        FR_TRY(fr_device_allocate(r->device, sizeof zero, &r->fault_word, c->err));
    int code =
        r->device->driver->write(&r->queue, (fr_device_place){r->fault_word}, &zero, sizeof zero);
    FR_TRY(enqueued(c, code, "start a run", NULL, true));
    r->fault_word_is_clear = true;
    return FR_OK;
}

fr_status fr_device_run_begin(fr_context *c, fr_error *err) {
    const fr_device *d = c->chosen->device_code.device;
    FR_TRY(fr_device_check_process(d, err));
    if (c->device && c->device->device != d) {
        fr_device_run_free(c->device);
        c->device = NULL;
    }
    if (!c->device) c->device = calloc(1, sizeof *c->device);
    fr_device_run *r = c->device;
    if (!r) return fr_fail(err, FR_E_MEMORY, "out of memory");
    r->device = d;
    if (!fr_region_reserve(&r->staging, STAGING_BYTES, 0))
        return fr_fail(err, FR_E_MEMORY, "out of memory");
    for (int i = 0; i < r->buffer_count; i++) r->buffers[i].charged = 0;
    c->run.device = &calls;
    FR_TRY(open_queue(r, c->profiling, err));
    FR_TRY(open_kernels(r, c->chosen, err));
    return clear_fault_word(c);
}

void fr_device_run_end(fr_context *c) {
    if (c->status == FR_OK)
        c->status = wait_for_device(c->device, c->err);
    else
        wait_for_device(c->device, NULL);
}

static bool is_ours(const fr_device_run *r) {
    return fr_device_check_process(r->device, NULL) == FR_OK;
}

void fr_device_run_drop_kernels(fr_device_run *r) {
    if (!r) return;
    if (is_ours(r))
        for (int i = 0; i < r->kernel_count; i++) r->device->driver->close_kernel(r->kernels[i]);
    free((void *)r->kernels);
    r->kernels = NULL;
    r->kernel_count = 0;
}

void fr_device_run_free(fr_device_run *r) {
    if (!r) return;
    fr_device_run_drop_kernels(r);
    if (is_ours(r)) {
        for (int i = 0; i < r->buffer_count; i++)
            fr_device_release(r->device, &r->buffers[i].memory);
        fr_device_release(r->device, &r->fault_word);
        close_queue(r);
    }
    fr_region_free(&r->staging);
    free(r->buffers);
    free(r);
}
