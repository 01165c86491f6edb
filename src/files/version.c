#include "depmirror/files/version.h"

#include "depmirror/files/response.h"
#include "depmirror/http/hop.h"
#include "depmirror/store/usage.h"

bool version_serve(const struct mirror *mirror, struct exchange *exchange, const struct url *url)
{
    struct sha256 hash;
    if (!hop_read_hash(exchange_headers(exchange), HOP_WANTS, &hash) || mirror->config->lock.frozen)
        return false;
    SCOPED_FILE_REQUEST struct file_request request = {0};
    SCOPED_STORED_FILE struct stored_file file = {0};
    file_request_init(&request, mirror, url, exchange_headers(exchange));
    if (request.pin)
        return false;
    file_request_expect(&request, &hash, FILE_PIN_ANY_SIZE);
    /* Any client can say that it has a pin, so only the fleet's may stand in for a signature. */
    if (!stored_file_find(&file, &mirror->store, &request) ||
        !(file.record.repeatable || mirror->for_peers))
        return false;
    usage_note(&mirror->store, hash.hex);
    response_send_whole(exchange, &request, &file, OUTCOME_HIT);
    return true;
}
