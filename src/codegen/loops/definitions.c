#include "codegen/loops/definitions.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"

static const char word_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

typedef struct scanner {
    fr_arena *arena;
    const char *at;
    int depth;         /* of brackets */
    fr_map seen;       /* the `k_` names so far, outside macros */
    fr_strings groups; /* a name for each #if that is open */
} scanner;

static const char *after_comment(const char *at) {
    const char *end = at[0] == '/' && at[1] == '*' ? strstr(at, "*/") : NULL;
    return end ? end + 2 : at;
}

static const char *after_string(const char *at) {
    for (at++; *at && *at != '"'; at++) at += *at == '\\';
    return at + (*at == '"');
}

/* C declares a name before it uses it. The arms of an #if may each define it, though. */
static bool is_declared_here(scanner *s, const char *word) {
    if (strncmp(word, "k_", 2) != 0) return false;
    bool is_new = !fr_map_find(&s->seen, word);
    fr_map_set(&s->seen, word, word);
    return is_new || (s->depth == 0 && strchr("([;", *s->at));
}

static void scan_word(scanner *s, fr_definition *d) {
    size_t length = strspn(s->at, word_characters);
    const char *word = fr_copy_string(s->arena, s->at, length);
    s->at += length;
    bool is_macros_name = d->words.count == 1 && strcmp(d->words.at[0], "define") == 0;
    if (*d->code == '#' ? is_macros_name : is_declared_here(s, word))
        FR_PUSH(s->arena, d->names, word);
    FR_PUSH(s->arena, d->words, word);
}

/* `last` is the last character of the line that is neither a space nor in a comment. */
static bool ends_with_line(const scanner *s, const fr_definition *d, char last) {
    return *d->code == '#' ? last != '\\' : s->depth == 0 && strchr(";})", last);
}

static void scan_code(scanner *s, fr_definition *d) {
    for (char last = 0; *s->at && !(*s->at == '\n' && ends_with_line(s, d, last));) {
        char c = *s->at;
        if (after_comment(s->at) != s->at) {
            s->at = after_comment(s->at);
            continue;
        }
        if (c != ' ') last = c;
        if (strchr(word_characters, c))
            scan_word(s, d);
        else
            s->at = c == '"' ? after_string(s->at) : s->at + 1;
        s->depth += (c == '(' || c == '{') - (c == ')' || c == '}');
    }
    s->at += *s->at == '\n';
}

/* The directives from an #if to its #endif define a made-up name, which all between them use. */
static void join_group(scanner *s, fr_definition *d) {
    bool opens = strncmp(d->code, "#if", 3) == 0, closes = strncmp(d->code, "#endif", 6) == 0;
    if (s->groups.count > 0) FR_PUSH(s->arena, d->words, s->groups.at[s->groups.count - 1]);
    if (opens) FR_PUSH(s->arena, s->groups, fr_format(s->arena, "#%p", (const void *)d->code));
    if (s->groups.count == 0) return;
    if (opens || closes || strncmp(d->code, "#el", 3) == 0)
        FR_PUSH(s->arena, d->names, s->groups.at[s->groups.count - 1]);
    s->groups.count -= closes;
}

static fr_definition scan_definition(scanner *s) {
    const char *start = s->at;
    for (const char *before = NULL; s->at != before;) {
        before = s->at;
        s->at = after_comment(s->at + strspn(s->at, " \n"));
    }
    fr_definition d = {.code = s->at};
    scan_code(s, &d);
    join_group(s, &d);
    d.text = fr_copy_string(s->arena, start, (size_t)(s->at - start));
    d.code = d.text + (d.code - start);
    return d;
}

fr_definitions fr_split_definitions(fr_arena *arena, const char *text) {
    scanner s = {arena, text, .seen = {arena}};
    fr_map_set(&s.seen, "k_args", "declared before the text");
    fr_definitions all = {0};
    while (*s.at) FR_PUSH(arena, all, scan_definition(&s));
    return all;
}

/* A macro may paste a name together, as in x##_STEP, so a word stands for any that ends with it. */
static bool is_wanted(const fr_map *words, const fr_definition *d) {
    FR_EACH (name, d->names)
        for (const char *end = *name; end; end = strchr(end + 1, '_'))
            if (fr_map_find(words, end)) return true;
    return false;
}

/* Goes backwards, since most of what a definition needs comes before it. */
static bool add_wanted(fr_map *words, fr_definitions all, bool *needed) {
    bool has_added = false;
    for (int i = all.count - 1; i >= 0; i--) {
        if (needed[i] || !is_wanted(words, &all.at[i])) continue;
        has_added = needed[i] = true;
        FR_EACH (word, all.at[i].words) fr_map_set(words, *word, *word);
    }
    return has_added;
}

bool *fr_needed_for(fr_arena *arena, const char *name, fr_definitions all, fr_definitions prelude) {
    bool *needed = FR_NEW(arena, bool, all.count + prelude.count);
    fr_map words = {fr_arena_child(arena)};
    fr_map_set(&words, name, name);
    while (add_wanted(&words, all, needed) || add_wanted(&words, prelude, needed + all.count)) {
    }
    fr_arena_release(words.arena);
    return needed;
}
