/* Converts between the record of an answer without content, such as a redirect, and its pin. */
#pragma once

#include "depmirror/files/request.h"

/*
 * Makes the pin for an answer. It leaves out secrets, and the headers that differ from one request
 * to the next. Returns false if the answer cannot be pinned. Free the pin even then.
 */
bool answer_record_to_pin(struct answer_pin *pin, const struct file_request *request,
                          const struct file_record *record);
/* Makes the pin for a 403, 404 or 410. Returns false, and leaves the pin empty, if it gets none. */
bool answer_record_absence(struct answer_pin *pin, const struct file_request *request, int status,
                           const struct headers *headers);
struct file_record answer_record_from_pin(const struct answer_pin *pin);
/* Stores a public answer, unless the mirror has one, so that it is served without the lock too. */
bool answer_record_store(struct file_request *request, const struct answer_pin *pin,
                         struct error *error);
