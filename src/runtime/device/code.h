/* A model's state on its device: the built kernels and the uploaded weights. Contexts share it. */
#ifndef FR_RUNTIME_DEVICE_CODE_H
#define FR_RUNTIME_DEVICE_CODE_H

#include "runtime/device/device.h"
#include "runtime/manifest.h"

/* Consecutive weights that share one device buffer, up to the device's maximum buffer size. */
typedef struct fr_weight_buffer {
    int64_t start; /* its offset in the device's weights */
    fr_device_memory memory;
} fr_weight_buffer;

/* All zero for a model without device code. */
typedef struct fr_device_code {
    const fr_device *device;
    void *module;
    fr_weight_buffer *weights;
    int weight_buffer_count;
} fr_device_code;

/* `file` is the artifact. FR_E_TARGET if the device is missing or cannot run this code. */
fr_status fr_device_code_load(fr_device_code *code, const fr_manifest *manifest, const char *file,
                              fr_error *err);
void fr_device_code_free(fr_device_code *code);

fr_device_place fr_device_weight_at(const fr_device_code *code, int64_t offset);

#endif
