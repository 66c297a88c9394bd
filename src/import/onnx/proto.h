/* The parts of an ONNX file that inference needs, as plain structures. Absent text is "", never
 * NULL, and the default domain is always "". */
#ifndef FR_IMPORT_ONNX_PROTO_H
#define FR_IMPORT_ONNX_PROTO_H

#include "import/import.h"

typedef struct fr_onnx_graph fr_onnx_graph;
typedef FR_LIST(const char *) fr_onnx_names;

/* A TensorProto or SparseTensorProto, which is not decoded until it is used. */
typedef struct fr_onnx_stored {
    const char *name;
    fr_bytes message;
    bool sparse;
    fr_val literal;         /* once it has been read */
    const fr_tensor *given; /* by the user, in place of the message's elements; or NULL */
} fr_onnx_stored;

/* Numbered as in the file. */
typedef enum fr_onnx_attribute_type {
    FR_ONNX_UNTYPED = 0,
    FR_ONNX_FLOAT = 1,
    FR_ONNX_INT = 2,
    FR_ONNX_STRING = 3,
    FR_ONNX_TENSOR = 4,
    FR_ONNX_GRAPH = 5,
    FR_ONNX_FLOATS = 6,
    FR_ONNX_INTS = 7,
    FR_ONNX_STRINGS = 8,
    FR_ONNX_SPARSE_TENSOR = 11
} fr_onnx_attribute_type;

/* An AttributeProto. A single number or string is stored as a list of one. */
typedef struct fr_onnx_attribute {
    const char *name;
    const char *reference; /* in a function: the name of the call's attribute that it stands for */
    fr_onnx_attribute_type type;
    FR_LIST(int64_t) integers;
    FR_LIST(double) reals;
    fr_onnx_names strings;
    fr_onnx_stored *tensor;
    fr_onnx_graph *graph;
} fr_onnx_attribute;

typedef FR_LIST(fr_onnx_attribute) fr_onnx_attributes;

/* A NodeProto. */
typedef struct fr_onnx_node_proto {
    const char *name, *op, *domain, *overload;
    fr_onnx_names inputs, outputs;
    fr_onnx_attributes attributes;
} fr_onnx_node_proto;

typedef enum fr_onnx_container {
    FR_ONNX_NO_CONTAINER,
    FR_ONNX_SEQUENCE, /* of tensors */
    FR_ONNX_MAP,
    FR_ONNX_MAPS /* a sequence of maps */
} fr_onnx_container;

/* An input or output of a graph. */
typedef struct fr_onnx_port {
    fr_declaration declared;
    bool optional;
    fr_onnx_container container;
    fr_declaration element; /* of a sequence, or the values of a map */
    fr_dtype key_dtype;
    /* why it cannot be a port of the model, such as "is a sparse tensor"; or NULL */
    const char *obstacle;
} fr_onnx_port;

struct fr_onnx_graph {
    const char *name, *description;
    FR_LIST(fr_onnx_node_proto) nodes;
    FR_LIST(fr_onnx_stored) initializers;
    FR_LIST(fr_onnx_port) inputs, outputs;
    fr_onnx_names captures; /* the names that it uses from enclosing graphs; set by fr_onnx_order */
};

typedef struct fr_onnx_opset {
    const char *domain;
    int64_t version;
} fr_onnx_opset;

typedef FR_LIST(fr_onnx_opset) fr_onnx_opsets;

typedef struct fr_onnx_function {
    const char *name, *domain, *overload;
    fr_onnx_graph body;
    fr_onnx_attributes defaults;
    fr_onnx_opsets opsets;
} fr_onnx_function;

typedef struct fr_onnx_model {
    int64_t ir_version, version;
    const char *producer, *producer_version, *domain, *description;
    fr_onnx_graph *graph;
    fr_onnx_opsets opsets;
    FR_LIST(fr_onnx_function) functions;
    FR_LIST(fr_property) metadata;
} fr_onnx_model;

/* Parses a model. The result points into `file` and `arena`. */
fr_status fr_onnx_parse(fr_bytes file, fr_arena *arena, fr_onnx_model *model, fr_error *err);

/* Whether the file is the text that Git LFS leaves in place of a large one. */
bool fr_onnx_is_lfs_pointer(fr_bytes file);

/* In a graph and its subgraphs, drops the nodes that no output needs and sorts the rest
 * topologically. Nodes that are in order already keep their order. */
fr_status fr_onnx_order(fr_onnx_graph *graph, fr_arena *arena, fr_error *err);

/* The names that a node of a sorted graph reads: its operands, and what its subgraphs capture. */
fr_onnx_names fr_onnx_reads(fr_arena *arena, const fr_onnx_node_proto *proto);

#endif
