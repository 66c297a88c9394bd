#include "page.h"

#include <string.h>

#include "base/file.h"
#include "base/outfile.h"
#include "testing.h"

static bool writing;

void read_page_option(int argc, char **argv) {
    writing = argc == 2 && strcmp(argv[1], "--write") == 0;
}

void assert_page_is(const char *name, fr_text text) {
    const char *path = fr_format(text.arena, "%s/docs/%s", FR_SOURCE_DIR, name);
    fr_bytes stored;
    fr_error err;
    if (writing) assert_ok(fr_write_file(text.arena, path, text.data, text.length, &err), &err);
    assert_ok(fr_read_file(text.arena, path, &stored, &err), &err);
    if (stored.size != text.length || memcmp(stored.data, text.data, text.length) != 0)
        fail_msg("docs/%s is out of date: run this test with --write", name);
}
