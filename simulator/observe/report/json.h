// SPDX-License-Identifier: MIT
/* The one piece of JSON that the preloaded library needs, so that it links no library for it. */
#pragma once

#include <stdio.h>

/* Writes a quoted string. A byte that is no part of valid UTF-8 becomes U+FFFD. */
void json_put_string(FILE *stream, const char *text, size_t length);
