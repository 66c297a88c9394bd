/* Transposes of narrow elements, or into narrow rows. They go by squares whose rows are 16 bytes,
 * which every instruction set zips in one step. */

#define FR_BLOCK_SIDE 64 /* NARROW_PIECE in codegen/loops/tasks.c */

/* fr_turn_square moves `width` rows of `side` elements to `height` rows of `side`.
 *
 * fr_narrow_transpose sets to[r * to_step + c] = from[c * from_step + r], for the first block of
 * the columns. Its last squares overlap the ones before. Rows that are too short for a square are
 * read or written past their ends, as long as enough others follow; the rest go one element at a
 * time. */
#define FR_NARROW_TRANSPOSE(suffix, type, side)                                                    \
    FR_INLINE void fr_turn_square##suffix(type *to, fr_index to_step, const type *from,            \
                                          fr_index from_step, int height, int width,               \
                                          int max_height) {                                        \
        typedef type row __attribute__((vector_size(16), aligned(1), may_alias));                  \
        row square[side], mixed[side];                                                             \
        FR_UNROLLED (i, side) square[i] = *(const row *)(from + (i < width ? i : 0) * from_step);  \
        FR_UNROLLED (round, __builtin_ctz(side)) {                                                 \
            FR_UNROLLED (i, (side) / 2) {                                                          \
                const row x = square[i], y = square[i + (side) / 2];                               \
                mixed[2 * i] = FR_ZIP_IN(__typeof__(x), x, y, FR_ZIP_ORDER_##side(0));             \
                mixed[2 * i + 1] =                                                                 \
                    FR_ZIP_IN(__typeof__(x), x, y, FR_ZIP_ORDER_##side((side) / 2));               \
            }                                                                                      \
            FR_UNROLLED (i, side) square[i] = mixed[i];                                            \
        }                                                                                          \
        FR_UNROLLED (i, max_height)                                                                \
            if (i < height) *(row *)(to + i * to_step) = square[i];                                \
    }                                                                                              \
    FR_SHARED void fr_narrow_transpose##suffix(type *to, fr_index to_step, const type *from,       \
                                               fr_index from_step, int rows,                       \
                                               fr_index all_columns) {                             \
        const int columns = (int)fr_min_index(all_columns, FR_BLOCK_SIDE);                         \
        const int height = (int)fr_min_index(rows, side),                                          \
                  width = (int)fr_min_index(columns, side);                                        \
        int bottom = rows, right = columns;                                                        \
        if (height < (side))                                                                       \
            right = from_step > 0 ? (int)fr_min_index(columns, all_columns - (side)) : 0;          \
        if (width < (side)) bottom = to_step == columns ? rows - ((side)-1) / columns : 0;         \
        if (bottom < height || right < width) bottom = right = 0;                                  \
        for (int top = 0; top < bottom; top += (side)) {                                           \
            for (int left = 0; left < right; left += (side)) {                                     \
                const fr_index r = fr_min_index(top, bottom - height),                             \
                               c = fr_min_index(left, right - width);                              \
                type *const target = to + r * to_step + c;                                         \
                const type *const source = from + c * from_step + r;                               \
                if (height <= (side) / 2) /* half of the zips are then left out */                 \
                    fr_turn_square##suffix(target, to_step, source, from_step, height, side,       \
                                           (side) / 2);                                            \
                else                                                                               \
                    fr_turn_square##suffix(target, to_step, source, from_step, height, width,      \
                                           side);                                                  \
            }                                                                                      \
        }                                                                                          \
        for (int r = right < columns ? 0 : bottom; r < rows; r++)                                  \
            for (int c = r < bottom ? right : 0; c < columns; c++)                                 \
                to[r * to_step + c] = from[c * from_step + r];                                     \
    }

FR_NARROW_TRANSPOSE(_u8, uint8_t, 16)
FR_NARROW_TRANSPOSE(_u16, uint16_t, 8)
FR_NARROW_TRANSPOSE(_u32, uint32_t, 4)

/* For floats, whose rows may turn out to be long. */
FR_INLINE void fr_narrow_transpose(float *to, fr_index to_step, const float *from,
                                   fr_index from_step, int rows, fr_index all_columns) {
    if (rows <= 4 || all_columns <= 4) {
        fr_narrow_transpose_u32((uint32_t *)to, to_step, (const uint32_t *)from, from_step, rows,
                                all_columns);
        return;
    }
    for (int r = 0; r < rows; r += FR_LANES)
        fr_transpose_band(to + r * to_step, to_step, from + r, from_step,
                          (int)fr_min_index(rows - r, FR_LANES),
                          fr_min_index(all_columns, FR_BLOCK_SIDE));
}
