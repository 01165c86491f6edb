#include "depmirror/server/exposition.h"

#include "depmirror/base/buffer.h"
#include "depmirror/base/metrics.h"

#include <inttypes.h>

char *exposition_text(void)
{
    static const struct {
        const char *name;
        const char *help;
    } metrics[METRIC_COUNT] = {
        [METRIC_REPLAYS] = {"replays_total", "Requests that an event loop answered from memory."},
        [METRIC_PACK_BUILDS] = {"pack_builds_total", "Runs of git upload-pack."},
        [METRIC_PACK_CACHE_HITS] = {"pack_cache_hits_total",
                                    "Fetches answered from the response cache, less replays."},
    };
    struct buffer text = {0};
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const char *name = metrics[i].name;
        buffer_format(&text, "# HELP depmirror_%s %s\n# TYPE depmirror_%s counter\n", name,
                      metrics[i].help, name);
        buffer_format(&text, "depmirror_%s %" PRId64 "\n", name, metric_value((enum metric)i));
    }
    return buffer_take(&text);
}
