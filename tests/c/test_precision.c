/* The precision policy: its keys and tolerances, and its way into an artifact and back. */
#include "measure/build.h"
#include "strategy/precision.h"
#include "support/compiled.h"

static const fr_options direct_only = {sizeof direct_only, .no_winograd = true};

/* Stores that released versions exported are looked up by these numbers. */
static void keys_are_those_that_were_released(void **state) {
    assert_int_equal(fr_precision_key(fr_precision_of(NULL)), 0);
    assert_int_equal(fr_precision_key(fr_precision_of(&(fr_options){sizeof(fr_options)})), 0);
    assert_int_equal(fr_precision_key(fr_precision_of(&direct_only)), 1);
}

static void transforms_do_not_loosen_a_tolerance(void **state) {
    const fr_precision policies[] = {fr_precision_of(NULL), fr_precision_of(&direct_only)};
    for (int i = 0; i < FR_COUNT(policies); i++) {
        assert_true(fr_tolerance_for(policies[i], FR_F32) == 1e-4);
        assert_true(fr_tolerance_for(policies[i], FR_F64) == 1e-4);
        assert_true(fr_tolerance_for(policies[i], FR_F16) == 1e-2);
        assert_true(fr_tolerance_for(policies[i], FR_BF16) == 1e-2);
    }
}

static const fr_model *compile_with(fr_arena *arena, const fr_options *options) {
    fr_error err;
    fr_request request = {0};
    fr_imported imported = {
        .graph = parse_graph(arena, "graph(%x: f32[4]) {\n%y = neg %x\nreturn %y\n}")};
    fr_model *model;
    assert_ok(fr_read_options(arena, options, &request.options, &err), &err);
    assert_ok(fr_build_graph(arena, &request, &imported, &model, &err), &err);
    return model;
}

static bool transforms_after_adopting(fr_arena *arena, fr_options options, const fr_model *model) {
    fr_adopt_precision(arena, &options, model);
    return fr_precision_of(&options).allows_transforms;
}

ARENA_TEST(an_artifact_records_its_policy) {
    const fr_options defaults = {sizeof defaults};
    const fr_model *plain = compile_with(arena, &defaults),
                   *direct = compile_with(arena, &direct_only);
    assert_null(fr_model_find_note(plain, "build", "winograd"));
    assert_string_equal(fr_model_find_note(direct, "build", "winograd"), "off");
    assert_true(transforms_after_adopting(arena, defaults, plain));
    assert_false(transforms_after_adopting(arena, defaults, direct));
    assert_false(transforms_after_adopting(arena, direct_only, plain));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(keys_are_those_that_were_released),
                                       cmocka_unit_test(transforms_do_not_loosen_a_tolerance),
                                       cmocka_unit_test(an_artifact_records_its_policy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
