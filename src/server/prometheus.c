/* The metrics, in Prometheus's text format. */
#include "pages.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/version.h"
#include "depmirror/store/outbox.h"
#include "depmirror/upstream/health.h"
#include "depmirror/upstream/turns.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

static void declare(struct buffer *text, const char *name, const char *type, const char *help)
{
    buffer_format(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_single(struct buffer *text, const char *name, const char *help, uint64_t value)
{
    declare(text, name, text_ends_with(name, "_total") ? "counter" : "gauge", help);
    buffer_format(text, "%s %" PRIu64 "\n", name, value);
}

static void add_counters(struct buffer *text)
{
    /* clang-format off */
    static const char *const counters[METRIC_COUNT][2] = {
        [METRIC_REPLAYS] = {"replays", "Requests answered with a response from memory."},
        [METRIC_PACK_BUILDS] = {"pack_builds", "Runs of git upload-pack."},
        [METRIC_PACK_CACHE_HITS] = {"pack_cache_hits", "Fetches answered from packs/, without those from memory."},
        [METRIC_UPSTREAM_REQUESTS] = {"upstream_requests", "Requests made upstream."},
        [METRIC_UPSTREAM_BYTES] = {"upstream_bytes", "Body bytes received from upstream."},
        [METRIC_UPSTREAM_RETRIES] = {"upstream_retries", "Upstream attempts that were repeated."},
        [METRIC_FLEET_REQUESTS] = {"fleet_requests", "Requests made to fleet.misses."},
        [METRIC_FLEET_BYTES] = {"fleet_bytes", "Body bytes received from other nodes."},
        [METRIC_BUCKET_SENT] = {"bucket_sent_bytes", "Bytes saved to the bucket."},
        [METRIC_BUCKET_RECEIVED] = {"bucket_received_bytes", "Bytes read from the bucket."},
        [METRIC_BUCKET_FAILURES] = {"bucket_failures", "Failed requests, and damaged objects."},
        [METRIC_CONNECTIONS_REFUSED] = {"connections_refused", "Connections past the limit."},
        [METRIC_QUEUE_REFUSALS] = {"upstream_queue_refusals", "Requests past the queue's limit."},
        [METRIC_SET_ASIDE] = {"upstream_set_aside", "Fetches with no client, stopped for others."},
        [METRIC_LOG_LINES_DROPPED] = {"log_dropped_lines", "Log lines that were dropped."},
        [METRIC_RELOADS] = {"reloads", "Reloads that took effect."},
        [METRIC_FAILED_RELOADS] = {"reload_failures", "Reloads that left the old config in place."},
    };
    /* clang-format on */
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        SCOPED char *name = text_format("depmirror_%s_total", counters[i][0]);
        add_single(text, name, counters[i][1], (uint64_t)metric_value((enum metric)i));
    }
}

static void add_durations(struct buffer *text, const char *name, const char *outcome,
                          const struct request_stats *stats)
{
    uint64_t count = 0;
    for (size_t i = 0; i < REQUEST_STATS_BUCKETS; i++) {
        SCOPED char *bound = i < REQUEST_STATS_BUCKETS - 1
                                 ? text_format("%g", (double)request_stats_bounds[i] / 1000)
                                 : text_copy("+Inf");
        count += stats->by_duration[i];
        buffer_format(text, "%s_bucket{outcome=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, outcome,
                      bound, count);
    }
    buffer_format(text, "%s_sum{outcome=\"%s\"} %.3f\n", name, outcome,
                  (double)stats->milliseconds / 1000);
    buffer_format(text, "%s_count{outcome=\"%s\"} %" PRIu64 "\n", name, outcome, count);
}

static void add_requests(struct buffer *text)
{
    static const char requests[] = "depmirror_requests_total";
    static const char bytes[] = "depmirror_sent_bytes_total";
    static const char durations[] = "depmirror_request_duration_seconds";
    SCOPED_BUFFER struct buffer sent = {0};
    SCOPED_BUFFER struct buffer timed = {0};
    declare(text, requests, "counter", "Requests that have ended.");
    declare(&sent, bytes, "counter", "Body bytes sent for those requests.");
    declare(&timed, durations, "histogram", "From a request's head to its answer's last byte.");
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        struct request_stats stats = request_stats_of(outcome);
        const char *name = outcome_name(outcome);
        buffer_format(text, "%s{outcome=\"%s\"} %" PRIu64 "\n", requests, name, stats.requests);
        buffer_format(&sent, "%s{outcome=\"%s\"} %" PRIu64 "\n", bytes, name, stats.bytes);
        add_durations(&timed, durations, name, &stats);
    }
    buffer_join(text, sent.data, timed.data, NULL);
}

static void count_work(void *count, const char *title, int64_t age,
                       const struct progress_report *report)
{
    ++*(uint64_t *)count;
}

static void add_gauges(struct buffer *text, const struct server *server)
{
    uint64_t work = 0;
    uint64_t failing = 0;
    CLEANUP(host_healths_free) struct host_healths hosts = {0};
    struct statvfs disk;
    progress_each(count_work, &work);
    health_list(&hosts);
    for (size_t i = 0; i < hosts.count; i++)
        failing += hosts.items[i].problem != NULL;
    add_single(text, "depmirror_connections", "Open client connections.",
               server->service->connection_count);
    add_single(text, "depmirror_connection_limit", "The limit on client connections.",
               server->service->connection_limit);
    add_single(text, "depmirror_transfers", "Fetches and pack builds in progress.", work);
    struct turn_counts turns = turns_count();
    add_single(text, "depmirror_upstream_turns", "Turns at upstream that are taken.", turns.taken);
    add_single(text, "depmirror_upstream_transfer_limit", "The most fetches at once.",
               turns.transfer_limit);
    add_single(text, "depmirror_upstream_queued", "Requests that wait for a turn.", turns.queued);
    add_single(text, "depmirror_upstream_queue_limit",
               "The limit on requests that wait for a turn.", turns.queue_limit);
    add_single(text, "depmirror_failing_hosts", "Upstream hosts that are failing.", failing);
    SCOPED_STRINGS struct strings unsaved = {0};
    outbox_list(&server->mirror->store, &unsaved, IGNORE_ERROR);
    add_single(text, "depmirror_bucket_pending", "Entries that may not be saved to the bucket yet.",
               unsaved.count);
    if (statvfs(server->mirror->store.root, &disk) == 0)
        add_single(text, "depmirror_disk_free_bytes", "Free space on the mirror's disk.",
                   (uint64_t)disk.f_bavail * disk.f_frsize);
}

static uint64_t heap_bytes(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else /* These counters wrap at 4 GiB. */
    struct mallinfo heap = mallinfo();
    return (uint64_t)(unsigned)heap.uordblks + (unsigned)heap.hblkhd;
#endif
}

static void add_process(struct buffer *text)
{
    SCOPED_BUFFER struct buffer pages = {0};
    SCOPED_STRINGS struct strings descriptors = {0};
    uint64_t page_size = (unsigned)getpagesize();
    fs_list("/proc/self/fd", &descriptors);
    if (descriptors.count) /* One descriptor is for the listing itself. */
        add_single(text, "process_open_fds", "Open descriptors.", descriptors.count - 1);
    if (fs_read("/proc/self/statm", 4096, &pages, IGNORE_ERROR))
        add_single(text, "process_resident_memory_bytes", "Resident memory.",
                   strtoull(strchrnul(buffer_text(&pages), ' '), NULL, 10) * page_size);
    add_single(text, "depmirror_heap_bytes", "Memory that is allocated.", heap_bytes());
    declare(text, "depmirror_build_info", "gauge", "The version, as a label.");
    buffer_add_text(text, "depmirror_build_info{version=\"" DEPMIRROR_VERSION "\"} 1\n");
}

char *prometheus_text(const struct server *server)
{
    struct buffer text = {0};
    add_requests(&text);
    add_counters(&text);
    add_gauges(&text, server);
    add_process(&text);
    return buffer_take(&text);
}
