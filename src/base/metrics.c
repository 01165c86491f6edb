#include "depmirror/base/metrics.h"

#include <stdatomic.h>

static _Atomic int64_t values[METRIC_COUNT];

void metric_add(enum metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&values[metric], amount, memory_order_relaxed);
}

int64_t metric_value(enum metric metric)
{
    return values[metric];
}
