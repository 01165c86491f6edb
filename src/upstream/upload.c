/*
 * Sends a request's body while it arrives from the client. libcurl is paused while there is nothing
 * to send, so an early answer is seen at once. After a 101 the upload goes on without framing.
 */
#include "transfer.h"

#include "depmirror/base/clock.h"
#include "depmirror/base/fs.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static size_t send_again(struct upload_state *upload, char *data, size_t room)
{
    size_t length = MIN(room, upload->length - upload->position);
    if (!upload->spooling || !fs_read_at(upload->spool_fd, data, length, upload->position))
        return CURL_READFUNC_ABORT;
    upload->position += length;
    return length;
}

static bool has_hung_up(int fd)
{
    return fd >= 0 && poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) > 0;
}

/* libcurl 8.14 asks for more while its buffer still has data. */
static bool has_unsent_data(const struct transfer_state *state)
{
    curl_off_t sent = 0;
    curl_easy_getinfo(state->dial.easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    return (uint64_t)sent < state->upload.position;
}

/* libcurl takes a 101 for an ordinary response, so it passes on neither side's end of stream. */
static ssize_t read_upgraded(struct transfer_state *state, char *data, size_t room)
{
    if (has_hung_up(dial_socket(&state->dial)))
        return 0;
    ssize_t length = state->request.upload.read(state->request.context, data, room);
    if (length == 0 && has_unsent_data(state))
        return TRANSFER_READ_LATER;
    state->upload.closing = length == 0;
    return length;
}

static size_t on_send(char *data, size_t size, size_t room, void *context)
{
    struct transfer_state *state = context;
    struct upload_state *upload = &state->upload;
    if (upload->position < upload->length)
        return send_again(upload, data, room);
    bool upgraded = state->head_done && state->owner->status == 101;
    ssize_t length = upgraded ? read_upgraded(state, data, room)
                              : state->request.upload.read(state->request.context, data, room);
    upload->paused = length == TRANSFER_READ_LATER;
    if (length < 0)
        return upload->paused ? CURL_READFUNC_PAUSE : CURL_READFUNC_ABORT;
    state->last_activity = clock_now();
    if (upload->spooling &&
        (state->head_done || !fs_write_all(upload->spool_fd, data, (size_t)length)))
        upload_free(upload);
    upload->position = upload->length += (uint64_t)length;
    return (size_t)length;
}

static int on_seek(void *context, curl_off_t offset, int origin)
{
    struct upload_state *upload = context;
    if (origin != SEEK_SET || offset != 0 || (upload->length && !upload->spooling))
        return CURL_SEEKFUNC_CANTSEEK;
    upload->position = 0;
    return CURL_SEEKFUNC_OK;
}

/* Outside a tunnel, a parent proxy may demand a login when some of the body has been sent. */
static void start_spool(struct transfer_state *state)
{
    const struct dial *dial = &state->dial;
    if (state->upload.spooling || state->upload.length || !dial->proxy || dial->url->tls ||
        state->request.tunnel || !strchr(dial->proxy, '@'))
        return;
    SCOPED char *directory = store_path(&state->policy.mirror->store, "tmp");
    state->upload.spool_fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    state->upload.spooling = state->upload.spool_fd >= 0;
}

void upload_prepare(struct transfer_state *state)
{
    const struct transfer_upload *source = &state->request.upload;
    CURL *easy = state->dial.easy;
    state->upload.position = 0;
    state->upload.paused = false;
    start_spool(state);
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
                     source->is_upgrade ? -1 : (curl_off_t)source->length);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_READDATA, state);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, &state->upload);
    /* If a kept connection proved dead, libcurl would repeat a request that may have had effect. */
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT,
                     (long)(source->is_upgrade || !state->request.connection_owner));
    state->dial.keeps_sockets = source->is_upgrade;
    if (source->is_upgrade)
        dial_add_header(&state->fields, "Transfer-Encoding", ":");
}

void upload_resume(struct transfer_state *state)
{
    if (!state->upload.paused)
        return;
    state->upload.paused = false;
    curl_easy_pause(state->dial.easy, CURLPAUSE_CONT);
}

void upload_poll(struct transfer_state *state, int timeout)
{
    /* Not in on_send(), because libcurl 8.14 then still writes zero bytes, and gets EPIPE. */
    if (state->upload.closing)
        shutdown(dial_socket(&state->dial), SHUT_WR);
    state->upload.closing = false;
    struct curl_waitfd source = {state->request.upload.ready_fd, .events = CURL_WAIT_POLLIN};
    curl_multi_poll(state->multi, &source, state->upload.paused && source.fd >= 0, timeout, NULL);
}

void upload_free(struct upload_state *upload)
{
    if (upload->spooling)
        fs_close(&upload->spool_fd);
    upload->spooling = false;
}
