/* `depmirror setup git`: adds or removes the insteadOf rules that send git to the gateway. */
#include "depmirror/cli/output.h"

#include "depmirror/base/child.h"
#include "depmirror/server/request_target.h"

#include <stdio.h>
#include <string.h>

/* Each rule that we add is recorded here as "KEY VALUE", so that --undo removes only our rules. */
#define OUR_RULES_KEY "depmirror.rule"

/* From git-config(1). */
enum {
    GIT_CONFIG_NO_SUCH_KEY = 1,
    GIT_CONFIG_NOTHING_TO_UNSET = 5,
};

static bool git_config(const char *action, const char *key, const char *value,
                       struct strings *lines, struct error *error)
{
    const char *arguments[] = {"git", "config", "--global", action, key, value, NULL};
    SCOPED_BUFFER struct buffer output = {0};
    int status = child_run(&(struct command){.arguments = arguments}, &output, NULL, error);
    if (lines)
        strings_split(lines, buffer_text(&output), "\n");
    return status == 0 || status == (lines ? GIT_CONFIG_NO_SUCH_KEY : GIT_CONFIG_NOTHING_TO_UNSET);
}

static bool remove_rules(size_t *count, struct error *error)
{
    SCOPED_STRINGS struct strings our_rules = {0};
    if (!git_config("--get-all", OUR_RULES_KEY, NULL, &our_rules, error))
        return false;
    for (size_t i = 0; i < our_rules.count; i++) {
        char *value = our_rules.items[i];
        const char *key = strsep(&value, " ");
        /* Our values contain no regular expression metacharacters. */
        SCOPED char *pattern = text_format("^%s$", value ? value : "");
        if (!git_config("--unset-all", key, pattern, NULL, error))
            return false;
    }
    *count = our_rules.count;
    return !our_rules.count || git_config("--unset-all", OUR_RULES_KEY, NULL, NULL, error);
}

/* A rule that the user already has is not recorded as ours, so --undo keeps it. */
static bool add_setting(const char *key, const char *value, struct error *error)
{
    SCOPED char *entry = text_format("%s %s", key, value);
    SCOPED_STRINGS struct strings present = {0};
    if (!git_config("--get-all", key, NULL, &present, error))
        return false;
    printf("  %s = %s\n", key, value);
    return strings_contain(&present, value) ||
           (git_config("--add", OUR_RULES_KEY, entry, NULL, error) &&
            git_config("--add", key, value, NULL, error));
}

static bool add_rule(const char *base, const char *kind, const char *prefix, struct error *error)
{
    SCOPED char *key = text_format("url.%s.%s", base, kind);
    return add_setting(key, prefix, error);
}

/* git uses the rule with the longest prefix. If two are equally long, it uses the first. */
static bool warn_of_conflicts(const char *proxy, const char *prefix, struct error *error)
{
    SCOPED_STRINGS struct strings rules = {0};
    SCOPED char *ours = text_format("url.%s/", proxy);
    if (!git_config("--get-regexp", "^url\\..*\\.insteadof$", NULL, &rules, error))
        return false;
    for (size_t i = 0; i < rules.count; i++) {
        const char *theirs = strrchr(rules.items[i], ' ');
        if (theirs && text_after(theirs + 1, prefix) && !text_after(rules.items[i], ours))
            fprintf(stderr,
                    "warning: your own insteadOf rule for %s has priority, so those URLs do not "
                    "use depmirror\n",
                    theirs + 1);
    }
    return true;
}

static bool add_rules(const char *proxy, struct error *error)
{
    static const struct {
        const char *prefix;
        const char *path;
    } spellings[] = {
        {"https://", "/"},
        {"git://", GATEWAY_SSH_PREFIX},
        {"ssh://git@", GATEWAY_SSH_PREFIX},
        {"git@", GATEWAY_SCP_PREFIX},
    };
    printf("In your global git config:\n");
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *prefix = spellings[i].prefix;
        SCOPED char *base = text_format("%s%s", proxy, spellings[i].path);
        if (!warn_of_conflicts(proxy, prefix, error) ||
            !add_rule(base, "insteadOf", prefix, error) ||
            !add_rule(prefix, "pushInsteadOf", prefix, error))
            return false;
    }
    /* git sees all hosts behind the gateway as one, and would send one host another's password. */
    SCOPED char *key = text_format("credential.%s.useHttpPath", proxy);
    if (!add_setting(key, "true", error))
        return false;
    printf("Fetches now go through %s, and pushes go to their own URL.\n"
           "To keep private repositories on SSH, map their prefix to itself:\n"
           "  git config --global url.git@github.com:my-org/.insteadOf git@github.com:my-org/\n"
           "`depmirror setup git --undo` removes these rules.\n",
           proxy);
    return true;
}

static bool set_up(const struct invocation *invocation, struct error *error)
{
    const struct strings *operands = &invocation->operands;
    if (operands->count != 1 || !text_equal(operands->items[0], "git")) {
        error_set(error, ERROR_INPUT, "setup takes one argument, which is git");
        return error_hint(error, "run `depmirror setup git`");
    }
    SCOPED_CONTACT struct contact contact = {0};
    SCOPED char *proxy = !invocation->undo && invocation_contact(invocation, &contact, error)
                             ? contact_gateway(&contact)
                             : NULL;
    size_t removed;
    if ((!invocation->undo && !proxy) || !remove_rules(&removed, error) ||
        (proxy && !add_rules(proxy, error)))
        return error_what(error, "cannot change your git config");
    if (invocation->undo)
        printf("Removed %zu rules from your global git config.\n", removed);
    return true;
}

enum exit_status command_setup(const struct invocation *invocation)
{
    struct error error;
    return set_up(invocation, &error) ? EXIT_OK : output_failure(&error);
}
