#include "ir/scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ir/polynomial.h"
#include "ir/print.h"

enum { MAX_DEPTH = 200 };

static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_'; }

char fr_scan_peek(fr_scanner *s) {
    if (fr_failed(s->b)) return '\0';
    s->at += strspn(s->at, " \t\r");
    if (*s->at == ';') s->at += strcspn(s->at, "\n");
    return *s->at;
}

void fr_scan_blank_lines(fr_scanner *s) {
    for (; fr_scan_peek(s) == '\n'; s->at++) s->line++;
}

bool fr_scan_accept(fr_scanner *s, const char *token) {
    size_t length = strlen(token);
    if (!fr_scan_peek(s) || strncmp(s->at, token, length) != 0) return false;
    if (is_word_character(*token) && is_word_character(s->at[length])) return false;
    s->at += length;
    return true;
}

void fr_scan_fail(fr_scanner *s, const char *expected) {
    size_t length = strcspn(s->at, "\n");
    fr_build_fail(s->b, FR_E_FORMAT, "expected %s at \"%.*s\"", expected,
                  length < 24 ? (int)length : 24, s->at);
}

void fr_scan_expect(fr_scanner *s, const char *token) {
    if (!fr_scan_accept(s, token)) fr_scan_fail(s, fr_format(s->b->arena, "\"%s\"", token));
}

bool fr_scan_more(fr_scanner *s, int64_t count, const char *close) {
    if (fr_scan_accept(s, close)) return false;
    if (count > 0) fr_scan_expect(s, ",");
    fr_scan_blank_lines(s);
    return !fr_failed(s->b);
}

bool fr_scan_enter(fr_scanner *s) {
    if (++s->depth > MAX_DEPTH)
        fr_build_fail(s->b, FR_E_LIMIT, "the text nests more than %d deep", MAX_DEPTH);
    return !fr_failed(s->b);
}

void fr_scan_leave(fr_scanner *s) { s->depth--; }

const char *fr_scan_word(fr_scanner *s) {
    if (!is_word_character(fr_scan_peek(s))) fr_scan_fail(s, "a name");
    const char *start = s->at;
    while (!fr_failed(s->b) && is_word_character(*s->at)) s->at++;
    return fr_copy_string(s->b->arena, start, (size_t)(s->at - start));
}

/* Scans a quoted string, with the escapes that fr_put_literal writes. */
const char *fr_scan_string(fr_scanner *s) {
    fr_text text = fr_text_in(s->b->arena);
    fr_scan_expect(s, "\"");
    while (!fr_failed(s->b) && *s->at && *s->at != '"' && *s->at != '\n') {
        char c = *s->at++;
        if (c == '\\' && strspn(s->at, "01234567") >= 3) {
            c = (char)((s->at[0] - '0') * 64 + (s->at[1] - '0') * 8 + (s->at[2] - '0'));
            s->at += 3;
        } else if (c == '\\' && *s->at) {
            c = *s->at++;
        }
        fr_put_bytes(&text, &c, 1);
    }
    fr_scan_expect(s, "\"");
    return text.data;
}

/* Scans an integer. A uint64 above INT64_MAX is returned as its bit pattern. */
int64_t fr_scan_int(fr_scanner *s) {
    bool negative = fr_scan_accept(s, "-");
    if (!isdigit((unsigned char)fr_scan_peek(s))) {
        fr_scan_fail(s, "an integer");
        return 0;
    }
    char *end;
    uint64_t magnitude = strtoull(s->at, &end, 10);
    s->at = end;
    return (int64_t)(negative ? 0 - magnitude : magnitude);
}

double fr_scan_float(fr_scanner *s) {
    char *end = NULL;
    double value = fr_scan_peek(s) > ' ' ? strtod(s->at, &end) : 0;
    if (end && end != s->at)
        s->at = end;
    else
        fr_scan_fail(s, "a number");
    return value;
}

static bool more_axes(fr_scanner *s, int count) {
    if (!fr_scan_more(s, count, "]")) return false;
    if (count == FR_MAX_RANK) fr_build_fail(s->b, FR_E_LIMIT, "more than %d axes", FR_MAX_RANK);
    return !fr_failed(s->b);
}

fr_ints fr_scan_ints(fr_scanner *s) {
    fr_ints ints = {0};
    for (fr_scan_expect(s, "["); more_axes(s, ints.count); ints.count++)
        ints.at[ints.count] = fr_scan_int(s);
    return ints;
}

/* ---- Sizes. */

static fr_dim scan_call(fr_scanner *s, const char *name) {
    fr_dim x[3];
    int count = 0;
    for (; fr_scan_more(s, count, ")") && count < 3; count++) x[count] = fr_scan_size(s);
    if (count == 1 && strcmp(name, "ge0") == 0) return fr_dim_gei(x[0], 0);
    if (count == 1 && strcmp(name, "eq0") == 0) return fr_dim_eqi(x[0], 0);
    if (count == 2 && strcmp(name, "div") == 0) return fr_dim_div(x[0], x[1]);
    if (count == 2 && strcmp(name, "mod") == 0) return fr_dim_mod(x[0], x[1]);
    if (count == 2 && strcmp(name, "min") == 0) return fr_dim_min(x[0], x[1]);
    if (count == 2 && strcmp(name, "max") == 0) return fr_dim_max(x[0], x[1]);
    if (count == 3 && strcmp(name, "select") == 0) return fr_dim_select(x[0], x[1], x[2]);
    if (count == 3 && strcmp(name, "scale") == 0 && fr_dim_is_const(x[1]) && fr_dim_is_const(x[2]))
        return fr_scale_by_bits(x[0], x[1], x[2]);
    fr_build_fail(s->b, FR_E_FORMAT, "no function %s takes %d sizes", name, count);
    return fr_int(s->b, 1);
}

static fr_dim symbol_named(fr_scanner *s, const char *name) {
    if (s->declaring && !fr_map_find(&s->symbols, name))
        fr_map_set(&s->symbols, name, fr_new_extent(s->b, FR_SYMBOL_ENTRY, name));
    fr_dim symbol = fr_map_find(&s->symbols, name);
    if (!symbol) fr_build_fail(s->b, FR_E_FORMAT, "unknown symbol %s", name);
    return symbol ? symbol : fr_int(s->b, 1);
}

static fr_dim scan_factor(fr_scanner *s) {
    char next = fr_scan_peek(s);
    if (isdigit((unsigned char)s->at[next == '-'])) return fr_int(s->b, fr_scan_int(s));
    int sign = fr_scan_accept(s, "-") ? -1 : 1;
    if (fr_scan_accept(s, "(")) {
        fr_dim inner = fr_scan_size(s);
        fr_scan_expect(s, ")");
        return fr_dim_muli(inner, sign);
    }
    const char *name = fr_scan_word(s);
    if (*s->at == '(' && fr_scan_accept(s, "(")) return fr_dim_muli(scan_call(s, name), sign);
    return fr_dim_muli(symbol_named(s, name), sign);
}

static fr_dim scan_product(fr_scanner *s) {
    fr_dim product = scan_factor(s);
    while (fr_scan_accept(s, "*")) product = fr_dim_mul(product, scan_factor(s));
    return product;
}

fr_dim fr_scan_size(fr_scanner *s) {
    fr_dim sum = fr_scan_enter(s) ? scan_product(s) : fr_int(s->b, 1);
    for (;;) {
        if (fr_scan_accept(s, "+"))
            sum = fr_dim_add(sum, scan_product(s));
        else if (fr_scan_accept(s, "-"))
            sum = fr_dim_sub(sum, scan_product(s));
        else
            break;
    }
    fr_scan_leave(s);
    return sum;
}

bool fr_evaluate_size_text(fr_arena *arena, fr_algebra *algebra, fr_map symbols, const char *text,
                           int64_t *value) {
    fr_builder b = {.arena = arena,
                    .algebra = algebra}; /* sizes add no nodes, so it has no graph */
    fr_dim size = fr_scan_size(&(fr_scanner){&b, text, .symbols = symbols});
    if (fr_algebra_take_overflow(algebra) || fr_failed(&b) || !fr_dim_is_const(size)) return false;
    *value = fr_dim_value(size);
    return true;
}

fr_shape fr_scan_shape(fr_scanner *s) {
    fr_shape shape = {0};
    for (fr_scan_expect(s, "["); more_axes(s, shape.rank); shape.rank++)
        shape.at[shape.rank] = fr_scan_size(s);
    return shape;
}

/* ---- Types. */

static fr_dtype accept_dtype(fr_scanner *s) {
    enum { DTYPE_NUMBERS = 64 };
    fr_text name = fr_text_in(s->b->arena);
    for (int number = 0; number < DTYPE_NUMBERS; number++) {
        if (!fr_dtype_name((fr_dtype)number)) continue;
        name.length = 0;
        fr_print_dtype(&name, (fr_dtype)number);
        if (fr_scan_accept(s, name.data)) return (fr_dtype)number;
    }
    return FR_NO_DTYPE;
}

bool fr_scan_at_dtype(fr_scanner *s) {
    const char *start = s->at;
    bool found = accept_dtype(s) != FR_NO_DTYPE;
    s->at = start;
    return found;
}

fr_dtype fr_scan_dtype(fr_scanner *s) {
    fr_dtype dtype = accept_dtype(s);
    if (dtype == FR_NO_DTYPE && !fr_scan_accept(s, "none")) fr_scan_fail(s, "a type");
    return dtype;
}

fr_type fr_scan_type(fr_scanner *s) {
    fr_type type = {fr_scan_dtype(s)};
    if (type.dtype == FR_NO_DTYPE) fr_scan_fail(s, "a type");
    if (fr_scan_peek(s) == '[') type.shape = fr_scan_shape(s);
    for (int k = 0; k < type.shape.rank; k++)
        if (fr_dim_range(type.shape.at[k]).high < 0)
            fr_build_fail(s->b, FR_E_FORMAT, "a size is negative");
    return type;
}
