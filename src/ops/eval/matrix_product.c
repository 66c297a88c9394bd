#include "ops/eval/matrix_product.h"

#include <string.h>

#include "base/integer.h"

/* A tile of sums stays in registers, and a panel of the right matrix in the second-level cache. */
enum { TILE = 4, PANEL_NUMBERS = 32768, MIN_PANEL_WIDTH = 16, MAX_PANEL_WIDTH = 256 };

typedef double pair __attribute__((vector_size(2 * sizeof(double))));

void fr_multiplier_prepare(fr_multiplier *m, int64_t rows, fr_arena *scratch) {
    int64_t width = fr_max_int(PANEL_NUMBERS / fr_max_int(m->depth, 1), MIN_PANEL_WIDTH);
    m->panel_width =
        fr_round_up_int(fr_min_int(fr_min_int(width, MAX_PANEL_WIDTH), m->columns), TILE);
    rows = fr_round_up_int(fr_min_int(rows, FR_MULTIPLY_ROWS), TILE);
    m->left = FR_NEW(scratch, fr_number, rows * m->depth);
    m->panel = FR_NEW(scratch, fr_number, m->depth * m->panel_width);
    m->sums = FR_NEW(scratch, fr_number, TILE * m->panel_width);
}

static void float_tile(const fr_multiplier *m, const fr_number *left, int64_t column) {
    pair sums[TILE][2] = {{{0}}};
    int64_t depth = m->depth, width = m->panel_width;
    const fr_number *right = m->panel + column;
    for (int64_t k = 0; k < depth; k++) {
        pair low, high;
        memcpy(&low, right + k * width, sizeof low);
        memcpy(&high, right + k * width + 2, sizeof high);
#pragma GCC unroll 4
        for (int i = 0; i < TILE; i++) {
            sums[i][0] += left[i * depth + k].f * low;
            sums[i][1] += left[i * depth + k].f * high;
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < TILE; i++) {
        pair low = sums[i][0], high = sums[i][1];
        memcpy(m->sums + i * width + column, &low, sizeof low);
        memcpy(m->sums + i * width + column + 2, &high, sizeof high);
    }
}

static void integer_tile(const fr_multiplier *m, const fr_number *left, int64_t column) {
    int64_t depth = m->depth, width = m->panel_width;
    for (int i = 0; i < TILE; i++) {
        uint64_t sums[TILE] = {0};
        for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 4
            for (int j = 0; j < TILE; j++)
                sums[j] += left[i * depth + k].u * m->panel[k * width + column + j].u;
        }
        memcpy(m->sums + i * width + column, sums, sizeof sums);
    }
}

/* A tile at an edge also multiplies stale contents of the buffers. Those sums are never stored. */
void fr_multiply(const fr_multiplier *m, int64_t rows, int64_t right_offset,
                 int64_t result_offset) {
    bool real = fr_is_float(m->right->dtype);
    for (int64_t first = 0; first < m->columns; first += m->panel_width) {
        int64_t columns = fr_min_int(m->panel_width, m->columns - first);
        for (int64_t k = 0; k < m->depth; k++)
            fr_load_numbers(m->right, (fr_span){right_offset + k * m->stride + first, 1, columns},
                            m->panel + k * m->panel_width);
        for (int64_t row = 0; row < rows; row += TILE) {
            for (int64_t column = 0; column < columns; column += TILE)
                (real ? float_tile : integer_tile)(m, m->left + row * m->depth, column);
            for (int64_t i = 0; i < TILE && row + i < rows; i++)
                fr_store_numbers(m->result, result_offset + (row + i) * m->stride + first, columns,
                                 m->sums + i * m->panel_width);
        }
    }
}
