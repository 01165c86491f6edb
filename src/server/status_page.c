/* The HTML status page at /-/. It has no script and loads no other file. */
#include "pages.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/embed.h"
#include "depmirror/base/incidents.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/version.h"
#include "depmirror/jobs/inventory.h"
#include "depmirror/server/traffic.h"
#include "depmirror/upstream/health.h"

#include <inttypes.h>
#include <string.h>

EMBED(status_page_style, "src/server/status_page.css");

/* The plot is stretched to the width of the page, so its labels are outside the SVG. */
#define PLOT_HEIGHT 100.0
#define BAR_PITCH 10

#define ROW_LIMIT 100
/* To bound the cost of the page, a slow inventory is reused for this multiple of its duration. */
#define REUSE_FACTOR 20
#define QUICK_MS 200

static struct {
    pthread_mutex_t mutex;
    struct inventory inventory;
    int64_t good_until;
} cache = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void add_escaped(struct buffer *page, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            buffer_format(page, "&#%d;", *text);
        else
            buffer_add(page, text, 1);
    }
}

/* Adds the template, with each "{}" replaced by the next text, escaped. The texts end with NULL. */
__attribute__((sentinel)) static void html_add(struct buffer *page, const char *template, ...)
{
    va_list texts;
    va_start(texts, template);
    for (const char *hole; (hole = strstr(template, "{}")); template = hole + strlen("{}")) {
        const char *text = va_arg(texts, const char *);
        INVARIANT(text);
        buffer_add(page, template, (size_t)(hole - template));
        add_escaped(page, text);
    }
    buffer_add_text(page, template);
    va_end(texts);
}

static void add_bar(struct buffer *page, size_t index, struct traffic bar, uint64_t peak)
{
    double saved = PLOT_HEIGHT * (double)bar.stored / (double)peak;
    double fetched = PLOT_HEIGHT * (double)bar.fetched / (double)peak;
    html_add(page, "<g><title>{} from the mirror, {} from upstream</title>",
             text_size(bar.stored).text, text_size(bar.fetched).text, NULL);
    static const char rectangle[] = "<rect class='%s' x='%zu' width='8' y='%.2f' height='%.2f'/>";
    buffer_format(page, rectangle, "saved", index * BAR_PITCH + 1, PLOT_HEIGHT - saved, saved);
    buffer_format(page, rectangle, "fetched", index * BAR_PITCH + 1, PLOT_HEIGHT - saved - fetched,
                  fetched);
    buffer_add_text(page, "</g>");
}

static void add_plot(struct buffer *page)
{
    struct traffic bars[TRAFFIC_BARS];
    size_t minutes = traffic_history(bars);
    uint64_t peak = 0;
    for (size_t i = 0; i < TRAFFIC_BARS; i++)
        peak = MAX(peak, bars[i].stored + bars[i].fetched);
    buffer_add_text(page, "<section id='traffic'><h2>Sent to clients</h2>");
    if (!peak) {
        buffer_add_text(page, "<p class='faint'>Nothing was sent recently.</p></section>");
        return;
    }
    html_add(page, "<figure><div class='axis'><span>highest bar: {} in {}</span></div>",
             text_size(peak).text, text_count(minutes, "minute", "minutes").text, NULL);
    buffer_format(page,
                  "<svg viewBox='0 0 %d %.0f' preserveAspectRatio='none' role='img' "
                  "aria-label='Bytes sent over time, from the mirror and from upstream'>",
                  TRAFFIC_BARS * BAR_PITCH, PLOT_HEIGHT);
    for (size_t i = 0; i < TRAFFIC_BARS; i++)
        if (bars[i].stored || bars[i].fetched)
            add_bar(page, i, bars[i], peak);
    html_add(page,
             "</svg><div class='axis'><span>{} ago</span><span>now</span></div><figcaption>"
             "<span class='saved'>from the mirror</span><span class='fetched'>from upstream</span>"
             "</figcaption></figure></section>",
             text_count(minutes * TRAFFIC_BARS / 60, "hour", "hours").text, NULL);
}

static void add_inventory_row(struct buffer *page, const struct inventory_entry *entry)
{
    SCOPED char *count = entry->pins ? text_format("%zu", entry->pins) : text_copy("");
    html_add(page,
             "<tr><td>{} <span class='faint'>{}</span></td><td data-label='size'>{}</td>"
             "<td data-label='age'>{}</td><td data-label='pins'>{}</td></tr>",
             entry->url, entry->path && !entry->complete ? "(partial)" : "",
             text_size(entry->size).text, entry->age < 0 ? "" : text_duration(entry->age).text,
             count, NULL);
}

static void add_inventory_table(struct buffer *page, const char *title,
                                const struct inventory_entries *entries, const char *filter)
{
    SCOPED_BUFFER struct buffer rows = {0};
    size_t count = 0;
    uint64_t size = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const struct inventory_entry *entry = &entries->items[i];
        if (!strcasestr(entry->url, filter))
            continue;
        size += entry->size;
        if (count++ < ROW_LIMIT)
            add_inventory_row(&rows, entry);
    }
    buffer_format(page, "<section id='%s'><h2>%s <span class='faint'>%zu, %s</span></h2>", title,
                  title, count, text_size(size).text);
    if (count)
        buffer_join(page, "<table><thead><tr><th>URL<th>size<th>age<th>pins</thead>", rows.data,
                    "</table>", NULL);
    else
        html_add(page, "<p class='faint'>{}</p>",
                 *filter ? "None matches the filter." : "None is mirrored yet.", NULL);
    if (count > ROW_LIMIT)
        buffer_format(page,
                      "<p class='faint'>Only the first %d are shown. Use the filter, or run "
                      "<code>depmirror status</code>.</p>",
                      ROW_LIMIT);
    buffer_add_text(page, "</section>");
}

static void add_inventory(struct buffer *page, const struct server *server, const char *filter)
{
    html_add(page,
             "<form action='#Repositories'><input type='search' name='q' value='{}' "
             "aria-label='Part of a URL' "
             "placeholder='Part of a URL'><button>Filter</button></form>",
             filter, NULL);
    pthread_mutex_lock(&cache.mutex);
    int64_t began = clock_now();
    if (began >= cache.good_until) {
        inventory_free(&cache.inventory);
        inventory_take(&cache.inventory, &server->mirror->store, server->mirror->config);
        int64_t took = clock_now() - began;
        cache.good_until = took < QUICK_MS ? 0 : began + REUSE_FACTOR * took;
    }
    add_inventory_table(page, "Repositories", &cache.inventory.repositories, filter);
    add_inventory_table(page, "Files", &cache.inventory.files, filter);
    pthread_mutex_unlock(&cache.mutex);
}

static char *parameter(const char *query, const char *name)
{
    SCOPED_STRINGS struct strings values = {0};
    url_parameters(query, name, &values);
    return values.count ? text_copy(text_trim(values.items[0])) : NULL;
}

static void add_head(struct buffer *page, const struct config *config,
                     const struct contact *contact, bool live)
{
    SCOPED char *prefix = gateway_prefix(contact->lock, contact->token);
    /* The icon keeps a browser from asking the gateway for a host called favicon.ico. */
    buffer_join(page,
                "<!doctype html><html lang='en'><meta charset='utf-8'><title>depmirror</title>"
                "<meta name='viewport' content='width=device-width, initial-scale=1'>"
                "<link rel='icon' href='data:,'>",
                live ? "<meta http-equiv='refresh' content='2'>" : "", "<style>", status_page_style,
                "</style>", NULL);
    html_add(page,
             "<header><h1>depmirror</h1><span class='faint'>" DEPMIRROR_VERSION "{}{}</span><nav>"
             "<a href='{}/-/{}'>{}</a><a href='{}/-/metrics'>Metrics</a>"
             "<a href='{}/-/ca.pem'>CA certificate</a></nav></header><main>",
             config->upstream.offline ? ", offline" : "", config->lock.frozen ? ", frozen" : "",
             prefix, live ? "" : "?live=1", live ? "Stop auto-refresh" : "Auto-refresh", prefix,
             prefix, NULL);
}

static void add_totals(struct buffer *page)
{
    uint64_t requests = 0;
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        requests += outcome == OUTCOME_PAGE ? 0 : request_stats_of(outcome).requests;
    struct traffic traffic = traffic_total();
    uint64_t sent = traffic.stored + traffic.fetched;
    /* Outcomes cannot tell what was saved: a hit may send what a refresh has just fetched, and
     * many misses may share one transfer. */
    uint64_t fetched = (uint64_t)metric_value(METRIC_UPSTREAM_BYTES);
    /* A request's outcome cannot tell a failure either: git gets some errors in a 200 response. */
    uint64_t failures = incidents_total();
    buffer_format(page,
                  "<dl><div><dt>Sent to clients</dt><dd>%s</dd></div>"
                  "<div><dt>From upstream</dt><dd>%s</dd></div>"
                  "<div><dt>Traffic saved</dt><dd>%s</dd></div>"
                  "<div><dt>Requests</dt><dd>%" PRIu64 "</dd></div>"
                  "<div><dt>Failed</dt><dd>%" PRIu64 "</dd></div></dl>"
                  "<p class='faint'>Counted since the server started. The traffic saved is what "
                  "clients got, minus what upstream sent.</p>",
                  text_size(sent).text, text_size(fetched).text,
                  text_size(sent - MIN(sent, fetched)).text, requests, failures);
}

struct section {
    const char *id;
    const char *title;
    const char *head; /* HTML, which is not escaped. */
    const char *empty;
    struct buffer rows;
};

static void add_section(struct buffer *page, struct section *section)
{
    html_add(page, "<section id='{}'><h2>{}</h2>", section->id, section->title, NULL);
    if (section->rows.length)
        buffer_join(page, "<table><thead><tr>", section->head, "</thead>", section->rows.data,
                    "</table>", NULL);
    else
        html_add(page, "<p class='faint'>{}</p>", section->empty, NULL);
    buffer_add_text(page, "</section>");
    buffer_free(&section->rows);
}

static void add_transfer(void *rows, const char *title, int64_t age,
                         const struct progress_report *report)
{
    static const char *const states[] = {
        [PHASE_WORKING] = "working",    [PHASE_QUEUED] = "queued",
        [PHASE_UPSTREAM] = "receiving", [PHASE_BACKOFF] = "waiting to retry",
        [PHASE_DONE] = "done",
    };
    SCOPED char *retries = text_format("%u", report->retries);
    html_add(rows,
             "<tr><td>{}<div class='faint'>{}</div></td><td data-label='state'>{}</td>"
             "<td data-label='received'>{}</td><td data-label='time'>{}</td><td "
             "data-label='retries'>{}</td></tr>",
             title, report->last_failure, states[report->phase], text_size(report->bytes).text,
             text_duration(age).text, retries, NULL);
}

static void add_transfers(struct buffer *page)
{
    struct section section = {"transfers", "In progress",
                              "<th>task<th>state<th>received<th>time<th>retries",
                              .empty = "Nothing is being fetched."};
    progress_each(add_transfer, &section.rows);
    add_section(page, &section);
}

static void add_failures(struct buffer *page)
{
    struct section section = {"failures", "Recent failures",
                              "<th>error, cause and fix<th>last seen<th>count",
                              .empty = "Nothing has failed."};
    SCOPED struct incident *incidents = memory_alloc(INCIDENT_LIMIT * sizeof(*incidents));
    size_t count = incidents_list(incidents);
    for (const struct incident *each = incidents; each < incidents + count; each++) {
        SCOPED char *times = text_format("%u", each->count);
        html_add(&section.rows,
                 "<tr><td><div class='bad'>{}</div><div>{}</div><div class='faint'>{}</div></td>"
                 "<td data-label='last seen'>{} ago</td><td data-label='count'>{}</td></tr>",
                 each->error.what, each->error.cause, each->error.hint,
                 text_duration(clock_now() - each->at).text, times, NULL);
    }
    add_section(page, &section);
}

static void add_hosts(struct buffer *page)
{
    struct section section = {"hosts", "Upstream hosts", "<th>host<th>state<th>last answer",
                              .empty = "No host has been contacted yet."};
    CLEANUP(host_healths_free) struct host_healths hosts = {0};
    health_list(&hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        const struct host_health *host = &hosts.items[i];
        SCOPED char *when =
            host->answered_at
                ? text_format("%s ago", text_duration(clock_now() - host->answered_at).text)
                : text_copy("never");
        html_add(&section.rows,
                 "<tr><td>{}</td><td data-label='' class='{}'>{}</td><td data-label='last "
                 "answer'>{}</td></tr>",
                 host->host, host->problem ? "bad" : "", host->problem ? host->problem : "answers",
                 when, NULL);
    }
    add_section(page, &section);
}

static void add_setup(struct buffer *page, const struct contact *contact)
{
    SCOPED char *gateway = contact_gateway(contact);
    SCOPED char *script = text_format("%s/-/setup.sh", gateway);
    SCOPED char *key = text_format("url.%s/.insteadOf", gateway);
    SCOPED char *script_word = text_shell_quote(script);
    SCOPED char *key_word = text_shell_quote(key);
    html_add(page,
             "<section id='setup'><h2>Set up a client</h2>"
             "<p>For git, curl, wget, CMake and package managers, run this in the shell or "
             "container:</p>"
             "<pre>eval \"$(curl -fsS --noproxy '*' {})\"</pre>"
             "<p>As root, it also adds the CA to the system's certificates.</p>"
             "<p>For git only, with no CA to trust:</p><pre>git config --global {} "
             "https://</pre></section>",
             script_word, key_word, NULL);
}

char *status_page(const struct server *server, const struct contact *contact, const char *query)
{
    SCOPED char *filter = parameter(query, "q");
    SCOPED char *live = parameter(query, "live");
    struct buffer page = {0};
    add_head(&page, server->mirror->config, contact, live != NULL);
    add_totals(&page);
    add_transfers(&page);
    add_failures(&page);
    add_plot(&page);
    add_hosts(&page);
    add_setup(&page, contact);
    add_inventory(&page, server, filter ? filter : "");
    buffer_add_text(&page, "</main></html>\n");
    return buffer_take(&page);
}
