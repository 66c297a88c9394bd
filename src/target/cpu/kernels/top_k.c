/* Writes to POSITIONS the indices of the K best elements in each of the ROWS rows of INPUT, which
 * have LENGTH elements of TYPE. The best are the largest if LARGEST, and otherwise the smallest;
 * NaN counts as the largest. A heap holds the best so far with the worst of them on top, so most
 * elements cost one comparison. But if much of a row is wanted, a long one is all sorted by radix,
 * and in a short one each element's rank is counted. A task is a row. */

#define IS_FLOAT32 _Generic((TYPE)0, float : 1, default : 0)
#define MAX_COUNTED 512
#define COUNTS (IS_FLOAT32 && LENGTH <= MAX_COUNTED && LENGTH * LENGTH <= 64 * K * FR_LANES)
#define SORTS (K >= 256 && K >= LENGTH / 16)

FR_INLINE int k_above(TYPE x, TYPE y) { return x > y || (x != x && y == y); }

/* An integer that is the less, the better x is. */
FR_INLINE uint64_t k_key(TYPE x) {
    const uint64_t middle = (uint64_t)1 << 63;
    uint64_t key;
    if ((TYPE)0.5 != 0) {
        uint64_t size = x != x ? middle - 1 : x == 0 ? 0 : FR_BITS_AS(uint64_t, double, x) % middle;
        key = x < 0 ? middle - size : middle + size;
    } else {
        key = (uint64_t)x + ((TYPE)-1 < 0 ? middle : 0);
    }
    return LARGEST ? ~key : key;
}

/* An entry of the heap is a position. The key of a float32 leaves its low 29 bits free for that, so
 * the entry holds both if it can, and is then compared in one step. */
#define POSITION_MASK ((1 << 29) - 1)
#define HOLDS_KEYS (IS_FLOAT32 && LENGTH <= POSITION_MASK)

FR_INLINE int64_t k_entry_for(const TYPE *x, fr_index i, int keyed) {
    return keyed ? (int64_t)(k_key(x[i]) & ~(uint64_t)POSITION_MASK) | i : i;
}

FR_INLINE int k_better(const TYPE *x, int64_t i, int64_t j, int keyed) {
    if (keyed) return (uint64_t)i < (uint64_t)j;
    if (k_above(x[i], x[j])) return LARGEST;
    return k_above(x[j], x[i]) ? !LARGEST : i < j;
}

/* The first index from `i` on whose element is better than `worst`; or `end`. */
FR_INLINE fr_index k_next_better(const TYPE *x, fr_index i, fr_index end, TYPE worst) {
    for (; IS_FLOAT32 && i + FR_LANES <= end; i += FR_LANES) {
        const fr_vec v = fr_load((const float *)x + i);
        if (fr_any(~(LARGEST ? v <= (float)worst : v >= (float)worst))) break;
    }
    for (; i < end; i++) {
        if (LARGEST ? x[i] <= worst : x[i] >= worst) continue;
        if (LARGEST ? k_above(x[i], worst) : k_above(worst, x[i])) break;
    }
    return i;
}

/* Inserts `item` into the heap at `hole`, and sifts it down. */
static void k_sift_down(const TYPE *x, int64_t *heap, fr_index size, fr_index hole, int64_t item,
                        int keyed) {
    for (fr_index child; (child = 2 * hole + 1) < size; hole = child) {
        child +=
            k_better(x, heap[child], heap[fr_min_index(child + 1, size - 1)], IS_FLOAT32 && keyed);
        if (!k_better(x, item, heap[child], IS_FLOAT32 && keyed)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = item;
}

FR_INLINE void k_select(const TYPE *x, fr_index length, int64_t *heap, fr_index count, int keyed) {
    const int64_t mask = keyed ? POSITION_MASK : -1;
    for (fr_index i = count - 1; i >= 0; i--)
        k_sift_down(x, heap, count, i, k_entry_for(x, i, keyed), keyed);
    for (fr_index i = count; (i = k_next_better(x, i, length, x[heap[0] & mask])) < length; i++)
        k_sift_down(x, heap, count, 0, k_entry_for(x, i, keyed), keyed);
    for (fr_index size = count - 1; size > 0; size--) {
        int64_t worst = heap[0];
        k_sift_down(x, heap, size, 0, heap[size], keyed);
        heap[size] = worst & mask;
    }
    heap[0] &= mask;
}

typedef struct {
    uint64_t key;
    int64_t position;
} k_item;

/* A stable sort, from the lowest digit up, that skips the bits in which all keys agree. `from` has
 * room for twice the row. */
static void k_sort(const TYPE *x, fr_index length, int64_t *best, fr_index count, k_item *from) {
    k_item *to = from + length;
    uint64_t differing = 0;
    for (fr_index i = 0; i < length; i++) {
        from[i] = (k_item){k_key(x[i]), i};
        differing |= from[i].key ^ from[0].key;
    }
    while (differing) {
        const int shift = __builtin_ctzll(differing);
        fr_index starts[257] = {0};
        for (fr_index i = 0; i < length; i++) starts[(from[i].key >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (fr_index i = 0; i < length; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
        k_item *const spare = from;
        from = to;
        to = spare;
        differing &= ~((uint64_t)255 << shift);
    }
    for (fr_index i = 0; i < count; i++) best[i] = from[i].position;
}

/* An element's rank is the number of better ones. That takes no branch, and the lanes count for as
 * many elements at once. */
FR_INLINE void k_count_ranks(const float *x, int length, int64_t *best, int count) {
    int32_t keys[MAX_COUNTED];
    for (int i = 0; i < length; i += FR_LANES) {
        const fr_vec v = fr_load_some(x + i, (int)fr_min_index(length - i, FR_LANES));
        const fr_ivec size =
            fr_blend_int(v != v, fr_splat_int(INT32_MAX), (fr_ivec)fr_abs(v) & (v != 0));
        fr_store_some_i32(keys + i, fr_blend_int(LARGEST ? ~(v < 0) : v < 0, -size, size),
                          FR_LANES);
    }
    for (int i = 0; i < length; i += FR_LANES) {
        const fr_ivec own = fr_load_some_i32(keys + i, FR_LANES), at = fr_lane_numbers() + i;
        fr_ivec rank = {0};
        /* Of equal elements, the earlier is the better: its key counts as 1 less. */
        for (int j = 0; j < length; j++) rank -= keys[j] + (j < at) < own;
        for (int l = 0; l < fr_min_index(length - i, FR_LANES); l++)
            if (rank[l] < count) best[rank[l]] = i + l;
    }
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index row = begin; row < end; row++) {
        const TYPE *x = (const TYPE *)a->at[INPUT] + row * LENGTH;
        int64_t *best = (int64_t *)a->at[POSITIONS] + row * K;
        if (COUNTS)
            k_count_ranks((const float *)x, (int)LENGTH, best, (int)K);
        else if (SORTS)
            k_sort(x, LENGTH, best, K, scratch);
        else
            k_select(x, LENGTH, best, K, HOLDS_KEYS);
    }
}

static int k_run(k_args *a) {
    return fr_parallel_with_scratch(a->run, k_tasks, a, K > 0 ? ROWS : 0,
                                    SORTS ? 2 * LENGTH * sizeof(k_item) : 0,
                                    (double)ROWS * (3 * LENGTH + 60 * K));
}
