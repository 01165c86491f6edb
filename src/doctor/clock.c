/* Compares our clock with the file system, the parent proxy and the CA. Asks no time server. */
#include "checks.h"

#include "depmirror/base/clock.h"

#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CHECK "clock"
#define TOLERANCE_MS 300000
#define SET_CLOCK "sudo timedatectl set-ntp true  # or, with no network: sudo date -s 'DATE TIME'"

static void compare(struct report *report, int64_t skew, const char *other)
{
    if (llabs(skew) <= TOLERANCE_MS)
        return;
    report_add(report, CHECK, VERDICT_PROBLEM, "it is %s %s %s", text_duration(llabs(skew)).text,
               skew < 0 ? "behind" : "ahead of", other);
    report_fix(report, SET_CLOCK);
}

static void check_validity(struct report *report, const char *ca)
{
    BIO *input = BIO_new_mem_buf(ca, -1);
    X509 *certificate = input ? PEM_read_bio_X509(input, NULL, NULL, "") : NULL;
    bool early = certificate && X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0;
    bool late = certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0;
    X509_free(certificate);
    BIO_free(input);
    if (!early && !late)
        return;
    report_add(report, CHECK, VERDICT_PROBLEM, "by this clock, depmirror's CA %s",
               early ? "is not valid yet" : "has expired");
    report_fix(report, SET_CLOCK);
}

void doctor_check_clock(struct doctor *doctor)
{
    struct report *report = doctor->report;
    size_t before = report->count;
    SCOPED char *work = text_format("%s/tmp", doctor->config->store.data);
    struct stat status;
    if (stat(work, &status) == 0)
        compare(report, MIN(clock_wall() - (int64_t)status.st_mtime * 1000, 0),
                "the mirror's last change");
    compare(report, doctor->disk_skew, "the clock of the mirror's file system");
    compare(report, doctor->parent_skew, "the parent proxy's clock");
    if (doctor->ca)
        check_validity(report, doctor->ca);
    if (report->count > before)
        return;
    char now[32];
    struct tm fields;
    strftime(now, sizeof(now), "%Y-%m-%d %H:%M UTC", gmtime_r(&(time_t){time(NULL)}, &fields));
    report_add(report, CHECK, VERDICT_OK, "%s, which looks correct", now);
}
