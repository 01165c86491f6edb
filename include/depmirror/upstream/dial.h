/*
 * Sets up libcurl for an upstream connection: the parent proxy, the address guard, the trusted CAs
 * and the pool of open connections.
 */
#pragma once

#include "depmirror/mirror/policy.h"

#include <curl/curl.h>

#if !CURL_AT_LEAST_VERSION(7, 66, 0) /* as in UOS 20 */
CURLMcode dial_poll(CURLM *multi, struct curl_waitfd *extra, unsigned count, int timeout,
                    int *ready);
#define curl_multi_poll dial_poll
#endif

/* libcurl keeps a pointer to it, so it must not move after dial_prepare(). */
struct dial {
    CURL *easy;
    const struct mirror *mirror;
    const struct url *url;
    const char *proxy;
    unsigned long proxy_schemes; /* See mirror/parent_login.h. */
    bool to_hop;
    bool detects_dead_link; /* Unless upstream may stop reading for long, as in an upload. */
    bool keeps_sockets;
    ARRAY(int) sockets; /* With `keeps_sockets`, a duplicate of each socket that libcurl opens. */
    struct error guard_error;
    char message[CURL_ERROR_SIZE];
};

/* Points `dial->easy` at `url`. Creates the handle on first use. */
bool dial_prepare(struct dial *dial, const struct policy *policy, const struct url *url,
                  struct error *error);
/* Points it at another depmirror. The config names that host, so no proxy or guard applies. */
void dial_prepare_hop(struct dial *dial, const struct mirror *mirror, const struct url *hop);
/* Turns libcurl's result into an error. Returns false. */
bool dial_explain(const struct dial *dial, CURLcode code, struct error *error);
/* After a 407 from the parent proxy: if another way to log in is left, frees the dial for it. */
bool dial_try_next_login(struct dial *dial);
/* With `keeps_sockets`, the socket on which the response has come; else -1. It is borrowed. */
int dial_socket(const struct dial *dial);
void dial_free(struct dial *dial);

/* Sets the options that all our libcurl handles share. `proxy` may be NULL. */
void dial_configure(CURL *easy, const struct config *config, const char *proxy);
/* The fields in libcurl's form. Those of http/hop.h are sent only `to_hop`. An Expect field only
 * allows libcurl to send its own, which it drops again after a 417. */
struct curl_slist *dial_header_list(const struct headers *headers, bool to_hop);
/* `rest` is ": VALUE", or ":" to remove a field that libcurl would add. */
void dial_add_header(struct curl_slist **list, const char *name, const char *rest);

/*
 * Open connections live in libcurl's multi handles. One thread at a time borrows each handle.
 * A handle that is returned for an `owner` other than 0 is never lent to another.
 */
CURLM *dial_pool_take(uint64_t owner);
void dial_pool_return(CURLM *multi, uint64_t owner);

/* Connects to the URL's host and port, for CONNECT. Blocks. Returns a non-blocking socket or -1. */
int dial_tunnel(const struct policy *policy, const struct url *url, struct error *error);
