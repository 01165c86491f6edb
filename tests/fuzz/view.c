/* A view file is refused whole, or survives being written and read again. */
#include "views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER struct buffer text = fuzz_buffer(data, size);
    SCOPED_VIEW struct view view = {0};
    struct error error = {0};
    if (view_parse(&view, "view", &text, &error))
        check_view_survives(&view);
    else
        INVARIANT(error.kind == ERROR_LOCAL && !view.url && !view.refs.count && !view.kept.count);
    return 0;
}
