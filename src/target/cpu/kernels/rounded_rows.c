/* For rounded_product.c: addresses the blocks of a matrix, whose rows follow one another. */

/* The first block of each of `rows` rows from `row`. Those past `valid` repeat the last. */
FR_INLINE void k_find_rows(const k_args *a, fr_index *first, fr_index row, int rows, int valid) {
    FR_UNROLLED (r, rows) first[r] = row * BLOCKS + fr_min_index(r, valid - 1) * BLOCKS;
}

/* How far a row's `block` lies from its first. */
FR_INLINE fr_index k_block_offset(const k_args *a, fr_index block) { return block; }
