/* Joins the items of two paths with a branch node. */
#include "import/onnx/fork.h"
#include "ops/compose.h"
#include "ops/control.h"

static void reconcile(fr_builder *b, const fr_onnx_path paths[2], int index, int first_inner) {
    fr_item_form form;
    fr_item x = paths[0].results[index], y = paths[1].results[index];
    if (fr_items_match(x, y)) return;
    if (!fr_common_form(b, x, y, first_inner, &form))
        fr_build_fail(b, FR_E_UNSUPPORTED,
                      "the type of a value depends on data, which is not supported");
    for (int k = 0; k < 2 && !fr_failed(b); k++) {
        fr_enter_block(b, paths[k].block);
        paths[k].results[index] = fr_item_convert(b, paths[k].results[index], &form);
        fr_close_block(b);
    }
}

static void yield_in(fr_builder *b, fr_block *block, fr_val v) {
    fr_enter_block(b, block);
    fr_yield(b, v);
    fr_close_block(b);
}

/* Whether both blocks only return tensors of sizes. No node is needed then: each result is a
 * symbolic selection. */
static bool only_choose_sizes(fr_builder *b, const fr_block *yes, const fr_block *no) {
    if (yes->nodes.count || no->nodes.count) return false;
    for (int i = 0; i < yes->results.count; i++) {
        fr_val x = yes->results.at[i], y = no->results.at[i];
        if (!fr_known_sizes(b, x) || !fr_known_sizes(b, y) || !fr_type_equal(&x->type, &y->type))
            return false;
    }
    return true;
}

void fr_onnx_join(fr_builder *b, fr_val condition, const fr_onnx_path paths[2], int count,
                  int first_inner, fr_item *joined) {
    fr_block *yes = paths[0].block, *no = paths[1].block;
    FR_LIST(fr_val *) differing = {
        0}; /* a part that is the same on both paths comes from outside */
    for (int i = 0; i < count; i++) {
        reconcile(b, paths, i, first_inner);
        if (fr_failed(b)) return;
        const fr_val *if_so = paths[0].results[i]->parts, *if_not = paths[1].results[i]->parts;
        joined[i] = fr_item_like(b, paths[0].results[i], if_so);
        for (int k = 0; k < joined[i]->count; k++) {
            if (if_so[k] == if_not[k]) continue;
            yield_in(b, yes, if_so[k]);
            yield_in(b, no, if_not[k]);
            FR_PUSH(b->arena, differing, &joined[i]->parts[k]);
        }
    }
    if (differing.count == 0) return;
    const fr_node *branch = only_choose_sizes(b, yes, no) ? NULL : fr_branch(b, condition, yes, no);
    for (int i = 0; i < differing.count; i++)
        *differing.at[i] = branch ? fr_result(b, branch, i)
                                  : fr_select(b, condition, yes->results.at[i], no->results.at[i]);
}
