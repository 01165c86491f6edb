/* What the archives of all package managers share: a released version never changes. */
#pragma once

#include "depmirror/files/request.h"

/*
 * Shapes the request for an archive whose name has `version`, which ends at the first of `ends`.
 * It is immutable, unless its URL or version is of the sort that publishers overwrite.
 */
void archives_shape(struct file_request *request, const char *version, const char *ends);
