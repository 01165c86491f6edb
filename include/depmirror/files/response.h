/* Makes a response of a file record, and tells the journal, if there is one. */
#pragma once

#include "depmirror/files/request.h"
#include "depmirror/http/conditional.h"
#include "depmirror/http/exchange.h"

/* The end of a selection whose size is not known yet. */
#define RESPONSE_SIZE_UNKNOWN INT64_MAX

/* Sends the head, and gives the part of the content that must follow. */
struct selection response_start(struct exchange *exchange, const struct file_request *request,
                                const struct file_record *record, enum outcome outcome);
void response_send_whole(struct exchange *exchange, const struct file_request *request,
                         const struct stored_file *file, enum outcome outcome);
/* Lets the loops give that answer again, while the file's evidence holds. */
void response_remember(struct exchange *exchange, const struct file_request *request,
                       const struct stored_file *file);

/* For a record that is final: pins it, or notes that it could not be stored. */
void response_note_success(const struct file_request *request, const struct file_record *record,
                           enum outcome outcome);
/* Also names the URL in the error. */
void response_note_failure(const struct file_request *request, struct error *error);
