#include "depmirror/packages/packages.h"

static const struct package_kind *const kinds[] = {&package_lfs, &package_images};

void packages_request(struct file_request *request, const struct mirror *mirror,
                      const struct url *url, const struct headers *client)
{
    file_request_init(request, mirror, url, client);
    for (size_t i = 0; i < COUNT_OF(kinds) && !kinds[i]->shape(request, client); i++)
        continue;
}

enum package_result packages_serve(const struct package_call *call)
{
    enum package_result result = PACKAGE_OTHER;
    for (size_t i = 0; i < COUNT_OF(kinds) && result == PACKAGE_OTHER; i++)
        result = kinds[i]->serve ? kinds[i]->serve(call) : PACKAGE_OTHER;
    return result;
}

void packages_download(const struct package_call *call)
{
    SCOPED_FILE_REQUEST struct file_request request = {0};
    struct error error;
    packages_request(&request, call->mirror, call->url, exchange_headers(call->exchange));
    if (!file_gate_serve(call->exchange, &request, call->credentials, &error))
        file_fail(call->exchange, &request, &error);
}
