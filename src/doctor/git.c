/* Checks git's version, and finds git settings that bypass the server or turn off verification. */
#include "checks.h"

#include "depmirror/base/address.h"
#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"
#include "depmirror/base/host_git.h"
#include "depmirror/server/request_target.h"

#include <stdlib.h>
#include <string.h>

#define CHECK "git-config"
#define VERSION_CHECK "git-version"
#define KEYS "^(http\\.(.*\\.)?(proxy|sslverify|sslcainfo)|url\\..*\\.insteadof)$"
#define NO_SUCH_KEY 1 /* from git-config(1) */
#define BUNDLE_LIMIT (16 << 20)

/* The fields point into git's output. */
struct setting {
    const char *file; /* NULL if it comes from the environment */
    const char *key;
    const char *value;
};

struct settings {
    ARRAY_MEMBERS(struct setting);
};

/* Each record is "ORIGIN\0KEY\nVALUE\0". A key without a value means true. */
static void parse_listing(struct buffer *listing, struct settings *settings)
{
    for (size_t at = 0; at < listing->length;) {
        const char *origin = listing->data + at;
        at += strlen(origin) + 1;
        if (at >= listing->length)
            return;
        char *value = listing->data + at;
        at += strlen(value) + 1;
        const char *key = strsep(&value, "\n");
        ARRAY_PUSH(settings,
                   (struct setting){text_after(origin, "file:"), key, value ? value : "true"});
    }
}

static bool is_overridden(const struct settings *settings, size_t index)
{
    for (size_t i = index + 1; i < settings->count; i++)
        if (text_equal(settings->items[i].key, settings->items[index].key))
            return true;
    return false;
}

static void advise_removal(struct doctor *doctor, const struct setting *setting)
{
    struct report *report = doctor->report;
    SCOPED char *file = text_shell_quote(setting->file ? setting->file : "");
    SCOPED char *key = text_shell_quote(setting->key);
    if (!setting->file)
        report_fix(report, "unset GIT_CONFIG_PARAMETERS GIT_CONFIG_COUNT; %s",
                   doctor->setup_command);
    else if (strchr(key, '@') ||
             strstr(key, GATEWAY_TOKEN_PREFIX)) /* the report would redact the key */
        report_fix(report, "git config --file %s --edit", file);
    else
        report_fix(report, "git config --file %s --unset-all %s", file, key);
}

/* Returns the URL after git's insteadOf rules. This contacts no host. */
static char *rewrite(const char *url)
{
    const char *arguments[] = {"git", "ls-remote", "--get-url", "--", url, NULL};
    SCOPED_BUFFER struct buffer output = {0};
    if (child_run(&(struct command){.arguments = arguments}, &output, NULL, IGNORE_ERROR) != 0)
        return text_copy(url);
    return text_slice(buffer_text(&output), strcspn(buffer_text(&output), "\n"));
}

static bool is_other_port(const struct doctor *doctor, const char *base)
{
    SCOPED_URL struct url url = {0};
    struct address address;
    return url_parse(&url, base, IGNORE_ERROR) && !doctor_is_server(doctor, base) &&
           (text_equal(url.host, doctor->server.host) ||
            (address_of_host(&address, url.host) && address_is_loopback(&address)));
}

static void check_rule(struct doctor *doctor, const struct setting *setting)
{
    const char *start = setting->key + strlen("url.");
    SCOPED char *base = text_slice(start, strlen(start) - strlen(".insteadof"));
    if (!is_other_port(doctor, base))
        return;
    SCOPED char *sample = text_format("%sx", setting->value);
    SCOPED char *result = rewrite(sample);
    if (!text_after(result, base))
        return;
    report_add(doctor->report, CHECK, VERDICT_PROBLEM,
               "an insteadOf rule sends %s to %s, which is not this depmirror", setting->value,
               base);
    advise_removal(doctor, setting);
}

static bool contains_ca(const char *path, const char *ca)
{
    SCOPED char *absolute = fs_absolute(path, NULL);
    SCOPED_BUFFER struct buffer bundle = {0};
    SCOPED_STRINGS struct strings lines = {0};
    bool found = fs_read(absolute, BUNDLE_LIMIT, &bundle, IGNORE_ERROR);
    strings_split(&lines, ca, "\r\n");
    for (size_t i = 0; found && i < lines.count; i++)
        found = strstr(buffer_text(&bundle), lines.items[i]) != NULL;
    return found;
}

static void check_http(struct doctor *doctor, const struct setting *setting)
{
    static const char *const no[] = {"false", "no", "off", "0", "", NULL};
    struct report *report = doctor->report;
    const char *key = setting->key;
    const char *value = setting->value;
    if (text_ends_with(key, ".proxy") && !doctor_is_server(doctor, value) &&
        (*value || !doctor->git_by_gateway)) {
        SCOPED char *shown = url_redact(value);
        report_add(report, CHECK, VERDICT_PROBLEM, "%s is %s, which overrides https_proxy", key,
                   *value ? shown : "empty");
    } else if (text_ends_with(key, ".sslverify") && text_is_one_of(value, no)) {
        report_add(report, CHECK, VERDICT_PROBLEM,
                   "%s is off, so anyone on the network path can forge a repository", key);
    } else if (text_ends_with(key, ".sslcainfo") && !getenv("GIT_SSL_CAINFO") && doctor->ca &&
               !doctor->git_by_gateway && !contains_ca(value, doctor->ca)) {
        report_add(report, CHECK, VERDICT_PROBLEM, "%s is %s, which lacks depmirror's CA", key,
                   value);
        report_fix(report, "%s", doctor->setup_command);
        return;
    } else {
        return;
    }
    advise_removal(doctor, setting);
}

static void check_settings(struct doctor *doctor, struct buffer *listing)
{
    struct settings settings = {0};
    parse_listing(listing, &settings);
    for (size_t i = 0; i < settings.count; i++) {
        if (text_after(settings.items[i].key, "url."))
            check_rule(doctor, &settings.items[i]);
        else if (!is_overridden(&settings, i))
            check_http(doctor, &settings.items[i]);
    }
    free(settings.items);
    if (getenv("GIT_SSL_NO_VERIFY")) {
        report_add(
            doctor->report, CHECK, VERDICT_PROBLEM,
            "GIT_SSL_NO_VERIFY is set, so anyone on the network path can forge a repository");
        report_fix(doctor->report, "unset GIT_SSL_NO_VERIFY");
    }
}

void doctor_check_git_config(struct doctor *doctor)
{
    static const char *const arguments[] = {"git", "config", "--show-origin", "-z", "--get-regexp",
                                            KEYS,  NULL};
    struct report *report = doctor->report;
    SCOPED_BUFFER struct buffer listing = {0};
    struct error error;
    int status = child_run(&(struct command){.arguments = arguments}, &listing, NULL, &error);
    if (status < 0) {
        report_add(report, CHECK, VERDICT_SKIPPED, "%s", error.cause);
        return;
    }
    if (status > NO_SUCH_KEY) {
        report_add(report, CHECK, VERDICT_PROBLEM, "%s", error.cause);
        report_fix(report, "# correct that line in an editor");
        return;
    }
    size_t before = report->count;
    SCOPED char *sample = rewrite("https://doctor.test/x");
    doctor->git_by_gateway = doctor_is_server(doctor, sample);
    check_settings(doctor, &listing);
    if (report->count == before)
        report_add(report, CHECK, VERDICT_OK, "no setting bypasses depmirror");
}

/* Only the git that works on the mirror must be recent. A client's git may be much older. */
void doctor_check_git_version(struct doctor *doctor)
{
    struct report *report = doctor->report;
    struct error error;
    const char *version = host_git_version(&error);
    if (!version) {
        report_add(report, VERSION_CHECK, VERDICT_PROBLEM, "%s", error.cause);
        report_fix(report, "sudo apt-get install git  # or use depmirror's portable archive");
        return;
    }
    SCOPED_BUFFER struct buffer missing = {0};
    for (enum git_feature feature = 0; feature < GIT_FEATURE_COUNT; feature++)
        if (!host_git_has(feature))
            buffer_format(&missing, "%s%s (%s)", missing.length ? ", " : "",
                          git_features[feature].name, git_features[feature].since);
    if (!missing.length) {
        report_add(report, VERSION_CHECK, VERDICT_OK, "%s", version);
        return;
    }
    if (host_git_has(GIT_FEATURE_V2))
        report_add(report, VERSION_CHECK, VERDICT_WARNING,
                   "%s serves clones and fetches, but a newer git is needed for: %s", version,
                   missing.data);
    else
        report_add(report, VERSION_CHECK, VERDICT_PROBLEM, "it is %s, and serve and run need %s",
                   version, git_features[GIT_FEATURE_V2].since);
    report_fix(report, "# put a newer git first in PATH, or use depmirror's portable archive");
}
