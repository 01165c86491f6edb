#include "resume.h"

#include "depmirror/http/conditional.h"

#include <string.h>

/* How many responses in a row may have another validator, before the file counts as changed. */
#define MISS_LIMIT 8
/* The limit once we have seen that the servers differ. One in ten is then found 99 times in 100. */
#define MISS_LIMIT_AMONG_MANY 48
/* After this many failures in a row, the redirect may choose another target. A stall counts twice.
 */
#define TARGET_FAILURE_LIMIT 3
/* We do not wait for a target that asks for a longer pause. */
#define TARGET_PAUSE_LIMIT_MS 30000

struct version resume_version(const struct attempt *attempt)
{
    const struct attempts *all = attempt->all;
    const struct file_record *record = &attempt->partial->record;
    struct version version = {.size = record->size};
    if (text_equal(attempt->partial->source.hex, attempt->source.hex)) {
        version.validator = conditional_validator(&record->headers);
        version.tag = headers_get(&record->headers, "ETag");
    }
    version.has_known_hash = all->request->pin && !(all->splice_failed && version.validator);
    return version;
}

const struct url *resume_target(const struct attempts *attempts, const struct sha256 *source)
{
    const struct resume_state *state = &attempts->servers;
    return state->target.host && text_equal(state->source.hex, source->hex) ? &state->target : NULL;
}

void resume_direct(struct attempt *attempt, struct transfer_request *request)
{
    const struct attempts *all = attempt->all;
    request->target = all->body == BODY_RECEIVING ? resume_target(all, &attempt->source) : NULL;
    request->wants_other_server = all->servers.misses > 0;
    attempt->at_target = request->target != NULL;
}

static void set_target(struct resume_state *state, const struct url *target,
                       const struct sha256 *source)
{
    url_free(&state->target);
    url_copy(&state->target, target);
    state->source = *source;
    state->failures = 0;
}

void resume_keep_server(const struct attempt *attempt)
{
    struct resume_state *state = &attempt->all->servers;
    const struct transfer *transfer = &attempt->transfer;
    state->servers_differ |=
        attempt->kind == REQUEST_RANGE && transfer->status == 206 && state->misses;
    state->misses = 0;
    state->has_received = true;
    state->target_was_reused |= attempt->at_target;
    if (attempt->at_target)
        return;
    url_free(&state->target);
    if (!transfer->first_redirect.status || state->targets_work_once)
        return;
    set_target(state, &transfer->url, &attempt->source);
    /* Any other URL may hold a secret. */
    if (!transfer->url.query && !transfer->url.user_info &&
        !policy_is_private(&attempt->all->request->policy))
        partial_save_target(attempt->partial, &transfer->url);
}

/*
 * After a restart we ask the redirect first, since it may now lead to a new release. If it leads to
 * the same name and size on another host, it is choosing among mirrors, and we go back to ours.
 */
static void return_to_earlier_target(const struct attempt *attempt)
{
    const struct url *chosen = &attempt->transfer.url;
    SCOPED_URL struct url earlier = {0};
    if (attempt->transfer.first_redirect.status &&
        partial_load_target(attempt->partial, &earlier) && !url_same_origin(&earlier, chosen) &&
        text_equal(strrchr(earlier.path, '/'), strrchr(chosen->path, '/')))
        set_target(&attempt->all->servers, &earlier, &attempt->source);
}

/* The response has another validator. Returns whether to look for ours once more. */
static bool keeps_looking(const struct attempt *attempt)
{
    struct attempts *all = attempt->all;
    struct resume_state *state = &all->servers;
    int64_t size = attempt->partial->record.size;
    /* A compressed form has a validator of its own, which no answer to a range has. */
    if (all->bytes.decoded || all->body != BODY_RECEIVING)
        return false;
    /* No client has seen the bytes of an earlier download, so a new version can replace them. */
    if (!state->has_received && (size < 0 || size != version_size_in(&attempt->transfer)))
        return false;
    if (!state->has_received && !state->misses)
        return_to_earlier_target(attempt);

    const char *validator = conditional_validator(&attempt->transfer.headers);
    struct sha256 other = digest_of_text(validator ? validator : "");
    state->servers_differ |= state->misses && !text_equal(other.hex, state->other_validator.hex);
    state->other_validator = other;
    return ++state->misses <= (state->servers_differ ? MISS_LIMIT_AMONG_MANY : MISS_LIMIT);
}

static bool target_may_recover(struct resume_state *state, const struct error *failure)
{
    state->failures += failure->transient == TRANSIENT_STALL ? 2 : 1;
    return failure->kind == ERROR_TRANSIENT && state->failures < TARGET_FAILURE_LIMIT &&
           failure->retry_after_ms <= TARGET_PAUSE_LIMIT_MS;
}

bool resume_asks_again(struct attempt *attempt, const struct error *failure)
{
    struct resume_state *state = &attempt->all->servers;
    const struct transfer *transfer = &attempt->transfer;
    struct version version = resume_version(attempt);
    bool differs = !failure && version_differs(&version, transfer);
    if (differs && keeps_looking(attempt))
        return true;
    if (!attempt->at_target || (failure && failure->kind == ERROR_CANCELLED))
        return false;

    struct error refusal;
    if (!failure && (transfer->status == 416 ||
                     version_continues(&version, transfer, attempt->partial->length))) {
        /* It counts as a failure until it has sent a byte. */
        if (state->failures++ < TARGET_FAILURE_LIMIT)
            return false;
        error_set(&refusal, ERROR_TRANSIENT, "it sends no content");
    } else if (!failure) {
        transfer_status_error(transfer, &refusal);
    }
    failure = failure ? failure : &refusal;
    if (target_may_recover(state, failure))
        return false;
    /* A signed URL that has worked twice has only expired, and the next one will work again. */
    state->targets_work_once = !state->target_was_reused && !differs &&
                               failure->kind == ERROR_UPSTREAM && url_is_signed(&state->target);
    url_free(&state->target);
    return true;
}

void resume_free(struct resume_state *state)
{
    url_free(&state->target);
}
