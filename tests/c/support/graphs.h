/* Graphs written as text (see ir/parse.h), and running them on random inputs. Each function fails
 * the test if anything goes wrong. */
#ifndef FR_TESTS_GRAPHS_H
#define FR_TESTS_GRAPHS_H

#include "ir/builder.h"
#include "testing.h"

/* Parses and verifies. */
fr_graph *parse_graph(fr_arena *arena, const char *text);

const char *graph_text(fr_arena *arena, const fr_graph *g);

/* An input for each of the graph's, filled by fr_fill_random. Entry symbols take their values from
 * `sizes` in order of appearance, starting over when it runs out. */
fr_tensor *random_inputs(fr_arena *arena, const fr_graph *g, fr_ints sizes, uint64_t seed);

/* The outputs of the reference evaluator. */
fr_tensor *evaluate_graph(fr_arena *arena, const fr_graph *g, const fr_tensor *inputs);

/* Types and shapes are equal. Floats differ by at most tolerance * (1 + |expected|), and are NaN in
 * the same places; other elements are equal. */
void assert_tensors_close(const fr_tensor *actual, const fr_tensor *expected, double tolerance);

/* The same as parse_graph and evaluate_graph, for a list of literals: "f32[2](1, 2), i64(3)". */
fr_tensor *parse_tensors(fr_arena *arena, const char *literals);

/* The graph gives `outputs` for `inputs`, which are lists of literals. */
void assert_evaluates(fr_arena *arena, const fr_graph *g, const char *inputs, const char *outputs);

/* Parsing fails, with `message` among its words. */
void assert_refused(fr_arena *arena, const char *text, const char *message);

#endif
