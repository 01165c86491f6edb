/* Adopts downloaded files. A file needs a URL: from --as, a CMake build, a pin or a declared hash.
 */
#pragma once

#include "place.h"

#include "depmirror/project/check/external_project.h"

/* Set `place`, and zero the rest. */
struct downloads {
    const struct place *place;
    struct strings declared; /* URL, "ALGORITHM=HEX", URL, ... */
    struct strings named;    /* The URLs in the build files, with or without a hash. */
    struct table hashes;     /* "ALGORITHM PATH" to the file's hash. */
    struct table handled;    /* The paths that have been reported. */
    struct table done;       /* The URLs that have been adopted, with their paths. */
};

void downloads_free(struct downloads *downloads);

/* Notes the URLs and hashes that the build files in a source tree declare. */
void downloads_read_declared(struct downloads *downloads, const char *directory);
/* Checks the file against its pin and its declared hashes, and adopts it. */
void downloads_adopt(struct downloads *downloads, const char *path, const char *url);
void downloads_adopt_external(struct downloads *downloads, const struct external *external);
/* Adopts the file under each URL whose pin or declared hash it has. Returns whether it is handled.
 */
bool downloads_adopt_by_hash(struct downloads *downloads, const char *path);

/* Adopts the file if exactly one URL in the build files has its name. Returns whether one has. */
bool downloads_adopt_by_name(struct downloads *downloads, const char *path);

/* Adopts the object that an LFS pointer names. Fails if the file has other content. */
bool downloads_adopt_lfs(const struct place *place, const char *path, const struct file_pin *pin,
                         struct error *error);
