#include "relay.h"

#include "depmirror/base/log.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/git/serve/recorder.h"
#include "depmirror/upstream/relay.h"

#include <string.h>

/* Our own error stands if it says why we could not mirror what the client could not get either. */
static bool keep_better_error(const struct error *theirs, struct error *error)
{
    if (error->kind == ERROR_UNSUPPORTED || error->upstream_status == 401)
        *error = *theirs;
    return false;
}

static void send_or_log(struct relay *relay, const struct git_client *client)
{
    struct error error;
    if (relay_send(relay, &error))
        return;
    mirror_explain_failure(client->repository.display, &error);
    record_failure(client, NULL, &error);
    log_error(&error);
}

bool relay_info_refs(const struct git_client *client, const struct url *url, bool refs_only,
                     struct error *error)
{
    struct policy policy = *client->policy;
    if (refs_only) {
        policy.patient = false;
        policy.has_copy = true;
        policy.stall = config_short_stall(policy.mirror->config, policy.stall);
    }
    SCOPED_RELAY struct relay relay = {&policy, client->exchange, url, .decompress = true};
    const struct transfer *answer = &relay.transfer;
    struct error theirs;
    if (!relay_open(&relay, &theirs))
        return keep_better_error(&theirs, error);
    bool has_refs =
        answer->status == 200 &&
        headers_have_type(&answer->headers, "application/x-git-upload-pack-advertisement");
    bool is_page = answer->status / 100 == 2 && headers_have_type(&answer->headers, "text/html");
    if (!has_refs && (refs_only || is_page))
        return false;
    if (answer->status >= 400 && answer->status != 401)
        return transfer_status_error(answer, error);

    if (answer->status == 200) {
        struct error why;
        log_warning("%s passes through: %s", client->repository.display, error->cause);
        error_set(&why, ERROR_UNSUPPORTED, "%s", error->cause);
        git_client_record_refresh(client, &why);
    }
    /* Anything else may be one step of a login. If so, the success after it cancels the failure. */
    if (has_refs || error->redirected || error->kind == ERROR_UNSUPPORTED ||
        (answer->status == 200 && answer->length == 0)) {
        record_success(client, NULL, PASSED_THROUGH);
    } else {
        mirror_explain_failure(client->repository.display, error);
        record_failure(client, NULL, error);
        log_error(error);
    }
    send_or_log(&relay, client);
    return true;
}

struct answer {
    struct transfer *transfer;
    struct buffer pending;
    bool adds_band; /* Up to the pack, each line goes in band 1, as `sideband-all` has it. */
};

static void answer_free(struct answer *answer)
{
    buffer_free(&answer->pending);
}

/* Returns false at the end of the answer, with `error` set only if it broke off. */
static bool read_more(struct answer *answer, struct error *error)
{
    const char *data;
    ssize_t length = transfer_read(answer->transfer, &data, error);
    if (length > 0)
        buffer_add(&answer->pending, data, (size_t)length);
    return length > 0;
}

static bool starts_well(struct answer *answer, struct error *error)
{
    struct pkt pkt;
    enum pkt_kind kind;
    error_set(error, ERROR_UPSTREAM, "upstream's answer is empty or garbled");
    while ((kind = pkt_next(&answer->pending, &(size_t){0}, &pkt)) == PKT_INCOMPLETE)
        if (!read_more(answer, error))
            return false;
    SCOPED char *line = kind == PKT_DATA ? pkt_text(&pkt) : NULL;
    if (line && text_after(line, "ERR "))
        return pkt_error(text_after(line, "ERR "), error);
    return kind != PKT_MALFORMED;
}

/* Moves what can be sent from `pending` to `output`. */
static void translate(struct answer *answer, struct buffer *output)
{
    size_t offset = 0;
    while (answer->adds_band) {
        struct pkt pkt;
        size_t start = offset;
        enum pkt_kind kind = pkt_next(&answer->pending, &offset, &pkt);
        if (kind == PKT_INCOMPLETE) {
            buffer_drop(&answer->pending, start);
            return;
        }
        SCOPED char *line = kind == PKT_DATA ? pkt_text(&pkt) : NULL;
        SCOPED char *text = line ? text_format("%s\n", line) : NULL;
        if (line && !text_after(line, "ERR "))
            pkt_add_band(output, BAND_DATA, text);
        else
            buffer_add(output, answer->pending.data + start, offset - start);
        answer->adds_band = kind != PKT_MALFORMED && !text_equal(line, "packfile");
    }
    buffer_add(output, buffer_text(&answer->pending) + offset, answer->pending.length - offset);
    buffer_clear(&answer->pending);
}

static bool send_answer(struct answer *answer, struct sideband *sideband, struct error *error)
{
    *error = (struct error){0};
    do {
        SCOPED_BUFFER struct buffer output = {0};
        translate(answer, &output);
        if (output.length && !sideband_forward(sideband, output.data, output.length))
            return error_set(error, ERROR_CANCELLED, "the client hung up before the end");
    } while (read_more(answer, error));
    if (!error->kind)
        sideband_finish(sideband);
    return !error->kind;
}

bool relay_post(const struct git_client *client, const struct url *url, const struct buffer *body,
                struct sideband *sideband, bool any_answer, struct error *error)
{
    SCOPED_BUFFER struct buffer plain = {0};
    bool adds_band = pkt_copy_without(&plain, body, "sideband-all");
    SCOPED_RELAY struct relay relay = {client->policy, client->exchange, url, &plain,
                                       .decompress = true};
    struct error theirs;
    if (!relay_open(&relay, &theirs))
        return keep_better_error(&theirs, error);
    int status = relay.transfer.status;
    if (!exchange_has_started(client->exchange) &&
        (status == 401 || (any_answer && (status != 200 || !adds_band)))) {
        send_or_log(&relay, client);
        return true;
    }
    CLEANUP(answer_free) struct answer answer = {&relay.transfer, .adds_band = adds_band};
    if (status != 200 ? !transfer_status_error(&relay.transfer, &theirs)
                      : !starts_well(&answer, &theirs))
        return keep_better_error(&theirs, error);

    if (!any_answer)
        log_warning("%s passes through: %s", client->repository.display, error->cause);
    sideband->outcome = OUTCOME_PASS;
    exchange_set_outcome(client->exchange, OUTCOME_PASS);
    if (!send_answer(&answer, sideband, error))
        return false;
    record_success(client, sideband->request, PASSED_THROUGH);
    return true;
}
