#include "depmirror/store/reserve.h"

#include "depmirror/base/fs.h"
#include "depmirror/base/memo.h"
#include "depmirror/base/text.h"

#include <sys/statvfs.h>

#define LARGEST_DEFAULT ((uint64_t)1 << 30)
#define DEFAULT_SHARE 20 /* On a small disk, the default is 1/20 of it. */
#define CHECK_STEP ((uint64_t)1 << 20)
#define REMEMBER_MS 3600000
#define INSUFFICIENT_STORAGE 507

/* The least space that each transfer needs, for those that outgrew the room. */
static struct memo too_large = MEMO_INITIALIZER(1024);

uint64_t reserve_default(const struct store *store, uint64_t floor)
{
    struct statvfs disk;
    uint64_t size = statvfs(store->root, &disk) == 0 ? (uint64_t)disk.f_blocks * disk.f_frsize : 0;
    uint64_t reserve = MIN(size / DEFAULT_SHARE, LARGEST_DEFAULT);
    /* The disk must be able to fall below the floor, or no collection would ever start. */
    return floor ? MIN(reserve, floor / 2) : reserve;
}

uint64_t reserve_room(const struct store *store)
{
    uint64_t free_space = fs_free_space(store->root, UINT64_MAX);
    return free_space - MIN(free_space, store->reserve);
}

bool reserve_check(const struct store *store, const char *key, uint64_t size, struct error *error)
{
    uint64_t known = 0;
    if (!store->reserve)
        return true;
    if (key)
        memo_get_value(&too_large, key, &known, sizeof(known));
    if (MAX(size, known) < reserve_room(store))
        return true;
    error_set(error, ERROR_UNSUPPORTED,
              "storing it would leave less than store.reserve (%s) free on the mirror's disk",
              text_size(store->reserve).text);
    error->reply_status = INSUFFICIENT_STORAGE;
    return error_hint(error, "free some space there, set store.floor so that old content is "
                             "deleted, or lower store.reserve");
}

bool reserve_check_growth(const struct store *store, const char *key, uint64_t before,
                          uint64_t after, unsigned copies, struct error *error)
{
    if (before / CHECK_STEP == after / CHECK_STEP)
        return true;
    uint64_t needed = (after + CHECK_STEP) * copies;
    if (reserve_check(store, NULL, needed - before, error))
        return true;
    memo_set_value(&too_large, key, &needed, sizeof(needed), REMEMBER_MS);
    return false;
}

bool reserve_refused(const struct error *error)
{
    return error->kind == ERROR_UNSUPPORTED && error->reply_status == INSUFFICIENT_STORAGE;
}
