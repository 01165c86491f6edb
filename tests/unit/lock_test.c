/* A lock is read however it was edited, a mistake names its line, and a rewrite keeps comments. */
#include "unit.h"

#include "depmirror/base/fs.h"
#include "depmirror/lock/draft.h"

#define ID_A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define ID_B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define ID_ZERO "0000000000000000000000000000000000000000"
#define HASH "sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc"
#define HEADER "# depmirror lock 1\n"
#define LIB "git https://origin.test/lib "
#define TARBALL "file https://files.test/lib.tgz "
#define MAIN_AT_A LIB "refs/heads/main " ID_A "\n"
#define MAIN_AT_B LIB "refs/heads/main " ID_B "\n"

static struct lock lock_of(const char *text)
{
    struct lock lock;
    struct error error;
    if (!lock_parse(&lock, "lock", text, strlen(text), &error))
        fail_msg("%s", error.cause);
    return lock;
}

static struct repo_name repo_of(const char *url)
{
    struct repo_name repo;
    struct error error;
    INVARIANT(repo_name_parse(&repo, url, &error));
    return repo;
}

/* The pins of origin.test/lib, with each id shortened to its first digit. */
static char *pins_of_lib(const char *text)
{
    CLEANUP(lock_free) struct lock lock = lock_of(text);
    SCOPED_REPO_NAME struct repo_name repo = repo_of("https://origin.test/lib");
    const struct repo_pins *pins = lock_find_repo(&lock, &repo);
    if (!pins)
        return NULL;
    struct buffer result = {0};
    if (pins->head)
        buffer_format(&result, "HEAD->%s;", pins->head);
    for (size_t i = 0; i < pins->refs.count; i++) {
        const struct ref_pin *pin = &pins->refs.items[i];
        buffer_format(&result, "%s=%.1s", pin->name, oid_text(ref_pin_target(pin)).hex);
        if (!oid_is_zero(&pin->tag))
            buffer_format(&result, "^%.1s", oid_text(&pin->commit).hex);
        buffer_add_text(&result, ";");
    }
    for (size_t i = 0; i < pins->commits.count; i++)
        buffer_format(&result, "commit=%.1s;", oid_text(&pins->commits.items[i]).hex);
    return buffer_take(&result);
}

static void each_kind_of_git_pin_is_read(void **state)
{
    static const struct example examples[] = {
        {MAIN_AT_A, "refs/heads/main=a;"},
        {LIB "refs/tags/v1 " ID_A " tag:" ID_B, "refs/tags/v1=b^a;"},
        {LIB "HEAD refs/heads/main", "HEAD->refs/heads/main;"},
        {LIB "HEAD " ID_A, "HEAD=a;"},
        {LIB "commit " ID_A "\n" LIB "commit " ID_B, "commit=a;commit=b;"},
        {"git https://origin.test/other commit " ID_A, NULL},
        {"", NULL},
    };
    CHECK_EXAMPLES(pins_of_lib, examples);
}

static void harmless_edits_do_not_change_a_pin(void **state)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf# depmirror lock 1\r\n\r\n" LIB "refs/heads/main " ID_A "\r\n",
        "  GIT\thttps://origin.test/lib   refs/heads/main " ID_A " # why\n",
        "git git@origin.test:lib.git refs/heads/main " ID_A,
        "git\xc2\xa0https://origin.test/lib refs/heads/main " ID_A,
        MAIN_AT_A MAIN_AT_A,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check_result(texts[i], pins_of_lib(texts[i]), "refs/heads/main=a;");
}

static const struct file_pin *find_file(const struct lock *lock, const char *text)
{
    SCOPED_URL struct url url = {0};
    struct error error;
    INVARIANT(url_parse(&url, text, &error));
    return lock_find_file(lock, &url);
}

static void a_file_pin_is_found_whatever_the_signature(void **state)
{
    CLEANUP(lock_free)
    struct lock lock = lock_of("file https://files.test/a?v=1&token=old " HASH " 42");
    const struct file_pin *pin = find_file(&lock, "https://FILES.test/a?token=new&v=1");
    assert_true(pin && pin->size == 42 && text_ends_with(HASH, pin->hash.hex));
    assert_null(find_file(&lock, "https://files.test/a?v=2"));
}

static char *complaint_about(const char *text)
{
    CLEANUP(lock_free) struct lock lock = {0};
    struct error error;
    if (lock_parse(&lock, "lock", text, strlen(text), &error))
        return NULL;
    assert_int_equal(error.kind, ERROR_INPUT);
    return text_copy(error.cause);
}

static void a_malformed_line_is_named(void **state)
{
    static const struct example examples[] = {
        {HEADER "\nsvn a b c",
         "lock:3: the line starts with neither 'git' nor 'file' nor 'answer'"},
        {"<<<<<<< ours", "lock:1: a merge conflict was left in the file"},
        {"# depmirror lock 4",
         "lock:1: the lock has format 4, and this depmirror reads formats 1 to 3"},
        {LIB "main " ID_A, "lock:1: 'main' is not HEAD, commit or a full ref name"},
        {LIB "commit abc123", "lock:1: 'abc123' is not an object id of 40 hex digits"},
        {LIB "commit " ID_ZERO, "lock:1: '" ID_ZERO "' is not an object id of 40 hex digits"},
        {LIB "commit " ID_A " tag:" ID_B, "lock:1: unexpected 'tag:" ID_B "' at the end"},
        {LIB "HEAD refs/heads/a..b", "lock:1: 'refs/heads/a..b' is not a valid ref name"},
        {TARBALL HASH, "lock:1: expected: file URL sha256:HASH SIZE"},
        {TARBALL "md5:cc 1", "lock:1: 'md5:cc' is not sha256: and 64 hex digits"},
        {TARBALL HASH " -1", "lock:1: '-1' is not a size in bytes"},
    };
    CHECK_EXAMPLES(complaint_about, examples);
}

static void pins_that_cannot_both_hold_name_both_lines(void **state)
{
    static const struct example examples[] = {
        {MAIN_AT_A MAIN_AT_B, "lock:2: refs/heads/main is pinned differently on line 1"},
        {LIB "refs/tags/v1 " ID_A "\n" LIB "refs/tags/v1 " ID_A " tag:" ID_B,
         "lock:2: refs/tags/v1 is pinned differently on line 1"},
        {LIB "HEAD refs/heads/a\n" LIB "HEAD refs/heads/b",
         "lock:2: HEAD is pinned differently on line 1"},
        {LIB "HEAD refs/heads/a\n" LIB "HEAD " ID_A,
         "lock:2: HEAD is pinned differently on line 1"},
        {TARBALL HASH " 1\n" TARBALL HASH " 2", "lock:2: the file is pinned differently on line 1"},
        /* In byte order, "main-2" would come between the two names that conflict. */
        {MAIN_AT_A LIB "refs/heads/main-2 " ID_A "\n" LIB "refs/heads/main/2 " ID_A,
         "lock:3: git cannot hold both refs/heads/main/2 and refs/heads/main, on line 1"},
        {LIB "refs/heads/main/2 " ID_A "\n" LIB "refs/heads/main-2 " ID_A "\n" MAIN_AT_A,
         "lock:1: git cannot hold both refs/heads/main/2 and refs/heads/main, on line 3"},
    };
    CHECK_EXAMPLES(complaint_about, examples);
}

static struct draft draft_of(const char *text)
{
    SCOPED char *directory = make_temporary_directory();
    SCOPED char *path = text_format("%s/lock", directory);
    struct draft draft;
    struct error error;
    INVARIANT(fs_write(path, text, &error) && draft_load(&draft, path, &error));
    fs_remove_tree(directory);
    return draft;
}

static char *text_of(const struct draft *draft)
{
    struct buffer text = {0};
    draft_format(draft, &text);
    return buffer_take(&text);
}

static char *rewritten(const char *text)
{
    SCOPED_DRAFT struct draft draft = draft_of(text);
    return text_of(&draft);
}

static void a_rewrite_sorts_the_pins_and_moves_comments_with_them(void **state)
{
    static const struct example examples[] = {
        {"", HEADER},
        {"git git@origin.test:lib.git refs/heads/main " ID_A "\n" MAIN_AT_A, HEADER MAIN_AT_A},
        {HEADER "# on main\n" MAIN_AT_A TARBALL HASH " 1 # on the file\n# the end\n",
         HEADER "# on the file\n" TARBALL HASH " 1\n# on main\n" MAIN_AT_A "# the end\n"},
        /* One repository is written with one scheme, and https:// wins. */
        {"git http://origin.test/lib commit " ID_B "\n" MAIN_AT_A,
         HEADER LIB "commit " ID_B "\n" MAIN_AT_A},
    };
    CHECK_EXAMPLES(rewritten, examples);
}

static void pinning_keeps_an_earlier_pin_and_says_whether_it_agrees(void **state)
{
    SCOPED_DRAFT struct draft draft = draft_of(MAIN_AT_A);
    SCOPED_REPO_NAME struct repo_name lib = repo_of("https://origin.test/lib.git");
    struct oid a = oid_of_digit('a');
    struct oid b = oid_of_digit('b');
    assert_true(draft_pin_ref(&draft, &lib, "refs/heads/main", &a, NULL));
    assert_false(draft_pin_ref(&draft, &lib, "refs/heads/main", &b, NULL));
    assert_false(draft_pin_ref(&draft, &lib, "refs/heads/main/2", &a, NULL));
    assert_true(draft_pin_ref(&draft, &lib, "refs/tags/v1", &a, &b));
    assert_true(draft_pin_head(&draft, &lib, "refs/heads/main"));
    assert_true(draft_pin_commit(&draft, &lib, &b) && draft_pin_commit(&draft, &lib, &a));
    SCOPED char *text = text_of(&draft);
    check_result(text, pins_of_lib(text),
                 "HEAD->refs/heads/main;refs/heads/main=a;refs/tags/v1=b^a;commit=a;commit=b;");
}

static char *merged(const char *old_text, const char *new_text, bool replace)
{
    SCOPED_DRAFT struct draft draft = draft_of(old_text);
    SCOPED_DRAFT struct draft other = draft_of(new_text);
    draft_merge(&draft, &other, replace);
    return text_of(&draft);
}

static void a_merge_replaces_pins_only_when_asked_to(void **state)
{
    const char *old = "# why\n" MAIN_AT_A;
    const char *new = MAIN_AT_B TARBALL HASH " 1\n";
    check_result("keep", merged(old, new, false), HEADER TARBALL HASH " 1\n# why\n" MAIN_AT_A);
    check_result("replace", merged(old, new, true), HEADER TARBALL HASH " 1\n# why\n" MAIN_AT_B);
}

#define BELOW_MAIN LIB "refs/heads/main/1 " ID_B "\n" LIB "refs/heads/main/2 " ID_B "\n"

static void a_merge_never_leaves_a_ref_and_another_below_its_name(void **state)
{
    check_result("keep main", merged(MAIN_AT_A, BELOW_MAIN, false), HEADER MAIN_AT_A);
    check_result("replace main", merged(MAIN_AT_A, BELOW_MAIN, true), HEADER BELOW_MAIN);
    check_result("keep main/", merged(BELOW_MAIN, MAIN_AT_A, false), HEADER BELOW_MAIN);
    check_result("replace main/", merged(BELOW_MAIN, MAIN_AT_A, true), HEADER MAIN_AT_A);
}

static bool is_lib(void *context, const char *subject)
{
    return text_equal(subject, "git https://origin.test/lib");
}

static void a_comment_outlives_the_removal_of_its_pin(void **state)
{
    SCOPED_DRAFT struct draft draft =
        draft_of(TARBALL HASH " 1\n" LIB "commit " ID_A "\n# why\n" MAIN_AT_A);
    SCOPED_DRAFT struct draft update = draft_of(MAIN_AT_B);
    draft_remove(&draft, is_lib, NULL);
    assert_int_equal(draft_count(&draft), 1);
    draft_merge(&draft, &update, false);
    check_result("pinned again", text_of(&draft), HEADER TARBALL HASH " 1\n# why\n" MAIN_AT_B);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_git_pin_is_read),
        cmocka_unit_test(harmless_edits_do_not_change_a_pin),
        cmocka_unit_test(a_file_pin_is_found_whatever_the_signature),
        cmocka_unit_test(a_malformed_line_is_named),
        cmocka_unit_test(pins_that_cannot_both_hold_name_both_lines),
        cmocka_unit_test(a_rewrite_sorts_the_pins_and_moves_comments_with_them),
        cmocka_unit_test(pinning_keeps_an_earlier_pin_and_says_whether_it_agrees),
        cmocka_unit_test(a_merge_replaces_pins_only_when_asked_to),
        cmocka_unit_test(a_merge_never_leaves_a_ref_and_another_below_its_name),
        cmocka_unit_test(a_comment_outlives_the_removal_of_its_pin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
