// SPDX-License-Identifier: MIT
/* Finds out whether anything but the calling thread may be using the process's pages. */
#pragma once

enum survey {
	SURVEY_QUIET,
	/* There is another thread, Linux may have I/O on any page, or nothing can be told. */
	SURVEY_BUSY,
	/* Quiet, but with more than SURVEY_MAPPINGS mappings, each of which slows the next survey.
	 */
	SURVEY_CROWDED,
};

enum {
	SURVEY_MAPPINGS = 2048
};

enum survey survey_process(void);
