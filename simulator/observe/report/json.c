// SPDX-License-Identifier: MIT
/* Quotes text for JSON, whatever the program's locale. */
#include "simulator/observe/report/json.h"

#include <stdint.h>

/* The length of the UTF-8 sequence that starts here, or 0 if it is not valid. */
static size_t sequence_length(const uint8_t *bytes, size_t room)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & 0xff >> length;

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || length > room)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	return code < least[length] || code > 0x10ffff || (code & ~0x7ffU) == 0xd800 ? 0 : length;
}

void json_put_string(FILE *stream, const char *text, size_t length)
{
	const uint8_t *byte = (const uint8_t *)text, *end = byte + length;

	fputc('"', stream);
	while (byte < end) {
		const size_t step = sequence_length(byte, end - byte);

		if (!step)
			fputs("\\ufffd", stream);
		else if (*byte < ' ')
			fprintf(stream, "\\u%04x", *byte);
		else if (*byte == '"' || *byte == '\\')
			fprintf(stream, "\\%c", *byte);
		else
			fwrite(byte, 1, step, stream);
		byte += step ?: 1;
	}
	fputc('"', stream);
}
