// SPDX-License-Identifier: MIT
/* Makes and removes the files in which a run's processes leave their counts. */
#include "simulator/cli/tally/tally_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulator/cli/cli.h"

int tally_file_make(struct tally_file *file, const char *name, const char *variable)
{
	const char *outer = getenv(variable);
	int fd;

	file->path = format_text("%s/%s-XXXXXX", fabric_directory(), name);
	file->outer = outer ? format_text("%s", outer) : NULL;
	fd = mkostemp(file->path, O_CLOEXEC);
	if (fd < 0) {
		complain("cannot make %s: %s", file->path, strerror(errno));
		return -EIO;
	}
	close(fd);
	return setenv(variable, file->path, true);
}

void tally_file_remove(struct tally_file *file)
{
	unlink(file->path);
	free(file->path);
	free(file->outer);
	*file = (struct tally_file){ 0 };
}
