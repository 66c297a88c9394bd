#include "base/sort.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void fr_sort_doubles(double *values, int count) {
    if (count > 1) qsort(values, (size_t)count, sizeof *values, ascending);
}
