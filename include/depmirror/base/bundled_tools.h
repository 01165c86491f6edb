/*
 * Finds the tools that come with the portable archive: git, a shell with a few utilities, and CA
 * certificates. The archive's launcher passes their directory in an environment variable. Other
 * installations have no bundled tools, and use the host's.
 */
#pragma once

#include "depmirror/base/error.h"

#define BUNDLED_VARIABLE "DEPMIRROR_KIT"
/* Paths relative to that directory. BUNDLED_TOOLS is also git's exec path. */
#define BUNDLED_TOOLS "tools"
#define BUNDLED_CA_FILE "share/ca-certificates.crt"

/*
 * Reads and unsets BUNDLED_VARIABLE. Appends the bundled tools to PATH, so that the host's programs
 * come first. Call it before any thread starts.
 */
void bundled_tools_init(void);

/* Returns the absolute path of a bundled file, or NULL if there are no bundled tools. */
char *bundled_path(const char *name);
/*
 * Returns the CA file for upstream TLS: the host's if it has one, or else the bundled one. Returns
 * NULL if there are no bundled tools.
 */
char *bundled_ca_file(void);
/* The host's file of CAs, or NULL if it has none. */
const char *bundled_system_ca_file(void);

/* The path by which depmirror itself can be run, or NULL. */
char *bundled_own_program(struct error *error);
