#include "registry.h"

#include "depmirror/base/json.h"
#include "depmirror/base/memo.h"
#include "depmirror/http/credentials.h"

#include <stdio.h>
#include <string.h>

#define ANSWER_LIMIT (1 << 20)
/* The shortest lifetime that the specification allows. A token that is refused is replaced. */
#define TOKEN_LIFETIME_MS 60000

/* Anonymous tokens, by registry and repository. */
static struct memo authorizations = MEMO_INITIALIZER(1024);

const char *registry_challenge(const struct headers *response)
{
    for (size_t i = 0; i < response->count; i++)
        if (strcasecmp(response->items[i].name, "WWW-Authenticate") == 0 &&
            text_after_nocase(response->items[i].value, "Bearer "))
            return response->items[i].value;
    return headers_get(response, "WWW-Authenticate");
}

char *registry_challenge_parameter(const char *challenge, const char *name)
{
    const char *at = challenge ? text_after_nocase(challenge, "Bearer ") : NULL;
    while (at && *(at += strspn(at, ", "))) {
        const char *value = text_after_nocase(at, name);
        bool wanted = value && *value == '=';
        at += strcspn(at, "=");
        at += *at == '=';
        bool quoted = *at == '"';
        size_t length = strcspn(at += quoted, quoted ? "\"" : ", ");
        if (wanted)
            return text_slice(at, length);
        at += length + (at[length] == '"');
    }
    return NULL;
}

static bool token_url(struct url *url, const char *challenge, const struct url *registry,
                      const char *repository, struct error *error)
{
    SCOPED char *realm = registry_challenge_parameter(challenge, "realm");
    SCOPED char *service = registry_challenge_parameter(challenge, "service");
    SCOPED char *given = registry_challenge_parameter(challenge, "scope");
    SCOPED char *scope = text_format("repository:%s:pull", repository);
    /* Prefer the challenge's scope: a registry mirror under a path renames the repository. */
    SCOPED char *encoded_scope =
        url_encode(given && text_ends_with(given, ":pull") ? given : scope);
    SCOPED char *encoded_service = url_encode(service ? service : "");
    SCOPED char *text = text_format("%s%cscope=%s%s%s", realm, strchr(realm, '?') ? '&' : '?',
                                    encoded_scope, service ? "&service=" : "", encoded_service);
    if (url_parse(url, text, error) && (url->tls || !registry->tls))
        return true;
    return error_set(error, ERROR_UPSTREAM,
                     "the registry names a token service that is not an https:// URL");
}

/* Returns the value for Authorization, or NULL. */
static char *fetch_token(const struct url *url, const struct transfer_request *original,
                         const struct policy *policy, struct progress *progress,
                         struct error *error)
{
    SCOPED_HEADERS struct headers headers = {0};
    SCOPED_TRANSFER struct transfer transfer = {0};
    SCOPED_BUFFER struct buffer body = {0};
    credentials_put(policy_upstream_credentials(policy), &headers);
    struct transfer_request request = {"GET",
                                       url,
                                       &headers,
                                       original->options,
                                       transfer_follow_secure,
                                       .kind = "token",
                                       .subject = original->subject};
    if (!transfer_open(&transfer, policy, &request, progress, error) ||
        (transfer.status != 200 && !transfer_status_error(&transfer, error)) ||
        !transfer_read_all(&transfer, ANSWER_LIMIT, &body, error)) {
        error_prefix(error, "the token service");
        return NULL;
    }
    json_auto_t *answer = json_loadb(buffer_text(&body), body.length, 0, NULL);
    const char *token = json_string_value(json_object_get(answer, "token"));
    token = token && *token ? token : json_string_value(json_object_get(answer, "access_token"));
    if (token && header_is_valid("Authorization", token))
        return text_format("Bearer %s", token);
    error_set(error, ERROR_UPSTREAM, "the token service sent no token");
    return NULL;
}

/* Returns the value for Authorization that answers the challenge in `refused`, or NULL. */
static char *answer_challenge(const struct transfer *refused,
                              const struct transfer_request *original, const char *repository,
                              const struct policy *policy, struct progress *progress,
                              struct error *error)
{
    const char *challenge = registry_challenge(&refused->headers);
    const char *own = credentials_authorization(policy_upstream_credentials(policy));
    SCOPED char *realm = registry_challenge_parameter(challenge, "realm");
    SCOPED_URL struct url url = {0};
    transfer_status_error(refused, error);
    if (!url_same_origin(&refused->url, original->url))
        return NULL;
    /* A token that the client got elsewhere is used as it is. */
    if (!realm || (own && !text_after_nocase(own, "Basic ")))
        return text_copy(own);
    if (!token_url(&url, challenge, original->url, repository, error))
        return NULL;
    /* If the token service refuses, the client must still get the registry's challenges. */
    SCOPED char *challenges = text_copy(error->challenge);
    char *authorization = fetch_token(&url, original, policy, progress, error);
    snprintf(error->challenge, sizeof(error->challenge), "%s", challenges);
    return authorization;
}

static bool open_with(struct transfer *transfer, const struct transfer_request *original,
                      const char *authorization, const struct policy *policy,
                      struct progress *progress, struct error *error)
{
    SCOPED_HEADERS struct headers headers = {0};
    struct transfer_request request = *original;
    request.headers = &headers;
    headers_add_all(&headers, original->headers);
    if (authorization)
        headers_add(&headers, "Authorization", authorization);
    transfer_close(transfer);
    return transfer_open(transfer, policy, &request, progress, error);
}

bool registry_open(struct transfer *transfer, const struct transfer_request *original,
                   const char *repository, const struct policy *policy, struct progress *progress,
                   struct error *error)
{
    const char *own = credentials_authorization(policy_upstream_credentials(policy));
    SCOPED char *key = text_format("%d %s %d %s", original->url->tls, original->url->host,
                                   original->url->port, repository);
    /* A cached token would not show that the credentials are still valid, so they get none. */
    SCOPED char *known = own ? NULL : memo_get(&authorizations, key);
    if (!open_with(transfer, original, known, policy, progress, error))
        return false;
    if (transfer->status == 401 || (known && transfer->status == 403)) {
        SCOPED char *fresh =
            answer_challenge(transfer, original, repository, policy, progress, error);
        if (!fresh || !open_with(transfer, original, fresh, policy, progress, error))
            return false;
        if (!own)
            memo_set(&authorizations, key, fresh, TOKEN_LIFETIME_MS);
    } else if (own &&
               (transfer->status == 403 || transfer->status == 404 || transfer->status == 429) &&
               !open_with(transfer, original, own, policy, progress, error)) {
        return false;
    }
    transfer_status_error(transfer, error);
    return !error_is_refusal(error);
}
