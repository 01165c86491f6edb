/*
 * Checks that each installed client trusts depmirror's CA, by fetching a page that the server
 * answers itself. The client keeps the user's trust settings. Its proxy is forced, so it can reach
 * nothing else, and verification is forced on. The proxy URL may hold a token, so it never appears
 * on a command line.
 */
#include "checks.h"

#include "depmirror/base/child.h"
#include "depmirror/base/fs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WGETRC_LIMIT (1 << 20)
#define QUOTED(number) #number
#define TEXT_OF(number) QUOTED(number)
#define TIMEOUT TEXT_OF(DOCTOR_TIMEOUT_SECONDS)

struct target {
    const char *page;
    const char *proxy;
    const char *scratch; /* a private directory */
};

struct probe {
    struct strings arguments;
    struct strings variables; /* "NAME=VALUE" to set, "NAME" to unset */
    struct buffer input;
    const char *success_message; /* printed by a client that got the page but rejects its content */
    struct child child;
    bool started;
    bool absent;
    struct error error;
};

static void add_words(struct probe *probe, const char *words)
{
    strings_split(&probe->arguments, words, " ");
}

static void set_variable(struct probe *probe, const char *name, const char *value)
{
    strings_add_owned(&probe->variables,
                      value ? text_format("%s=%s", name, value) : text_copy(name));
}

/* The "?" turns the path that git appends into a query string. */
static bool prepare_git(struct probe *probe, const struct target *target)
{
    SCOPED char *site =
        text_slice(target->page, (size_t)(strstr(target->page, "-/") - target->page));
    const char *earlier = getenv("GIT_CONFIG_PARAMETERS");
    SCOPED char *parameters =
        text_format("%s%s'url.%s.insteadOf=%s' 'http.%s.proxy=%s' 'http.%s.sslVerify=true'",
                    earlier ? earlier : "", earlier && *earlier ? " " : "", site, site, site,
                    target->proxy, site);
    set_variable(probe, "GIT_CONFIG_PARAMETERS", parameters);
    set_variable(probe, "GIT_SSL_NO_VERIFY", NULL);
    set_variable(probe, "GIT_TERMINAL_PROMPT", "0");
    set_variable(probe, "GIT_HTTP_LOW_SPEED_LIMIT", "1");
    set_variable(probe, "GIT_HTTP_LOW_SPEED_TIME", TIMEOUT);
    probe->success_message = "info/refs not valid";
    add_words(probe, "ls-remote");
    strings_add_owned(&probe->arguments, text_format("%s?", target->page));
    return true;
}

static bool prepare_curl(struct probe *probe, const struct target *target)
{
    buffer_format(&probe->input, "proxy = \"%s\"\nnoproxy = \"\"\n", target->proxy);
    add_words(probe, "--config - --fail --silent --show-error --no-insecure --max-time " TIMEOUT);
    add_words(probe, target->page);
    return true;
}

static bool prepare_wget(struct probe *probe, const struct target *target)
{
    const char *named = getenv("WGETRC");
    SCOPED char *own = fs_absolute(named ? named : "~/.wgetrc", NULL);
    SCOPED char *ours = text_format("%s/wgetrc", target->scratch);
    SCOPED_BUFFER struct buffer text = {0};
    fs_read(own, WGETRC_LIMIT, &text, &probe->error); /* there may be none */
    buffer_format(&text, "\nuse_proxy = on\nno_proxy =\nhttps_proxy = %s\n", target->proxy);
    set_variable(probe, "WGETRC", ours);
    add_words(probe,
              "--check-certificate --no-hsts --tries=1 --output-document=- --timeout=" TIMEOUT);
    add_words(probe, target->page);
    return fs_write(ours, text.data, &probe->error);
}

static bool prepare_cmake(struct probe *probe, const struct target *target)
{
    SCOPED char *script = text_format("%s/trial.cmake", target->scratch);
    set_variable(probe, "DEPMIRROR_PAGE", target->page);
    add_words(probe, "-P");
    strings_add(&probe->arguments, script);
    return fs_write(script,
                    "file(DOWNLOAD \"$ENV{DEPMIRROR_PAGE}\" \"${CMAKE_CURRENT_LIST_DIR}/page\"\n"
                    "     TLS_VERIFY ON TIMEOUT " TIMEOUT " STATUS status)\n"
                    "list(GET status 0 code)\n"
                    "list(GET status 1 text)\n"
                    "if(code)\n"
                    "  message(\"${text}\")\n"
                    "  message(FATAL_ERROR \"\")\n"
                    "endif()\n",
                    &probe->error);
}

/* pip reads the page as a constraints file, and has no requirements to apply it to. */
static bool prepare_pip(struct probe *probe, const struct target *target)
{
    set_variable(probe, "PIP_PROXY", target->proxy);
    add_words(probe, "download --disable-pip-version-check --no-index --no-cache-dir --retries=0 "
                     "--requirement=/dev/null --timeout=" TIMEOUT " --constraint");
    add_words(probe, target->page);
    strings_add_owned(&probe->arguments, text_format("--dest=%s", target->scratch));
    return true;
}

static bool prepare_npm(struct probe *probe, const struct target *target)
{
    set_variable(probe, "npm_config_proxy", target->proxy);
    set_variable(probe, "npm_config_https_proxy", target->proxy);
    set_variable(probe, "NODE_TLS_REJECT_UNAUTHORIZED", NULL);
    add_words(probe, "ping --strict-ssl --noproxy=none.test --no-update-notifier --fetch-retries=0 "
                     "--loglevel=error --fetch-timeout=" TIMEOUT "000");
    strings_add_owned(&probe->arguments, text_format("--registry=%s?", target->page));
    strings_add_owned(&probe->arguments, text_format("--cache=%s/npm", target->scratch));
    return true;
}

static const struct client {
    const char *name;
    const char *programs[3]; /* the first that is installed */
    bool (*prepare)(struct probe *probe, const struct target *target);
    const char *extra_fix; /* appended to the setup command, if that alone may not be enough */
} clients[] = {
    {"git", {"git"}, prepare_git, ""},
    {"curl", {"curl"}, prepare_curl, ""},
    {"wget", {"wget"}, prepare_wget, ""},
    {"cmake",
     {"cmake"},
     prepare_cmake,
     "  # before 3.25, as root; or add -DCMAKE_TLS_CAINFO=$SSL_CERT_FILE"},
    {"pip", {"pip3", "pip"}, prepare_pip, ""},
    {"npm", {"npm"}, prepare_npm, "; export npm_config_cafile=\"$SSL_CERT_FILE\""},
};

static bool is_named_in(const struct strings *variables, const char *entry)
{
    size_t length = strcspn(entry, "=");
    for (size_t i = 0; i < variables->count; i++) /* npm ignores the case, and so do we */
        if (strcspn(variables->items[i], "=") == length &&
            strncasecmp(variables->items[i], entry, length) == 0)
            return true;
    return false;
}

static void make_environment(const struct strings *variables, struct strings *environment)
{
    for (char **entry = environ; *entry; entry++)
        if (!is_named_in(variables, *entry))
            strings_add(environment, *entry);
    for (size_t i = 0; i < variables->count; i++)
        if (strchr(variables->items[i], '='))
            strings_add(environment, variables->items[i]);
}

static void start_probe(struct probe *probe, const struct client *client,
                        const struct target *target)
{
    strings_add(&probe->arguments, "");
    set_variable(probe, "https_proxy", target->proxy);
    set_variable(probe, "no_proxy", NULL);
    set_variable(probe, "all_proxy", NULL);
    set_variable(probe, "LC_ALL", "C");
    if (!client->prepare(probe, target))
        return;
    SCOPED_STRINGS struct strings environment = {0};
    make_environment(&probe->variables, &environment);
    probe->absent = true;
    for (const char *const *program = client->programs; *program && probe->absent; program++) {
        text_replace(&probe->arguments.items[0], *program);
        struct command command = {(const char *const *)probe->arguments.items, environment.items,
                                  .input = &probe->input, .use_host_git = true};
        probe->started = child_start(&probe->child, &command, &probe->error);
        probe->absent = !probe->started && errno == ENOENT;
    }
}

/* Picks the first line that mentions the certificate, or else the last line. */
static char *pick_error_line(const char *diagnostics)
{
    SCOPED_STRINGS struct strings lines = {0};
    strings_split(&lines, diagnostics, "\r\n");
    const char *line = lines.count ? lines.items[lines.count - 1] : "it gave no reason";
    for (size_t i = lines.count; i-- > 0;)
        if (strcasestr(lines.items[i], "certificate"))
            line = lines.items[i];
    const char *core = strstr(line, "certificate verify failed"); /* Python's line is very long */
    return core ? text_slice(core, strcspn(core, "('")) : text_copy(line);
}

static void finish_probe(struct doctor *doctor, struct probe *probe, const struct client *client)
{
    struct report *report = doctor->report;
    SCOPED_BUFFER struct buffer diagnostics = {0};
    char block[4096];
    if (!probe->started) {
        report_add(report, client->name, VERDICT_SKIPPED, "%s",
                   probe->absent ? "not installed" : probe->error.cause);
        return;
    }
    while (child_read(&probe->child, block, sizeof(block), &probe->error) > 0)
        continue;
    if (child_finish(&probe->child, &diagnostics, &probe->error) == 0 ||
        (probe->success_message && strstr(buffer_text(&diagnostics), probe->success_message))) {
        report_add(report, client->name, VERDICT_OK, "trusts depmirror's CA");
        return;
    }
    SCOPED char *message = pick_error_line(buffer_text(&diagnostics));
    bool untrusted = strcasestr(message, "certificate");
    report_add(report, client->name, VERDICT_PROBLEM, "%s: %s",
               untrusted ? "does not trust depmirror's CA" : "cannot fetch through depmirror",
               text_trim(message));
    const char *extra_fix = untrusted ? client->extra_fix : "";
    if (doctor->server.tls)
        extra_fix = "  # it must also be able to use an https:// proxy, and trust that certificate";
    report_fix(report, "%s%s", doctor->setup_command, extra_fix);
}

static void run_probes(struct doctor *doctor, const char *scratch)
{
    SCOPED char *proxy = contact_proxy(doctor->contact);
    const struct target target = {doctor->page, proxy, scratch};
    SCOPED struct probe *probes = memory_alloc(COUNT_OF(clients) * sizeof(struct probe));
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        start_probe(&probes[i], &clients[i], &target);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        finish_probe(doctor, &probes[i], &clients[i]);
        strings_free(&probes[i].arguments);
        strings_free(&probes[i].variables);
        buffer_free(&probes[i].input);
    }
}

void doctor_check_clients(struct doctor *doctor)
{
    struct report *report = doctor->report;
    const char *temporary = getenv("TMPDIR");
    SCOPED char *scratch =
        text_format("%s/depmirror-doctor-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (doctor->gateway_only) {
        report_add(report, "clients", VERDICT_SKIPPED, "the gateway needs no CA");
    } else if (!doctor->page) {
        report_add(report, "clients", VERDICT_SKIPPED,
                   "they cannot be tested, because there is no intercepted page");
    } else if (!mkdtemp(scratch)) {
        report_add(report, "clients", VERDICT_PROBLEM, "cannot create %s: %s", scratch,
                   strerror(errno));
        report_fix(report, "export TMPDIR=\"$HOME\"");
    } else {
        run_probes(doctor, scratch);
        fs_remove_tree(scratch);
    }
}
