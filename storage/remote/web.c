/* Escaping, and whom to trust. */
#include "storage/remote/web.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

char *web_escape(const char *part, const char *kept)
{
    Text text = {0};
    for (; *part; part++) {
        bool is_stray =
            *part == '%' && !(isxdigit((unsigned char)part[1]) && isxdigit((unsigned char)part[2]));
        if (isalnum((unsigned char)*part) || strchr("-._~", *part) || (strchr(kept, *part) && !is_stray))
            text_add_bytes(&text, part, 1);
        else
            text_add(&text, "%%%02X", (unsigned char)*part);
    }
    return text_take(&text);
}

struct curl_slist *web_add_header(struct curl_slist *headers, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = string_vformat(format, arguments);
    va_end(arguments);
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

/* libcurl reads no variable for this, and a bundled one knows only the place on the system that built it. */
const char *web_certificates(void)
{
    static const char *const VARIABLES[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    static const char *const PLACES[] = {"/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) {
        const char *path = getenv(VARIABLES[i]);
        if (path && *path)
            return path;
    }
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        if (file_exists(PLACES[i]))
            return PLACES[i];
    return NULL;
}

/* While it has a folder too, even its default one, libcurl parses the file again for each connection. */
void web_trust(CURL *curl, const char *certificates)
{
    const char *folder = getenv("SSL_CERT_DIR");
    folder = folder && *folder ? folder : NULL;
    if (certificates) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, certificates);
    }
    if (certificates || folder) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folder);
    }
}
