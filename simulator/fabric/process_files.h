// SPDX-License-Identifier: MIT
/* For process.c: keeps open, while the process is in the table, what requests for files need. */
#pragma once

void process_files_open(void);
void process_files_close(void);
