/* The offsets within records are those of PKWARE's APPNOTE, section 4.3. */
#include "base/zip.h"

enum {
    LOCAL_MAGIC = 0x04034b50,
    ENTRY_MAGIC = 0x02014b50,
    END_MAGIC = 0x06054b50,
    END64_MAGIC = 0x06064b50,
    LOCATOR_MAGIC = 0x07064b50,
    LOCAL_SIZE = 30,
    ENTRY_SIZE = 46,
    END_SIZE = 22,
    LOCATOR_SIZE = 20,
    MAX_COMMENT = 0xffff,
    ZIP64_FIELD = 1
};

typedef struct reader {
    fr_bytes file;
    bool damaged;
} reader;

static bool check_bounds(reader *r, uint64_t at, uint64_t size) {
    r->damaged |= at > r->file.size || size > r->file.size - at;
    return !r->damaged;
}

static uint64_t number_at(reader *r, uint64_t at, int size) {
    uint64_t value = 0;
    if (!check_bounds(r, at, (uint64_t)size)) return 0;
    for (int i = size - 1; i >= 0; i--) value = value << 8 | r->file.data[at + (uint64_t)i];
    return value;
}

static void expect_magic(reader *r, uint64_t at, uint64_t magic) {
    if (number_at(r, at, 4) != magic) r->damaged = true;
}

/* Returns where the central directory starts. */
static uint64_t find_directory(reader *r, uint64_t *count) {
    uint64_t last = r->file.size - END_SIZE, end = last;
    while (number_at(r, end, 4) != END_MAGIC && !r->damaged)
        r->damaged = last - end-- == MAX_COMMENT;
    *count = number_at(r, end + 10, 2);
    if (end < LOCATOR_SIZE || number_at(r, end - LOCATOR_SIZE, 4) != LOCATOR_MAGIC)
        return number_at(r, end + 16, 4);
    end = number_at(r, end - LOCATOR_SIZE + 8, 8);
    expect_magic(r, end, END64_MAGIC);
    *count = number_at(r, end + 32, 8);
    return number_at(r, end + 48, 8);
}

/* An entry's sizes and offset that do not fit in 32 bits are stored, in order, in its ZIP64 extra
 * field. */
static void read_zip64_fields(reader *r, uint64_t at, uint64_t end, uint64_t numbers[3]) {
    while (at + 4 <= end && !r->damaged && number_at(r, at, 2) != ZIP64_FIELD)
        at += 4 + number_at(r, at + 2, 2);
    at += 4;
    for (int i = 0; i < 3; i++) {
        if (numbers[i] != UINT32_MAX) continue;
        r->damaged |= at + 8 > end;
        numbers[i] = number_at(r, at, 8);
        at += 8;
    }
}

/* Returns where the next entry starts. */
static uint64_t read_entry(reader *r, uint64_t at, fr_arena *arena, fr_zip_member *member) {
    enum { FULL_SIZE, SIZE, HEADER };
    expect_magic(r, at, ENTRY_MAGIC);
    uint64_t name = at + ENTRY_SIZE, extra = name + number_at(r, at + 28, 2);
    uint64_t comment = extra + number_at(r, at + 30, 2);
    uint64_t numbers[] = {number_at(r, at + 24, 4), number_at(r, at + 20, 4),
                          number_at(r, at + 42, 4)};
    read_zip64_fields(r, extra, comment, numbers);
    uint64_t header = numbers[HEADER];
    expect_magic(r, header, LOCAL_MAGIC);
    uint64_t data =
        header + LOCAL_SIZE + number_at(r, header + 26, 2) + number_at(r, header + 28, 2);
    if (!check_bounds(r, name, extra - name) || !check_bounds(r, data, numbers[SIZE])) return at;
    enum { STORED = 0, DEFLATED = 8 };
    uint64_t method = number_at(r, at + 10, 2);
    bool encrypted = number_at(r, at + 8, 2) & 1;
    *member = (fr_zip_member){
        .name = fr_copy_string(arena, (const char *)r->file.data + name, extra - name),
        .bytes = {r->file.data + data, numbers[SIZE]},
        .stored = method == STORED && !encrypted,
        .deflated = method == DEFLATED && !encrypted,
        .full_size = numbers[FULL_SIZE],
        .checksum = (uint32_t)number_at(r, at + 16, 4),
    };
    return comment + number_at(r, at + 32, 2);
}

fr_status fr_zip_list(fr_bytes file, fr_arena *arena, fr_zip_members *members, fr_error *err) {
    reader r = {file};
    uint64_t count, at = find_directory(&r, &count);
    for (uint64_t i = 0; i < count && !r.damaged; i++) {
        fr_zip_member member = {0};
        at = read_entry(&r, at, arena, &member);
        FR_PUSH(arena, *members, member);
    }
    if (!r.damaged) return FR_OK;
    return fr_fail(err, FR_E_FORMAT, "the archive is truncated or damaged: save or copy it again");
}
