#include "depmirror/base/incidents.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/text.h"

#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct incident latest[INCIDENT_LIMIT];
static size_t count;
static _Atomic uint64_t total;

static _Thread_local bool withholding;

void incidents_withhold(bool withheld)
{
    withholding = withheld;
}

void incidents_note(const struct error *error)
{
    static const struct error withheld = {.what = "a request that may be private failed",
                                          .hint = "see the server's log for its URL and the cause"};
    if (withholding)
        error = &withheld;
    if (error->upstream_status == 401)
        return;
    pthread_mutex_lock(&mutex);
    total++;
    size_t at = 0;
    while (at < count && !(text_equal(latest[at].error.what, error->what) &&
                           text_equal(latest[at].error.cause, error->cause)))
        at++;
    unsigned before = at < count ? latest[at].count : 0;
    count = MIN(MAX(count, at + 1), INCIDENT_LIMIT);
    memmove(latest + 1, latest, MIN(at, count - 1) * sizeof(*latest));
    latest[0] = (struct incident){*error, clock_now(), before + 1};
    pthread_mutex_unlock(&mutex);
}

size_t incidents_list(struct incident list[INCIDENT_LIMIT])
{
    pthread_mutex_lock(&mutex);
    size_t listed = count;
    memcpy(list, latest, listed * sizeof(*latest));
    pthread_mutex_unlock(&mutex);
    return listed;
}

uint64_t incidents_total(void)
{
    return total;
}
