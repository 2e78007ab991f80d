/*
 * Cuts an endless recording into spans of time, each summed into a profile of its own. They may
 * overlap. A window opens and closes at a tick, so no sample is split, lost or counted twice.
 * Nothing is kept while none is open. Every call may come from any thread.
 */
#pragma once

#include "formats/recording.h"
#include "recorder/recorder.h"

enum {
    WINDOW_LIMIT = 32
};

struct window_request {
    uint64_t duration;
    bool repeats; /* Another opens as it closes. */
    /*
     * Gets a finished aggregate with all labels, for window_recording_destroy. Sampling waits
     * meanwhile, so it must only pass that on, and may call nothing here.
     */
    void (*done)(void *context, struct recording *recording);
    void *context;
};

struct agent_figures {
    uint64_t processes;  /* Those that can be sampled now. */
    uint64_t kept, lost; /* Samples so far, a second or two behind. */
    uint64_t last_tick;  /* As clock_now gives it; 0 before the first. */
};

/* `recorder` is borrowed, and is to be run with windows_output. */
struct windows *windows_create(const struct recorder *recorder);
void windows_destroy(struct windows **pointer);
struct recorder_output windows_output(struct windows *windows);

/* Returns an id, or 0 if WINDOW_LIMIT are open or windows_end has been called. */
uint64_t windows_open(struct windows *windows, struct window_request request);

/* Its `done` is not called after this returns. The id may be of one that has closed. */
void windows_cancel(struct windows *windows, uint64_t id);

/* When the recorder has stopped: closes every window early, and delivers it. */
void windows_end(struct windows *windows);

struct agent_figures windows_figures(struct windows *windows);

/* The oldest note of the recorder's that has not been taken, to free; or NULL. */
char *windows_take_note(struct windows *windows);

void window_recording_destroy(struct recording *recording);
