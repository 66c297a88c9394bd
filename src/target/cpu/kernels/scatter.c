/* Copies x[ROWS, COLUMNS] of TYPE, and applies COUNT updates with COMBINE. One thread does it all,
 * since updates may name the same row, and their order counts. */

static int k_run(k_args *a) {
    const int64_t *indices = a->at[1];
    const TYPE *updates = a->at[2];
    TYPE *y = a->at[3];
    if (ROWS * COLUMNS > 0) __builtin_memcpy(y, a->at[0], ROWS * COLUMNS * sizeof(TYPE));
    for (fr_index i = 0; i < COUNT; i++, updates += COLUMNS) {
        TYPE *row = y + fr_look_up(indices[i], ROWS, a->fault) * COLUMNS;
        if (*a->fault) break;
        for (fr_index j = 0; j < COLUMNS; j++) row[j] = COMBINE(row[j], updates[j]);
    }
    return 0;
}
