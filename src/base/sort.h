/* Sorting measurements. */
#ifndef FR_BASE_SORT_H
#define FR_BASE_SORT_H

/* Sorts in ascending order. No value may be a NaN. */
void fr_sort_doubles(double *values, int count);

#endif
