/* A short map from text to text, in the order of insertion. It owns its strings, and {0} is empty.
 */
#ifndef FERRULE_ORT_PAIRS_H
#define FERRULE_ORT_PAIRS_H

#include "api.h"

struct OrtKeyValuePairs {
    char **keys, **values;
    size_t count;
};

/* NULL if the key is absent. */
const char *ort_pairs_get(const OrtKeyValuePairs *pairs, const char *key);
OrtStatus *ort_pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *ort_pairs_add_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *more);
void ort_pairs_clear(OrtKeyValuePairs *pairs);

#endif
