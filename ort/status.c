#include <stdarg.h>
#include <stdio.h>

#include "api.h"

struct OrtStatus {
    OrtErrorCode code;
    char *message;
};

OrtStatus ort_out_of_memory = {ORT_FAIL, "out of memory"};

OrtStatus *ort_status_new(OrtErrorCode code, const char *format, ...) {
    OrtStatus *status = malloc(sizeof *status);
    if (!status) return NULL;
    status->code = code;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&status->message, format, args);
    va_end(args);
    if (length >= 0) return status;
    free(status);
    return NULL;
}

OrtErrorCode ort_code_for(fr_status status) {
    switch (status) {
    case FR_E_ARGUMENT:
    case FR_E_INPUT: return ORT_INVALID_ARGUMENT;
    case FR_E_FORMAT: return ORT_INVALID_PROTOBUF;
    case FR_E_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
    }
}

void ort_status_free(OrtStatus *status) {
    if (!status || status == &ort_out_of_memory) return;
    free(status->message);
    free(status);
}

static OrtStatus *create_status(OrtErrorCode code, const char *message) {
    return ort_fail(code, "%s", message ? message : "");
}

static OrtErrorCode get_code(const OrtStatus *status) { return status ? status->code : ORT_OK; }

static const char *get_message(const OrtStatus *status) { return status ? status->message : ""; }

void ort_fill_status(OrtApi *api) {
    api->CreateStatus = create_status;
    api->GetErrorCode = get_code;
    api->GetErrorMessage = get_message;
    api->ReleaseStatus = ort_status_free;
}
