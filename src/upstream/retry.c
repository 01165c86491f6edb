#include "depmirror/upstream/retry.h"

#include "depmirror/base/log.h"
#include "depmirror/config/values.h"
#include "depmirror/upstream/circuit_breaker.h"
#include "depmirror/upstream/health.h"

#include "depmirror/base/task.h"
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A stall takes long, so it counts as this many failed attempts. */
#define STALL_WEIGHT 3
/* A source that has sent some data gets this many more attempts. */
#define EXTRA_ATTEMPTS 3
/* A client with credentials does not wait longer than this for an anonymous rate limit. */
#define ANONYMOUS_PAUSE_LIMIT_MS 5000
#define PAUSE_LIMIT_MS 30000
#define RETRY_AFTER_LIMIT_MS 120000
/*
 * A 429 without Retry-After gets so many tries for each of upstream.attempts. Its pauses grow to so
 * many times upstream.backoff. With the defaults, that is every 15 seconds for about five minutes.
 */
#define RATE_LIMIT_TRIES 6
#define RATE_LIMIT_BACKOFFS 60

/* What follows the rule's prefix in `name`, or NULL if the rule is for something else. */
static const char *after_prefix(const char *name, const char *prefix)
{
    SCOPED char *stem = text_copy(prefix);
    if (text_ends_with(stem, ".git"))
        stem[strlen(stem) - strlen(".git")] = '\0';
    const char *rest =
        repo_name_ignores_case(name) ? text_after_nocase(name, stem) : text_after(name, stem);
    if (rest && strchr(stem, '/') && text_equal(rest, ".git"))
        return "";
    return rest && (!*rest || *rest == '/' || *rest == '?') ? rest : NULL;
}

static void add_fallback(struct retry *retry, const char *name, const char *setting,
                         enum fallback_use use)
{
    CLEANUP(config_fallback_free) struct config_fallback rule = {0};
    INVARIANT(config_fallback_parse(&rule, setting, IGNORE_ERROR));
    const char *rest = after_prefix(name, rule.prefix);
    if (!rest)
        return;
    SCOPED char *text = text_format("%s%s", rule.url, rest);
    struct source source = {.is_trusted = rule.trusted};
    if (use == FALLBACK_TRUSTED && !rule.trusted)
        retry->skipped_untrusted = true;
    else if (url_parse(&source.url, text, IGNORE_ERROR))
        ARRAY_PUSH(&retry->sources, source);
}

void retry_init(struct retry *retry, const struct policy *policy, const struct url *url,
                enum fallback_use use, struct progress *progress)
{
    *retry = (struct retry){.policy = policy, .progress = progress};
    struct source origin = {.is_trusted = true};
    url_copy(&origin.url, url);
    ARRAY_PUSH(&retry->sources, origin);

    SCOPED char *unsigned_url = url_unsigned(url);
    const struct strings *rules = &policy->mirror->config->fallback.source;
    retry->options.stall = policy->stall;
    retry->options.no_fallback = use == FALLBACK_NONE || policy_is_private(policy);
    for (size_t i = 0; !retry->options.no_fallback && i < rules->count; i++)
        add_fallback(retry, strstr(unsigned_url, "://") + 3, rules->items[i], use);

    if (retry->sources.count > 1)
        retry->standby = NEW(struct standby);
    for (size_t i = retry->sources.count; i-- > 0;)
        if (!health_is_down(&retry->sources.items[i].url))
            retry->current = i;
}

void retry_free(struct retry *retry)
{
    for (size_t i = 0; i < retry->sources.count; i++)
        url_free(&retry->sources.items[i].url);
    free(retry->sources.items);
    standby_free(retry->standby);
    *retry = (struct retry){0};
}

static struct source *current(const struct retry *retry)
{
    return &retry->sources.items[retry->current];
}

const struct url *retry_source(const struct retry *retry)
{
    return &current(retry)->url;
}

bool retry_is_at_origin(const struct retry *retry)
{
    return retry->current == 0;
}

bool retry_is_at_trusted_source(const struct retry *retry)
{
    return retry->sources.items[retry->current].is_trusted;
}

struct transfer_options retry_options(const struct retry *retry)
{
    const struct config *config = retry->policy->mirror->config;
    struct transfer_options options = retry->options;
    if (health_is_down(retry_source(retry)) && !current(retry)->has_answered)
        options.stall = config_short_stall(config, options.stall);
    /* We leave a slow source once at most, and only if another source has not failed yet. */
    for (size_t i = 0; i < retry->sources.count && !current(retry)->was_too_slow; i++) {
        const struct source *other = &retry->sources.items[i];
        if (i != retry->current && !other->given_up && !other->was_too_slow && !other->failures &&
            !other->rate_limits)
            options.min_rate = config->fallback.crawl;
    }
    options.patient = retry->policy->patient && !retry->single_attempt && !retry->is_resuming &&
                      !options.no_heartbeat && !current(retry)->has_progressed;
    options.standby = retry->standby;
    options.source = retry->current;
    for (size_t i = 0; i < retry->sources.count; i++) {
        const struct source *other = &retry->sources.items[i];
        options.has_alternative |= i != retry->current && !other->given_up && !other->is_parked;
    }
    return options;
}

void retry_succeeded(struct retry *retry)
{
    current(retry)->failures = current(retry)->rate_limits = 0;
    current(retry)->has_answered = true;
    health_note_answer(retry_source(retry));
    /* The origin never answered. Mark it as down, so that the next fetch starts at a fallback. */
    const struct source *origin = &retry->sources.items[0];
    if (!retry_is_at_origin(retry) && (origin->failures || origin->is_parked) &&
        !origin->has_answered)
        circuit_breaker_mark_down(retry->policy->mirror, &origin->url, &origin->error);
}

/* Such limits mostly end within minutes, and our own many requests may have caused this one. */
static bool should_wait_out(const struct retry *retry, const struct error *error)
{
    const struct source *source = current(retry);
    const struct policy *policy = retry->policy;
    bool is_awaited = retry->waits_out_rate_limit && !retry->single_attempt && !policy->has_copy &&
                      task_is_awaited();
    return error_is_rate_limit(error) && !error->retry_after_ms && !error_wants_login(error) &&
           !retry->options.forward_refusal && (is_awaited || source->has_progressed) &&
           source->rate_limits < RATE_LIMIT_TRIES * policy->mirror->config->upstream.attempts;
}

static void count_failure(struct retry *retry, bool progressed, struct error *error)
{
    struct source *source = current(retry);
    source->has_progressed |= progressed;
    int64_t allowed = retry->policy->mirror->config->upstream.attempts +
                      (source->has_progressed ? EXTRA_ATTEMPTS : 0);
    source->has_answered |= progressed || error->upstream_status ||
                            error->transient == TRANSIENT_TOO_SLOW ||
                            error->transient == TRANSIENT_EXHAUSTED;
    source->is_parked = error->transient == TRANSIENT_PARKED;
    source->was_too_slow |= error->transient == TRANSIENT_TOO_SLOW;
    if (error->kind == ERROR_TRANSIENT && error->retry_after_ms)
        health_note_retry_after(&source->url, error->retry_after_ms);
    if (error->kind != ERROR_TRANSIENT) {
        source->given_up = true;
        if (error->upstream_status)
            health_note_answer(&source->url);
    } else if (error->retry_after_ms > RETRY_AFTER_LIMIT_MS) {
        source->given_up = true;
        size_t length = strlen(error->cause);
        snprintf(error->cause + length, sizeof(error->cause) - length,
                 ", and asks for a pause of %s", text_duration(error->retry_after_ms).text);
    } else if (error->transient == TRANSIENT_EXHAUSTED) {
        source->given_up = true;
    } else if (progressed) {
        source->failures = source->rate_limits = 0;
        retry->single_attempt = false;
    } else if (should_wait_out(retry, error)) {
        source->rate_limits++;
    } else if (error->transient != TRANSIENT_TOO_SLOW && !source->is_parked) {
        source->failures += error->transient == TRANSIENT_STALL ? STALL_WEIGHT : 1;
        bool exhausted = source->failures >= allowed;
        if (!source->has_answered && health_is_down(&source->url))
            source->given_up = source->failures >= 2;
        if (exhausted && !source->has_answered)
            circuit_breaker_mark_down(retry->policy->mirror, &source->url, error);
        source->given_up |= exhausted || (retry->single_attempt && !error->retry_after_ms);
    }
    source->error = *error;
}

static bool give_up(const struct retry *retry, struct error *error)
{
    const struct source *origin = &retry->sources.items[0];
    *error = origin->error;
    SCOPED_BUFFER struct buffer cause = {0};
    buffer_add_text(&cause, error->cause);
    for (size_t i = 1; i < retry->sources.count; i++) {
        const struct source *source = &retry->sources.items[i];
        if (source->error.kind)
            buffer_format(&cause, "; fallback %s: %s", source->url.host, source->error.cause);
    }
    if (retry->skipped_untrusted && error->kind == ERROR_TRANSIENT)
        buffer_add_text(&cause,
                        "; a fallback may supply unpinned content only if marked 'trusted'");
    snprintf(error->cause, sizeof(error->cause), "%s", cause.data);
    return false;
}

/* Exponential backoff with jitter, so that many clients do not retry at the same moment. */
static int64_t next_pause(const struct retry *retry)
{
    int64_t base = retry->policy->mirror->config->upstream.backoff;
    const struct source *source = current(retry);
    int64_t doublings = MAX(source->failures + source->rate_limits - 1, 0);
    int64_t limit =
        source->rate_limits ? MIN(base * RATE_LIMIT_BACKOFFS, PAUSE_LIMIT_MS) : PAUSE_LIMIT_MS;
    int64_t pause = MIN(base << MIN(doublings, 16), MAX(base, limit));
    uint32_t random = 0;
    RAND_bytes((unsigned char *)&random, sizeof(random));
    return pause - random % (pause / 2 + 1);
}

bool retry_again(struct retry *retry, bool progressed, struct error *error)
{
    bool source_failed = error->kind == ERROR_TRANSIENT || error->kind == ERROR_UPSTREAM ||
                         (!retry_is_at_origin(retry) &&
                          (error->kind == ERROR_UNSUPPORTED || error->kind == ERROR_FORBIDDEN));
    if (!source_failed)
        return false;
    count_failure(retry, progressed, error);
    /* A URL that the origin refuses may be private, so no fallback may see it. */
    if (retry_is_at_origin(retry) && error_is_refusal(error) && !retry->known_public)
        return false;

    /* The caller has credentials to try, to which the limit may not apply. */
    if (retry_is_at_origin(retry) && retry->options.forward_refusal && error_is_rate_limit(error) &&
        (current(retry)->failures > 1 || error->retry_after_ms > ANONYMOUS_PAUSE_LIMIT_MS))
        return false;

    size_t before = retry->current;
    bool stay = progressed && !current(retry)->given_up && error->transient != TRANSIENT_TOO_SLOW;
    for (size_t tried = 0; !stay && (tried == 0 || current(retry)->given_up); tried++) {
        if (tried == retry->sources.count)
            return give_up(retry, error);
        retry->current = (retry->current + 1) % retry->sources.count;
    }
    progress_add_retry(retry->progress, error->cause);
    if (retry->current != before) {
        SCOPED char *display = url_display(retry_source(retry));
        log_warning("%s; trying %s", error->cause, display);
    }
    const struct source *next = current(retry);
    if (next->is_parked || (!next->failures && !next->rate_limits && !next->error.retry_after_ms))
        return true;
    int64_t pause = next_pause(retry);
    return progress_pause(retry->progress, MAX(pause, next->error.retry_after_ms), error);
}

bool retry_once_more(struct retry *retry, struct error *error)
{
    struct source *origin = &retry->sources.items[0];
    if (origin->error.retry_after_ms > RETRY_AFTER_LIMIT_MS)
        return false;
    retry->current = 0;
    origin->given_up = false;
    return progress_pause(retry->progress, origin->error.retry_after_ms, error);
}
