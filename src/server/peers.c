#include "depmirror/server/peers.h"

#include "depmirror/http/hop.h"

void peer_mirror_open(struct peer_mirror *peers, const struct mirror *mirror)
{
    peers->config = *mirror->config;
    peers->config.fleet.misses = NULL;
    peers->config.lock.frozen = false;
    peers->config.git.backfill = false; /* the node that asked sees to that */
    peers->mirror = (struct mirror){&peers->config,           mirror->store,
                                    .parent = mirror->parent, .own_port = mirror->own_port,
                                    .name = mirror->name,     .for_peers = true};
}

void peer_mirror_close(struct peer_mirror *peers)
{
    mirror_close_private(&peers->mirror);
}

bool peers_sent(const struct request *request)
{
    return headers_get(&request->head.headers, HOP_FLEET) != NULL;
}

bool peers_answer_own(const struct mirror *mirror, struct exchange *exchange)
{
    if (!peers_sent(exchange_request(exchange)) ||
        !node_is_in(&mirror->name, headers_get(exchange_headers(exchange), HOP_VIA)))
        return false;
    exchange_omit(exchange);
    exchange_start(exchange, &(struct response){HOP_STATUS_YOURS, .outcome = OUTCOME_PAGE});
    exchange_finish(exchange);
    return true;
}

struct fleet_guest peers_receive(const struct request *request)
{
    struct sha256 subject;
    return peers_sent(request) && hop_read_hash(&request->head.headers, HOP_SUBJECT, &subject)
               ? fleet_guest_enter(&subject)
               : (struct fleet_guest){0};
}
