#include "depmirror/store/usage.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/log.h"
#include "depmirror/base/task.h"

#include <limits.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#define INDEX_NAME "index.db"
#define BATCH_LIMIT 200000
#define SHORTEST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 30000
/* After a batch, the writer sleeps this many times as long as the batch took. */
#define PAUSE_FACTOR 50
#define STOP_CHECK_MS 25
#define BUSY_TIMEOUT_MS 1000

/* The index is not synced, because losing it in a power cut loses no content. */
static const char begin[] = "PRAGMA synchronous = OFF; BEGIN IMMEDIATE;"
                            "CREATE TABLE IF NOT EXISTS last_use"
                            " (entry TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID";
static const char put[] = "INSERT INTO last_use VALUES (?1, ?2)"
                          " ON CONFLICT (entry) DO UPDATE SET time = ?2";
static const char drop[] = "DELETE FROM last_use WHERE entry = ?1";
static const char get[] = "SELECT entry, time FROM last_use";

struct batch {
    struct store store; /* Only `root` is set. */
    struct strings keys;
    struct usage usage;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct batch pending[2]; /* for the public store, and for the private one */
static bool writer_running;

/* Returns whether the key is new. */
static bool set_time(struct usage *usage, const char *key, int64_t time)
{
    int64_t *known = table_get(&usage->times, key);
    int64_t *place = known ? known : NEW(int64_t);
    *place = time;
    if (!known)
        table_set(&usage->times, key, place);
    return !known;
}

int64_t usage_last(const struct usage *usage, const char *key, int64_t arrived)
{
    const int64_t *time = table_get(&usage->times, key);
    return time ? MAX(*time, arrived) : arrived;
}

void usage_free(struct usage *usage)
{
    table_free(&usage->times, free);
}

/* Our SQL is valid, so SQLITE_ERROR means that the file has different tables. */
static bool means_damage(int status)
{
    return status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
}

/* The index is opened for each batch, because another process may have replaced it. */
static int open_index(sqlite3 **index, const struct store *store, int flags)
{
    SCOPED char *path = store_path(store, INDEX_NAME);
    int status = sqlite3_open_v2(path, index, SQLITE_OPEN_READWRITE | flags, NULL);
    return status == SQLITE_OK ? sqlite3_busy_timeout(*index, BUSY_TIMEOUT_MS) : status;
}

/* Sets the keys to their times in `usage`, or drops them if that is NULL. */
static int try_to_write(const struct store *store, const struct strings *keys,
                        const struct usage *usage)
{
    sqlite3 *index = NULL;
    sqlite3_stmt *statement = NULL;
    int status = open_index(&index, store, SQLITE_OPEN_CREATE);
    if (status == SQLITE_OK)
        status = sqlite3_exec(index, begin, NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(index, usage ? put : drop, -1, &statement, NULL);
    for (size_t i = 0; status == SQLITE_OK && i < keys->count; i++) {
        sqlite3_bind_text(statement, 1, keys->items[i], -1, SQLITE_STATIC);
        if (usage)
            sqlite3_bind_int64(statement, 2, usage_last(usage, keys->items[i], 0));
        sqlite3_step(statement);
        status = sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
    if (status == SQLITE_OK)
        status = sqlite3_exec(index, "COMMIT", NULL, NULL, NULL);
    sqlite3_close(index);
    return status;
}

void usage_reset(const struct store *store)
{
    SCOPED char *path = store_path(store, INDEX_NAME);
    SCOPED char *journal = store_path(store, INDEX_NAME "-journal");
    log_warning("%s is damaged, so it is recreated; no content is lost", path);
    unlink(journal);
    unlink(path);
    try_to_write(store, &(struct strings){0}, NULL);
}

static int write_index(const struct store *store, const struct strings *keys,
                       const struct usage *usage)
{
    int status = try_to_write(store, keys, usage);
    if (!means_damage(status))
        return status;
    usage_reset(store);
    return try_to_write(store, keys, usage);
}

void usage_forget(const struct store *store, const struct strings *keys)
{
    write_index(store, keys, NULL);
}

bool usage_load(struct usage *usage, const struct store *store)
{
    sqlite3 *index = NULL;
    sqlite3_stmt *statement = NULL;
    int status = open_index(&index, store, 0);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(index, get, -1, &statement, NULL);
    while (statement && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        const char *key = (const char *)sqlite3_column_text(statement, 0);
        if (key)
            set_time(usage, key, sqlite3_column_int64(statement, 1));
    }
    sqlite3_finalize(statement);
    sqlite3_close(index);
    return status == SQLITE_ERROR || !means_damage(status); /* a new one has no table yet */
}

static void batch_free(struct batch *batch)
{
    text_replace(&batch->store.root, NULL);
    strings_free(&batch->keys);
    usage_free(&batch->usage);
}

/* The stores take turns, so that a busy one does not starve the other. */
static bool take_batch(struct batch *batch)
{
    static size_t turn;
    pthread_mutex_lock(&mutex);
    if (pending[!turn].keys.count)
        turn = !turn;
    *batch = pending[turn];
    pending[turn] = (struct batch){0};
    writer_running = batch->keys.count > 0;
    pthread_mutex_unlock(&mutex);
    return batch->keys.count > 0;
}

static void sleep_unless_stopping(int64_t milliseconds)
{
    for (int64_t end = clock_now() + milliseconds; clock_now() < end && !task_stopping();)
        usleep(STOP_CHECK_MS * 1000);
}

static void write_batches(void *unused)
{
    task_move_to_epoch(UINT_MAX); /* This task uses no borrowed data. */
    static bool failing;          /* there is one writer at a time */
    for (struct batch batch; take_batch(&batch);) {
        int64_t began = clock_now();
        strings_sort(&batch.keys);
        int status = write_index(&batch.store, &batch.keys, &batch.usage);
        if (status != SQLITE_OK && !failing)
            log_warning("cannot record what is in use in %s/" INDEX_NAME ": %s", batch.store.root,
                        sqlite3_errstr(status));
        failing = status != SQLITE_OK;
        batch_free(&batch);
        int64_t pause_ms = (clock_now() - began) * PAUSE_FACTOR;
        sleep_unless_stopping(MIN(MAX(pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS));
    }
}

void usage_record(const struct store *store, const char *key)
{
    if (store->read_only)
        return;
    struct batch *batch = &pending[store->is_private];
    pthread_mutex_lock(&mutex);
    if (!text_equal(batch->store.root, store->root)) {
        batch_free(batch);
        batch->store.root = text_copy(store->root);
    }
    if (batch->keys.count < BATCH_LIMIT && set_time(&batch->usage, key, clock_wall()))
        strings_add(&batch->keys, key);
    writer_running = writer_running || task_start(write_batches, NULL, IGNORE_ERROR);
    pthread_mutex_unlock(&mutex);
}
