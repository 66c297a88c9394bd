/* Names for the tensors within the nested containers (pytrees) that `forward` takes and returns.
 * The file describes each tree as JSON in a string, in which a dict's keys are again JSON in a
 * string. */
#include <string.h>

#include "import/torch/importer.h"

static const json_t *parse_string(fr_arena *arena, const json_t *object, const char *key) {
    const char *text = fr_json_text(object, key);
    return fr_json_parse(arena, (fr_bytes){(const uint8_t *)text, strlen(text)}, NULL);
}

static const json_t *signature_of(const fr_torch_importer *importer) {
    const json_t *calls = fr_json_at(importer->archive.program, "graph_module.module_call_graph");
    return fr_json_at(json_array_get(calls, 0), "signature");
}

/* Parses a tree's description, which is stored as [version, tree]. */
static const json_t *tree_of(fr_torch_importer *importer, const char *key) {
    return json_array_get(parse_string(importer->scratch, signature_of(importer), key), 1);
}

static const json_t *children_of(const json_t *tree) { return fr_json_at(tree, "children_spec"); }

static const char *step_into(fr_arena *arena, const char *name, const json_t *key, size_t index) {
    const char *text = json_string_value(key);
    if (text) return name ? fr_format(arena, "%s_%s", name, text) : text;
    long long number = json_is_integer(key) ? json_integer_value(key) : (long long)index;
    return fr_format(arena, "%s_%lld", name ? name : "output", number);
}

static void collect(fr_arena *arena, const json_t *tree, const char *name, fr_torch_names *names) {
    if (!json_is_string(fr_json_at(tree, "type"))) {
        FR_PUSH(arena, *names, name);
        return;
    }
    const json_t *keys = parse_string(arena, tree, "context"), *child;
    size_t i;
    json_array_foreach (children_of(tree), i, child)
        collect(arena, child, step_into(arena, name, json_array_get(keys, i), i), names);
}

/* The inputs are a pair: the positional arguments and the named ones. */
fr_torch_names fr_torch_input_names(fr_torch_importer *importer) {
    fr_arena *arena = importer->scratch;
    const json_t *parameters = fr_json_at(signature_of(importer), "forward_arg_names");
    const json_t *groups = children_of(tree_of(importer, "in_spec")), *group, *child;
    fr_torch_names names = {0};
    size_t i, k;
    json_array_foreach (groups, i, group) {
        const json_t *keys = i ? parse_string(arena, group, "context") : parameters;
        json_array_foreach (children_of(group), k, child) {
            const char *name = json_string_value(json_array_get(keys, k));
            if (!name) return (fr_torch_names){0};
            collect(arena, child, name, &names);
        }
    }
    return names;
}

fr_torch_names fr_torch_output_names(fr_torch_importer *importer) {
    fr_torch_names names = {0};
    collect(importer->scratch, tree_of(importer, "out_spec"), NULL, &names);
    return names;
}
