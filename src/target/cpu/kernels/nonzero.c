/* The positions of the true ones among LENGTH bools, and then how many there are. */

static int k_run(k_args *a) {
    const uint8_t *mask = a->at[0];
    int64_t *positions = a->at[1], count = 0;
    for (fr_index i = 0; i < LENGTH; i++) {
        positions[count] = i;
        count += mask[i] != 0;
    }
    *(int64_t *)a->at[2] = count;
    return 0;
}
