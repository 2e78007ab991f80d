#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <unistd.h>

static const char *system_bundle(void)
{
    static const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat, Amazon Linux */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
        if (access(places[i], R_OK) == 0)
            return places[i];
    return NULL;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool load_authorities(SSL_CTX *context, const char *file, struct error *error)
{
    const char *folders = file ? NULL : variable("SSL_CERT_DIR");
    file = file ? file : variable("SSL_CERT_FILE");
    if (!file && !folders && !(file = system_bundle()))
        return error_set(error, "cannot verify the server: there is no list of certificate "
                                "authorities here; give --push-ca-file, or mount the node's "
                                "/etc/ssl/certs");
    if (file && access(file, R_OK) != 0)
        return error_set_errno(error, errno, "cannot read the certificates in %s", file);
    if (!SSL_CTX_load_verify_locations(context, file, folders))
        return error_set(error, "cannot read the certificates in %s; they must be in PEM form",
                         file ? file : folders);
    return true;
}

SSL_CTX *tls_create_context(const char *ca_file, struct error *error)
{
    /* The host's openssl.cnf may name modules, which a static executable cannot load. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        error_set(error, "cannot start OpenSSL");
    } else if (load_authorities(context, ca_file, error)) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        /* As in Go and curl, any certificate in the list is trusted, and not only a root. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
        return context;
    }
    SSL_CTX_free(context);
    ERR_clear_error();
    return NULL;
}

SSL *tls_create_session(SSL_CTX *context, const char *host)
{
    SSL *session = SSL_new(context);
    if (!session)
        return NULL;
    /* A certificate's name never has the dot that makes a name absolute. */
    char name[256];
    size_t length = strlen(host);
    snprintf(name, sizeof name, "%.*s", (int)length - (host[length - 1] == '.'), host);
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name) &&
        !(*name && SSL_set1_host(session, name) && SSL_set_tlsext_host_name(session, name))) {
        SSL_free(session);
        session = NULL;
    }
    ERR_clear_error();
    return session;
}

bool tls_explain(const SSL *session, unsigned long code, const char *host, struct error *error)
{
    long verdict = SSL_get_verify_result(session);
    const char *words = X509_verify_cert_error_string(verdict);
    switch (verdict) {
    case X509_V_OK:
        words = ERR_GET_LIB(code) ? ERR_reason_error_string(code) : NULL;
        return error_set(error,
                         "the TLS handshake failed: %s; if that port speaks plain HTTP, write "
                         "http://",
                         words ? words : "the server closed the connection");
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return error_set(error, "its certificate is not for %s; use a name that it is for", host);
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return error_set(error, "its %s; renew it, or check this machine's clock", words);
    default:
        return error_set(error,
                         "its certificate is not trusted: %s; name the authority that signed it "
                         "with --push-ca-file",
                         words);
    }
}
