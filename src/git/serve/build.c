#include "build.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/log.h"
#include "depmirror/base/metrics.h"
#include "depmirror/base/semaphore.h"
#include "depmirror/base/task.h"
#include "depmirror/git/protocol/advertise.h"
#include "depmirror/git/protocol/pktline.h"
#include "depmirror/store/pack_cache.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* The least default limit, so that one large build does not block all the small ones. */
#define MIN_BUILDS 2
/* After this many bytes, git's search is over, and no write has blocked on the client yet. */
#define PACK_BEGUN (64 << 10)

/* A fetch into an existing clone is usually quick, so it does not queue behind clones. */
static struct semaphore clones = SEMAPHORE_INITIALIZER(clones);
static struct semaphore updates = SEMAPHORE_INITIALIZER(updates);

/* Marks the pinned refs whose objects are present. Fails if a pin peels to another commit. */
static bool find_held_pins(struct view *refs, struct objects *objects, struct error *error)
{
    for (size_t i = 0; i < refs->refs.count; i++) {
        struct view_ref *ref = &refs->refs.items[i];
        struct oid peeled;
        enum object_type type;
        if (ref->held_depth || !objects_peel(objects, &ref->oid, &peeled, &type))
            continue;
        ref->held_depth = 1;
        if (!oid_equal(&peeled, oid_is_zero(&ref->peeled) ? &ref->oid : &ref->peeled)) {
            error_set(error, ERROR_INPUT, "the pin of %s does not name the commit, which is %s",
                      ref->name, oid_text(&peeled).hex);
            return error_hint(error, "for an annotated tag, write: %s %s tag:%s", ref->name,
                              oid_text(&peeled).hex, oid_text(&ref->oid).hex);
        }
    }
    return true;
}

/* Describes what can change the response apart from the request. Objects never change. */
static void describe_context(const struct pack_request *pack_request,
                             const struct git_request *request, struct objects *objects,
                             struct buffer *text)
{
    for (size_t i = 0; i < pack_request->refs.refs.count; i++) {
        const struct view_ref *ref = &pack_request->refs.refs.items[i];
        bool may_be_included = request->include_tag && !oid_is_zero(&ref->peeled);
        if (ref->held_depth && (may_be_included || request->complex_deepen))
            buffer_join(text, oid_text(&ref->oid).hex, " ", ref->name, "\n", NULL);
    }
    /* upload-pack ignores a shallow commit that it does not know. */
    for (size_t i = 0; i < request->shallows.count; i++)
        buffer_add_text(text, objects_find(objects, &request->shallows.items[i]) ? "+" : "-");
}

bool pack_request_init(struct pack_request *pack_request, const struct pack_source *source,
                       const struct git_request *request, const struct buffer *body,
                       struct error *error)
{
    *pack_request = (struct pack_request){
        .v2 = request->v2,
        .packless = !request->v2 && !request->done && !request->has_haves,
        .cacheable = git_request_is_cacheable(request),
    };
    repository_init(&pack_request->repository, source->repository->store,
                    &source->repository->name);
    advertise_overlay(&pack_request->refs, source->view, source->pins,
                      source->frozen ? ADVERTISE_PINNED : ADVERTISE_MIRRORED, NULL);
    if (pack_request->cacheable)
        git_request_format(request, &pack_request->input);
    else /* SHA-1 is the default, and git before 2.28 dies on this line. */
        pkt_copy_without(&pack_request->input, body, "object-format=sha1");
    if (!git_request_check_host_git(request, error) ||
        !find_held_pins(&pack_request->refs, source->objects, error))
        return false;

    SCOPED_BUFFER struct buffer text = {0};
    buffer_format(&text, "answer 1 v%d %s\n", request->v2 ? 2 : 0,
                  digest_of(pack_request->input.data, pack_request->input.length).hex);
    describe_context(pack_request, request, source->objects, &text);
    pack_request->key = digest_of(text.data, text.length);
    return true;
}

static void pack_request_copy(struct pack_request *copy, const struct pack_request *pack_request)
{
    *copy = *pack_request;
    repository_init(&copy->repository, pack_request->repository.store,
                    &pack_request->repository.name);
    copy->refs = (struct view){.head = text_copy(pack_request->refs.head)};
    for (size_t i = 0; i < pack_request->refs.refs.count; i++)
        view_refs_add(&copy->refs.refs, &pack_request->refs.refs.items[i]);
    copy->input = (struct buffer){0};
    buffer_add(&copy->input, pack_request->input.data, pack_request->input.length);
}

void pack_request_free(struct pack_request *pack_request)
{
    repository_free(&pack_request->repository);
    view_free(&pack_request->refs);
    buffer_free(&pack_request->input);
}

struct slot {
    struct semaphore *semaphore; /* NULL if no slot is taken. */
    bool ends_early; /* Release it once the pack has begun, since the client then sets the pace. */
};

static bool acquire_slot(struct slot *slot, const struct mirror *mirror,
                         const struct pack_request *pack_request, const struct build_reader *reader,
                         struct error *error)
{
    int64_t wanted = mirror->config->git.builds;
    size_t limit = wanted ? (size_t)wanted : MAX(task_core_count(), MIN_BUILDS);
    struct semaphore *semaphore = pack_request->cacheable ? &clones : &updates;
    if (semaphore_acquire(semaphore, limit, reader->is_abandoned, reader->context))
        slot->semaphore = semaphore;
    return slot->semaphore ||
           error_set(error, ERROR_CANCELLED, "%s",
                     task_stopping() ? "depmirror is shutting down" : "the client left");
}

static void release_slot(struct slot *slot)
{
    if (slot->semaphore)
        semaphore_release(slot->semaphore);
    slot->semaphore = NULL;
}

static bool upload_pack(const struct pack_request *pack_request, const struct build_reader *reader,
                        struct slot *slot, struct error *error)
{
    SCOPED_WORKDIR struct workdir workspace = {0};
    SCOPED_STRINGS struct strings environment = {0};
    if (!repository_workspace(&pack_request->repository, &pack_request->refs, &workspace,
                              &environment, error))
        return false;
    if (pack_request->v2)
        strings_add(&environment, "GIT_PROTOCOL=version=2");
    const char *arguments[] = {"git",      "upload-pack",  "--stateless-rpc",
                               "--strict", workspace.path, NULL};
    struct command command = {arguments, environment.items, .input = &pack_request->input};
    struct child child;
    if (!child_start(&child, &command, error))
        return false;
    metric_add(METRIC_PACK_BUILDS, 1);

    char block[65536];
    uint64_t total = 0;
    bool flushed = false;
    ssize_t length;
    while ((length = child_read(&child, block, sizeof(block), error)) > 0) {
        total += (uint64_t)length;
        flushed = length >= 4 && memcmp(block + length - 4, "0000", 4) == 0;
        if (slot->ends_early && total > PACK_BEGUN)
            release_slot(slot);
        if (!reader->write(reader->context, block, (size_t)length, error))
            break;
    }
    if (length != 0) {
        child_kill(&child);
        return false;
    }
    /* Older git reports a hang-up at the end of a request that gets no pack. */
    return child_finish(&child, NULL, error) == 0 || (pack_request->packless && flushed);
}

bool build_directly(const struct mirror *mirror, const struct pack_request *pack_request,
                    const struct build_reader *reader, struct error *error)
{
    CLEANUP(release_slot) struct slot slot = {.ends_early = true};
    return acquire_slot(&slot, mirror, pack_request, reader, error) &&
           upload_pack(pack_request, reader, &slot, error);
}

struct build {
    const struct mirror *mirror;
    struct pack_request pack_request;
    struct progress *progress;
    struct pack_draft draft;
    struct buffer unwritten;

    /* Other threads read these through build_poll(). `fd` is set before `length`. */
    int fd;
    _Atomic uint64_t length;
    atomic_bool unwritable;
};

static bool is_abandoned(void *context)
{
    const struct build *build = context;
    return flight_close_if_abandoned(build->progress);
}

static bool write_out(struct build *build, size_t length, struct error *error)
{
    build->unwritable = !pack_draft_append(&build->draft, build->unwritten.data, length, error);
    buffer_drop(&build->unwritten, length);
    build->length = build->draft.length;
    progress_touch(build->progress);
    return !build->unwritable;
}

static bool spool(void *context, const char *data, size_t length, struct error *error)
{
    struct build *build = context;
    bool will_be_cached = build->pack_request.cacheable && build->mirror->config->git.cache;
    if (!will_be_cached && is_abandoned(build))
        return error_set(error, ERROR_CANCELLED, "the client left");
    buffer_add(&build->unwritten, data, length);
    /* The first bytes are not buffered, because they may keep a client from timing out. */
    uint64_t written = build->draft.length;
    size_t due = written < PACK_BEGUN ? build->unwritten.length
                                      : PACK_DRAFT_STEP - written % PACK_DRAFT_STEP;
    return build->unwritten.length < due || write_out(build, due, error);
}

static bool share(struct build *build, int fd, struct error *error)
{
    build->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return build->fd >= 0 || error_errno(error, "cannot open the cached response");
}

static bool make(struct build *build, struct error *error)
{
    const struct pack_request *pack_request = &build->pack_request;
    const struct build_reader reader = {spool, is_abandoned, build};
    CLEANUP(release_slot) struct slot slot = {0};
    progress_announce(build->progress, "building a pack of",
                      pack_request->repository.store->is_private
                          ? "a private repository"
                          : pack_request->repository.display);
    progress_enter(build->progress, PHASE_QUEUED);
    if (!acquire_slot(&slot, build->mirror, pack_request, &reader, error))
        return false;
    progress_enter(build->progress, PHASE_WORKING);
    build->unwritable = !pack_draft_open(&build->draft, &pack_request->repository, error);
    return !build->unwritable && share(build, build->draft.fd, error) &&
           upload_pack(pack_request, &reader, &slot, error) &&
           write_out(build, build->unwritten.length, error);
}

static bool run(void *job, struct progress *progress, struct error *error)
{
    struct build *build = job;
    const struct pack_request *pack_request = &build->pack_request;
    uint64_t limit = pack_request->cacheable ? (uint64_t)build->mirror->config->git.cache : 0;
    build->progress = progress;
    /* Another build may have filled the cache since the caller's look-up. */
    SCOPED_CACHED_PACK struct cached_pack cached = {0};
    if (limit && pack_cache_lookup(&cached, &pack_request->repository, &pack_request->key)) {
        bool shared = share(build, cached.fd, error);
        build->length = shared ? cached.length : 0;
        return shared;
    }
    bool made = make(build, error);
    struct error failure;
    if (made && limit) {
        progress_touch(progress);
        if (!pack_draft_publish(&build->draft, &pack_request->repository, &pack_request->key, limit,
                                &failure))
            log_warning("cannot keep an answer from %s: %s", pack_request->repository.display,
                        failure.cause);
    }
    pack_draft_free(&build->draft);
    buffer_free(&build->unwritten);
    return made;
}

static void release(void *job)
{
    struct build *build = job;
    pack_request_free(&build->pack_request);
    fs_close(&build->fd);
    free(build);
}

struct flight *build_join(const struct mirror *mirror, const struct pack_request *pack_request)
{
    static const struct flight_type type = {run, release};
    struct build *build = NEW(struct build);
    *build = (struct build){mirror, .fd = -1};
    pack_request_copy(&build->pack_request, pack_request);
    SCOPED char *key =
        text_format("build %s %s", pack_request->repository.bare, pack_request->key.hex);
    return flight_join(key, &type, build);
}

struct build_output build_poll(const struct flight *flight)
{
    const struct build *build = flight->job;
    uint64_t length = build->length;
    return (struct build_output){length ? build->fd : -1, length, build->unwritable};
}
