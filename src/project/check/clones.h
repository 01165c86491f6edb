/* Checks git checkouts: submodules at any depth, and the clones that a build made. */
#pragma once

#include "build_files.h"
#include "checker.h"

/* Sets the diagnosis of an EXTERNAL_GIT project's finding, and checks its submodules. */
void clones_check_external(struct checker *checker, const struct external *external,
                           struct finding *finding, struct build_files *build_files);
/* For a checkout that may be the user's own project, or one that a command of the build cloned. */
void clones_check_directory(struct checker *checker, const char *path);

/* If the checked directory is only a part of a checkout, checks the submodules under it. */
void clones_check_above(struct checker *checker);
