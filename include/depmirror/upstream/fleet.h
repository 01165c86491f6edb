/*
 * What a node knows of its fleet. The balancer chooses who fetches each subject, so that is little:
 * whether the balancer answers, and what other nodes are asking of this one right now.
 */
#pragma once

#include "depmirror/base/digest.h"
#include "depmirror/base/error.h"

/* Zeroed, it is none. */
struct fleet_guest {
    struct sha256 subject;
};

#define SCOPED_FLEET_GUEST CLEANUP(fleet_guest_leave)

/*
 * While another node waits for us to fetch a subject, we must not wait for another node to do so:
 * just after the balancer has changed its mind, that could be the same one.
 */
struct fleet_guest fleet_guest_enter(const struct sha256 *subject);
void fleet_guest_leave(struct fleet_guest *guest);
bool fleet_has_guest(const struct sha256 *subject);

/* For a few seconds after this, misses are fetched without the fleet. */
void fleet_note_outage(const struct error *error);
bool fleet_is_out(void);
