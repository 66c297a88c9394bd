/* Writes the positions of the true elements among the LENGTH bools of INPUT to POSITIONS, and their
 * number to COUNT. */

static int k_run(k_args *a) {
    const uint8_t *mask = a->at[INPUT];
    int64_t *positions = a->at[POSITIONS], count = 0;
    for (fr_index i = 0; i < LENGTH; i++) {
        positions[count] = i;
        count += mask[i] != 0;
    }
    *(int64_t *)a->at[COUNT] = count;
    return 0;
}
