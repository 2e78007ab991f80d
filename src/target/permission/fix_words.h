/* A remedy as a sentence, a pod spec snippet, docker's flags, and commands. */
#pragma once

#include "target/permission/diagnosis.h"
#include "target/permission/remedies.h"

void fix_words_add(struct diagnosis *diagnosis, const struct remedy *remedy,
                   const struct standing *us);
