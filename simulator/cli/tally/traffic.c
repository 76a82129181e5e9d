// SPDX-License-Identifier: MIT
/* Turns a run that sent too little into exit status 4. */
#include "simulator/cli/tally/traffic.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simulator/cli/cli.h"
#include "simulator/fabric/process.h"

static bool is_in_this_fabric(const char *path)
{
	const size_t length = strlen(fabric_directory());

	return !strncmp(path, fabric_directory(), length) && path[length] == '/';
}

int traffic_tally_begin(struct tally_file *tally, struct settings *settings)
{
	const char *outer = getenv(TRAFFIC_TALLY_VARIABLE);

	*tally = (struct tally_file){ 0 };
	/* It is the whole command that has to send, not each run within it. */
	settings->text[SETTING_REQUIRE_TRAFFIC] = NULL;
	if (!settings->required_traffic && (!outer || is_in_this_fabric(outer)))
		return 0;
	return tally_file_make(tally, "traffic", TRAFFIC_TALLY_VARIABLE);
}

static struct payload_count collect(const char *path)
{
	struct payload_count total = processes_collect_traffic(path), part;
	FILE *file = fopen(path, "re");

	if (!file)
		return total;
	while (fread(&part, sizeof(part), 1, file) == 1) {
		total.sent += part.sent;
		total.fetched += part.fetched;
	}
	fclose(file);
	return total;
}

/* The file has gone if that run has ended before this one. */
static void pass_on(const char *path, struct payload_count count)
{
	const int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return;
	if (write(fd, &count, sizeof(count)) != sizeof(count))
		complain("cannot write %s: %s", path, strerror(errno));
	close(fd);
}

int traffic_tally_end(struct tally_file *tally, const struct settings *settings, int status)
{
	struct payload_count count;
	uint64_t bytes;

	if (!tally->path)
		return status;
	count = collect(tally->path);
	if (tally->outer)
		pass_on(tally->outer, count);
	tally_file_remove(tally);
	/* A read between two of the run's processes is in both counts. */
	bytes = MAX(count.sent, count.fetched);
	if (status || bytes >= settings->required_traffic)
		return status;
	if (!settings->quiet)
		complain("exit status %d, as the command sent %" PRIu64 " bytes through %s and "
			 "--require-traffic asks for %" PRIu64 "%s",
			 EXIT_NO_TRAFFIC, bytes, settings->text[SETTING_HCA] ?: "its adapters",
			 settings->required_traffic,
			 bytes ? "" : "; did it skip its RDMA tests? It may need another --hca");
	return W_EXITCODE(EXIT_NO_TRAFFIC, 0);
}
