/* Copies INPUT, [ROWS, COLUMNS] of TYPE, to OUTPUT, unless it is there, and combines COUNT rows of
 * UPDATES into the rows that INDICES names, with COMBINE. It runs on one thread, since updates may
 * name the same row, and their order matters. */

/* With a constant `count`, compilers vectorize this. */
FR_INLINE void k_update(TYPE *restrict row, const TYPE *restrict updates, fr_index count) {
    for (fr_index j = 0; j < count; j++) row[j] = COMBINE(row[j], updates[j]);
}

static int k_run(k_args *a) {
    enum { RUN = 16 };
    const int64_t *indices = a->at[INDICES];
    const TYPE *updates = a->at[UPDATES];
    TYPE *y = a->at[OUTPUT];
    if (ROWS * COLUMNS > 0 && y != a->at[INPUT])
        __builtin_memcpy(y, a->at[INPUT], ROWS * COLUMNS * sizeof(TYPE));
    for (fr_index i = 0; i < COUNT; i++, updates += COLUMNS) {
        TYPE *row = y + fr_look_up(indices[i], ROWS, a->fault) * COLUMNS;
        if (*a->fault) break;
        fr_index j = 0;
        for (; j + RUN <= COLUMNS; j += RUN) k_update(row + j, updates + j, RUN);
        k_update(row + j, updates + j, COLUMNS - j);
    }
    return 0;
}
