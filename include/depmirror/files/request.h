/* A request for a download, reduced to what decides its answer; and the stored answer to it. */
#pragma once

#include "depmirror/store/file_record.h"
#include "depmirror/upstream/mirror.h"

struct file_request {
    struct url url;
    struct headers headers; /* what goes upstream; never a credential */
    char *key;              /* the URL, and all fields whose meaning we do not know */
    bool plain;             /* there are no such fields */
    bool head_only;
    bool any_agent; /* an answer for another User-Agent will do, there being no other */
    const struct file_pin *pin;
    const struct mirror *mirror;
};

#define SCOPED_FILE_REQUEST CLEANUP(file_request_free)

/* Whether the client sent anything that looks like a credential. */
bool file_request_has_credentials(const struct url *url, const struct headers *client);

void file_request_init(struct file_request *request, const struct mirror *mirror,
                       const struct url *url, const struct headers *client);
void file_request_copy(struct file_request *copy, const struct file_request *request);
void file_request_free(struct file_request *request);

/* A hash of the request's values for the fields in `vary`. */
char *file_request_variant(const struct file_request *request, const char *vary);
/* Whether the record's Vary lets it answer this request. */
bool file_request_matches(const struct file_request *request, const struct file_record *record);

/* Zeroed, it is none. */
struct stored_file {
    struct file_record record;
    int fd;                   /* -1 for an answer to HEAD */
    struct evidence evidence; /* for its being what stored_file_find() finds */
};

#define SCOPED_STORED_FILE CLEANUP(stored_file_free)

/* The pinned content if there is a pin, else the latest answer. */
bool stored_file_find(struct stored_file *file, const struct store *store,
                      const struct file_request *request);
void stored_file_free(struct stored_file *file);
/* Makes a record, whose content is in the store, the latest answer to the request. */
bool stored_file_save(const struct file_record *record, const struct store *store,
                      const struct file_request *request, struct error *error);
/* Where the latest answer is recorded, or the one for a `variant` if that is given. */
char *stored_file_record_path(const struct store *store, const struct file_request *request,
                              const char *variant);
