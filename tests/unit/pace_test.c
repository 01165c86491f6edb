/* The choice of how many connections a download gets, on simulated links. */
#include "unit.h"

#include "../../src/files/pace.h"

#define STEP_MS 50

struct link {
    int64_t each;  /* The most bytes a second on one connection. */
    int64_t total; /* The most on the whole link, which all connections share equally. */
    unsigned other_connections;
};

/* Runs ten seconds of a download, and returns the highest level that passed its trial. */
static unsigned level_on(struct link link, uint64_t size, unsigned limit)
{
    struct pace pace = {.level = 1};
    struct pace_sample sample = {.missing = size, .all_receiving = true, .limit = limit};
    unsigned proven = 1;
    for (sample.now = STEP_MS; sample.now < 10000; sample.now += STEP_MS) {
        int64_t step = MIN(link.each, link.total / MAX(pace.level + link.other_connections, 1)) *
                       STEP_MS / 1000;
        sample.connections = pace.level;
        sample.received += step * pace.level;
        sample.others += step * link.other_connections;
        sample.missing -= MIN(sample.missing, (uint64_t)step * pace.level);
        if (!pace_update(&pace, &sample))
            sample.limit = pace.level;
        proven = MAX(proven, pace.level - (pace.trial_windows > 0));
    }
    return proven;
}

static void connections_are_added_only_while_they_raise_the_total(void **state)
{
    assert_int_equal(level_on((struct link){500000, 100000000, 0}, 1000000000, 4), 4);
    assert_int_equal(level_on((struct link){500000, 1100000, 0}, 1000000000, 4), 2);
    assert_int_equal(level_on((struct link){5000000, 500000, 0}, 1000000000, 4), 1);
    assert_int_equal(level_on((struct link){500000, 100000000, 0}, 1000000000, 1), 1);
}

static void taking_a_larger_share_of_a_full_link_is_no_gain(void **state)
{
    assert_int_equal(level_on((struct link){5000000, 3000000, 5}, 1000000000, 4), 1);
    assert_int_equal(level_on((struct link){500000, 100000000, 5}, 1000000000, 4), 4);
}

static void a_fast_or_a_short_download_gets_no_more(void **state)
{
    assert_int_equal(level_on((struct link){12500000, 100000000, 0}, 1000000000, 4), 1);
    assert_int_equal(level_on((struct link){500000, 100000000, 0}, 2000000, 4), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_are_added_only_while_they_raise_the_total),
        cmocka_unit_test(taking_a_larger_share_of_a_full_link_is_no_gain),
        cmocka_unit_test(a_fast_or_a_short_download_gets_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
