/* Builds a file of the source tree into the program, as a text. The Makefile must name it too. */
#pragma once

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection\n");     \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT: a declarator */
