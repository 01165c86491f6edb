/*
 * The pin of an answer that has no content: a redirect, or an absence. Its line holds the whole
 * answer, so the lock alone can replay it. Such lines need lock format 2 or 3.
 *
 *     answer https://example.org/latest GET 302 location=/v4.2
 *     answer https://example.org/lib-1.0.module GET 404
 */
#pragma once

#include "depmirror/base/url.h"
#include "depmirror/http/headers.h"

struct answer_pin {
    char *url;    /* without signature parameters */
    bool is_head; /* It answers only HEAD. Otherwise it answers GET, and HEAD too. */
    int status;
    struct headers headers; /* The names are in lower case. */
    bool is_private;        /* It was fetched with credentials. */
    bool is_signed;         /* Upstream's Location had a signature, which the pin leaves out. */
    unsigned line;
};

#define SCOPED_ANSWER_PIN CLEANUP(answer_pin_free)

/* `words` are those of the line, from "answer" on. Free the pin even on failure. */
bool answer_pin_parse(struct answer_pin *pin, const struct strings *words, struct error *error);
/* Returns the line, without a newline. */
char *answer_pin_format(const struct answer_pin *pin);
/* Resolves the Location. Returns false if there is none that we could fetch. */
bool answer_pin_target(const struct answer_pin *pin, struct url *target);
/* Whether the status can mean "there is no such file". S3 says that with 403. */
bool status_is_absence(int status);
/* The lowest lock format whose readers all understand the pin. */
int answer_pin_lock_format(const struct answer_pin *pin);
/* Returns a copy on the heap. */
struct answer_pin *answer_pin_copy(const struct answer_pin *pin);
void answer_pin_free(struct answer_pin *pin);
