#include "depmirror/base/bundled_tools.h"

#include "depmirror/base/fs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static char root[PATH_MAX];

void bundled_tools_init(void)
{
    const char *directory = getenv(BUNDLED_VARIABLE);
    if (!directory)
        return;
    snprintf(root, sizeof(root), "%s", directory);
    unsetenv(BUNDLED_VARIABLE);
    prctl(PR_SET_NAME, "depmirror"); /* Otherwise ps shows the dynamic loader's name. */

    const char *path = getenv("PATH");
    SCOPED char *tools = bundled_path(BUNDLED_TOOLS);
    SCOPED char *new_path = text_format("%s:%s", path ? path : "/usr/bin:/bin", tools);
    if (tools && !(path && text_ends_with(path, tools)))
        setenv("PATH", new_path, 1);
}

char *bundled_path(const char *name)
{
    return *root ? text_format("%s/%s", root, name) : NULL;
}

const char *bundled_system_ca_file(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
    };
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        if (fs_exists(bundles[i]))
            return bundles[i];
    return NULL;
}

char *bundled_ca_file(void)
{
    const char *system = *root ? bundled_system_ca_file() : NULL;
    return system ? text_copy(system) : bundled_path(BUNDLED_CA_FILE);
}

char *bundled_own_program(struct error *error)
{
    /* In the portable archive, /proc/self/exe is the dynamic loader. */
    SCOPED char *launcher = bundled_path("bin/depmirror");
    char *path = realpath(launcher ? launcher : "/proc/self/exe", NULL);
    if (!path)
        error_errno(error, "cannot find depmirror's own program");
    return path;
}
