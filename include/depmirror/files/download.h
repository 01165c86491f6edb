/* Gets a URL's answer into the store: one transfer for all who wait, resumed when it breaks. */
#pragma once

#include "depmirror/base/flight.h"
#include "depmirror/files/request.h"
#include "depmirror/http/exchange.h"

/*
 * `variant`, if given, sets this request apart from others for its URL. `impatient` is for those
 * who have an old copy to serve.
 */
struct flight *download_join(const struct mirror *mirror, const struct file_request *request,
                             const char *variant, bool impatient);

/* A follower's picture of a download. Zero-initialise it. */
struct download_picture {
    unsigned generation;     /* 0 until the head is in; it changes if the download starts over */
    struct stored_file file; /* it has a hash once it is in the store */
    uint64_t available;      /* bytes in the file, none verified until the flight has succeeded */
    bool unchanged;          /* upstream confirmed the stored copy */
    int64_t stale_since;     /* if it is the copy of a mirror that has lost upstream */
};

enum outcome download_outcome(const struct download_picture *picture);

/* Brings the picture up to date. Free its `file` when done. */
bool download_look(struct flight *flight, struct download_picture *picture, struct error *error);
