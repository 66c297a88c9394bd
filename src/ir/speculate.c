#include "ir/speculate.h"

void fr_speculate(fr_builder *b, fr_speculation kind, fr_dim truth, const char *message,
                  fr_shape shown) {
    if (fr_dim_holds(truth) == FR_YES) return;
    b->graph->speculations |= kind;
    message = fr_format(b->arena, "%s; --no-speculation compiles a model for such inputs", message);
    fr_add_check(b, (fr_check){truth, message, shown, kind});
}

/* ---- Namesakes. */

bool fr_has_namesakes(const fr_graph *g) {
    FR_EACH (port, g->inputs) {
        for (int axis = 0; axis < port->declared.shape.rank; axis++) {
            const fr_symbol *symbol = fr_dim_as_symbol(port->declared.shape.at[axis]);
            if (symbol && symbol->namesake) return true;
        }
    }
    return false;
}

typedef struct symbol_list {
    fr_arena *arena;
    FR_LIST(const fr_symbol *) all;
} symbol_list;

static bool is_listed(const symbol_list *list, const fr_symbol *symbol) {
    FR_EACH (listed, list->all)
        if (*listed == symbol) return true;
    return false;
}

static void add_symbol(const fr_symbol *symbol, void *context) {
    symbol_list *list = context;
    if (symbol->kind == FR_SYMBOL_ENTRY && !is_listed(list, symbol))
        FR_PUSH(list->arena, list->all, symbol);
}

static symbol_list entry_symbols_of(fr_builder *b, fr_dim size) {
    symbol_list list = {b->arena};
    fr_dim_each_symbol(size, add_symbol, &list);
    return list;
}

/* Where an entry symbol comes from, for a message. */
static const char *place_of(fr_builder *b, const fr_symbol *symbol) {
    FR_EACH (port, b->graph->inputs)
        for (int axis = 0; axis < port->declared.shape.rank; axis++)
            if (port->declared.shape.at[axis] == symbol->dim)
                return fr_format(b->arena, "axis %d of input \"%s\"", axis,
                                 fr_without_holes(b->arena, port->name));
    return "an input";
}

static void tie(fr_builder *b, const fr_symbol *first, const fr_symbol *second) {
    const char *message =
        fr_format(b->arena, "the size \"%s\" is {} in %s, but {} in %s",
                  fr_without_holes(b->arena, first->name), place_of(b, first), place_of(b, second));
    const fr_origin *origin = b->origin;
    b->origin = NULL; /* the inputs are at fault, not the node */
    fr_speculate(b, FR_NAMESAKES_AGREE, fr_dim_eq(first->dim, second->dim), message,
                 FR_SHAPE(first->dim, second->dim));
    b->origin = origin;
}

/* The oldest namesake that can stand in for `symbol` among those listed: an older one of them, or
 * one that is known to equal another of them. NULL if there is none. */
static const fr_symbol *partner_of(const fr_symbol *symbol, const symbol_list *list) {
    const fr_symbol *best = NULL;
    for (const fr_symbol *other = symbol->namesake; other && other != symbol;
         other = other->namesake) {
        if (best && best->id < other->id) continue;
        const fr_symbol *known = fr_dim_as_symbol(fr_dim_refresh(other->dim));
        if (known && known->id < symbol->id && is_listed(list, known)) best = other;
    }
    return best;
}

/* Whether `truth` holds once each listed symbol is replaced with its partner. */
static bool holds_if_tied(fr_dim truth, const symbol_list *list) {
    FR_EACH (symbol, list->all) {
        const fr_symbol *partner = partner_of(*symbol, list);
        if (partner) truth = fr_dim_substitute(truth, (*symbol)->dim, fr_dim_refresh(partner->dim));
    }
    return fr_dim_is(truth, 1);
}

/* A tie that the proof does not need would only cost a second compile when the sizes differ. The
 * search tries the proof again for each symbol, so a long list is left as it is. */
static void drop_unneeded(symbol_list *list, fr_dim truth) {
    enum { MAX_SEARCHED = 16 };
    if (list->all.count > MAX_SEARCHED) return;
    for (int i = list->all.count - 1; i >= 0; i--) {
        const fr_symbol *symbol = list->all.at[i];
        list->all.at[i] = list->all.at[--list->all.count];
        if (!holds_if_tied(truth, list)) list->all.at[list->all.count++] = symbol;
    }
}

void fr_tie_namesakes(fr_builder *b, fr_dim truth) {
    if (!fr_may_speculate(b, FR_NAMESAKES_AGREE) || fr_is_nested(b) || b->trusting) return;
    symbol_list list = entry_symbols_of(b, truth = fr_dim_refresh(truth));
    if (!holds_if_tied(truth, &list)) return;
    drop_unneeded(&list, truth);
    /* Each tie changes what is known of the symbols, so all partners are found first. */
    const fr_symbol **partners = FR_NEW(b->arena, const fr_symbol *, list.all.count);
    for (int i = 0; i < list.all.count; i++) partners[i] = partner_of(list.all.at[i], &list);
    for (int i = 0; i < list.all.count; i++)
        if (partners[i]) tie(b, partners[i], list.all.at[i]);
}

static bool are_namesakes(const fr_symbol *a, const fr_symbol *b) {
    const fr_symbol *other = a->namesake;
    while (other != a && other != b) other = other->namesake;
    return other == b;
}

/* The first of the symbol and its namesakes that the open blocks have used. */
static const fr_symbol *first_in_block(fr_builder *b, const fr_symbol *symbol) {
    const fr_block *block = b->block;
    do {
        FR_EACH (used, block->namesakes)
            if (are_namesakes(*used, symbol)) return *used;
    } while ((block = block->parent));
    FR_PUSH(b->arena, b->block->namesakes, symbol);
    return symbol;
}

bool fr_tie_namesakes_in_block(fr_builder *b, int count, fr_dim *sizes) {
    if (!fr_may_speculate(b, FR_NAMESAKES_AGREE) || !fr_is_nested(b)) return false;
    bool changed = false;
    for (int i = 0; i < count; i++) {
        symbol_list list = entry_symbols_of(b, sizes[i] = fr_dim_refresh(sizes[i]));
        FR_EACH (symbol, list.all) {
            const fr_symbol *first = (*symbol)->namesake ? first_in_block(b, *symbol) : *symbol;
            if (first == *symbol) continue;
            tie(b, first, *symbol);
            sizes[i] = fr_dim_substitute(sizes[i], (*symbol)->dim, first->dim);
            changed = true;
        }
    }
    return changed;
}
