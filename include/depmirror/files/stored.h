/*
 * Finds and saves the stored answer to a download request: a record with the status and headers
 * (store/file_record.h), and the content that it names (store/blob.h). On a miss it looks in the
 * bucket too, if there is one.
 */
#pragma once

#include "depmirror/files/request.h"

/* Zeroed, it is none. */
struct stored_file {
    struct file_record record;
    int fd;                 /* The content; -1 for an answer to HEAD. */
    bool is_adopted;        /* It is from the adopted store, and upstream has not confirmed it. */
    struct cache_deps deps; /* While these are valid, the same look-up finds the same file. */
};

#define SCOPED_STORED_FILE CLEANUP(stored_file_free)

/*
 * Finds the pinned content if the request has a pin, and else the latest answer. If the request's
 * own store has no content, and its policy allows that, finds an adopted file.
 */
bool stored_file_find(struct stored_file *file, const struct store *store,
                      const struct file_request *request);
/* Finds the adopted file for a request, whatever its policy allows. */
bool stored_file_find_adopted(struct stored_file *file, const struct file_request *request);
/* Finds pinned content on the disk, without asking the bucket. */
bool stored_file_find_pin(struct stored_file *file, const struct store *store,
                          const struct file_pin *pin);
/* For a private request: finds the latest answer to any credentials. Use it only to revalidate. */
bool stored_file_find_shared(struct stored_file *file, const struct file_request *request);
/* Replaces `file` if another node has saved a newer answer to the bucket. */
void stored_file_update_from_bucket(struct stored_file *file, const struct file_request *request);
void stored_file_free(struct stored_file *file);

/* Whether the answer is itself a secret, such as a token, and so must not be kept. */
bool stored_file_is_secret(const struct file_record *record, const struct file_request *request);
/* Makes a record the latest answer to the request. Its content must be in the store. */
bool stored_file_save(const struct file_record *record, const struct store *store,
                      const struct file_request *request, struct error *error);
/* Forgets the answer to a private request, because upstream has refused its credentials. */
void stored_file_forget(const struct file_request *request);
/* The path of the latest answer's record, or of the record for `variant` if that is not NULL. */
char *stored_file_record_path(const struct store *store, const struct file_request *request,
                              const char *variant);
