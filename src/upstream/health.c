#include "depmirror/upstream/health.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/digest.h"
#include "depmirror/base/log.h"
#include "depmirror/base/memo.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_AFTER_LIMIT_MS 3600000
#define ENDPOINT_LIMIT 1024
#define HANG_LIFETIME_MS 60000
/* In `suspects`, in the place of a URL's key. */
#define SEVERAL_URLS "several"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* Holds failing endpoints only. It is no memo, because an entry must outlive its probe. */
static struct table states;
static struct memo last_answers = MEMO_INITIALIZER(ENDPOINT_LIMIT);
static struct memo hanging_urls = MEMO_INITIALIZER(ENDPOINT_LIMIT);
/* For each endpoint, the URL that has hung since its last answer. `mutex` guards its changes. */
static struct memo suspects = MEMO_INITIALIZER(ENDPOINT_LIMIT);
static atomic_uint timeout_count;

char *health_endpoint(const struct url *url, const char *kind)
{
    return text_format("%s %d %s", url->host, url->port, kind);
}

void health_endpoint_root(struct url *root, const char *endpoint)
{
    int port = (int)strtol(strchr(endpoint, ' '), NULL, 10);
    *root = (struct url){port != 80, .host = text_slice(endpoint, strcspn(endpoint, " ")),
                         .port = port, .path = text_copy("/")};
}

struct endpoint_state health_lock(const char *endpoint)
{
    pthread_mutex_lock(&mutex);
    const struct endpoint_state *state = table_get(&states, endpoint);
    return state ? *state : (struct endpoint_state){0};
}

bool health_has_room(void)
{
    return states.count < ENDPOINT_LIMIT;
}

void health_unlock(const char *endpoint, struct endpoint_state state)
{
    free(table_get(&states, endpoint));
    table_remove(&states, endpoint);
    bool failing = state.wasted || state.down || state.not_before > clock_now();
    if (state.probed || (failing && health_has_room()))
        table_set(&states, endpoint, memcpy(NEW(struct endpoint_state), &state, sizeof(state)));
    pthread_mutex_unlock(&mutex);
}

struct endpoint_state health_get(const char *endpoint)
{
    struct endpoint_state state = health_lock(endpoint);
    pthread_mutex_unlock(&mutex);
    return state;
}

void health_note_timeout(void)
{
    timeout_count++;
}

/* While no host answers, each further endpoint gets half the wait of the one before. */
int64_t health_wait_left(int64_t wait, const char *endpoint)
{
    struct endpoint_state state = health_get(endpoint);
    unsigned timeouts = timeout_count;
    int64_t share = timeouts ? wait / 5 >> MIN(timeouts, 32) : wait;
    return MAX(MIN(wait - state.wasted, share), 0);
}

/* It is a hash, because the query may hold a secret. */
static struct sha256 url_key(const char *endpoint, const struct url *url)
{
    static const char *const git_suffixes[] = {"/info/refs", ".git"};
    const char *query = text_ends_with(url->path, git_suffixes[0]) ? NULL : url->query;
    SCOPED char *path = text_copy(url->path);
    for (size_t i = 0; i < COUNT_OF(git_suffixes); i++)
        if (text_ends_with(path, git_suffixes[i]))
            path[strlen(path) - strlen(git_suffixes[i])] = '\0';
    SCOPED char *text = text_format("%s %s %s %s", endpoint, url->host, path, query ? query : "");
    return digest_of_text(text);
}

bool health_note_hang(const char *endpoint, const struct url *url)
{
    struct sha256 key = url_key(endpoint, url);
    memo_set(&hanging_urls, key.hex, "", HANG_LIFETIME_MS);
    pthread_mutex_lock(&mutex);
    SCOPED char *suspect = memo_get(&suspects, endpoint);
    bool is_alone = !suspect || text_equal(suspect, key.hex);
    memo_set(&suspects, endpoint, is_alone ? key.hex : SEVERAL_URLS, MEMO_FOREVER);
    pthread_mutex_unlock(&mutex);
    return is_alone;
}

bool health_url_hangs(const char *endpoint, const struct url *url)
{
    SCOPED char *known = memo_get(&hanging_urls, url_key(endpoint, url).hex);
    return known != NULL;
}

void health_note_alive(const char *endpoint)
{
    struct endpoint_state state = health_lock(endpoint);
    SCOPED char *suspect = memo_get(&suspects, endpoint);
    timeout_count = 0;
    if (!text_equal(suspect, SEVERAL_URLS))
        state.wasted = 0;
    health_unlock(endpoint, state);
}

void health_note_answer_at(const char *endpoint)
{
    int64_t now = clock_now();
    memo_set_value(&last_answers, endpoint, &now, sizeof(now), MEMO_FOREVER);
    struct endpoint_state state = health_lock(endpoint);
    timeout_count = 0;
    memo_remove(&suspects, endpoint);
    health_unlock(endpoint, (struct endpoint_state){.probed = state.probed});
    if (state.probed && (state.wasted || state.down))
        log_info("%.*s answers again", (int)strcspn(endpoint, " "), endpoint);
}

void health_note_answer(const struct url *url)
{
    SCOPED char *endpoint = health_endpoint(url, "");
    memo_remove(&hanging_urls, url_key(endpoint, url).hex);
    health_note_answer_at(endpoint);
}

void health_note_retry_after(const struct url *url, int64_t milliseconds)
{
    SCOPED char *endpoint = health_endpoint(url, "");
    struct endpoint_state state = health_lock(endpoint);
    state.not_before = clock_now() + MIN(milliseconds, RETRY_AFTER_LIMIT_MS);
    health_unlock(endpoint, state);
}

bool health_is_down(const struct url *url)
{
    SCOPED char *endpoint = health_endpoint(url, "");
    return health_get(endpoint).down || health_url_hangs(endpoint, url);
}

static struct host_health *entry_for(struct host_healths *hosts, const char *endpoint)
{
    SCOPED_URL struct url url = {0};
    health_endpoint_root(&url, endpoint);
    SCOPED char *name = url_authority(&url);
    for (size_t i = 0; i < hosts->count; i++)
        if (text_equal(hosts->items[i].host, name))
            return &hosts->items[i];
    ARRAY_PUSH(hosts, (struct host_health){.host = text_copy(name)});
    return &hosts->items[hosts->count - 1];
}

static void list_trouble(void *hosts, const char *endpoint, void *value)
{
    const struct endpoint_state *state = value;
    if (state->not_before > clock_now())
        entry_for(hosts, endpoint)->problem = "has asked for a pause";
    else if (state->down || state->wasted)
        entry_for(hosts, endpoint)->problem = state->down ? "is down" : "has failed to answer";
}

static void list_answer(void *hosts, const char *endpoint, void *when)
{
    struct host_health *entry = entry_for(hosts, endpoint);
    entry->answered_at = MAX(entry->answered_at, *(const int64_t *)when);
}

static int troubled_first(const void *a, const void *b)
{
    const struct host_health *left = a;
    const struct host_health *right = b;
    int order = !left->problem - !right->problem;
    return order ? order : strcmp(left->host, right->host);
}

void health_list(struct host_healths *hosts)
{
    pthread_mutex_lock(&mutex);
    table_each(&states, list_trouble, hosts);
    pthread_mutex_unlock(&mutex);
    memo_each(&last_answers, list_answer, hosts);
    if (hosts->count)
        qsort(hosts->items, hosts->count, sizeof(*hosts->items), troubled_first);
}

void host_healths_free(struct host_healths *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        free(hosts->items[i].host);
    free(hosts->items);
}
