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

enum { MAX_UNPACKED_GIB = 16 }; /* for all compressed members together */

static uInt clamp_to_uint(size_t rest) { return rest < UINT_MAX ? (uInt)rest : UINT_MAX; }

static bool inflate_member(fr_arena *arena, const fr_zip_member *member, fr_bytes *bytes) {
    enum { MAX_DEFLATE_RATIO = 1032 }; /* so that a damaged size causes no huge allocation */
    if (member->full_size / MAX_DEFLATE_RATIO > member->bytes.size) return false;
    uint8_t *data = fr_alloc_raw(arena, member->full_size + 1, 1);
    z_stream stream = {.next_in = member->bytes.data, .next_out = data};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = clamp_to_uint(member->bytes.size - stream.total_in);
        stream.avail_out = clamp_to_uint(member->full_size + 1 - stream.total_out);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    *bytes = (fr_bytes){data, stream.total_out};
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

/* An uncompressed member is copied, because it may be misaligned in the file. */
static bool read_member(fr_arena *arena, const fr_zip_member *given, npz_member *member) {
    size_t length = strlen(given->name), tail = strlen(extension);
    if (length >= tail && strcmp(given->name + length - tail, extension) == 0) length -= tail;
    *member = (npz_member){fr_copy_string(arena, given->name, length), given->bytes};
    if (given->stored)
        member->bytes.data = fr_copy(arena, given->bytes.data, given->bytes.size);
    else if (!inflate_member(arena, given, &member->bytes))
        return false;
    return member->bytes.size == given->full_size && checksum(member->bytes) == given->checksum;
}

/* Guards against a zip bomb: overlapping members could make a small file unpack to any size. */
static fr_status check_sizes(fr_bytes file, const fr_zip_members *members, const char *path,
                             fr_error *err) {
    uint64_t packed_left = file.size, unpacked_left = (uint64_t)MAX_UNPACKED_GIB << 30;
    FR_EACH (member, *members) {
        uint64_t unpacked = member->stored ? 0 : member->full_size;
        if (member->bytes.size > packed_left)
            return fr_fail(err, FR_E_FORMAT, "\"%s\" is damaged: its members overlap", path);
        if (unpacked > unpacked_left)
            return fr_fail(err, FR_E_LIMIT,
                           "\"%s\" unpacks to more than %d GiB: save it without compression", path,
                           MAX_UNPACKED_GIB);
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
        if (!given->stored && !given->deflated)
            return fr_fail(err, FR_E_UNSUPPORTED,
                           "\"%s\" is encrypted, or compressed by a method other than deflate: "
                           "save it with numpy.savez or numpy.savez_compressed",
                           path);
        if (!read_member(arena, given, &member))
            return fr_fail(err, FR_E_FORMAT, "\"%s\" is damaged", path);
        FR_PUSH(arena, *members, member);
    }
    return FR_OK;
}

fr_status npz_read(fr_arena *arena, const char *path, npz_members *members, fr_error *err) {
    fr_bytes file;
    FR_TRY(fr_read_file(arena, path, &file, err));
    return npz_parse(arena, file, path, members, err);
}

/* ---- Writing. Members are stored without compression, and always get the ZIP64 records. The
 * structures are those of PKWARE's APPNOTE, 4.3 and 4.5.3; like the CPU, they are little-endian. */

enum { ZIP64_VERSION = 45, ZIP64_FIELD = 1, UTF8_NAMES = 1 << 11, FIRST_OF_1980 = 0x21 };

/* In a field that is too narrow, all ones mean that the value is in a ZIP64 record. */
#define SEE_ZIP64 UINT32_MAX

#pragma pack(push, 1)

/* What a member's local header and its entry in the central directory have in common. */
typedef struct member_fields {
    uint16_t version_needed, flags, method, time, date;
    uint32_t checksum, packed_size, size;
    uint16_t name_length, extra_length;
} member_fields;

typedef struct local_header {
    char magic[4];
    member_fields member;
} local_header;

typedef struct directory_entry {
    char magic[4];
    uint16_t version_made_by;
    member_fields member;
    uint16_t comment_length, disk, internal_attributes;
    uint32_t external_attributes, header_offset;
} directory_entry;

/* The ZIP64 extra field, after the member's name. A local header omits `header_offset`. */
typedef struct zip64_extra {
    uint16_t tag, length_of_rest;
    uint64_t size, packed_size, header_offset;
} zip64_extra;

typedef struct zip64_end {
    char magic[4];
    uint64_t length_of_rest;
    uint16_t version_made_by, version_needed;
    uint32_t disk, directory_disk;
    uint64_t count_on_disk, count, directory_size, directory_offset;
} zip64_end;

typedef struct zip64_locator {
    char magic[4];
    uint32_t end_disk;
    uint64_t end_offset;
    uint32_t disk_count;
} zip64_locator;

typedef struct end_record {
    char magic[4];
    uint16_t disk, directory_disk, count_on_disk, count;
    uint32_t directory_size, directory_offset;
    uint16_t comment_length;
} end_record;

#pragma pack(pop)

static void put_name_and_extra(fr_text *out, const char *name, zip64_extra extra, size_t length) {
    extra.length_of_rest = (uint16_t)(length - offsetof(zip64_extra, size));
    fr_put(out, name);
    fr_put_bytes(out, &extra, length);
}

static void add_member(fr_outfile *file, fr_text *directory, const npz_member *member) {
    const char *name = fr_format(file->arena, "%s%s", member->name, extension);
    zip64_extra extra = {ZIP64_FIELD, .size = member->bytes.size, .packed_size = member->bytes.size,
                         .header_offset = (uint64_t)file->size};
    member_fields fields = {.version_needed = ZIP64_VERSION,
                            .flags = UTF8_NAMES,
                            .date = FIRST_OF_1980,
                            .checksum = checksum(member->bytes),
                            .packed_size = SEE_ZIP64,
                            .size = SEE_ZIP64,
                            .name_length = (uint16_t)strlen(name),
                            .extra_length = offsetof(zip64_extra, header_offset)};
    fr_text header = fr_text_in(file->arena);
    fr_put_bytes(&header, &(local_header){"PK\3\4", fields}, sizeof(local_header));
    put_name_and_extra(&header, name, extra, fields.extra_length);
    fr_outfile_put(file, header.data, header.length);
    fr_outfile_put(file, member->bytes.data, member->bytes.size);

    fields.extra_length = sizeof extra;
    directory_entry entry = {"PK\1\2", ZIP64_VERSION, fields, .header_offset = SEE_ZIP64};
    fr_put_bytes(directory, &entry, sizeof entry);
    put_name_and_extra(directory, name, extra, fields.extra_length);
}

/* NumPy recognises an empty archive by the end record at its very start, so that one gets no ZIP64
 * records. */
static void end_directory(fr_text *directory, uint64_t offset, uint64_t count) {
    end_record end = {"PK\5\6"};
    if (count > 0) {
        zip64_end end64 = {.magic = "PK\6\6",
                           .length_of_rest = sizeof end64 - offsetof(zip64_end, version_made_by),
                           .version_made_by = ZIP64_VERSION,
                           .version_needed = ZIP64_VERSION,
                           .count_on_disk = count,
                           .count = count,
                           .directory_size = directory->length,
                           .directory_offset = offset};
        zip64_locator locator = {"PK\6\7", .end_offset = offset + directory->length,
                                 .disk_count = 1};
        fr_put_bytes(directory, &end64, sizeof end64);
        fr_put_bytes(directory, &locator, sizeof locator);
        end.count_on_disk = end.count = (uint16_t)SEE_ZIP64;
        end.directory_size = end.directory_offset = SEE_ZIP64;
    }
    fr_put_bytes(directory, &end, sizeof end);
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
