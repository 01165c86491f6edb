/* Checks what DOWNLOAD_COMMAND and file(DOWNLOAD) fetched. CMake keeps little or no record of it.
 */
#pragma once

#include "checker.h"

void downloads_check(struct checker *checker);
/* Whether an EXTERNAL_OTHER project must have source files. Many leave the directory empty. */
bool external_needs_source(const struct build_tree *tree, const struct external *external);
