#include "depmirror/server/resources.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/task.h"
#include "depmirror/http/replay.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/resource.h>

/* Reserved for the event loops, pooled upstream connections and background work. */
#define OWN_DESCRIPTORS 64
/* A client needs a socket, and a file or a tunnel. A miss needs more, but not all miss at once. */
#define DESCRIPTORS_PER_CLIENT 4
#define TIDY_INTERVAL_MS 60000

static void *allocate(size_t size)
{
    return memory_resize(NULL, size);
}

static void *allocate_zeroed(size_t count, size_t size)
{
    return size && count > SIZE_MAX / size ? NULL : memory_alloc(count * size);
}

static void *allocate_for_tls(size_t size, const char *file, int line)
{
    return size ? allocate(size) : NULL;
}

static void *resize_for_tls(void *memory, size_t size, const char *file, int line)
{
    if (size)
        return memory_resize(memory, size);
    free(memory);
    return NULL;
}

static void free_for_tls(void *memory, const char *file, int line)
{
    free(memory);
}

void resources_share_allocator(void)
{
    event_set_mem_functions(allocate, memory_resize, free);
    CRYPTO_set_mem_functions(allocate_for_tls, resize_for_tls, free_for_tls);
    INVARIANT(curl_global_init_mem(CURL_GLOBAL_DEFAULT, allocate, free, memory_resize, text_copy,
                                   allocate_zeroed) == CURLE_OK);
    /* By default glibc raises these thresholds, and then keeps the memory of large requests. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    /* Each arena adds fragmentation, and never returns its 64 MiB of address space. */
    struct rlimit space;
    bool is_capped = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
    mallopt(M_ARENA_MAX, is_capped ? 1 : (int)task_core_count() + 1);
    memory_keep_reserve();
}

size_t resources_connection_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return SIZE_MAX;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    size_t own = OWN_DESCRIPTORS + 4 * task_core_count();
    return MAX((limit.rlim_cur - MIN(own, limit.rlim_cur)) / DESCRIPTORS_PER_CLIENT, 4);
}

bool resources_allow_work(struct error *error)
{
    if (!memory_is_short())
        return true;
    replay_clear();
    task_end_idle();
    if (task_all_idle()) /* Waiting would free no more memory. */
        return true;
    error_set(error, ERROR_LOCAL, "depmirror is short of memory");
    error->reply_status = 503;
    return error_hint(
        error, "try again; if this happens often, give it more memory, or lower serve.connections");
}

/* Each glibc arena stays at its peak size, so without a trim the total keeps growing. */
void resources_trim_heap(void)
{
    static int64_t tidied_at;
    if (clock_now() - tidied_at < TIDY_INTERVAL_MS)
        return;
    malloc_trim(0);
    tidied_at = clock_now();
}
