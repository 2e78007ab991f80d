/*
 * Ends this process, with a message, when reading makes no progress.
 *
 * A read of another process waits in the kernel for that one's memory: for a page on a dead file
 * server, say. Only a fatal signal ends such a wait, so a second thread has to do the exiting.
 */
#pragma once

void dump_watchdog_start(void);
void dump_watchdog_feed(void);

/* Returns only if the watchdog has not struck. */
void dump_watchdog_stop(void);
