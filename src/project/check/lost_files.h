/* Judges a dependency that lacks a few of its files, or their content. That is damage, unless the
 * build removed them. If it may have removed them, the dependency is reported as not judged. */
#pragma once

#include "build_files.h"
#include "checker.h"

/* `outer` may be NULL. Both functions set the finding's diagnosis if files are lost. */
void lost_files_check_checkout(struct checker *checker, struct finding *finding,
                               const struct checkout *checkout, struct build_files *outer);
/* `fd` is the intact archive that was extracted to the finding's path. */
void lost_files_check_archive(struct checker *checker, struct finding *finding, int fd,
                              struct build_files *outer);
