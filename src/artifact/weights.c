#include "artifact/weights.h"

#include "base/digest.h"
#include "base/integer.h"
#include "base/progress.h"
#include "ops/eval/evaluate.h"
#include "runtime/abi.h"

enum { REPORT_EVERY = 8 << 20 };

int64_t fr_weight_bytes(const fr_weight *weight) {
    const fr_type *type = &weight->value->type;
    return fr_ceil_div_int(fr_static_elements(&type->shape) * fr_dtype_bits(type->dtype), 8);
}

/* The offset at which the store already has these bytes. If it lacks them, records that they will
 * be at `offset`, and returns that. */
static int64_t find_or_note(fr_weight_store *store, const void *bytes, size_t size,
                            int64_t offset) {
    if (size == 0) return offset;
    fr_digest digest = fr_digest_of(bytes, size);
    const int64_t *earlier = fr_map_find(&store->known, digest.text);
    if (earlier) return *earlier;
    fr_map_set(&store->known, digest.text, fr_copy(store->known.arena, &offset, sizeof offset));
    return offset;
}

static fr_status put_weight(fr_weight_store *store, fr_weight *weight, fr_arena *scratch,
                            fr_error *err) {
    fr_outfile *file = store->file;
    int64_t offset = fr_round_up_int(file->size - store->start, FR_ALIGNMENT);
    fr_tensor tensor;
    FR_TRY(fr_evaluate_constant(weight->value, scratch, &tensor, err));
    weight->offset = find_or_note(store, tensor.data, fr_tensor_bytes(&tensor), offset);
    if (weight->offset != offset) return FR_OK;
    fr_outfile_pad_to(file, store->start + offset);
    fr_outfile_put(file, tensor.data, fr_tensor_bytes(&tensor));
    return fr_outfile_check(file, err);
}

fr_status fr_put_weights(fr_weight_store *store, fr_weights weights, fr_error *err) {
    int64_t total = 0, done = 0, next_report = 0;
    FR_EACH (weight, weights) total += fr_weight_bytes(weight);
    FR_EACH (weight, weights) {
        if (done >= next_report) {
            FR_TRY(fr_report_progress(store->options, "packing weights", done, total, err));
            next_report = done + REPORT_EVERY;
        }
        fr_arena *scratch = fr_arena_child(store->file->arena);
        fr_status status = put_weight(store, weight, scratch, err);
        fr_arena_release(scratch);
        FR_TRY(status);
        done += fr_weight_bytes(weight);
    }
    return FR_OK;
}

int64_t fr_distinct_weight_bytes(fr_arena *arena, fr_weights weights) {
    fr_map seen = {arena};
    int64_t total = 0;
    FR_EACH (weight, weights) {
        int64_t bytes = fr_weight_bytes(weight);
        if (bytes == 0 || fr_map_get(&seen, &weight->offset, sizeof weight->offset)) continue;
        fr_map_put(&seen, &weight->offset, sizeof weight->offset, weight);
        total = fr_round_up_int(total, FR_ALIGNMENT) + bytes;
    }
    return total;
}
