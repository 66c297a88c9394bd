/* What each slot holds until another file fills it. The build lists the slots in slots.def, from
 * ONNX Runtime's header. None of these functions reads its arguments: see ORT_FILL. */
#include "api.h"

typedef void (*slot)(void);

enum { OTHER_TABLE_SLOTS = 256 };

void *ort_nothing(void) { return NULL; }

static OrtStatus *missing(const char *name) {
    return ort_fail(ORT_NOT_IMPLEMENTED, "Ferrule does not implement %s", name);
}

static OrtStatus *newer(int index) {
    return ort_fail(ORT_NOT_IMPLEMENTED,
                    "Ferrule does not implement function %d of OrtApi, which came after version %d",
                    index, ORT_API_VERSION);
}

/* A binding may read a further table as it starts, without checking it for NULL. */
#define RETURNS_TABLE(name)                                                                        \
    static OrtStatus *member_of_##name(void) { return missing("the functions of " #name); }        \
    static const slot *missing_##name(void) {                                                      \
        static const slot members[] = {[0 ... OTHER_TABLE_SLOTS - 1] = (slot)member_of_##name};    \
        return members;                                                                            \
    }
#define RETURNS_STATUS(name)                                                                       \
    static OrtStatus *missing_##name(void) { return missing(#name); }
#define NEWER(index)                                                                               \
    static OrtStatus *newer_##index(void) { return newer(index); }
/* These cannot report an error. They release or describe objects that cannot have been made. */
#define RETURNS_OTHER(name)
#include "slots.def"
#undef RETURNS_TABLE
#undef RETURNS_STATUS
#undef NEWER
#undef RETURNS_OTHER

#define RETURNS_TABLE(name) (slot) missing_##name,
#define RETURNS_STATUS(name) (slot) missing_##name,
#define NEWER(index) (slot) newer_##index,
#define RETURNS_OTHER(name) (slot) ort_nothing,
static slot slots[] = {
#include "slots.def" // NOLINT(readability-duplicate-include): it is read once for each use
};

OrtApi *ort_missing_api(void) { return (OrtApi *)slots; }
