/* Scans the words, numbers, sizes and types of the IR's text form. Errors go to the builder. After
 * the first, every function here consumes nothing and returns a harmless default. */
#ifndef FR_IR_SCANNER_H
#define FR_IR_SCANNER_H

#include "ir/builder.h"

typedef struct fr_scanner {
    fr_builder *b;
    const char *at;
    int line, depth;
    fr_map symbols; /* by name */
    bool declaring; /* an unknown name in a size is a new entry symbol */
} fr_scanner;

/* Skips spaces and a comment, and returns the next character, which may be a newline. */
char fr_scan_peek(fr_scanner *s);
void fr_scan_blank_lines(fr_scanner *s);

/* `token` is punctuation or a whole word. */
bool fr_scan_accept(fr_scanner *s, const char *token);
void fr_scan_expect(fr_scanner *s, const char *token);
void fr_scan_fail(fr_scanner *s, const char *expected);

/* For looping over a list, of which `count` items have been read: consumes the comma before the
 * next and returns true, or consumes `close` and returns false. */
bool fr_scan_more(fr_scanner *s, int64_t count, const char *close);

/* Call these around anything that nests. fr_scan_enter returns false if the nesting is too deep. */
bool fr_scan_enter(fr_scanner *s);
void fr_scan_leave(fr_scanner *s);

const char *fr_scan_word(fr_scanner *s);
const char *fr_scan_string(fr_scanner *s);
int64_t fr_scan_int(fr_scanner *s);
double fr_scan_float(fr_scanner *s);
fr_ints fr_scan_ints(fr_scanner *s);
fr_dim fr_scan_size(fr_scanner *s);
fr_shape fr_scan_shape(fr_scanner *s);

bool fr_scan_at_dtype(fr_scanner *s);
fr_dtype fr_scan_dtype(fr_scanner *s);
fr_type fr_scan_type(fr_scanner *s);

/* Evaluates a size such as "2*n*div(m + 1, 2)" apart from any graph. `symbols` maps names to
 * constants of `algebra`. False if the text is malformed, has another symbol, or overflows. */
bool fr_evaluate_size_text(fr_arena *arena, fr_algebra *algebra, fr_map symbols, const char *text,
                           int64_t *value);

#endif
