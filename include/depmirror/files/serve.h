/* Answers a GET or HEAD for a download, from the one mirror that the request is to. It blocks. */
#pragma once

#include "depmirror/files/request.h"
#include "depmirror/http/exchange.h"

/* On failure the response may have started, and is left for file_fail(). */
bool file_serve(struct exchange *exchange, struct file_request *request, struct error *error);
/* Answers from the store, if that holds a 200, without asking upstream. */
bool file_serve_stored(struct exchange *exchange, struct file_request *request,
                       enum outcome outcome);
/* Gives the whole answer that file_serve() would send, for a caller who must read it first. */
bool file_obtain(struct stored_file *file, enum outcome *outcome,
                 const struct file_request *request, struct error *error);
void file_fail(struct exchange *exchange, const struct file_request *request, struct error *error);
