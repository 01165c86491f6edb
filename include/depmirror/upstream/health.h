/*
 * The table of upstream hosts that are failing. upstream/circuit_breaker.h acts on it.
 *
 * A host may answer one kind of request and not another, or may redirect to a dead host. So the
 * table has an entry for each endpoint: a host and port, with a kind of request ("" for a GET).
 */
#pragma once

#include "depmirror/base/url.h"

#include <stdint.h>

/* "HOST PORT KIND" */
char *health_endpoint(const struct url *url, const char *kind);
/* The URL of "/" on the endpoint's host. It is https unless the port is 80. */
void health_endpoint_root(struct url *root, const char *endpoint);

/* Zeroed, the endpoint is healthy. */
struct endpoint_state {
    int64_t wasted; /* How long clients have waited for it without an answer, in total. */
    bool down;      /* A fetch used up its attempts, and got no answer at all. */
    bool probed;    /* A background task is checking when it comes back. */
    int64_t last_asked;
    int64_t not_before; /* From Retry-After. */
};

struct endpoint_state health_get(const char *endpoint);
/* To change a state: health_lock() locks the table, and health_unlock() stores and unlocks. */
struct endpoint_state health_lock(const char *endpoint);
void health_unlock(const char *endpoint, struct endpoint_state state);
/* Whether the table can take another endpoint. Call it with the table locked. */
bool health_has_room(void);

/* Counts the endpoints that have timed out since any endpoint answered. Our link may be down. */
void health_note_timeout(void);
/* How much of `wait`, which is `refresh.wait`, clients may still spend on the endpoint. */
int64_t health_wait_left(int64_t wait, const char *endpoint);

/* The endpoint answered a request completely, so it is healthy again. */
void health_note_answer_at(const char *endpoint);
/* The functions that take a URL are about the GET endpoint of its host, and that URL itself. */
void health_note_answer(const struct url *url);
void health_note_retry_after(const struct url *url, int64_t milliseconds);
bool health_is_down(const struct url *url);

/*
 * One URL may hang on a host that works. All URLs of a git repository count as one.
 *
 * Notes for a minute that a request for `url` got no answer from `endpoint`. Returns true if no
 * other URL has hung there since the endpoint last answered.
 */
bool health_note_hang(const char *endpoint, const struct url *url);
bool health_url_hangs(const char *endpoint, const struct url *url);
/* The host has answered a check. Forgives the endpoint, unless several URLs have hung there. */
void health_note_alive(const char *endpoint);

struct host_health {
    char *host;          /* With its port, unless that is the default. */
    const char *problem; /* A static text, or NULL if the host is healthy. */
    int64_t answered_at; /* By clock_now(); 0 if it never answered. */
};

struct host_healths {
    ARRAY_MEMBERS(struct host_health); /* Failing hosts come first. */
};

/* Lists the hosts that were asked recently, for the status page. */
void health_list(struct host_healths *hosts);
void host_healths_free(struct host_healths *hosts);
