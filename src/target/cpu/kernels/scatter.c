/* Copies INPUT, [ROWS, COLUMNS] of TYPE, to OUTPUT, unless it is there, and combines COUNT rows of
 * UPDATES into the rows that INDICES names, with COMBINE. It runs on one thread, since updates may
 * name the same row, and their order matters. */

static int k_run(k_args *a) {
    const int64_t *indices = a->at[INDICES];
    const TYPE *updates = a->at[UPDATES];
    TYPE *y = a->at[OUTPUT];
    if (ROWS * COLUMNS > 0 && y != a->at[INPUT])
        __builtin_memcpy(y, a->at[INPUT], ROWS * COLUMNS * sizeof(TYPE));
    for (fr_index i = 0; i < COUNT; i++, updates += COLUMNS) {
        TYPE *row = y + fr_look_up(indices[i], ROWS, a->fault) * COLUMNS;
        if (*a->fault) break;
        for (fr_index j = 0; j < COLUMNS; j++) row[j] = COMBINE(row[j], updates[j]);
    }
    return 0;
}
