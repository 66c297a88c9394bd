/* Sorting measurements. */
#ifndef FR_BASE_SORT_H
#define FR_BASE_SORT_H

/* Into rising order. None may be a NaN. */
void fr_sort_doubles(double *values, int count);

#endif
