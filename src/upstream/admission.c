#include "depmirror/upstream/admission.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/task.h"
#include "depmirror/http/hop.h"
#include "depmirror/upstream/health.h"

#include <stdlib.h>
#include <sys/param.h>

static _Thread_local struct ticket *current;

void admission_begin(struct ticket *ticket)
{
    current = ticket;
    ticket->has_used_turn = false;
    admission_set_weight(1, NULL, NULL);
}

static void release_turn(struct ticket *ticket)
{
    if (ticket->turn)
        turn_release(ticket->turn);
    ticket->turn = NULL;
}

bool admission_end(struct ticket *ticket)
{
    bool postponed = task_is_postponed();
    task_postpone(false);
    release_turn(ticket);
    current = NULL;
    return postponed;
}

void ticket_free(struct ticket *ticket)
{
    release_turn(ticket);
    free(ticket->claim.host);
    free(ticket->claim.client);
}

void admission_set_weight(size_t weight, void (*before_upstream)(void *context), void *context)
{
    if (!current)
        return;
    current->weight = MAX(weight, 1);
    current->before_upstream = before_upstream;
    current->context = context;
}

static void describe_claim(struct ticket *ticket, const struct policy *policy,
                           const struct url *url, enum lane_kind kind)
{
    const struct request *request = exchange_request(ticket->exchange);
    struct claim *claim = &ticket->claim;
    claim->kind = kind;
    claim->from_peer = hop_is_from_peer(&request->head.headers);
    claim->weight = ticket->weight;
    SCOPED char *endpoint = health_endpoint(url, "");
    int64_t wait = health_wait_left(policy->mirror->config->refresh.wait, endpoint);
    claim->deadline = policy->has_copy ? request->began + wait : 0;
    text_replace(&claim->host, url->host);
    text_replace(&claim->client, address_text(&request->client).text);
}

/* TRANSIENT_EXHAUSTED keeps a retry loop from trying again, and from blaming the host. */
static bool refuse(const struct ticket *ticket, const struct url *url, struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "too many requests are waiting for %s%s",
              ticket->queue_was_full ? "upstream" : url->host,
              ticket->queue_was_full ? ", and the queue is full" : "");
    error->transient = TRANSIENT_EXHAUSTED;
    error->reply_status = 503;
    return error_hint(error, "try again; if this happens often, raise upstream.transfers, "
                             "upstream.host_transfers or upstream.queue");
}

static bool postponed_error(struct error *error)
{
    return error_set(error, ERROR_CANCELLED, "it is waiting for a turn");
}

/* While the request was in the queue, another may have started the fetch that it needs. */
static void trade_for_follower_turn(struct ticket *ticket)
{
    ticket->claim.kind = LANE_FOLLOW;
    struct turn *turn = turn_take(&ticket->claim, false);
    if (!turn)
        return;
    release_turn(ticket);
    ticket->turn = turn;
}

static bool enter(const struct policy *policy, const struct url *url, enum lane_kind kind,
                  struct error *error)
{
    struct ticket *ticket = current;
    if (!ticket)
        return true;
    if (task_is_postponed())
        return postponed_error(error);
    bool has_follower_turn = ticket->turn && turn_kind(ticket->turn) == LANE_FOLLOW;
    if (has_follower_turn && kind != LANE_FOLLOW)
        release_turn(ticket);
    else if (ticket->turn && !has_follower_turn && kind == LANE_FOLLOW && !ticket->has_used_turn)
        trade_for_follower_turn(ticket);
    if (!ticket->turn) {
        describe_claim(ticket, policy, url, kind);
        /* A response that has started cannot run again. Only a follower gets here like that. */
        ticket->turn = turn_take(&ticket->claim, exchange_has_started(ticket->exchange));
    }
    if (ticket->turn) {
        ticket->has_used_turn = true;
        if (ticket->before_upstream)
            ticket->before_upstream(ticket->context);
        task_note_wait();
        return true;
    }
    if (ticket->queue_was_full || (policy->has_copy && clock_now() >= ticket->claim.deadline))
        return refuse(ticket, url, error);
    task_postpone(true);
    return postponed_error(error);
}

static enum lane_kind lane_for(const struct policy *policy)
{
    return policy->has_copy ? LANE_REFRESH : LANE_FETCH;
}

bool admission_enter(const struct policy *policy, const struct url *url, struct error *error)
{
    return enter(policy, url, lane_for(policy), error);
}

bool admission_enter_stream(const struct policy *policy, const struct url *url, struct error *error)
{
    return enter(policy, url, LANE_STREAM, error);
}

struct flight *admission_join(const struct policy *policy, const struct url *url, const char *key,
                              const struct flight_type *type, void *job)
{
    /* The followers' lane is too wide to bound the memory of heavy requests. */
    bool follows = current && current->weight == 1 && flight_is_running(key);
    struct error error;
    if (!enter(policy, url, follows ? LANE_FOLLOW : lane_for(policy), &error))
        return flight_new_failed(type, job, &error);
    struct turn *turn = current ? current->turn : turn_of_this_flight();
    return turn ? turn_join_flight(turn, key, type, job) : flight_join(key, type, job);
}
