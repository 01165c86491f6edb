/* The values of --platform, such as "host" or "linux-aarch64". */
#pragma once

#include "depmirror/base/error.h"

struct platform {
    const struct platform_system *system;
    char processor[72]; /* as `uname -m` prints it on Linux; empty for any */
};

bool platform_parse(struct platform *platform, const char *text, struct error *error);
