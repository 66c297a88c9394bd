/* Pages of docs/ that are made from the product's tables. */
#ifndef FR_TESTS_PAGE_H
#define FR_TESTS_PAGE_H

#include "base/text.h"

/* Fails the test unless the page has this text; or, after `--write`, gives it the text. */
void assert_page_is(const char *name, fr_text text);

/* Notes whether the program's arguments are `--write`. */
void read_page_option(int argc, char **argv);

#endif
