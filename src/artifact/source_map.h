/* The source map: which steps do the work of each node of the model's file.
 *
 * A pass never edits a value: it points the old one at an equal replacement, and dead nodes stay in
 * the graph's arena. So a record of the graph as imported is enough to find any of its values again
 * after all the passes. The rewrite driver sets those pointers, except where a rule recomputes an
 * inner value of its pattern and says so with fr_note_recomputed. */
#ifndef FR_ARTIFACT_SOURCE_MAP_H
#define FR_ARTIFACT_SOURCE_MAP_H

#include "codegen/schedule/schedule.h"

/* A node of the model's file. */
typedef struct fr_file_node {
    const fr_origin *origin;
    int number;    /* rises in the order in which they run */
    bool computes; /* it is more than a view */
    FR_LIST(const struct fr_file_node *) producers;
} fr_file_node;

/* An IR node that the importer made for a node of the file. Constants are left out. */
typedef struct fr_imported_node {
    const fr_node *node;
    const fr_val *in; /* its operands as imported */
    const fr_file_node *source;
    bool nested; /* in a branch or a loop */
} fr_imported_node;

typedef struct fr_source_map {
    fr_arena *arena;
    FR_LIST(fr_imported_node)
    imported_nodes; /* in order; a block's come before the node that has it */
    FR_LIST(const fr_file_node *) sources;
    fr_map by_origin;
} fr_source_map;

/* Records a graph as imported. Call it before any pass. */
fr_source_map fr_source_map_of(fr_arena *arena, const fr_graph *g);

/* The value that has replaced `v`, or `v` itself. It is dead if it has no uses. */
fr_val fr_current_value(fr_val v);

/* If `v` is a view, the current value of its operand; otherwise NULL. */
fr_val fr_viewed(fr_val v);

/* An array that gives, for each value's id, the step that computes it, or -1. */
int *fr_steps_of_values(fr_arena *arena, const fr_schedule *schedule);

typedef FR_LIST(const fr_file_node *) fr_file_nodes;

/* For each step, the nodes of the file whose work it does, in order. */
fr_file_nodes *fr_sources_of_steps(const fr_source_map *source_map, const fr_schedule *schedule);

#endif
