#include "npz.h"

#include <limits.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/outfile.h"
#include "base/text.h"
#include "base/zip.h"

static const char extension[] = ".npy";

static uint32_t checksum(fr_bytes bytes) { return (uint32_t)crc32_z(0, bytes.data, bytes.size); }

/* ---- Reading. */

enum { MOST_GIB = 16 }; /* that the compressed members may unpack to */

static uInt piece_of(size_t rest) { return rest < UINT_MAX ? (uInt)rest : UINT_MAX; }

static bool expand(fr_arena *arena, const fr_zip_member *member, fr_bytes *bytes) {
    enum { BEST_RATIO = 1032 }; /* of the method, so that a damaged size claims no memory */
    if (member->full_size / BEST_RATIO > member->bytes.size) return false;
    uint8_t *data = fr_alloc_raw(arena, member->full_size + 1, 1);
    z_stream stream = {.next_in = member->bytes.data, .next_out = data};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = piece_of(member->bytes.size - stream.total_in);
        stream.avail_out = piece_of(member->full_size + 1 - stream.total_out);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    *bytes = (fr_bytes){data, stream.total_out};
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

/* A stored member is copied, because it may lie at any address. */
static bool read_member(fr_arena *arena, const fr_zip_member *given, npz_member *member) {
    size_t length = strlen(given->name), tail = strlen(extension);
    if (length >= tail && strcmp(given->name + length - tail, extension) == 0) length -= tail;
    *member = (npz_member){fr_copy_string(arena, given->name, length), given->bytes};
    if (given->stored)
        member->bytes.data = fr_copy(arena, given->bytes.data, given->bytes.size);
    else if (!expand(arena, given, &member->bytes))
        return false;
    return member->bytes.size == given->full_size && checksum(member->bytes) == given->checksum;
}

/* Members that share their bytes could make a small file unpack to any size. */
static fr_status check_sizes(fr_bytes file, const fr_zip_members *members, const char *path,
                             fr_error *err) {
    uint64_t packed_left = file.size, unpacked_left = (uint64_t)MOST_GIB << 30;
    FR_EACH (member, *members) {
        uint64_t unpacked = member->stored ? 0 : member->full_size;
        if (member->bytes.size > packed_left)
            return fr_fail(err, FR_E_FORMAT, "\"%s\" is damaged: its members overlap", path);
        if (unpacked > unpacked_left)
            return fr_fail(err, FR_E_LIMIT,
                           "\"%s\" unpacks to more than %d GiB: save it without compression", path,
                           MOST_GIB);
        packed_left -= member->bytes.size;
        unpacked_left -= unpacked;
    }
    return FR_OK;
}

fr_status npz_parse(fr_arena *arena, fr_bytes file, const char *path, npz_members *members,
                    fr_error *err) {
    fr_zip_members listed = {0};
    if (fr_zip_list(file, arena, &listed, NULL) != FR_OK)
        return fr_fail(err, FR_E_FORMAT, "\"%s\" is not a .npz file, or is truncated", path);
    FR_TRY(check_sizes(file, &listed, path, err));
    *members = (npz_members){0};
    FR_EACH (given, listed) {
        npz_member member;
        if (!read_member(arena, given, &member))
            return fr_fail(err, FR_E_FORMAT, "\"%s\" is damaged", path);
        FR_PUSH(arena, *members, member);
    }
    return FR_OK;
}

fr_status npz_read(fr_arena *arena, const char *path, npz_members *members, fr_error *err) {
    fr_bytes file;
    FR_TRY(fr_map_file(arena, path, &file, err));
    return npz_parse(arena, file, path, members, err);
}

/* ---- Writing: stored members, always with the 64-bit records (PKWARE's APPNOTE, 4.3 and 4.5.3).
 */

enum { ZIP64_VERSION = 45, UTF8_NAMES = 1 << 11, FIRST_DAY = 0x21 };

/* Each digit of `widths` is the bytes of the next number. */
static void put_numbers(fr_text *out, const char *widths, const uint64_t *numbers) {
    for (; *widths; widths++) fr_put_bytes(out, numbers++, (size_t)(*widths - '0'));
}
#define PUT(out, widths, ...) put_numbers(out, widths, (const uint64_t[]){__VA_ARGS__})

static void add_member(fr_outfile *file, fr_text *directory, const npz_member *member) {
    const char *name = fr_format(file->arena, "%s%s", member->name, extension);
    uint64_t size = member->bytes.size, place = (uint64_t)file->size;
    fr_text fields = fr_text_in(file->arena), header = fr_text_in(file->arena);
    PUT(&fields, "222224442", ZIP64_VERSION, UTF8_NAMES, 0, 0, FIRST_DAY, checksum(member->bytes),
        UINT32_MAX, UINT32_MAX, strlen(name));

    fr_put(&header, "PK\3\4");
    fr_put_bytes(&header, fields.data, fields.length);
    PUT(&header, "2", 20);
    fr_put(&header, name);
    PUT(&header, "2288", 1, 16, size, size);
    fr_outfile_put(file, header.data, header.length);
    fr_outfile_put(file, member->bytes.data, member->bytes.size);

    fr_put(directory, "PK\1\2");
    PUT(directory, "2", ZIP64_VERSION);
    fr_put_bytes(directory, fields.data, fields.length);
    PUT(directory, "222244", 28, 0, 0, 0, 0, UINT32_MAX);
    fr_put(directory, name);
    PUT(directory, "22888", 1, 24, size, size, place);
}

static void end_directory(fr_text *directory, uint64_t place, uint64_t count) {
    uint64_t size = directory->length;
    if (count > 0) { /* NumPy knows an empty archive by its starting with the last record */
        fr_put(directory, "PK\6\6");
        PUT(directory, "822448888", 44, ZIP64_VERSION, ZIP64_VERSION, 0, 0, count, count, size,
            place);
        fr_put(directory, "PK\6\7");
        PUT(directory, "484", 0, place + size, 1);
    }
    uint64_t elsewhere = count > 0 ? UINT32_MAX : 0;
    fr_put(directory, "PK\5\6");
    PUT(directory, "2222442", 0, 0, elsewhere, elsewhere, elsewhere, elsewhere, 0);
}

fr_status npz_write(fr_arena *arena, const char *path, npz_members members, fr_error *err) {
    fr_outfile *file;
    fr_text directory = fr_text_in(arena);
    FR_TRY(fr_outfile_open(arena, path, FR_SHARED_FILE, &file, err));
    FR_EACH (member, members) {
        if (strlen(member->name) + strlen(extension) > UINT16_MAX)
            return fr_fail(err, FR_E_LIMIT, "an output's name is too long for a .npz file");
        add_member(file, &directory, member);
    }
    end_directory(&directory, (uint64_t)file->size, (uint64_t)members.count);
    fr_outfile_put(file, directory.data, directory.length);
    return fr_outfile_commit(file, err);
}
