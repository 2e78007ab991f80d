/* What a recording shows: its memory's troubles, and stragglers, hangs and missing ranks. */
#pragma once

#include "formats/recording.h"

/* Reads the loaded recording again if it has several workers, and adds to its summary. */
MUST_CHECK bool findings_add(struct recording *recording, struct error *error);

/* The word that heads a finding of this kind in text. */
const char *findings_heading(const char *kind);
