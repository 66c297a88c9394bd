#include "codegen/loops/parts.h"

#include <string.h>

#include "base/integer.h"
#include "base/map.h"
#include "base/text.h"
#include "codegen/loops/definitions.h"

#define PART "FR_PART "
#define GENERAL_PART "FR_GENERAL_PART "

typedef struct part {
    fr_kernel_source source; /* with holes, and without the declaration of k_args */
    fr_callers callers;
    int kernels; /* how many have it */
    bool is_apart;
    int number; /* among the sources, if it is apart */
} part;

/* A marked function of one kernel. */
typedef struct function {
    int index;          /* among the kernel's definitions */
    fr_definition call; /* the macro that stands for it where it is apart */
    const bool *needs;  /* for each definition */
    part *part;
} function;

typedef struct kernel {
    fr_definitions definitions;
    FR_LIST(function) functions;
} kernel;

typedef struct sharing {
    fr_arena *arena, *scratch;
    fr_algebra *algebra;
    fr_definitions prelude;
    fr_map by_text;
    FR_LIST(part *) parts;
} sharing;

/* ---- Finding the parts. */

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *name_of(const fr_definition *d) { return d->names.at[0]; }

/* FR_PART void k_f(int n) {...} => #define k_f ((void (*)(int n))*a->parts[slot]) */
static fr_definition call_through_table(fr_arena *arena, const fr_definition *d, int slot) {
    const char *name = name_of(d), *type = strchr(d->code, ' ') + 1;
    const char *parameters = strchr(type, '(');
    char *macro = fr_format(arena, "#define %s ((%.*s(*)%.*s)*a->parts[%d])", name,
                            (int)(parameters - strlen(name) - type), type,
                            (int)strcspn(parameters, "{") - 1, parameters, slot);
    for (char *c = macro; (c = strchr(c, '\n'));) *c = ' ';
    fr_definition call = fr_split_definitions(arena, macro).at[0];
    call.text = fr_format(arena, "#undef %s\n%s\n", name, macro);
    return call;
}

/* The text that `own` needs, where all other parts are apart; or if that is NULL, the text that
 * k_run needs beside those that are. */
static const char *excerpt(const sharing *s, const kernel *k, function *own) {
    fr_definitions all = k->definitions;
    all.at = fr_copy(s->scratch, all.at, (size_t)all.count * sizeof *all.at);
    FR_EACH (f, k->functions)
        if (own ? f != own : f->part->is_apart) all.at[f->index] = f->call;
    const bool *needs =
        fr_needed_for(s->scratch, own ? name_of(&own->call) : "k_run", all, s->prelude);
    if (own) own->needs = needs;
    fr_text text = fr_text_in(s->scratch);
    for (int i = 0; i < all.count; i++)
        if (needs[i]) fr_put(&text, all.at[i].text);
    return text.data;
}

/* With its sizes open, a tile would not be unrolled, and would run several times slower. */
static bool may_open_all(const char *text) {
    return !strstr(text, "FR_SHARED ") && !strstr(text, "FR_UNROLLED");
}

static void add_part(sharing *s, const kernel *k, function *f, fr_kernel_source source,
                     fr_callers callers) {
    const char *text = excerpt(s, k, f);
    bool is_general =
        starts_with(k->definitions.at[f->index].code, GENERAL_PART) && may_open_all(text);
    source.text = fr_format(s->scratch, "%sconst fr_function k_entry = (fr_function)%s;\n",
                            fr_move_holes(s->scratch, s->algebra, text, is_general, &callers),
                            name_of(&f->call));
    f->part = fr_map_find(&s->by_text, source.text);
    if (!f->part) {
        f->part = fr_copy(s->scratch, &(part){source}, sizeof(part));
        fr_map_set(&s->by_text, source.text, f->part);
        FR_PUSH(s->scratch, s->parts, f->part);
    }
    f->part->kernels++;
    FR_EACH (caller, callers) FR_PUSH(s->scratch, f->part->callers, *caller);
}

static kernel find_parts(sharing *s, const fr_kernel_source *source, fr_callers callers) {
    kernel k = {fr_split_definitions(s->scratch, source->text)};
    FR_EACH (d, k.definitions)
        if (starts_with(d->code, PART) || starts_with(d->code, GENERAL_PART))
            FR_PUSH(s->scratch, k.functions,
                    (function){(int)(d - k.definitions.at),
                               call_through_table(s->scratch, d, k.functions.count)});
    FR_EACH (f, k.functions) add_part(s, &k, f, *source, callers);
    return k;
}

/* Those that are shared, and those that such a one calls, which come before it. */
static void set_parts_apart(const kernel *k) {
    for (int i = k->functions.count - 1; i >= 0; i--) {
        const function *f = &k->functions.at[i];
        f->part->is_apart |= f->part->kernels > 1;
        FR_EACH (callee, k->functions)
            callee->part->is_apart |= f->part->is_apart && f->needs[callee->index];
    }
}

/* ---- The final texts. */

static void cut_out_parts(const sharing *s, const kernel *k, fr_kernel_source *source) {
    bool is_whole = true;
    FR_EACH (f, k->functions) is_whole &= !f->part->is_apart;
    if (is_whole) return;
    FR_EACH (f, k->functions)
        FR_PUSH(s->arena, source->parts, f->part->is_apart ? f->part->number : -1);
    source->text = excerpt(s, k, NULL);
}

static void append_part(const sharing *s, part *p, fr_kernel_sources *sources) {
    p->number = sources->count;
    p->source.text = fr_fill_holes(s->arena, p->source.text, p->callers);
    p->source.is_part = true;
    FR_PUSH(s->arena, *sources, p->source);
}

static int size_count(fr_callers callers) { return callers.at->sizes->count; }

/* Parts, and the kernels that have them, must agree on the layout of k_args. */
static void add_arguments_and_entries(fr_arena *arena, fr_kernel_sources sources,
                                      const fr_callers *callers) {
    int64_t buffers = 0, sizes = 0;
    FR_EACH (source, sources) {
        if (source->parts.count == 0) continue;
        buffers = fr_max_int(buffers, source->buffers);
        sizes = fr_max_int(sizes, size_count(callers[source - sources.at]));
    }
    FR_EACH (source, sources) {
        int own_sizes = source->is_part ? 0 : size_count(callers[source - sources.at]);
        bool is_whole = !source->is_part && source->parts.count == 0;
        fr_text text = fr_text_in(arena);
        fr_printf(&text, "FR_DECLARE_ARGS(k_args, %d, %d);\n%s",
                  is_whole ? source->buffers : (int)buffers, is_whole ? own_sizes : (int)sizes,
                  source->text);
        if (!source->is_part)
            fr_printf(&text, "FR_DEFINE_ENTRY(k_entry, k_args, k_run, %d, %d, %d)\n",
                      source->buffers, own_sizes, !is_whole);
        source->text = text.data;
    }
}

void fr_complete_kernels(fr_arena *arena, fr_algebra *algebra, const fr_target *target,
                         fr_kernel_sources *sources, const fr_callers *callers) {
    fr_arena *scratch = fr_arena_child(arena);
    sharing s = {
        arena, scratch, algebra, fr_split_definitions(scratch, target->prelude), {scratch}};
    int count = sources->count;
    kernel *kernels = FR_NEW(scratch, kernel, count);
    for (int k = 0; k < count; k++) kernels[k] = find_parts(&s, &sources->at[k], callers[k]);
    for (int k = 0; k < count && !target->keeps_kernels_whole; k++) set_parts_apart(&kernels[k]);
    FR_EACH (p, s.parts)
        if ((*p)->is_apart) append_part(&s, *p, sources);
    for (int k = 0; k < count; k++) {
        cut_out_parts(&s, &kernels[k], &sources->at[k]);
        sources->at[k].text = fr_fill_holes(arena, sources->at[k].text, callers[k]);
        fr_pad_sizes(algebra, callers[k]);
    }
    add_arguments_and_entries(arena, *sources, callers);
    fr_arena_release(scratch);
}
