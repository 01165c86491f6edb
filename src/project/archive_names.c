#include "depmirror/project/archive_names.h"

#include <archive_entry.h>
#include <locale.h>
#include <pthread.h>

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* libarchive converts names to the locale's character set, and drops those that do not fit. */
int archive_next_entry(struct archive *reader, struct archive_entry **entry)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t before = uselocale(utf8);
    int state = archive_read_next_header(reader, entry);
    /* The entry keeps the result of a conversion. */
    if (state == ARCHIVE_OK || state == ARCHIVE_WARN) {
        archive_entry_pathname(*entry);
        archive_entry_symlink(*entry);
        archive_entry_hardlink(*entry);
    }
    uselocale(before);
    return state;
}
