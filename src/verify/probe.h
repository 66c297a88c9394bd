/* Compares values inside a compiled model with the reference evaluator's.
 *
 * To be read, a value must become an output. Doing that before the passes would change layouts,
 * strategies and fusion, and could hide the fault; so it is done after them. A value that a step
 * stores anyway then only moves to another buffer, and all kernels stay the same. A value inside a
 * fused group ends that group, whose kernel therefore changes. */
#ifndef FR_VERIFY_PROBE_H
#define FR_VERIFY_PROBE_H

#include "artifact/source_map.h"
#include "verify/locate.h"

/* A value of the imported graph that still exists after the passes, and so can be compared. */
typedef struct fr_probe_point {
    const fr_file_node *source;
    fr_val expected; /* the value in the reference graph */
    fr_val seen;     /* the same value in the lowered graph, where it may be dead */
    fr_val value;    /* what the code computes: `seen` itself, or the value that it is a view of */
    bool stored;     /* a step writes `value` to a buffer; otherwise it is inside a fused group */
    double error;    /* from the last comparison; negative before the first */
} fr_probe_point;

typedef FR_LIST(fr_probe_point *) fr_probe_points;

/* A graph whose outputs are replaced for each comparison. */
typedef struct fr_probed_graph {
    fr_imported imported;
    fr_source_map source_map;
    fr_block whole; /* its body before any was cut off */
} fr_probed_graph;

typedef struct fr_probe {
    fr_arena *arena;
    const fr_divergence_search *search;
    fr_probed_graph reference, lowered;
    fr_target_build build;  /* the whole model's program */
    fr_model *plan;         /* the whole model's steps, for reports */
    int *computed_by;       /* by value id: the step that computes it, or -1 */
    fr_probe_points points; /* in the file's order */
} fr_probe;

/* Imports the model twice, lowers one copy, and finds the points. */
fr_status fr_probe_open(fr_arena *arena, const fr_divergence_search *search, fr_probe *probe,
                        fr_error *err);

/* Compiles and runs as much of the model as the points need, and sets their errors. If
 * `outputs_differ` is not NULL, the whole model is run, and it is set to whether any output
 * differs. */
fr_status fr_probe_compare(fr_probe *probe, fr_probe_points points, bool *outputs_differ,
                           fr_error *err);

/* Whether the point's last error is above the search's tolerance. */
bool fr_point_differs(const fr_probe *probe, const fr_probe_point *point);

#endif
