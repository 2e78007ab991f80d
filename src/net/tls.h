/* The client's side of TLS. OpenSSL is not started before the first of these calls. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"

/* Trusts `ca_file`; if that is NULL, SSL_CERT_FILE and SSL_CERT_DIR; or else the system's list. */
SSL_CTX *tls_create_context(const char *ca_file, struct error *error);

/* One that accepts only a certificate for `host`, which is a name or an address. */
SSL *tls_create_session(SSL_CTX *context, const char *host);

/* Why a handshake failed. `code` is OpenSSL's, or 0. Returns false. */
bool tls_explain(const SSL *session, unsigned long code, const char *host, struct error *error);
