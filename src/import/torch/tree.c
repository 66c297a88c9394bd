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

typedef struct naming {
    fr_torch_importer *importer;
    bool paths; /* whether to make the paths that guards use, and not the names of ports */
    fr_torch_names names;
} naming;

static const char *step_into(const naming *n, const char *name, const json_t *key, size_t index) {
    fr_arena *arena = n->importer->scratch;
    const char *text = json_string_value(key), *step = n->paths ? FR_TORCH_STEP : "_";
    if (text) return name ? fr_format(arena, "%s%s%s", name, step, text) : text;
    long long number = json_is_integer(key) ? json_integer_value(key) : (long long)index;
    return fr_format(arena, "%s%s%lld", name ? name : "output", step, number);
}

/* A dict's keys. Paths also use those of a defaultdict, and the fields of a dataclass or a named
 * tuple, where names count instead. */
static const json_t *keys_of(const naming *n, const json_t *tree) {
    const json_t *keys = parse_string(n->importer->scratch, tree, "context");
    if (!n->paths) return keys;
    const json_t *tuples =
        fr_json_at(n->importer->archive.program, "graph_module.treespec_namedtuple_fields");
    const json_t *tuple = json_object_get(tuples, fr_json_text(tree, "context"));
    if (tuple) return fr_json_at(tuple, "field_names");
    if (json_is_array(json_array_get(keys, 0))) return json_array_get(keys, 0);
    return keys ? keys : fr_json_at(tree, "context.dict_context");
}

static void collect(naming *n, const json_t *tree, const char *name) {
    if (!json_is_string(fr_json_at(tree, "type"))) {
        FR_PUSH(n->importer->scratch, n->names, name);
        return;
    }
    const json_t *keys = keys_of(n, tree), *child;
    size_t i;
    json_array_foreach (children_of(tree), i, child)
        collect(n, child, step_into(n, name, json_array_get(keys, i), i));
}

/* The inputs are a pair: the positional arguments and the named ones. */
static fr_torch_names collect_inputs(naming *n) {
    const json_t *parameters = fr_json_at(signature_of(n->importer), "forward_arg_names");
    const json_t *groups = children_of(tree_of(n->importer, "in_spec")), *group, *child;
    size_t i, k;
    json_array_foreach (groups, i, group) {
        const json_t *keys = i ? parse_string(n->importer->scratch, group, "context") : parameters;
        json_array_foreach (children_of(group), k, child) {
            const char *name = json_string_value(json_array_get(keys, k));
            if (!name) return (fr_torch_names){0};
            collect(n, child, name);
        }
    }
    return n->names;
}

fr_torch_names fr_torch_input_names(fr_torch_importer *importer) {
    return collect_inputs(&(naming){importer});
}

fr_torch_names fr_torch_input_paths(fr_torch_importer *importer) {
    return collect_inputs(&(naming){importer, true});
}

fr_torch_names fr_torch_output_names(fr_torch_importer *importer) {
    naming n = {importer};
    collect(&n, tree_of(importer, "out_spec"), NULL);
    return n.names;
}
