/*
 * A fill asks upstream only for what it lacks, and asks for less after each cut.
 *
 * Upstream's history is a line of 40 commits, from c1 to the tip c40. Commit cN has the tree tN,
 * which holds the blob bN. "c40-31" stands for ten commits, newest first.
 */
#include "unit.h"

#include "depmirror/base/fs.h"
#include "git/fill/plan.h"

#include <git2.h>
#include <git2/sys/mempack.h>

#define TIP 40
#define KINDS "ctb"

static git_repository *upstream;
static struct oid ids[sizeof(KINDS) - 1][TIP + 1];

static struct oid *id_of(char kind, long number)
{
    return &ids[strchr(KINDS, kind) - KINDS][number];
}

static void write_object(git_odb *database, git_object_t type, struct buffer *content,
                         struct oid *oid)
{
    git_oid id;
    INVARIANT(git_odb_write(&id, database, content->data, content->length, type) == 0);
    memcpy(oid->bytes, id.id, OID_SIZE);
    buffer_clear(content);
}

static int make_upstream(void **state)
{
    git_odb *database;
    git_odb_backend *memory;
    INVARIANT(git_libgit2_init() > 0 && git_odb_new(&database) == 0);
    INVARIANT(git_mempack_new(&memory) == 0 && git_odb_add_backend(database, memory, 1) == 0);
    SCOPED_BUFFER struct buffer content = {0};
    for (long n = 1; n <= TIP; n++) {
        buffer_format(&content, "version %ld\n", n);
        write_object(database, GIT_OBJECT_BLOB, &content, id_of('b', n));
        buffer_add(&content, "100644 file", sizeof("100644 file"));
        buffer_add(&content, id_of('b', n)->bytes, OID_SIZE);
        write_object(database, GIT_OBJECT_TREE, &content, id_of('t', n));
        buffer_format(&content, "tree %s\n", oid_text(id_of('t', n)).hex);
        if (n > 1)
            buffer_format(&content, "parent %s\n", oid_text(id_of('c', n - 1)).hex);
        buffer_add_text(&content, "author A <a@test> 1 +0000\ncommitter A <a@test> 1 +0000\n\nm\n");
        write_object(database, GIT_OBJECT_COMMIT, &content, id_of('c', n));
    }
    INVARIANT(git_repository_wrap_odb(&upstream, database) == 0);
    git_odb_free(database);
    return 0;
}

static int free_upstream(void **state)
{
    git_repository_free(upstream);
    return 0;
}

/* One fetch of the tip into an empty repository, from an upstream that can do everything. */
static struct {
    struct store store;
    struct repository repository;
    struct view view;
    struct need need;
    struct capabilities capabilities;
    struct plan plan;
} fetch;

static int set_up(void **state)
{
    memset(&fetch, 0, sizeof(fetch));
    fetch.store.root = make_temporary_directory();
    repository_init(&fetch.repository, &fetch.store,
                    &(struct repo_name){.name = "origin.test/lib", .tls = true});
    fetch.capabilities =
        (struct capabilities){PROTOCOL_V2, .shallow = true, .filter = true, .by_id = true};
    fetch.need.depth = DEPTH_FULL;
    oids_add(&fetch.need.wants, id_of('c', TIP));
    return 0;
}

static int tear_down(void **state)
{
    need_free(&fetch.need);
    plan_free(&fetch.plan);
    view_free(&fetch.view);
    repository_free(&fetch.repository);
    fs_remove_tree(fetch.store.root);
    free(fetch.store.root);
    return 0;
}

static void write_pack(const char *object_directory, const char *objects)
{
    SCOPED char *directory = text_format("%s/pack", object_directory);
    SCOPED_STRINGS struct strings words = {0};
    struct error error;
    git_packbuilder *pack;
    INVARIANT(fs_make_directory(directory, &error) && git_packbuilder_new(&pack, upstream) == 0);
    strings_split(&words, objects, " ");
    for (size_t i = 0; i < words.count; i++) {
        char *rest;
        long newest = strtol(words.items[i] + 1, &rest, 10);
        long oldest = *rest ? strtol(rest + 1, NULL, 10) : newest;
        for (long n = newest; n >= oldest; n--) {
            git_oid id = {0};
            memcpy(id.id, id_of(words.items[i][0], n)->bytes, OID_SIZE);
            INVARIANT(git_packbuilder_insert(pack, &id, NULL) == 0);
        }
    }
    INVARIANT(git_packbuilder_write(pack, directory, 0, NULL, NULL) == 0);
    git_packbuilder_free(pack);
}

/* These objects have arrived, though perhaps not all that they refer to. */
static void stage(const char *objects)
{
    write_pack(fetch.repository.staging, objects);
}

static void hold_head(long commit, uint32_t depth)
{
    view_refs_add(
        &fetch.view.refs,
        &(struct view_ref){.name = "HEAD", .oid = *id_of('c', commit), .held_depth = depth});
}

/* The position of an id in `ids`, counted across its rows. */
static size_t position_of(const struct oid *oid)
{
    size_t position = 0;
    while (!oid_equal(oid, &ids[position / (TIP + 1)][position % (TIP + 1)]))
        position++;
    return position;
}

static void describe_ids(struct buffer *text, const char *verb, const struct oids *set)
{
    if (set->count)
        add_word(text, verb);
    for (size_t i = 0; i < set->count;) {
        size_t newest = position_of(&set->items[i++]);
        size_t oldest = newest;
        for (; i < set->count && position_of(&set->items[i]) == oldest - 1; i++)
            oldest--;
        buffer_format(text, " %c%zu", KINDS[newest / (TIP + 1)], newest % (TIP + 1));
        if (oldest < newest)
            buffer_format(text, "-%zu", oldest % (TIP + 1));
    }
}

static void check_next_request(const char *when, const char *expected)
{
    SCOPED_WALK struct walk walk = {0};
    SCOPED_GAP struct gap gap = {0};
    CLEANUP(fetch_request_free) struct fetch_request request = {0};
    struct error error;
    INVARIANT(walk_begin(&walk, &fetch.repository, &error));
    INVARIANT(walk_gap(&walk, &fetch.need, &gap, &error));
    struct plan_input input = {&walk,
                               &fetch.need,
                               &gap,
                               &fetch.capabilities,
                               &fetch.view,
                               &(struct view_refs){0},
                               &(struct oids){0},
                               "repository"};
    assert_true(plan_next(&fetch.plan, &input, &request, &error));

    struct buffer text = {0};
    describe_ids(&text, "want", &request.wants);
    describe_ids(&text, "have", &request.haves);
    describe_ids(&text, "shallow", &request.shallows);
    if (request.depth)
        buffer_format(&text, " deepen %u", request.depth);
    if (request.filter)
        buffer_format(&text, " filter %s", request.filter);
    check_result(when, buffer_take(&text), expected);
}

static void a_first_fetch_asks_as_a_clone_does(void **state)
{
    check_next_request("all history", "want c40");
    fetch.need.depth = 1;
    check_next_request("one commit", "want c40 deepen 1");
    fetch.capabilities.shallow = false;
    check_next_request("one commit, of an upstream without shallow", "want c40");
}

static void a_refresh_offers_the_old_tip_and_ancestors_at_doubling_distances(void **state)
{
    write_pack(fetch.repository.objects, "c36-1 t36-1 b36-1");
    hold_head(36, DEPTH_FULL);
    check_next_request("a refresh", "want c40 have c36-34 c32 c28 c20 c4");
}

static void a_shallow_tip_is_offered_only_to_a_shallow_fetch(void **state)
{
    stage("c36 t36 b36");
    hold_head(36, 1);
    check_next_request("all history", "want c40");
    fetch.need.depth = 1;
    check_next_request("one commit", "want c40 have c36 shallow c36 deepen 1");
}

static bool refuse(void)
{
    return plan_note_failure(&fetch.plan, FAILURE_REFUSED);
}

/* Of the objects that arrived, `gained` were missing. */
static bool cut(uint64_t bytes, size_t gained)
{
    return plan_note_cut(&fetch.plan, &(struct plan_result){bytes, gained, gained, gained});
}

static void succeed(uint64_t bytes)
{
    plan_note_success(&fetch.plan, &(struct plan_result){bytes, 10, 10, 1});
}

static void haves_are_dropped_once_if_upstream_refuses_them(void **state)
{
    write_pack(fetch.repository.objects, "c1 t1 b1");
    hold_head(1, DEPTH_FULL);
    check_next_request("at first", "want c40 have c1");
    assert_false(plan_note_failure(&fetch.plan, FAILURE_UNCLEAR));
    check_next_request("after a failure that may pass", "want c40 have c1");
    assert_true(refuse());
    check_next_request("after a refusal", "want c40");
    assert_false(refuse());
}

static void a_plain_request_that_fails_has_no_alternative(void **state)
{
    check_next_request("at first", "want c40");
    assert_false(refuse());
    assert_false(plan_note_failure(&fetch.plan, FAILURE_UNCLEAR));
    check_next_request("again", "want c40");
    assert_false(plan_fall_back(&fetch.plan));
}

static void a_cut_pack_is_completed_by_commits_then_trees_then_blobs(void **state)
{
    stage("c40-31");
    check_next_request("commits are missing", "want c30 filter tree:0");
    stage("c30-1 t40-36");
    check_next_request("trees are missing", "want t35-1 filter blob:none");
    stage("t35-1 b40-11");
    check_next_request("blobs are missing", "want b10-1");
}

static void a_cut_shallow_pack_is_completed_only_to_its_depth(void **state)
{
    fetch.need.depth = 5;
    stage("c40-39");
    check_next_request("two of five commits", "want c38 deepen 3 filter tree:0");
}

static void a_batch_of_ids_shrinks_when_nothing_arrives_and_grows_again(void **state)
{
    stage("c40-1 t40-1");
    check_next_request("at first", "want b40-1");
    assert_true(cut(20000, 0));
    check_next_request("after a cut", "want b40-39");
    stage("b40-39");
    succeed(10000);
    check_next_request("after a success", "want b38-31");
    stage("b38");
    assert_true(cut(20000, 1));
    check_next_request("after a cut that brought a blob", "want b37-27");
}

static void each_refusal_leads_to_a_shorter_request_or_a_simpler_method(void **state)
{
    static const char *const requests[] = {
        "want b39-1",
        "want b39-8",
        "want c40 have t40",
        "want c40",
        "want c40 have t40",
        "want c40",
        "want c40 have c40 shallow c40 deepen 17",
        "want c40 have c40 shallow c40 deepen 2147483647",
        "want c40",
    };
    stage("c40-1 t40-1 b40");
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        check_next_request("after a refusal", requests[i]);
        assert_int_equal(refuse(), i + 1 < COUNT_OF(requests));
    }
}

static void when_the_attempts_are_used_up_the_plain_request_is_sent_once(void **state)
{
    stage("c40-31");
    check_next_request("at first", "want c30 filter tree:0");
    assert_false(plan_note_failure(&fetch.plan, FAILURE_UNCLEAR));
    assert_true(plan_fall_back(&fetch.plan));
    check_next_request("in the end", "want c40");
    assert_false(plan_note_failure(&fetch.plan, FAILURE_UNCLEAR));
    assert_false(plan_fall_back(&fetch.plan));
}

static void a_general_rate_limit_changes_no_method(void **state)
{
    stage("c40-1 t40-1 b40-3");
    for (int i = 1; i <= 3; i++) {
        check_next_request("while it waits", "want b2-1");
        assert_int_equal(plan_note_failure(&fetch.plan, FAILURE_RATE_LIMIT), i == 3);
    }
    check_next_request("a test of the limit", "want c40");
    assert_false(plan_note_failure(&fetch.plan, FAILURE_RATE_LIMIT));
    check_next_request("after the test", "want b2-1");
}

static void without_filters_history_comes_oldest_first_and_keeps_what_was_cut(void **state)
{
    fetch.capabilities.filter = fetch.capabilities.shallow = false;
    check_next_request("at first", "want c40");
    stage("c40-31");
    assert_true(cut(128 << 10, 1));
    check_next_request("the missing commits", "want c30");
    stage("c30-1");
    assert_true(cut(128 << 10, 1));
    check_next_request("the first range", "want c8");
    stage("t8-1 b8-4");
    assert_true(cut(128 << 10, 1));
    check_next_request("half of it", "want c4 have t4");
    stage("b3-1");
    succeed(1000);
    check_next_request("the next range", "want c12 have c8");
}

static void steps_down_from_a_tip_adapt_to_what_the_link_carries(void **state)
{
    fetch.capabilities.filter = false;
    fetch.plan.methods[METHOD_CLIMB].refused = true;
    fetch.plan.link = 6000;
    fetch.plan.cuts = 5;
    stage("c40-1 t40 b40");
    check_next_request("the first step", "want c40 have c40 t40 shallow c40 deepen 17");
    assert_true(cut(6000, 0));
    check_next_request("a quarter of it", "want c40 have c40 t40 shallow c40 deepen 5");
    stage("t39-36 b39-36");
    succeed(9000);
    check_next_request("most of the link", "want c40 have c40 c36 t40 shallow c36 deepen 8");
}

static void a_method_that_brings_mostly_old_objects_is_left(void **state)
{
    fetch.capabilities.filter = false;
    fetch.plan.methods[METHOD_CLIMB].refused = true;
    fetch.plan.link = 6000;
    fetch.plan.cuts = 5;
    stage("c40-1 t40 b40");
    for (int i = 0; i < 2; i++) {
        check_next_request("a step", i ? "want c40 have c40 t40 shallow c40 deepen 14"
                                       : "want c40 have c40 t40 shallow c40 deepen 17");
        plan_note_success(&fetch.plan, &(struct plan_result){12000, 1000, 10, 1});
    }
    check_next_request("without deepen", "want c40 have t40");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_first_fetch_asks_as_a_clone_does),
        TEST(a_refresh_offers_the_old_tip_and_ancestors_at_doubling_distances),
        TEST(a_shallow_tip_is_offered_only_to_a_shallow_fetch),
        TEST(haves_are_dropped_once_if_upstream_refuses_them),
        TEST(a_plain_request_that_fails_has_no_alternative),
        TEST(a_cut_pack_is_completed_by_commits_then_trees_then_blobs),
        TEST(a_cut_shallow_pack_is_completed_only_to_its_depth),
        TEST(a_batch_of_ids_shrinks_when_nothing_arrives_and_grows_again),
        TEST(each_refusal_leads_to_a_shorter_request_or_a_simpler_method),
        TEST(when_the_attempts_are_used_up_the_plain_request_is_sent_once),
        TEST(a_general_rate_limit_changes_no_method),
        TEST(without_filters_history_comes_oldest_first_and_keeps_what_was_cut),
        TEST(steps_down_from_a_tip_adapt_to_what_the_link_carries),
        TEST(a_method_that_brings_mostly_old_objects_is_left),
    };
    return cmocka_run_group_tests(tests, make_upstream, free_upstream);
}
