#include "codegen/schedule/memory.h"

#include "base/integer.h"

/* Least growth first. Then the slot that was used last, which is likeliest to be in the cache,
 * unless it is so much larger that a later buffer would miss it. */
static bool is_better(const fr_slot *a, const fr_slot *b, int64_t bytes) {
    enum { ROOMY = 8 };
    bool a_fits = a->guess >= bytes, b_fits = b->guess >= bytes;
    if (!a_fits || !b_fits) return a->guess > b->guess;
    if (a->guess / ROOMY > bytes || b->guess / ROOMY > bytes) return a->guess < b->guess;
    return a->free_after > b->free_after;
}

static fr_slot *find_slot(fr_memory_plan *plan, const fr_buffer *buffer, fr_arena *arena) {
    fr_slots *side = buffer->on_device ? &plan->device : &plan->host;
    __typeof__(side->fixed) *slots = buffer->grows ? &side->growing : &side->fixed;
    int64_t bytes = fr_dim_guess(buffer->bytes);
    fr_slot *best = NULL;
    FR_EACH (slot, *slots)
        if ((*slot)->free_after < buffer->first && (!best || is_better(*slot, best, bytes)))
            best = *slot;
    if (best) return best;
    best = FR_NEW(arena, fr_slot, 1);
    *best = (fr_slot){slots->count, buffer->grows};
    FR_PUSH(arena, *slots, best);
    return best;
}

static void add_size(fr_slot *slot, fr_dim bytes, fr_arena *arena) {
    FR_EACH (size, slot->sizes) {
        fr_dim larger = fr_dim_max(*size, bytes);
        if (larger != *size && larger != bytes) continue;
        *size = larger;
        return;
    }
    FR_PUSH(arena, slot->sizes, bytes);
}

void fr_plan_memory(fr_memory_plan *plan, fr_arena *arena) {
    FR_EACH (item, plan->buffers) {
        fr_buffer *buffer = *item;
        fr_slot *slot = buffer->slot = find_slot(plan, buffer, arena);
        slot->free_after = buffer->last;
        slot->guess = fr_max_int(slot->guess, fr_dim_guess(buffer->bytes));
        if (!slot->grows) add_size(slot, buffer->bytes, arena);
    }
}
