/* Reads the entries of an archive whose names are not ASCII. */
#pragma once

#include <archive.h>

/* archive_read_next_header(), with the entry's names in UTF-8. */
int archive_next_entry(struct archive *reader, struct archive_entry **entry);
