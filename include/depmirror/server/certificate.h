/* X.509 certificates that strict verifiers accept. NULL means that OpenSSL failed. */
#pragma once

#include <openssl/types.h>

EVP_PKEY *certificate_new_key(void);
X509 *certificate_new_authority(EVP_PKEY *key);
X509 *certificate_new_leaf(const char *host, EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key);

#define CERTIFICATE_LEAF_DAYS 90
