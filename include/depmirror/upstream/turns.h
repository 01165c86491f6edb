/*
 * Bounds the work for which clients need upstream. A request needs a "turn" for such work, and
 * there are only so many turns, in all and for each host. This module counts the turns, and keeps
 * the queue of those who wait for one. Nothing here blocks. upstream/admission.h is its user.
 *
 * The queue has a line for each pair of a host and a client address. The lines are served in
 * rotation, so neither a slow host nor a busy client delays the others for long.
 */
#pragma once

#include "depmirror/base/flight.h"

#include <sys/queue.h>

struct turn;

/* Each lane has turns of its own, so work in one lane never waits for work in another. */
enum lane_kind {
    LANE_FETCH,   /* The mirror has nothing to serve, or the request is relayed. */
    LANE_REFRESH, /* The mirror has a copy, and asks whether it is current. */
    LANE_FOLLOW,  /* The request only waits for a flight that another request has started. */
    LANE_STREAM,  /* A WebSocket or the like, which may stay open for hours. */
    LANE_KINDS,
};

struct turn_limits {
    size_t transfers;      /* `upstream.transfers` */
    size_t host_transfers; /* `upstream.host_transfers` */
    size_t queue;          /* `upstream.queue` */
    size_t connections;    /* How many client connections may be open. */
    bool has_fleet;
};

/* Applies to the turns that are given from now on. */
void turns_set_limits(const struct turn_limits *limits);

enum claim_result {
    CLAIM_GRANTED,
    CLAIM_QUEUE_FULL,
    CLAIM_EXPIRED,
    CLAIM_WITHDRAWN, /* The client has left, or the process is stopping. */
};

/* A request for a turn. The caller owns it and its strings. */
struct claim {
    enum lane_kind kind;
    /* Nodes of a fleet wait for each other while they hold turns, so peers have separate lanes. */
    bool from_peer;
    char *host;
    char *client;
    size_t weight;    /* How many turns it counts as. At least 1. */
    int64_t deadline; /* By clock_now(). 0 to wait without a limit. */

    /* These two are called on any thread, and must neither block nor call this module. */
    bool (*is_abandoned)(struct claim *claim);
    /* The claim has left the queue. `turn` is NULL unless the result is CLAIM_GRANTED. */
    void (*on_result)(struct claim *claim, enum claim_result result, struct turn *turn);

    TAILQ_ENTRY(claim) link;
};

/* Returns a turn if one is free, and else NULL. With `force`, it exceeds the limits if need be. */
struct turn *turn_take(const struct claim *claim, bool force);
/* Another turn for the host of `turn`, if one is free. End it with turn_release(). */
struct turn *turn_take_extra(const struct turn *turn);
/* Whether a claim in the queue would gain from the end of `turn`. */
bool turn_is_wanted(const struct turn *turn);
/* Puts the claim in the queue. `on_result` is called exactly once, perhaps before this returns. */
void turns_enqueue(struct claim *claim);
/* The request is done with its turn. The turn is free once its flights have ended too. */
void turn_release(struct turn *turn);
enum lane_kind turn_kind(const struct turn *turn);

/*
 * Like flight_join(). A flight that this starts keeps the turn until it ends. If its callers have
 * all left and a claim needs the turn, the flight is cancelled.
 */
struct flight *turn_join_flight(struct turn *turn, const char *key, const struct flight_type *type,
                                void *job);
/* The turn of the flight that runs on this thread, or NULL. */
struct turn *turn_of_this_flight(void);

#define TURNS_TICK_MS 250
/* Call it every TURNS_TICK_MS while claims wait. It ends expired and abandoned claims. */
void turns_tick(void);

struct turn_counts {
    size_t taken; /* In all lanes. */
    size_t queued;
    size_t transfer_limit; /* These two are the limits in effect. */
    size_t queue_limit;
};

struct turn_counts turns_count(void);
