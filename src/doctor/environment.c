/* Checks that this shell's proxy variables point to the server. */
#include "checks.h"

#include "depmirror/base/address.h"
#include "depmirror/base/buffer.h"

#include <stdlib.h>

#define CHECK "variables"

static const char *value_of(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void report_problem(struct doctor *doctor, const char *text)
{
    report_add(doctor->report, CHECK, VERDICT_PROBLEM, "%s", text);
    report_fix(doctor->report, "%s", doctor->setup_command);
}

/* Clients differ on which case wins, but all read the lower-case names. */
static void check_proxies(struct doctor *doctor)
{
    static const struct {
        const char *name;
        bool needed;
    } variables[] = {
        {"https_proxy", true}, {"http_proxy", true}, {"HTTPS_PROXY", false}, {"HTTP_PROXY", false}};
    SCOPED_BUFFER struct buffer faults = {0};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = value_of(variables[i].name);
        if (value ? doctor_is_server(doctor, value) : !variables[i].needed)
            continue;
        SCOPED char *shown = value ? url_redact(value) : NULL;
        buffer_join(&faults, faults.length ? ", " : "", variables[i].name, " is ",
                    shown ? shown : "not set", NULL);
    }
    if (!faults.length)
        return;
    buffer_add_text(&faults, ", so fetches bypass depmirror");
    report_problem(doctor, faults.data);
}

static bool may_be_exempt(const struct doctor *doctor, const char *entry)
{
    struct address address;
    return text_equal(entry, doctor->server.host) || text_after(entry, "127.") ||
           (address_of_host(&address, entry) && address_is_loopback(&address));
}

/* Returns whether it reported a problem. */
static bool check_exemptions(struct doctor *doctor, const char *name)
{
    SCOPED_STRINGS struct strings entries = {0};
    SCOPED_BUFFER struct buffer hosts = {0};
    const char *list = value_of(name);
    strings_split(&entries, list ? list : "", ", \t");
    for (size_t i = 0; i < entries.count; i++)
        if (!may_be_exempt(doctor, entries.items[i]))
            buffer_join(&hosts, hosts.length ? ", " : "", entries.items[i], NULL);
    if (!hosts.length)
        return false;
    SCOPED char *text = text_format("%s sends fetches from %s past depmirror", name, hosts.data);
    report_problem(doctor, text);
    return true;
}

void doctor_check_environment(struct doctor *doctor)
{
    struct report *report = doctor->report;
    const char *proxy = value_of("https_proxy");
    size_t before = report->count;
    doctor->gateway_only = doctor->git_by_gateway && !(proxy && doctor_is_server(doctor, proxy));
    if (doctor->gateway_only) {
        report_add(report, CHECK, VERDICT_WARNING,
                   "only git goes through depmirror, so downloads are not mirrored");
        report_fix(report, "%s", doctor->setup_command);
        return;
    }
    check_proxies(doctor);
    if (!check_exemptions(doctor, "no_proxy"))
        check_exemptions(doctor, "NO_PROXY");
    if (report->count == before)
        report_add(report, CHECK, VERDICT_OK, "https_proxy and http_proxy point to depmirror");
}
