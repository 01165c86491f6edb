/* Sends a stored file record as an HTTP response, and notes the result in `run`'s journal. */
#pragma once

#include "depmirror/files/stored.h"
#include "depmirror/http/conditional.h"
#include "depmirror/http/exchange.h"

/* The end of a selection whose size is not known yet. */
#define RESPONSE_SIZE_UNKNOWN INT64_MAX

/* Sends the head, with the `cookies` of a live answer. Returns the range of the content that the
 * caller must send next. */
struct selection response_start(struct exchange *exchange, const struct file_request *request,
                                const struct file_record *record, enum outcome outcome,
                                const struct headers *cookies);
/* These two send a whole answer, and call response_note_success(). */
void response_send_live(struct exchange *exchange, const struct file_request *request,
                        const struct stored_file *file, enum outcome outcome,
                        const struct headers *cookies);
void response_send_whole(struct exchange *exchange, const struct file_request *request,
                         const struct stored_file *file, enum outcome outcome);
/* Sends an answer that the lock holds. It has no body. */
void response_send_pinned(struct exchange *exchange, const struct file_request *request,
                          const struct file_record *record);
/* Sends `request->refusal`, if it is the answer that caused the error. Returns whether it did. */
bool response_send_refusal(struct exchange *exchange, const struct file_request *request,
                           const struct error *error);
/* Whether a head is not enough, because `run` pins the content of a file that a build names. */
bool response_needs_body(const struct file_request *request, const struct file_record *record);
/* Lets the event loops replay that response while `file->deps` are valid; see http/replay.h. */
void response_store_replay(struct exchange *exchange, const struct file_request *request,
                           const struct stored_file *file);

/* Pins a complete record in the journal, or notes that it could not be stored. */
void response_note_success(const struct file_request *request, const struct file_record *record,
                           enum outcome outcome);
/* Notes in the journal that upstream answered with an error. An absence may then be pinned. */
void response_note_refusal(const struct file_request *request, int status,
                           const struct headers *headers, struct error *error);
/* Notes a failure in the journal, and adds the URL and a hint to the error. */
void response_note_failure(const struct file_request *request, struct error *error);
