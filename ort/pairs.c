#include "pairs.h"

static size_t find(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = 0;
    while (i < pairs->count && strcmp(pairs->keys[i], key) != 0) i++;
    return i;
}

const char *ort_pairs_get(const OrtKeyValuePairs *pairs, const char *key) {
    size_t i = find(pairs, key);
    return i < pairs->count ? pairs->values[i] : NULL;
}

static bool append_key(OrtKeyValuePairs *pairs, const char *key) {
    char **keys = reallocarray(pairs->keys, pairs->count + 1, sizeof *keys);
    if (!keys) return false;
    pairs->keys = keys;
    char **values = reallocarray(pairs->values, pairs->count + 1, sizeof *values);
    if (!values) return false;
    pairs->values = values;
    keys[pairs->count] = strdup(key);
    if (!keys[pairs->count]) return false;
    values[pairs->count++] = NULL;
    return true;
}

OrtStatus *ort_pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (!key || !value) return ort_fail(ORT_INVALID_ARGUMENT, "a key or its value is NULL");
    size_t i = find(pairs, key);
    char *copy = strdup(value);
    if (!copy || (i == pairs->count && !append_key(pairs, key))) {
        free(copy);
        return ort_no_memory();
    }
    free(pairs->values[i]);
    pairs->values[i] = copy;
    return NULL;
}

OrtStatus *ort_pairs_add_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *more) {
    for (size_t i = 0; i < more->count; i++)
        ORT_TRY(ort_pairs_set(pairs, more->keys[i], more->values[i]));
    return NULL;
}

void ort_pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
    }
    free(pairs->keys);
    free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

static void create_pairs(OrtKeyValuePairs **out) { *out = calloc(1, sizeof **out); }

static void release_pairs(OrtKeyValuePairs *pairs) {
    if (pairs) ort_pairs_clear(pairs);
    free(pairs);
}

static void add_pair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    ort_status_free(ort_pairs_set(pairs, key, value));
}

static void remove_pair(OrtKeyValuePairs *pairs, const char *key) {
    size_t i = find(pairs, key);
    if (i == pairs->count) return;
    free(pairs->keys[i]);
    free(pairs->values[i]);
    size_t rest = (--pairs->count - i) * sizeof(char *);
    memmove(pairs->keys + i, pairs->keys + i + 1, rest);
    memmove(pairs->values + i, pairs->values + i + 1, rest);
}

static void list_pairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                       const char *const **values, size_t *count) {
    *keys = (const char *const *)pairs->keys;
    *values = (const char *const *)pairs->values;
    *count = pairs->count;
}

void ort_fill_pairs(OrtApi *api) {
    api->CreateKeyValuePairs = create_pairs;
    api->ReleaseKeyValuePairs = release_pairs;
    api->AddKeyValuePair = add_pair;
    api->RemoveKeyValuePair = remove_pair;
    api->GetKeyValue = ort_pairs_get;
    api->GetKeyValuePairs = list_pairs;
}
