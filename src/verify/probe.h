/* Looks at the values inside a compiled model, beside the reference evaluator's.
 *
 * Making a value an output of the model would change layouts, strategies and fusion, and could hide
 * the fault. So values are made outputs after all the passes. One that is stored anyway then only
 * moves, and the kernels stay the same. Any other ends the fused group that it lay in. */
#ifndef FR_VERIFY_PROBE_H
#define FR_VERIFY_PROBE_H

#include "artifact/source_map.h"
#include "verify/locate.h"

/* A value of the graph as imported that the compiled code has too. */
typedef struct fr_tap {
    const fr_file_node *source;
    fr_val expected; /* in the reference's graph */
    fr_val seen;     /* its equal in the lowered graph, which may be dead */
    fr_val value;    /* what that is a view of, or is: the code computes this */
    bool stored;
    double error; /* as last measured; negative before */
} fr_tap;

typedef FR_LIST(fr_tap *) fr_taps;

/* A graph whose outputs are chosen anew for each look. */
typedef struct fr_specimen {
    fr_imported imported;
    fr_source_map source_map;
    fr_block whole; /* a copy of its body */
} fr_specimen;

typedef struct fr_probe {
    fr_arena *arena;
    const fr_search *search;
    fr_specimen plain, lowered;
    fr_target_build part; /* the whole model's steps */
    fr_model *plan;       /* likewise */
    int *computed_by;     /* by value id: the step, or -1 */
    fr_taps taps;         /* in the file's order */
} fr_probe;

fr_status fr_probe_open(fr_arena *arena, const fr_search *search, fr_probe *probe, fr_error *err);

/* Compiles and runs what the taps need, and sets their errors. With `outputs_differ` not NULL, the
 * whole model is run, and that is set too. */
fr_status fr_probe_look(fr_probe *probe, fr_taps taps, bool *outputs_differ, fr_error *err);

bool fr_tap_differs(const fr_probe *probe, const fr_tap *tap);

#endif
