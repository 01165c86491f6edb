/*
 * The compression around a bundle's tar archive. A writer chooses it by the file's name, and a
 * reader by the file's content. Both work as streams, so no uncompressed copy is made.
 */
#pragma once

#include "depmirror/base/error.h"

#include <sys/types.h>

#define SCOPED_COMPRESSOR CLEANUP(compressor_free)
#define SCOPED_DECOMPRESSOR CLEANUP(decompressor_free)

/* Fails if the name promises a compression that we cannot write. */
bool compression_check_name(const char *name, struct error *error);

/* Writes to `fd`, which it borrows. `size` bytes will follow. A name such as x.tar gives no
 * compression. Returns NULL on failure. */
struct compressor *compressor_open(int fd, const char *name, uint64_t size, struct error *error);
bool compressor_write(struct compressor *compressor, const void *data, size_t length,
                      struct error *error);
bool compressor_finish(struct compressor *compressor, struct error *error);
void compressor_free(struct compressor **compressor);

/* Reads from `fd`, which it borrows. Of a zip or 7z archive, it reads the first file. */
struct decompressor *decompressor_open(int fd, struct error *error);
/* Returns fewer than `length` bytes only at the end, and -1 on failure. */
ssize_t decompressor_read(struct decompressor *decompressor, void *data, size_t length,
                          struct error *error);
void decompressor_free(struct decompressor **decompressor);
