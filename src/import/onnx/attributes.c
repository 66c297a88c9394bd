#include <inttypes.h>
#include <string.h>

#include "import/onnx/importer.h"

static const fr_onnx_attribute *find(const fr_onnx_attributes *attributes, const char *name) {
    FR_EACH (attribute, *attributes)
        if (strcmp(attribute->name, name) == 0) return attribute;
    return NULL;
}

const fr_onnx_attribute *fr_onnx_attribute_of(const fr_onnx_site *site, const char *name) {
    const fr_onnx_attribute *attribute = NULL;
    for (int i = 0; i < site->proto->attributes.count; i++) {
        if (strcmp(site->proto->attributes.at[i].name, name) != 0) continue;
        attribute = &site->proto->attributes.at[i];
        site->read[i] = true;
        break;
    }
    if (!attribute || !*attribute->reference) return attribute;
    return find(&site->walk->scope->arguments, attribute->reference);
}

/* The named attribute, or NULL if it is absent; one of another type fails the build. The oldest
 * files state no type, so an untyped attribute is accepted. */
static const fr_onnx_attribute *attribute_of_type(fr_onnx_node *n, const char *name,
                                                  fr_onnx_attribute_type type, const char *what) {
    const fr_onnx_attribute *attribute = fr_onnx_attribute_of(n->site, name);
    if (!attribute || attribute->type == type || attribute->type == FR_ONNX_UNTYPED)
        return attribute;
    fr_onnx_invalid(n, "attribute \"%s\" is not %s", name, what);
    return NULL;
}

bool fr_onnx_has(const fr_onnx_node *n, const char *name) {
    return fr_onnx_attribute_of(n->site, name) != NULL;
}

void fr_onnx_ignore(fr_onnx_node *n, const char *name) { fr_onnx_attribute_of(n->site, name); }

bool fr_onnx_needs(fr_onnx_node *n, const char *name) {
    if (fr_onnx_has(n, name)) return true;
    fr_onnx_invalid(n, "attribute \"%s\" is missing", name);
    return false;
}

/* ---- Single values. Some writers omit the value's field if it is 0 or empty. */

int64_t fr_onnx_int(fr_onnx_node *n, const char *name, int64_t fallback) {
    const fr_onnx_attribute *attribute = attribute_of_type(n, name, FR_ONNX_INT, "an integer");
    if (!attribute) return fallback;
    return attribute->integers.count ? attribute->integers.at[0] : 0;
}

bool fr_onnx_flag(fr_onnx_node *n, const char *name, bool fallback) {
    return fr_onnx_int(n, name, fallback) != 0;
}

double fr_onnx_float(fr_onnx_node *n, const char *name, double fallback) {
    const fr_onnx_attribute *attribute = attribute_of_type(n, name, FR_ONNX_FLOAT, "a float");
    if (!attribute) return fallback;
    return attribute->reals.count ? attribute->reals.at[0] : 0;
}

const char *fr_onnx_string(fr_onnx_node *n, const char *name, const char *fallback) {
    const fr_onnx_attribute *attribute = attribute_of_type(n, name, FR_ONNX_STRING, "a string");
    if (!attribute) return fallback;
    return attribute->strings.count ? attribute->strings.at[0] : "";
}

int fr_onnx_choice(fr_onnx_node *n, const char *name, const char *const *choices) {
    const char *given = fr_onnx_string(n, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(given, choices[i]) == 0) return i;
    fr_onnx_unsupported(n, "%s \"%s\" is not supported", name, given);
    return 0;
}

const char *fr_onnx_type_name(fr_arena *arena, fr_dtype dtype) {
    switch ((int)dtype) {
    case 8: return "strings";
    case 14:
    case 15: return "complex numbers";
    default:
        return fr_dtype_name(dtype) ? fr_dtype_name(dtype)
                                    : fr_format(arena, "type %d", (int)dtype);
    }
}

fr_dtype fr_onnx_dtype(fr_onnx_node *n, const char *name, fr_dtype fallback) {
    fr_dtype dtype = (fr_dtype)fr_onnx_int(n, name, 0);
    if (dtype == FR_NO_DTYPE) return fallback;
    if (fr_dtype_bits(dtype)) return dtype;
    fr_onnx_unsupported(n, "attribute \"%s\" asks for %s, which is not supported", name,
                        fr_onnx_type_name(n->b->arena, dtype));
    return FR_F32;
}

fr_val fr_onnx_tensor(fr_onnx_node *n, const char *name) {
    const fr_onnx_attribute *attribute = fr_onnx_attribute_of(n->site, name);
    if (!attribute) return NULL;
    if (!attribute->tensor) return fr_onnx_invalid(n, "attribute \"%s\" is not a tensor", name);
    return fr_onnx_load(n->site->walk->importer, attribute->tensor);
}

const fr_onnx_graph *fr_onnx_subgraph(fr_onnx_node *n, const char *name) {
    const fr_onnx_attribute *attribute = fr_onnx_attribute_of(n->site, name);
    if (attribute && attribute->graph) return attribute->graph;
    fr_onnx_invalid(n, "it has no graph \"%s\"", name);
    return NULL;
}

/* ---- Lists. */

fr_onnx_integers fr_onnx_int_list(fr_onnx_node *n, const char *name) {
    const fr_onnx_attribute *attribute =
        attribute_of_type(n, name, FR_ONNX_INTS, "a list of integers");
    if (!attribute) return (fr_onnx_integers){0};
    return (fr_onnx_integers){attribute->integers.count, attribute->integers.at};
}

fr_onnx_reals fr_onnx_float_list(fr_onnx_node *n, const char *name) {
    const fr_onnx_attribute *attribute =
        attribute_of_type(n, name, FR_ONNX_FLOATS, "a list of floats");
    if (!attribute) return (fr_onnx_reals){0};
    return (fr_onnx_reals){attribute->reals.count, attribute->reals.at};
}

fr_onnx_strings fr_onnx_string_list(fr_onnx_node *n, const char *name) {
    const fr_onnx_attribute *attribute =
        attribute_of_type(n, name, FR_ONNX_STRINGS, "a list of strings");
    if (!attribute) return (fr_onnx_strings){0};
    return (fr_onnx_strings){attribute->strings.count, attribute->strings.at};
}

fr_ints fr_onnx_ints(fr_onnx_node *n, const char *name, int count, int64_t fill) {
    if (count < 0 || count > FR_MAX_RANK) {
        fr_build_fail(n->b, FR_E_SHAPE, "attribute \"%s\" cannot have %d values", name, count);
        return (fr_ints){0};
    }
    fr_onnx_integers given = fr_onnx_int_list(n, name);
    if (given.count != 0 && given.count != count)
        fr_build_fail(n->b, FR_E_SHAPE, "attribute \"%s\" has %d values, not %d", name, given.count,
                      count);
    fr_ints ints = {count};
    for (int i = 0; i < count; i++) ints.at[i] = given.count == count ? given.at[i] : fill;
    return ints;
}

/* ---- Axes. */

int fr_onnx_axis(fr_onnx_node *n, int64_t axis, int rank) {
    if (rank > FR_MAX_RANK) {
        fr_build_fail(n->b, FR_E_LIMIT, "a tensor has more than %d axes", FR_MAX_RANK);
    } else if (axis < -rank || axis >= rank) {
        fr_build_fail(n->b, FR_E_SHAPE, "axis %" PRId64 " does not exist at rank %d", axis, rank);
    } else {
        return (int)(axis < 0 ? axis + rank : axis);
    }
    return 0;
}

fr_axes fr_onnx_axes(fr_onnx_node *n, fr_onnx_integers axes, int rank) {
    fr_axes set = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = fr_onnx_axis(n, axes.at[i], rank);
        if (set & FR_AXIS(axis)) fr_build_fail(n->b, FR_E_SHAPE, "axis %d is given twice", axis);
        set |= FR_AXIS(axis);
    }
    return set;
}

fr_axes fr_onnx_axis_set(fr_onnx_node *n, fr_onnx_integers axes, int rank) {
    fr_axes set = 0;
    for (int i = 0; i < axes.count; i++) set |= FR_AXIS(fr_onnx_axis(n, axes.at[i], rank));
    return set;
}
