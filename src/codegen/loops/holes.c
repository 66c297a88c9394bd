#include "codegen/loops/holes.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/loops/printer.h"

/* A hole is its kind and its number, after one of these, which no C source has. A fixed one has its
 * value for a number. */
#define MARK '\001'

typedef struct hole {
    fr_hole_kind kind;
    int64_t number;
} hole;

static const char *hole_text(fr_arena *arena, hole h) {
    return fr_format(arena, "%c%c%lld", MARK, h.kind, (long long)h.number);
}

/* Copies `*text` up to its next hole, and steps over that. Returns false at the end. */
static bool next_hole(fr_text *out, const char **text, hole *h) {
    char *mark = strchr(*text, MARK);
    fr_put_bytes(out, *text, mark ? (size_t)(mark - *text) : strlen(*text));
    if (!mark) return false;
    h->kind = (fr_hole_kind)mark[1];
    h->number = strtoll(mark + 2, &mark, 10);
    *text = mark;
    return true;
}

const char *fr_add_hole(fr_arena *arena, fr_dims *holes, fr_hole_kind kind, fr_dim value) {
    if (kind == FR_FIXED_HOLE) return hole_text(arena, (hole){kind, fr_dim_value(value)});
    FR_PUSH(arena, *holes, value);
    return hole_text(arena, (hole){kind, holes->count - 1});
}

const char *fr_move_holes(fr_arena *arena, fr_algebra *algebra, const char *excerpt, bool opens_all,
                          fr_callers *callers) {
    fr_callers moved = {0};
    FR_EACH (c, *callers) FR_PUSH(arena, moved, (fr_caller){.sizes = c->sizes});
    fr_text out = fr_text_in(arena);
    int count = 0;
    for (hole h; next_hole(&out, &excerpt, &h);) {
        fr_hole_kind kind = opens_all && h.kind != FR_BOUND_HOLE ? FR_OPEN_HOLE : h.kind;
        for (int i = 0; kind != FR_FIXED_HOLE && i < moved.count; i++)
            FR_PUSH(arena, moved.at[i].holes,
                    h.kind == FR_FIXED_HOLE ? fr_dim_const(algebra, h.number)
                                            : callers->at[i].holes.at[h.number]);
        if (kind != FR_FIXED_HOLE) h = (hole){kind, count++};
        fr_put(&out, hole_text(arena, h));
    }
    *callers = moved;
    return out.data;
}

/* ---- Filling. */

static fr_dim argument_of(const fr_caller *c, hole h, int64_t unit) {
    return unit == 1 ? c->holes.at[h.number] : fr_dim_divi(c->holes.at[h.number], unit);
}

/* Whether each caller has nothing in the slot yet, or just what it is to pass. */
static bool fits_slot(fr_callers callers, hole h, int64_t unit, int slot) {
    FR_EACH (c, callers) {
        fr_dim taken = slot < c->sizes->count ? c->sizes->at[slot] : NULL;
        if (taken && taken != argument_of(c, h, unit)) return false;
    }
    return true;
}

static const char *pass_as_argument(fr_arena *arena, fr_callers callers, hole h, int64_t unit) {
    int slot = 0;
    while (!fits_slot(callers, h, unit, slot)) slot++;
    FR_EACH (c, callers) {
        while (c->sizes->count <= slot) FR_PUSH(arena, *c->sizes, NULL);
        c->sizes->at[slot] = argument_of(c, h, unit);
    }
    if (unit == 1) return fr_format(arena, "a->size[%d]", slot);
    return fr_format(arena, "(a->size[%d] * %s)", slot, fr_c_integer(arena, unit));
}

/* A power of two that divides all the values stays in the text: it tells the C compiler that there
 * are only whole vectors. */
static const char *filling(fr_arena *arena, fr_callers callers, hole h) {
    if (h.kind == FR_FIXED_HOLE) return fr_c_integer(arena, h.number);
    int64_t least = INT64_MAX, most = INT64_MIN, bits = 0;
    FR_EACH (c, callers) {
        if (!fr_dim_is_const(c->holes.at[h.number])) return pass_as_argument(arena, callers, h, 1);
        int64_t value = fr_dim_value(c->holes.at[h.number]);
        least = fr_min_int(least, value);
        most = fr_max_int(most, value);
        bits |= value;
    }
    if (least == most || h.kind == FR_BOUND_HOLE) return fr_c_integer(arena, most);
    return pass_as_argument(arena, callers, h, fr_max_int(bits & -bits, 1));
}

const char *fr_fill_holes(fr_arena *arena, const char *text, fr_callers callers) {
    fr_text out = fr_text_in(arena);
    for (hole h; next_hole(&out, &text, &h);) fr_put(&out, filling(arena, callers, h));
    return out.data;
}

void fr_pad_sizes(fr_algebra *algebra, fr_callers callers) {
    FR_EACH (c, callers)
        FR_EACH (size, *c->sizes)
            if (!*size) *size = fr_dim_const(algebra, 0);
}
