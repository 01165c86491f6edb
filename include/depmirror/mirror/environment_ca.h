/*
 * The CAs that the user's shell trusts through SSL_CERT_FILE, CURL_CA_BUNDLE and GIT_SSL_CAINFO.
 * depmirror trusts them for upstream too, unless upstream.ca is set. The files are read once for
 * each process, and a file that is missing or has no certificate is ignored.
 */
#pragma once

#include "depmirror/base/buffer.h"

#include <openssl/x509.h>

/* Reads the files, if that has not happened yet. Returns whether they have any certificate. */
bool environment_ca_load(void);
void environment_ca_add_to_store(X509_STORE *store);
void environment_ca_add_as_pem(struct buffer *text);
