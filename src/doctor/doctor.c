#include "depmirror/doctor/doctor.h"

#include "checks.h"
#include "depmirror/base/address.h"

#include <stdlib.h>
#include <string.h>

static bool is_local(const char *host)
{
    struct address address;
    return address_of_host(&address, host) && address_is_loopback(&address);
}

bool doctor_is_server(const struct doctor *doctor, const char *address)
{
    const struct url *server = &doctor->server;
    SCOPED char *text = text_format("%s%s", strstr(address, "://") ? "" : "http://", address);
    SCOPED_URL struct url url = {0};
    return url_parse(&url, text, IGNORE_ERROR) && url.port == server->port &&
           url.tls == server->tls &&
           (text_equal(url.host, server->host) || (is_local(url.host) && is_local(server->host)));
}

CURL *doctor_new_curl(const char *url, const char *proxy, char *message)
{
    CURL *easy = curl_easy_init();
    INVARIANT(easy);
    *message = '\0';
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, message);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)DOCTOR_TIMEOUT_SECONDS);
    return easy;
}

static char *make_setup_command(const struct contact *contact)
{
    SCOPED char *gateway = contact_gateway(contact);
    SCOPED char *script = text_format("%s/-/setup.sh", gateway);
    SCOPED char *word = text_shell_quote(script);
    /* --noproxy makes the command work even if a proxy variable is wrong. */
    return text_format("eval \"$(curl -fsS --noproxy '*' %s)\"", word);
}

void doctor_run(const struct config *config, const struct contact *contact, struct report *report)
{
    struct doctor doctor = {config, contact, .report = report,
                            .setup_command = make_setup_command(contact)};
    INVARIANT(url_parse(&doctor.server, contact->url, IGNORE_ERROR));
    INVARIANT(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    if (contact->token)
        strings_add(&report->secrets, contact->token);
    report_set_setup_command(report, "%s", doctor.setup_command);

    doctor_check_server(&doctor);
    doctor_check_git_config(&doctor);
    doctor_check_environment(&doctor);
    doctor_check_clients(&doctor);
    doctor_check_parent(&doctor);
    doctor_check_cluster(&doctor);
    doctor_check_disk(&doctor);
    doctor_check_clock(&doctor);
    doctor_check_git_version(&doctor);

    url_free(&doctor.server);
    free(doctor.setup_command);
    free(doctor.ca);
    free(doctor.page);
}
