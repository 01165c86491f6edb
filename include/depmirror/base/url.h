/* http and https URLs, in one normal form. */
#pragma once

#include "depmirror/base/error.h"
#include "depmirror/base/text.h"

#define URL_LIMIT 8192

struct url {
    bool tls;
    char *user_info; /* still percent-encoded; NULL if absent */
    char *host;      /* lower case; an IPv6 address has no brackets */
    int port;
    char *path;  /* starts with a slash */
    char *query; /* without the question mark; NULL if absent */
};

#define SCOPED_URL CLEANUP(url_free)

/* Drops the fragment. On failure `url` is left empty. */
bool url_parse(struct url *url, const char *text, struct error *error);
/* Follows a Location header. User info stays only on the same origin. */
bool url_resolve(struct url *url, const struct url *base, const char *location,
                 struct error *error);
/* Splits "host", "host:port" or "[address]:port". `*port` is kept if the text has none. */
bool url_parse_authority(const char *text, char **host, int *port, struct error *error);
void url_copy(struct url *copy, const struct url *url);
void url_free(struct url *url);

bool url_same_origin(const struct url *a, const struct url *b);
/* Percent-decodes. NULL if an escape is malformed or stands for NUL. */
char *url_decode(const char *text);
/* Adds the decoded values of a query's parameters of that name. `query` may be NULL. */
void url_parameters(const char *query, const char *name, struct strings *values);
/* Percent-encodes all but the unreserved characters. */
char *url_encode(const char *text);

/* None of the following includes user info. */

/* "host", or "host:port" if the port is not the scheme's own. */
char *url_authority(const struct url *url);
char *url_text(const struct url *url);
/* Without signature parameters: the form that locks and records hold. */
char *url_unsigned(const struct url *url);
/* With "?..." for the query: the form for logs and messages. */
char *url_display(const struct url *url);
/* The same for text that did not parse. */
char *url_redact(const char *text);
