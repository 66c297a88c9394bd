/* Two rewrites that fit a decoder for generating text. They change the model's interface, so they
 * end an import, and the evaluator sees them too. */
#ifndef FR_PASSES_GENERATION_H
#define FR_PASSES_GENERATION_H

#include "import/import.h"

/* Turns each cache that grows into state of a fixed capacity:
 *
 *   graph(past: [.., n, ..])            graph(past: [.., capacity, ..], length: [n, 0])
 *   present = concat past, new    =>    present = update_cache past, new, n
 *   ... present ...                     ... (slice present) ...
 *
 * The new input is empty, and only its shape counts. That keeps the length a size that is known on
 * entry. The graph's `states` then lists every output that updates an input at its capacity. */
fr_status fr_make_caches_state(fr_imported *imported, fr_error *err);

/* Cuts the logits, [batch, tokens, vocabulary], to the last token, and with them all the work that
 * only they need. They are the output named "logits", or else the first. */
fr_status fr_keep_last_logits(fr_graph *g, fr_error *err);

#endif
