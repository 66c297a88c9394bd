/* Lists the members of a ZIP file in place. ZIP libraries copy a member out, but weights must stay
 * in the mapped file. */
#ifndef FR_BASE_ZIP_H
#define FR_BASE_ZIP_H

#include "base/file.h"

typedef struct fr_zip_member {
    const char *name;
    fr_bytes bytes;
    bool stored;   /* neither compressed nor encrypted */
    bool deflated; /* by ZIP's usual method, and not encrypted */
    uint64_t full_size;
    uint32_t checksum; /* CRC-32 of the full contents */
} fr_zip_member;

typedef FR_LIST(fr_zip_member) fr_zip_members;

fr_status fr_zip_list(fr_bytes file, fr_arena *arena, fr_zip_members *members, fr_error *err);

#endif
